"""The terms of all relations, a contiguous column each, for the many searches that one batch's news takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feature_extractor.records.addresses import Words

Mask = NDArray[np.bool_]


class TermColumns:
    """Good until a relation is added. A column is copied when it is first searched."""

    def __init__(self, terms: NDArray[Any]) -> None:
        self._terms = terms
        self._columns: dict[tuple[str, str], NDArray[Any]] = {}

    def equal(self, name: str, value: int) -> Mask:
        return self._column(name) == value

    def has_host(self, end: str, address: Words, role: int) -> Mask:
        """Which have it as their "client" or "server", itself or as one of a group."""
        is_itself = (self._column(end, "low") == address[1]) & (self._column(end, "high") == address[0])
        return is_itself | self.equal(f"{end}_group", role or -1)

    def _column(self, name: str, word: str = "") -> NDArray[Any]:
        if (name, word) not in self._columns:
            self._columns[name, word] = (self._terms[name][word] if word else self._terms[name]).copy()
        return self._columns[name, word]
