"""A bounded table of NumPy rows, kept in order of a 64-bit key."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.int64]
Mask = NDArray[np.bool_]
Slots = NDArray[np.intp]

_ALWAYS = [("seen", np.float64), ("visits", np.uint8)]


class Roster:
    """`seen` is when a key was last enrolled. When it is full, keys seen only once make room first."""

    def __init__(self, fields: list[tuple[str, Any]], capacity: int) -> None:
        self.keys = np.empty(0, np.int64)
        self.rows: NDArray[Any] = np.empty(0, [*_ALWAYS, *fields])
        self._capacity = capacity

    def find(self, keys: Keys) -> tuple[Slots, Mask]:
        slots = self.keys.searchsorted(keys)
        found = slots < len(self.keys)
        found[found] = self.keys[slots[found]] == keys[found]
        return slots, found

    def enrol(self, keys: Keys, age: float) -> tuple[Slots, Mask, NDArray[np.float64]]:
        """Each key's slot, good until the next call; whether this is its first sight; and its last before."""
        distinct, first, places = np.unique(keys, return_index=True, return_inverse=True)
        slots, found = self.find(distinct)
        if len(self.keys) + (~found).sum() > self._capacity:
            self._make_room(len(distinct), slots[found])
            slots, found = self.find(distinct)
        is_first = np.zeros(len(keys), bool)
        if not found.all():
            self.keys = np.insert(self.keys, slots[~found], distinct[~found])
            self.rows = np.insert(self.rows, slots[~found], np.zeros(1, self.rows.dtype))
            slots, is_first[first[~found]] = self.keys.searchsorted(distinct), True
        slots = slots[places]
        before = self.rows["seen"][slots]
        self.rows["seen"][slots] = age
        self.rows["visits"][slots] = np.minimum(self.rows["visits"][slots], 254) + (age - before > 60)
        return slots, is_first, np.where(is_first, 0, np.where(before == 0, age, before))

    def _make_room(self, needed: int, spared: Slots) -> None:
        worth = self.rows["seen"] + (self.rows["visits"] > 1) * self.rows["seen"].max()
        worth[spared] = np.inf
        kept = np.sort(worth.argsort()[max(needed, self._capacity // 8) :])
        self.keys, self.rows = self.keys[kept], self.rows[kept]

    def to_arrays(self, name: str) -> dict[str, NDArray[Any]]:
        fields = {f"{name}.{field}": self.rows[field] for field in self.rows.dtype.names or ()}
        return {f"{name}.key": self.keys, **fields}

    def restore(self, name: str, arrays: dict[str, NDArray[Any]]) -> None:
        """A field that the stored roster lacks stays zero."""
        self.keys = arrays[f"{name}.key"]
        self.rows = np.zeros(len(self.keys), self.rows.dtype)
        for field in self.rows.dtype.names or ():
            self.rows[field] = arrays.get(f"{name}.{field}", 0)
