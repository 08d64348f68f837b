"""Reads a data set's file as people download and re-save it, and names the line of whatever is wrong."""

import csv
import gzip
import io
import re
import warnings
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from feature_extractor.errors import InputError
from models.schema import Floats

MAX_TEXT_BYTES = 1 << 30  # all of KDD'99 is 743 MB
_PREAMBLE_BYTES = 1 << 18
_SEPARATORS = ",;\t|"
_ARFF_ATTRIBUTE = re.compile(r"\s*@attribute\s+(\S+)", re.IGNORECASE)
_PADDING = " \t'\""


@dataclass(frozen=True)
class Table:
    path: Path
    cells: pd.DataFrame  # indexed by line number
    header_line: int

    def numbers(self, name: str, whole: bool = False) -> Floats:
        cells = self._column(name)
        with np.errstate(over="ignore"):
            values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float32)
        wrong = ~(np.isfinite(values) & (values >= 0))
        if wrong.any():
            self._refuse(name, wrong, "is not a plain number of zero or more")
        if whole and (values % 1).any():
            self._refuse(name, values % 1 > 0, "is not a whole number; save it without thousands separators")
        return values

    def indexes(self, name: str, known: Mapping[str, int], otherwise: int = -1) -> NDArray[np.int64]:
        """Looks each cell up by its `spelling`. An unknown one is an error unless `otherwise` is given."""
        codes, words = pd.factorize(self._column(name))
        empty = -1  # also the code that pandas gives an empty cell, which so reads the last entry
        indexes = np.array([*(known.get(spelling(str(word)), otherwise) for word in words), empty])[codes]
        if (indexes < 0).any():
            self._refuse(name, indexes < 0, "is unknown")
        return indexes

    def _column(self, name: str) -> pd.Series:
        count = list(self.cells.columns).count(name)
        if count != 1:
            fault = "is missing" if count == 0 else "appears twice"
            raise InputError(f"{self.path}, line {self.header_line}: column {name} {fault}")
        return self.cells[name]

    def _refuse(self, name: str, wrong: NDArray[np.bool_], fault: str) -> NoReturn:
        line = self.cells.index[wrong.argmax()]
        cell = self.cells[name].loc[line]
        complaint = "is missing" if pd.isna(cell) else f"{str(cell)[:40]!r} {fault}"
        raise InputError(f"{self.path}, line {line}: {name} {complaint}")


def spelling(word: str) -> str:
    """A name without case, quotes or KDD'99's trailing dot, and with underscores for spaces and hyphens."""
    return re.sub(r"[ -]", "_", word.strip(_PADDING).rstrip(".").lower())


def read_table(path: Path, layouts: Sequence[Sequence[str]], aliases: Mapping[str, str]) -> Table:
    """Reads CSV or ARFF, gzipped if so named. Without a header it must be as wide as one of `layouts`."""
    data = _contents(path)
    lines = data[:_PREAMBLE_BYTES].decode("utf-8-sig", errors="replace").splitlines()
    number, separator, fields = _first_row(path, lines, len(layouts[0]))
    names = [match[1] for line in lines[: number - 1] if (match := _ARFF_ATTRIBUTE.match(line))]
    skipped = number - 1
    if len({spelling(field) for field in fields} & set(layouts[0])) > len(layouts[0]) // 2:
        names, skipped = fields, number
    names = names or _layout(path, number, fields, layouts)
    decimal = "," if _has_decimal_commas(lines, separator) else "."
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            cells = pd.read_csv(
                io.BytesIO(data), sep=separator, decimal=decimal, header=None, index_col=False,
                names=range(max(len(names), len(fields))), skiprows=skipped, skip_blank_lines=False,
                skipinitialspace=True, keep_default_na=False, na_values=[""], encoding_errors="replace",
                low_memory=False,
            )  # fmt: skip
    except pd.errors.ParserWarning as error:
        raise InputError(f"{path}, line {skipped + 1}: more cells than the header has names") from error
    except pd.errors.ParserError as error:
        raise InputError(f"{path}: {str(error).rpartition('error: ')[2].strip()}") from error
    cells = cells.iloc[:, : len(names)].set_axis(
        [aliases.get(spelling(n), spelling(n)) for n in names], axis=1
    )
    cells = cells.set_axis(cells.index + skipped + 1).dropna(how="all")
    if cells.empty:
        raise InputError(f"{path}: no rows below the header")
    return Table(path, cells, number)


def _contents(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: not a complete gzip file") from error
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{path}: more than {MAX_TEXT_BYTES >> 30} GiB of text")
    if b"\0" in data[:_PREAMBLE_BYTES]:
        raise InputError(f"{path}: not UTF-8 text; unpack it, or save it as CSV in UTF-8")
    return data


def _first_row(path: Path, lines: list[str], width: int) -> tuple[int, str, list[str]]:
    """The first line that is about as wide as the table, past titles, comments and ARFF declarations."""
    for number, line in enumerate(lines, 1):
        if line.lstrip().startswith(("@", "%", "#")):
            continue
        separator = max(_SEPARATORS, key=line.count)
        fields = next(
            csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
        )
        if sum(bool(field.strip()) for field in fields) > width // 2:
            return number, separator, fields
    raise InputError(f"{path}: found no table of about {width} columns")


def _layout(path: Path, number: int, fields: list[str], layouts: Sequence[Sequence[str]]) -> list[str]:
    width = max(index for index, field in enumerate(fields, 1) if field.strip())
    for layout in layouts:
        if len(layout) == width:
            return list(layout)
    expected = " or ".join(str(len(layout)) for layout in layouts)
    raise InputError(f"{path}, line {number}: {width} columns and no header, where {expected} are expected")


def _has_decimal_commas(lines: list[str], separator: str) -> bool:
    """Only a fraction such as 0,25 shows it: 1,250 could be a thousand and more."""
    fraction = re.compile(rf'{re.escape(separator)}[ "]*0,\d')
    return separator != "," and any(fraction.search(line) for line in lines)
