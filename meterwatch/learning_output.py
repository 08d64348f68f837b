"""How the learning commands show scores."""

import json
from collections.abc import Mapping
from dataclasses import asdict

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from meterwatch.progress import progress
from models.bundle import Bundle
from models.samples import Samples
from models.scores import Scores, score


def scores_of(bundle: Bundle, rows: Samples) -> Scores:
    with progress("Scoring"):
        return score(bundle, rows)


def print_scores(scores: Scores, as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(asdict(scores)))
        return
    table = Table("class", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in ("rows", "precision", "recall", "F1"):
        table.add_column(heading, justify="right")
    for name, row in zip(scores.classes, scores.confusion, strict=True):
        if name in scores.recall:
            figures = (f"{by_class[name]:.2%}" for by_class in (scores.precision, scores.recall, scores.f1))
            table.add_row(name, f"{sum(row):,}", *figures)
    Console(markup=False).print(table)
    print(
        f"\naccuracy {scores.accuracy:.2%}, macro-F1 {scores.macro_f1:.2%}, "
        f"normal rows flagged {scores.false_positive_rate:.2%}"
    )


def print_side_by_side(models: Mapping[str, Scores]) -> None:
    table = Table("on the validation set", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in models:
        table.add_column(Text(name), justify="right")
    table.add_row("normal rows flagged", *(f"{scores.false_positive_rate:.2%}" for scores in models.values()))
    for name in list(next(iter(models.values())).recall)[1:]:
        table.add_row(
            f"recall of {name}", *(f"{scores.recall.get(name, 0):.2%}" for scores in models.values())
        )
    Console(markup=False).print(table)
