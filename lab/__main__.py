"""`python -m lab`: labelled traffic, and the shipped model."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from feature_extractor.errors import InputError
from lab.corpus import make_corpus
from meterwatch.commands.learning_options import DEFAULT_DATA

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.command()
def captures(
    folder: Path,
    seed: int = 100,
    composed: Annotated[int, typer.Option(min=0, help="Rounds of scenes that are written to file.")] = 1,
    staged: Annotated[int, typer.Option(min=0, help="Rounds of scenes with real programs. Needs root.")] = 1,
) -> None:
    """Make labelled captures. A round has one of every kind of attack, and some with none."""
    make_corpus(folder, seed, composed, staged)


@app.command()
def model(folder: Path = Path("build/lab"), data: Path = DEFAULT_DATA) -> None:
    """Rebuild models/pretrained from the lab and the public captures. Needs root."""
    from lab.shipped import rebuild

    make_corpus(folder / "training", seed=1, composed_rounds=50, staged_rounds=3)
    make_corpus(folder / "validation", seed=2, composed_rounds=5, staged_rounds=1)
    rebuild(folder / "training", folder / "validation", data / "captures")


if __name__ == "__main__":
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"lab: {error}")
