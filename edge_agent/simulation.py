"""A fleet on one machine, with a folder of captures for each site. It trains the model of normal."""

import gc
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge_agent.detection import Detector
from feature_extractor.capture.files import CaptureFiles, is_capture
from feature_extractor.errors import InputError
from feature_extractor.sensor import Sensor
from federation.learning.aggregation import FEWEST_VOICES, server_round
from federation.learning.local import contribute
from federation.learning.normal_rounds import TASK, regression
from federation.learning.settings import RoundSettings
from federation.learning.tasks import Start, starting_parts, trained_parts
from federation.learning.update import Change
from models.bundle import Bundle
from models.inference import Classifier
from models.normal.exchanges import Exchanges
from models.normal.model import PART
from models.pretrained import shipped_bundle

ROUNDS = 3  # the first learns what is usual, and the others which checks are quiet enough


@dataclass(frozen=True, slots=True)
class Trained:
    bundle: Bundle
    upload_bytes: int  # of one site in one round


def captures_by_site(folder: Path) -> dict[str, list[Path]]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    sites = {
        site.name: [path for path in sorted(site.rglob("*")) if path.is_file() and is_capture(path)]
        for site in sorted(folder.iterdir())
        if site.is_dir() and not site.name.startswith((".", "__MACOSX"))
    }
    if empty := [name for name, captures in sites.items() if not captures]:
        raise InputError(f"{folder / empty[0]}: this folder holds no pcap or pcapng file")
    if len(sites) < FEWEST_VOICES:
        raise InputError(
            f"{folder} must hold a folder of captures for each of {FEWEST_VOICES} sites or more, "
            f"and holds {len(sites)}"
        )
    return sites


def exchanges_in(captures: list[Path]) -> Exchanges:
    """What a gateway that had watched these would train on."""
    gc.collect()  # the previous site's detector is in reference cycles, and holds its tables
    bundle = shipped_bundle()
    detector, sensor = Detector(Classifier(bundle)), Sensor()
    sensor.limit_to(bundle.schema.names)
    for batch in sensor.read(CaptureFiles(captures)):
        detector.examine(batch)
    return detector.exchanges()


def train_fleet(
    bundle: Bundle,
    sites: Mapping[str, Exchanges],
    rounds: int = ROUNDS,
    on_round: Callable[[], None] = lambda: None,
) -> Trained:
    """Through the same updates and aggregation as a real fleet's `robust` rounds."""
    from federation.learning.normal_fit import fit_site

    settings, random = RoundSettings(), np.random.default_rng(0)
    untrained = starting_parts([TASK], bundle.schema, bundle.parts)
    start = Start.of([TASK], untrained)
    for _ in range(rounds):
        current, updates = bundle.parts.get(PART), {}
        for name, exchanges in sites.items():
            changes = {PART: Change(fit_site(exchanges, current), rows=1)}
            updates[name] = contribute(start, changes, settings, {}, None, random).update
        combined = server_round(start, updates, settings.aggregation)
        candidate = trained_parts([TASK], untrained, combined.changes, combined.voices)[PART]
        if reason := regression(current, candidate):
            raise InputError(reason)
        bundle = replace(bundle, parts={**bundle.parts, PART: candidate}, version=bundle.version + 1)
        on_round()
    return Trained(bundle, max(map(len, updates.values())))
