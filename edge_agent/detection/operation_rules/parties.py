"""Splits rows by who they are held against, in bounded time however many senders are forged."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.grouping import Rows
from edge_agent.detection.operation_rules.window import Operations
from feature_extractor.decode.packet import TCP

_MOST_NEWCOMERS = 32  # in one batch. Each costs about up to 0.7 ms.
_COUNTERS = 1 << 16
_UNFORGED = 7  # the extra weight of a request that was answered over TCP, and so came from its source


def weights_of(rows: Operations) -> NDArray[np.int64]:
    return 1 + _UNFORGED * (rows["answered"] & (rows["protocol"] == TCP))


class Split(NamedTuple):
    parties: list[tuple[int, Rows]]  # in order of appearance
    others: Rows


class Parties:
    """Takes every known party, and those newcomers that have sent most lately."""

    def __init__(self) -> None:
        self._passed_over = np.zeros(_COUNTERS, np.int32)  # weight, by its party's fingerprint
        self._total = 0

    def split(self, keys: NDArray[np.int64], is_known: Callable[[int], bool], rows: Operations) -> Split:
        if (keys == keys[0]).all():
            return Split([(int(keys[0]), np.arange(len(keys)))], np.empty(0, np.intp))
        order = keys.argsort(kind="stable")
        edges = np.concatenate([[0], np.flatnonzero(np.diff(keys[order])) + 1, [len(keys)]])
        parties, sizes = keys[order[edges[:-1]]], np.diff(edges)
        is_taken = np.ones(len(parties), bool)
        if len(parties) > _MOST_NEWCOMERS:
            is_taken = np.fromiter(map(is_known, parties.tolist()), bool, len(parties))
            self._take_newcomers(parties, np.add.reduceat(weights_of(rows)[order], edges[:-1]), is_taken)
        taken = sorted(np.flatnonzero(is_taken).tolist(), key=lambda party: order[edges[party]])
        others = np.sort(order[np.repeat(~is_taken, sizes)])
        return Split([(int(parties[at]), order[edges[at] : edges[at + 1]]) for at in taken], others)

    def _take_newcomers(self, parties: NDArray[np.int64], weights: Rows, is_taken: NDArray[np.bool_]) -> None:
        newcomers = np.flatnonzero(~is_taken)
        counters = parties[newcomers] >> 32 & _COUNTERS - 1
        self._passed_over[counters] += weights[newcomers]
        is_taken[newcomers[self._passed_over[counters].argsort()[-_MOST_NEWCOMERS:]]] = True
        self._total += int(weights[newcomers].sum())
        if self._total > _COUNTERS:  # or junk would raise every counter alike
            self._passed_over >>= 1
            self._total //= 2
