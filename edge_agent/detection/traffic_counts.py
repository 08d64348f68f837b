"""Counts over any number of connections, in a fixed amount of memory."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.grouping import distinct, fingerprints, sample_by_weight
from feature_extractor.compiled.layout import SECOND
from feature_extractor.decode.packet import TCP, UDP
from feature_extractor.records.addresses import Words

_EXACT_UP_TO = 4096
_PAIRS_KEPT = 32  # candidates for the main source and target
_PAIRS_SAMPLED = 16  # of each batch
_MOST_SLICES = 60  # the bars of the console's chart
VOLUMES = ("src_packets", "dst_packets", "src_bytes", "dst_bytes")


class Distinct:
    """Exact up to 4,096 things. Beyond, estimated to about 2% from the smallest of their hashes."""

    def __init__(self) -> None:
        self._smallest = np.empty(0, np.int64)

    def add(self, hashes: NDArray[np.int64]) -> None:
        if self.is_estimate:
            hashes = hashes[hashes < self._smallest[-1]]
        if len(hashes):
            self._smallest = distinct(np.concatenate([self._smallest, hashes]))[: _EXACT_UP_TO + 1]

    @property
    def is_estimate(self) -> bool:
        return len(self._smallest) > _EXACT_UP_TO

    def __len__(self) -> int:
        if not self.is_estimate:
            return len(self._smallest)
        return round(_EXACT_UP_TO / (int(self._smallest[-1]) / 2**64 + 0.5))

    def __format__(self, _: str) -> str:
        return f"about {float(f'{len(self):.2g}'):,.0f}" if self.is_estimate else f"{len(self):,}"


class Timeline:
    """Connections in each slice of time. Slices double in width, so that there are never more than 60."""

    def __init__(self) -> None:
        self._width = SECOND
        self._counts: Counter[int] = Counter()

    def add(self, times: NDArray[np.int64]) -> None:
        if not len(times):
            return
        first, last = int(times.min()), int(times.max())
        if self._counts:
            first = min(first, min(self._counts) * self._width)
            last = max(last, max(self._counts) * self._width)
        while last // self._width - first // self._width >= _MOST_SLICES:
            self._width *= 2
            narrow, self._counts = self._counts, Counter()
            for number, count in narrow.items():
                self._counts[number // 2] += count
        start = first // self._width
        for number, count in enumerate(np.bincount(times // self._width - start).tolist(), start):
            if count:
                self._counts[number] += count

    def slices(self) -> list[tuple[float, int]]:
        return [(number * self._width / SECOND, count) for number, count in sorted(self._counts.items())]


class Tally:
    """Who, when and how much, for the connections of one incident."""

    def __init__(self) -> None:
        self.connections = 0
        self.first_ts, self.last_ts = 1 << 63, 0
        self.volumes = np.zeros(len(VOLUMES), np.int64)
        self.sources, self.targets = Distinct(), Distinct()
        self.timeline = Timeline()
        self._ports = 0  # a bit for each
        self._pairs: dict[tuple[Words, Words], tuple[float, Any]] = {}

    def add(
        self,
        connections: NDArray[Any],
        is_new: NDArray[np.bool_],
        volumes: NDArray[np.int64],
        shares: NDArray[np.float64] | None = None,
    ) -> None:
        """`is_new` marks those not added before, and `volumes` is what each has added since.

        `shares` is the say that each has in which pair of hosts is the main one. By default it is equal.
        """
        self.connections += int(is_new.sum())
        self.volumes += [column.sum() for column in volumes.T]  # along the other axis, numpy goes row by row
        self.first_ts = min(self.first_ts, int(connections["ts"].min()))
        self.last_ts = max(self.last_ts, int(connections["last_ts"].max()))
        self.timeline.add(connections["ts"][is_new])
        self.sources.add(fingerprints(connections["src"]))
        self.targets.add(fingerprints(connections["dst"]))
        self._note_ports(connections)
        self._note_pairs(connections, np.ones(len(connections)) if shares is None else shares)

    def _note_ports(self, connections: NDArray[Any]) -> None:
        protocols = connections["protocol"]
        ports = connections["dst_port"][(protocols == TCP) | (protocols == UDP)]
        marks = np.zeros(ports.max(initial=0) + 1, bool)
        marks[ports] = True
        self._ports |= int.from_bytes(np.packbits(marks, bitorder="little").tobytes(), "little")

    def _note_pairs(self, connections: NDArray[Any], shares: NDArray[np.float64]) -> None:
        sample = connections.take(sample_by_weight(shares, min(len(shares), _PAIRS_SAMPLED)))
        share = float(shares.sum()) / len(sample)
        for row, pair in enumerate(zip(sample["src"].tolist(), sample["dst"].tolist(), strict=True)):
            weight, example = self._pairs.get(pair) or (0.0, sample[row])
            self._pairs[pair] = weight + share, example
        if len(self._pairs) > 2 * _PAIRS_KEPT:
            self._pairs = dict(sorted(self._pairs.items(), key=lambda item: -item[1][0])[:_PAIRS_KEPT])

    @property
    def ports(self) -> int:
        return self._ports.bit_count()

    @property
    def example(self) -> Any:
        """A connection between the main source and the main target."""
        return max(self._pairs.values(), key=lambda entry: entry[0])[1]
