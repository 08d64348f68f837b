"""Gives each record of a labelled capture its true class and attack kind."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feature_extractor.compiled.layout import SECOND
from feature_extractor.decode.packet import ICMP, ICMPV6, TCP, UDP
from feature_extractor.errors import InputError
from feature_extractor.records.addresses import Words, address_words
from feature_extractor.records.batch import RecordBatch
from models.datasets.tables import Table, read_table, spelling
from models.labelled_captures.display_filter import has_address, matches
from models.labelled_captures.manifest import CLASS_NUMBERS, MIXED, UNKNOWN, LabelledCapture, text_column
from models.schema import NORMAL

_PROTOCOLS = {"tcp": TCP, "udp": UDP, "icmp": ICMP, "icmpv6": ICMP}
_LABELS = {**CLASS_NUMBERS, "unknown": UNKNOWN}
_ADDRESS, _PORT = (address_words, "an IP address"), (lambda cell: int(float(cell)), "a port")
_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "first_ts": (lambda cell: round(float(cell.replace(",", ".")) * SECOND), "a time in epoch seconds"),
    "proto": (lambda cell: _PROTOCOLS[spelling(cell)], f"one of {', '.join(_PROTOCOLS)}"),
    "src": _ADDRESS,
    "sport": _PORT,
    "dst": _ADDRESS,
    "dport": _PORT,
    "label": (lambda cell: _LABELS[spelling(cell)], f"one of {', '.join(_LABELS)}"),
}
_COLUMNS = tuple(_READERS)
_Key = tuple[int, tuple[Words, int], tuple[Words, int]]
_Label = tuple[int, int, str]  # a connection's time, class and kind of attack
_time_of = itemgetter(0)


def _key(protocol: int, source: Words, source_port: int, target: Words, target_port: int) -> _Key:
    one, other = (source, source_port), (target, target_port)
    return ICMP if protocol == ICMPV6 else protocol, min(one, other), max(one, other)


def _read_column(path: Path, table: Table, name: str) -> list[Any]:
    (read, meaning), cells = _READERS[name], text_column(table, name)
    values = dict.fromkeys(cells)
    for cell in values:
        try:
            values[cell] = read(cell)
        except (KeyError, ValueError, OverflowError) as error:
            line = table.cells.index[cells.index(cell)]
            raise InputError(f"{path}, line {line}: {name} is {cell[:40]!r}, not {meaning}") from error
    return [values[cell] for cell in cells]


def _read_labels(path: Path) -> dict[_Key, list[_Label]]:
    if not path.exists():
        raise InputError(f"{path}: no such file, and a mixed capture needs one")
    table = read_table(path, [_COLUMNS, (*_COLUMNS, "attack_kind")], {})
    if missing := [name for name in _COLUMNS if name not in table.cells]:
        raise InputError(f"{path}, line {table.header_line}: column {missing[0]} is missing")
    columns = (_read_column(path, table, name) for name in _COLUMNS)
    names = text_column(table, "attack_kind"), text_column(table, "label")
    labels: dict[_Key, list[_Label]] = defaultdict(list)
    for ts, *connection, number, kind, label in zip(*columns, *names, strict=True):
        labels[_key(*connection)].append((ts, number, kind or label))
    for candidates in labels.values():
        candidates.sort(key=_time_of)
    return labels


def _nearest(candidates: list[_Label], ts: int) -> _Label:
    """A poll between fixed ports has thousands. Of those with the same time, the first in the file counts."""
    after = bisect_left(candidates, ts, key=_time_of)
    before = bisect_left(candidates, candidates[max(after - 1, 0)][0], key=_time_of)
    return min([candidates[before], *candidates[after : after + 1]], key=lambda label: abs(label[0] - ts))


class Truth:
    def __init__(self, capture: LabelledCapture) -> None:
        self._capture = capture
        path = capture.path.with_name(capture.path.name + ".labels.csv")
        self._labels = _read_labels(path) if capture.label == MIXED else {}

    def of(self, batch: RecordBatch) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
        """Class numbers, UNKNOWN where the labels are silent, and attack kinds."""
        is_mixed = self._capture.label == MIXED
        classes, kinds = self._joined(batch) if is_mixed else self._whole(batch.connections)
        classes[(batch.column("solicited") > 0) & (classes != UNKNOWN)] = NORMAL  # an answer attacks no one
        return classes, kinds

    def is_meant(self, connections: NDArray[Any]) -> NDArray[np.bool_]:
        """Which rows the label of a whole capture is about."""
        capture, meant = self._capture, np.ones(len(connections), bool)
        if capture.attacker_filter:
            meant &= matches(connections, capture.attacker_filter)
        for end, address in (("src", capture.attacker), ("dst", capture.victim)):
            if address:
                meant &= has_address(connections[end], address)
        return meant

    def _whole(self, connections: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
        classes = np.where(self.is_meant(connections), CLASS_NUMBERS[self._capture.label], UNKNOWN)
        return classes, np.full(len(classes), self._capture.attack_kind, object)

    def _joined(self, batch: RecordBatch) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
        classes, kinds = np.full(len(batch), UNKNOWN), np.full(len(batch), "", object)
        fields = ("ts", "protocol", "src", "src_port", "dst", "dst_port")
        columns = [batch.connections[name].tolist() for name in fields]
        for row, (ts, *ends) in enumerate(zip(*columns, strict=True)):
            if candidates := self._labels.get(_key(*ends)):
                _, classes[row], kinds[row] = _nearest(candidates, ts)
        return classes, kinds
