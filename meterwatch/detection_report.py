"""How `evaluate` scores the detector on captures, and shows the result."""

import gc
import json
import sys
from collections.abc import Callable, Collection
from dataclasses import asdict
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from edge_agent.evaluation import GROUPINGS, LARGE_ATTACK, Counts, Outcome, judge, summed
from feature_extractor.errors import InputError
from meterwatch.labelled_reading import in_turn
from meterwatch.progress import progress
from models import pretrained
from models.bundle import Bundle
from models.inference import Classifier
from models.labelled_captures.manifest import LabelledCapture, read_manifest
from models.training import recipe

_HEADINGS = (
    "normal", "flagged", "false\nincidents", "attack", "flagged", "attacks\nfound", "right\nclass",
    f"found, of\n{LARGE_ATTACK} or more", "right\nclass", "most\nincidents",
)  # fmt: skip


def _by_network(captures: list[LabelledCapture]) -> dict[str, list[LabelledCapture]]:
    ordered = sorted(captures, key=lambda capture: capture.network)
    return {network: list(group) for network, group in groupby(ordered, lambda capture: capture.network)}


def trainer_without(captures: list[LabelledCapture], lab: Path | None) -> Callable[[str], Bundle]:
    """Trains as the shipped model is trained, but without one network."""
    usable = _by_network([capture for capture in captures if capture.may_train])
    with progress("Reading what to train on"):
        common = recipe.gather(read_manifest(lab), recipe.LAB_ROWS) if lab else pretrained.reference_samples()
        parts = {network: recipe.gather(group, recipe.REAL_ROWS) for network, group in usable.items()}

    @cache
    def trained(networks: tuple[str, ...]) -> Bundle:
        with progress("Training"):
            return recipe.train_live([common, *map(parts.__getitem__, networks)])

    return lambda left_out: trained(tuple(network for network in parts if network != left_out))


def outcomes_of(
    captures: list[LabelledCapture], model_for: Callable[[str], Bundle], only: Collection[str]
) -> list[Outcome]:
    """A capture that cannot be read is named and left out, rather than ending a long run."""
    if unknown := set(only) - {folder.name for capture in captures for folder in capture.path.parents}:
        raise InputError(f"no capture is in a folder named {', '.join(sorted(unknown))}")
    chosen = [c for c in captures if not only or not set(only).isdisjoint(c.path.parts[:-1])]
    classifier_for, outcomes = lru_cache(1)(lambda network: Classifier(model_for(network))), []
    with in_turn("Judging", sorted(chosen, key=lambda capture: capture.network)) as turns:
        for capture, on_progress in turns:
            classifier = classifier_for(capture.network)
            try:
                outcomes.append(judge(capture, classifier, on_progress))
            except InputError as error:
                print(f"meterwatch: left out: {error}", file=sys.stderr)
            gc.collect()  # its detector is in reference cycles, and holds its tables
            gc.freeze()  # so that the next collection has little to look at
    if not outcomes:
        raise InputError("none of the captures could be read")
    return outcomes


def _calibration(outcomes: list[Outcome]) -> dict[str, float]:
    pairs = [pair for outcome in outcomes for pair in outcome.confidences]
    confidence, right = (sum(pair[part] for pair in pairs) / max(len(pairs), 1) for part in (0, 1))
    return {"incidents": len(pairs), "mean_confidence": confidence, "share_right": right}


def _cells(counts: Counts) -> list[str]:
    def share(part: int, whole: int) -> list[str]:
        return [f"{whole:,}", f"{part / whole:.2%}"] if whole else ["", ""]

    def found(attacks: int, *parts: int) -> list[str]:
        return [f"{part}/{attacks}" if attacks else "" for part in parts]

    return [
        *share(counts.normal_flagged, counts.normal_connections),
        str(counts.false_incidents),
        *share(counts.attack_flagged, counts.attack_connections),
        *found(counts.attacks, counts.found, counts.right_class),
        *found(counts.large_attacks, counts.large_found, counts.large_right_class),
        str(counts.most_incidents or ""),
    ]


def print_report(outcomes: list[Outcome], as_json: bool) -> None:
    false = [(str(o.capture.path), incident.summary) for o in outcomes for incident in o.false_incidents]
    calibration = _calibration(outcomes)
    if as_json:
        groups = {
            by: {name: asdict(counts) for name, counts in summed(outcomes, by).items()} for by in GROUPINGS
        }
        print(json.dumps({**groups, "false_incidents": false, "calibration": calibration}))
        return
    table = Table("", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in _HEADINGS:
        table.add_column(heading, justify="right")
    for by in GROUPINGS:
        table.add_row(Text(by.upper(), "bold"))
        for name, counts in summed(outcomes, by).items():
            table.add_row(Text(f"  {name}"), *_cells(counts))
    Console(width=140).print(table)
    for path, summary in false:
        print(f"false incident in {path}: {summary}")
    print(
        f"The model's {calibration['incidents']} incidents claim a mean confidence of "
        f"{calibration['mean_confidence']:.2f}; {calibration['share_right']:.0%} are right."
    )
