"""`meterwatch evaluate`"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from meterwatch.commands import learning_options as shared


def evaluate(
    model: Annotated[
        Path | None, Argument(metavar="[BUNDLE]", help="The bundle to score. Default: the shipped model.")
    ] = None,
    captures: shared.Captures = None,
    excluded_networks: shared.ExcludedNetworks = None,
    dataset: shared.Dataset = None,
    data: shared.Data = shared.DEFAULT_DATA,
    split: shared.Split = None,
    classes: shared.Classes = None,
    seed: shared.Seed = None,
    as_json: shared.Json = False,
) -> None:
    """Score a bundle on labelled captures, a whole file, or the part of a data set that it has not seen."""
    from models.pretrained import shipped_bundle

    from meterwatch.learning_output import print_scores
    from models.bundle import Bundle
    from models.scores import score

    bundle = Bundle.load(model) if model else shipped_bundle()
    choice = shared.data_choice(
        bundle, captures, excluded_networks, dataset=dataset, split=split, classes=classes, seed=seed
    )
    if captures:
        from models.captures import capture_samples

        rows = capture_samples(captures, exclude_networks=excluded_networks or ())
        source = f"records of {captures}"
    else:
        from models.datasets.splits import load_parts, load_split

        if data.is_file() and not split:
            (rows,), source = load_parts(data, choice), f"rows, all of {data}"
        else:
            rows = load_split(data, choice)[1]
            source = f"rows of {choice.dataset}, held out by the {choice.split} split with seed {choice.seed}"
            if bundle.origin and bundle.origin != choice.model_dump():
                source += "; the model was trained under another split and may have seen some of them"
    shared.require_columns(bundle, rows)
    print(f"{len(rows):,} {source}", file=sys.stderr)
    print_scores(score(bundle, rows), as_json)
