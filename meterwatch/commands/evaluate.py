"""`meterwatch evaluate`"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from feature_extractor.errors import InputError
from meterwatch.commands import learning_options as shared


def evaluate(
    model: Annotated[
        Path | None, Argument(metavar="[BUNDLE]", help="The bundle to score. Default: the shipped model.")
    ] = None,
    captures: shared.Captures = None,
    folders: Annotated[
        list[str] | None,
        Option("--only", help="Score only the captures under a folder of this name. Repeatable."),
    ] = None,
    leave_out: Annotated[
        bool, Option("--leave-one-out", help="For each network, train a model on the others and score that.")
    ] = False,
    lab: Annotated[
        Path | None, Option(help="Captures that every such model trains on. Default: the reference set.")
    ] = None,
    dataset: shared.Dataset = None,
    data: shared.Data = shared.DEFAULT_DATA,
    split: shared.Split = None,
    classes: shared.Classes = None,
    seed: shared.Seed = None,
    as_json: shared.Json = False,
) -> None:
    """Score the detector on labelled captures, a whole file, or the unseen part of a data set."""
    from meterwatch.learning_output import print_scores, scores_of
    from meterwatch.progress import progress
    from models.bundle import Bundle
    from models.pretrained import shipped_bundle

    bundle = Bundle.load(model) if model else shipped_bundle()
    if (folders or leave_out) and not captures:
        raise InputError("--only and --leave-one-out need --captures")
    if (lab and not leave_out) or (model and leave_out):
        raise InputError(
            "--leave-one-out trains its own models: give it no bundle, and give --lab only with it"
        )
    if captures:
        from meterwatch.detection_report import outcomes_of, print_report, trainer_without
        from models.labelled_captures.manifest import read_manifest

        labelled = read_manifest(captures)
        model_for = trainer_without(labelled, lab) if leave_out else lambda _: bundle
        print_report(outcomes_of(labelled, model_for, folders or ()), as_json)
        return
    from models.datasets.splits import load_parts, load_split

    choice = shared.data_choice(bundle, None, None, dataset=dataset, split=split, classes=classes, seed=seed)
    is_whole_file = data.is_file() and not split
    with progress("Reading the data set"):
        rows = load_parts(data, choice)[0] if is_whole_file else load_split(data, choice)[1]
    if is_whole_file:
        source = f"rows, all of {data}"
    else:
        source = f"rows of {choice.dataset}, held out by the {choice.split} split with seed {choice.seed}"
        if bundle.origin and bundle.origin != choice.model_dump():
            source += "; the model was trained under another split and may have seen some of them"
    shared.require_columns(bundle, rows)
    print(f"{len(rows):,} {source}", file=sys.stderr)
    print_scores(scores_of(bundle, rows), as_json)
