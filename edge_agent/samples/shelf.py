"""A bounded set of kept records, in which no host can crowd out the rest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feature_extractor.columns import COLUMNS

# `tag` names the incident or label that a record belongs to. Features are log(1 + x), so 16 bits do.
KEPT = np.dtype(
    [
        ("ts", np.float64),
        ("source", np.int64),
        ("target", np.int64),
        ("tag", np.int64),
        ("doubtful", np.bool_),
        ("features", np.float16, (len(COLUMNS),)),
    ]
)


def ranks(keys: NDArray[np.int64]) -> NDArray[np.intp]:
    """For each key, how many like it come before."""
    order = keys.argsort(kind="stable")
    result = np.empty(len(keys), np.intp)
    result[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return result


class Shelf:
    def __init__(self, capacity: int, shares: dict[str, int], random: np.random.Generator) -> None:
        """`shares` caps how many records may have the same value in a field."""
        self._capacity, self._shares, self._random = capacity, shares, random
        self._parts = [np.empty(0, KEPT)]
        self._added = 0

    def add(self, rows: NDArray[Any]) -> None:
        if len(rows):
            self._parts.append(rows)
            self._added += len(rows)
        if self._added > self._capacity // 8:
            self._prune()

    def rows(self) -> NDArray[Any]:
        if self._added:
            self._prune()
        return self._parts[0]

    def keep(self, chosen: NDArray[np.bool_]) -> None:
        self._parts = [self.rows()[chosen]]

    def _prune(self) -> None:
        """Every pruning risks each record anew, so old ones thin out but a few stay long."""
        rows = np.concatenate(self._parts)
        chosen = self._random.permutation(len(rows))
        for field, share in self._shares.items():
            chosen = chosen[ranks(rows[field][chosen]) < share]
        self._parts, self._added = [rows[np.sort(chosen[: self._capacity])]], 0

    def to_arrays(self, name: str) -> dict[str, NDArray[Any]]:
        return {f"{name}.{field}": self.rows()[field] for field in KEPT.names or ()}

    def restore(self, name: str, arrays: dict[str, NDArray[Any]], columns: Sequence[str]) -> None:
        """A column that the sensor has gained since reads as missing."""
        rows = np.empty(len(arrays[f"{name}.ts"]), KEPT)
        for field in set(KEPT.names or ()) - {"features"}:
            rows[field] = arrays[f"{name}.{field}"]
        rows["features"] = np.nan
        for stored, column in enumerate(columns):
            if column in COLUMNS:
                rows["features"][:, COLUMNS.index(column)] = arrays[f"{name}.features"][:, stored]
        self._parts = [rows]
