"""Reads the manifest that says what each capture holds."""

import ipaddress
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from feature_extractor.errors import InputError
from models.datasets.tables import Table, read_table, spelling
from models.schema import TRAFFIC_CLASSES

MANIFEST = "manifest.csv"
MIXED, UNKNOWN = "mixed", -1
CLASS_NUMBERS = {"benign": 0, **{name: number for number, name in enumerate(TRAFFIC_CLASSES)}}
_UNLABELLED = ("", "format", "unknown")


@dataclass(frozen=True, slots=True)
class LabelledCapture:
    path: Path
    label: str  # a traffic class, or MIXED: then a .labels.csv beside it labels each connection
    attack_kind: str
    attacker: str
    victim: str
    attacker_filter: str
    may_train: bool

    @property
    def network(self) -> str:
        return self.path.parent.name


def text_column(table: Table, name: str) -> list[str]:
    """An optional column, empty where absent."""
    if name not in table.cells:
        return [""] * len(table.cells)
    return [str(cell).strip() for cell in table.cells[name].to_numpy(object, na_value="")]


def _located(folder: Path, file: str) -> Path:
    """Windows writes a path with backslashes, and macOS an accent apart from its letter."""
    file = file.replace("\\", "/")
    paths = [folder / name for name in (file, normalize("NFC", file), normalize("NFD", file))]
    return next(filter(Path.is_file, paths), paths[0]).absolute()


def read_manifest(place: Path) -> list[LabelledCapture]:
    """`place` is the manifest or its folder. Captures with no label are left out."""
    path = place / MANIFEST if place.is_dir() else place
    if not path.exists():
        raise InputError(f"{path}: no such file; list the captures in one, with the columns path and label")
    table = read_table(path, [("path", "label")], {})
    if missing := {"path", "label"} - set(table.cells):
        raise InputError(f"{path}, line {table.header_line}: column {missing.pop()} is missing")
    names = ("path", "label", "attack_kind", "attacker", "victim", "attacker_filter", "may_train")
    captures = []
    for line, *cells in zip(table.cells.index, *(text_column(table, name) for name in names), strict=True):
        file, label, kind, attacker, victim, attacker_filter, may_train = cells
        label = spelling(label)
        if label in _UNLABELLED:
            continue
        if label != MIXED and label not in CLASS_NUMBERS:
            choices = ", ".join((*TRAFFIC_CLASSES, MIXED))
            raise InputError(f"{path}, line {line}: label {label[:40]!r} is not one of {choices}")
        try:
            attacker, victim = (text and str(ipaddress.ip_address(text)) for text in (attacker, victim))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
        capture = _located(path.parent, file)
        if not capture.is_file():
            raise InputError(f"{path}, line {line}: no capture at {capture}")
        label = "normal" if label == "benign" else label
        allowed = spelling(may_train) not in ("no", "false", "0")
        captures.append(
            LabelledCapture(capture, label, kind or label, attacker, victim, attacker_filter, allowed)
        )
    if not captures:
        raise InputError(f"{path}: no capture has a label")
    return captures
