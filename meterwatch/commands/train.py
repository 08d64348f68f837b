"""`meterwatch train`"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from feature_extractor.errors import InputError
from meterwatch.commands import learning_options as shared
from models.training.settings import NetworkChoice, TrainingSettings, validated

if TYPE_CHECKING:
    from models.bundle import Bundle
    from models.samples import Samples

_FEWEST_STEPS = 1000


def train(
    output: Annotated[Path, Option("--output", "-o", help="Where to save the bundle.")] = Path(
        "model.bundle"
    ),
    captures: shared.Captures = None,
    excluded_networks: shared.ExcludedNetworks = None,
    dataset: shared.Dataset = None,
    data: shared.Data = shared.DEFAULT_DATA,
    split: shared.Split = None,
    classes: shared.Classes = None,
    ttl: shared.Ttl = None,
    validation: shared.Validation = None,
    seed: shared.Seed = None,
    start: Annotated[
        Path | None,
        Option("--from", help="Add the captures' lessons to this bundle, or train it on with a data set."),
    ] = None,
    model: shared.Model = None,
    encoding: shared.InputEncoding = None,
    widths: shared.Widths = None,
    dropout: shared.Dropout = None,
    heads: shared.Heads = None,
    tokens: shared.Tokens = None,
    epochs: Annotated[
        int | None, Option(help="Passes over the rows. Default: 20, or more for few rows.")
    ] = None,
    batch_size: shared.BatchSize = None,
    learning_rate: shared.LearningRate = None,
    weight_decay: shared.WeightDecay = None,
    balance: shared.Balancing = None,
    as_json: shared.Json = False,
) -> None:
    """Make a model bundle from labelled captures, or from a data set's training part."""
    from meterwatch.learning_output import print_scores, scores_of
    from meterwatch.output_files import require_writable
    from meterwatch.progress import progress
    from models.bundle import Bundle

    network = validated(
        NetworkChoice, model=model, encoding=encoding, widths=shared.split_widths(widths), dropout=dropout,
        heads=heads, tokens=tokens,
    )  # fmt: skip
    settings = validated(
        TrainingSettings, epochs=epochs, batch_size=batch_size, learning_rate=learning_rate,
        weight_decay=weight_decay, balance=balance, fewest_steps=None if epochs else _FEWEST_STEPS,
    )  # fmt: skip
    if start and network.model_fields_set:
        raise InputError("--from keeps the bundle's network: drop the options that choose one")
    if captures and not model:
        network = network.model_copy(update={"model": "lean"})
    require_writable(output)
    bundle = Bundle.load(start) if start else None
    choice = shared.data_choice(
        bundle, captures, excluded_networks,
        dataset=dataset, split=split, classes=classes, ttl=ttl, validation=validation, seed=seed,
    )  # fmt: skip
    if captures and bundle:
        given = {
            "epochs": epochs,
            "batch_size": batch_size,
            "learning_rate": learning_rate,
            "weight_decay": weight_decay,
        }
        bundle, rows = _add_lessons(bundle, captures, excluded_networks or [], given, choice.seed)
        bundle.save(output)
        print(
            f"{output}: {len(bundle.parts_of('lesson'))} lessons. Scores on these captures:",
            file=sys.stderr,
        )
        print_scores(scores_of(bundle, rows), as_json)
        return
    with progress("Preparing"):
        if captures:
            from meterwatch.labelled_reading import capture_samples

            rows, held_out = capture_samples(captures, excluded_networks or ()), None
        else:
            from models.datasets.splits import load_split

            rows, held_out = load_split(data, choice)
        from models.training.fit import fit, initial_bundle

        bundle = bundle or initial_bundle(rows, network.architecture(), choice.seed)
        shared.require_columns(bundle, rows)
        with progress("Training", settings.epochs_for(len(rows)), "epoch") as task:
            bundle = fit(bundle, rows, settings, seed=choice.seed, on_epoch=lambda _: task.advance())
    replace(bundle, origin={} if captures else choice.model_dump()).save(output)
    print(f"{output}: {bundle.parameters:,} parameters, trained on {len(rows):,} rows", file=sys.stderr)
    if held_out is None:
        print("These scores are on the training rows. Judge the model on other networks.", file=sys.stderr)
    print_scores(scores_of(bundle, rows if held_out is None else held_out), as_json)


def _add_lessons(
    bundle: "Bundle",
    manifest: Path,
    excluded_networks: list[str],
    options: dict[str, float | None],
    seed: int,
) -> tuple["Bundle", "Samples"]:
    from federation.learning.settings import RoundSettings
    from meterwatch.labelled_reading import with_lessons
    from models.live import LIVE
    from models.samples import Samples

    shared.require_columns(bundle, Samples.empty(LIVE))
    given = {name: value for name, value in options.items() if value is not None}
    settings = RoundSettings().training.model_copy(update=given)
    return with_lessons(bundle, manifest, settings, excluded_networks, seed)
