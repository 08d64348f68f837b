"""Tells the requests that a master repeats in every scan cycle from those that mean something new.

A controller reads its inputs and rewrites all its outputs every few seconds, whether they changed or not.
At first sight that is a wave of switching. So the first minute is held back until it shows what repeats.
"""

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.grouping import fingerprints, joined, mixed, where
from edge_agent.detection.operation_rules.window import Operations
from feature_extractor.compiled.layout import SECOND
from feature_extractor.protocols.operation import Action, Outcome

_OPENING = 60 * SECOND
_MOST_HELD = 32_768  # rows, 7 MB. More end the opening early.
_LEAST_REPEATS = 3
_MOST_COMMANDS_PER_READ = 2  # a controller reads about as often as it writes; a wave's sender hardly at all


def _keys(rows: Operations) -> NDArray[np.int64]:
    """Equal for the same request. A read is the same on whichever device."""
    actions = rows["action"].astype(np.int64)
    keys = rows["src"]["low"] ^ rows["src"]["high"]
    if (is_addressed := actions != Action.READ.value).any():
        keys ^= rows["device"] * is_addressed
    return mixed(keys, rows["object"] << 8 | actions)


def _cyclic_keys(rows: Operations) -> NDArray[np.int64]:
    is_read, is_command = rows["action"] == Action.READ.value, rows["action"] == Action.CONTROL.value
    _, clients = np.unique(fingerprints(rows["src"]), return_inverse=True)
    reads, commands = np.bincount(clients, is_read), np.bincount(clients, is_command)
    is_controller = commands <= _MOST_COMMANDS_PER_READ * reads
    may_be_cyclic = (is_read | is_command & is_controller[clients]) & (
        rows["outcome"] != Outcome.REFUSED.value
    )
    keys = _keys(rows)[may_be_cyclic]
    _, first, counts = np.unique(
        mixed(keys, rows["device"][may_be_cyclic]), return_index=True, return_counts=True
    )
    return np.sort(keys[first[counts >= _LEAST_REPEATS]])


def _without(rows: Operations, sorted_keys: NDArray[np.int64]) -> Operations:
    if not len(sorted_keys) or not len(rows):
        return rows
    keys = _keys(rows)
    return where(rows, sorted_keys.take(sorted_keys.searchsorted(keys), mode="clip") != keys)


class ScanCycle:
    def __init__(self) -> None:
        self._held: Operations | None = None
        self._cyclic: NDArray[np.int64] | None = None

    def without_cyclic(self, rows: Operations, clock: int) -> Operations:
        """The other rows, with those that were held back once the opening is over."""
        if self._cyclic is not None:
            return _without(rows, self._cyclic)
        if len(rows):
            self._held = rows if self._held is None else joined(self._held, rows)
        held = self._held
        is_over = held is not None and (clock >= held["clock"][0] + _OPENING or len(held) >= _MOST_HELD)
        released = self.release() if is_over else None
        return rows[:0] if released is None else released

    def release(self) -> Operations | None:
        """End the opening, if it has begun and not ended."""
        rows, self._held = self._held, None
        if rows is None:
            return None
        self._cyclic = _cyclic_keys(rows[: rows["clock"].searchsorted(rows["clock"][0] + _OPENING)])
        return _without(rows, self._cyclic)
