"""Connection records as CSV, JSON lines or KDD's own format."""

from typing import Literal

import numpy as np

from feature_extractor.columns import KDD_COLUMNS
from feature_extractor.records import cells
from feature_extractor.records.batch import TABLE_COLUMNS, RecordBatch
from feature_extractor.records.sheet import ADDRESS, WORD, Sheet
from feature_extractor.records.vocabulary import CATEGORIES

Format = Literal["csv", "jsonl", "kdd"]


def header_of(style: Format) -> bytes:
    return b"" if style == "kdd" else cells.header(TABLE_COLUMNS, style)


def _notation(name: str) -> int:
    if name in CATEGORIES or name.endswith("_ip"):
        return WORD if name in CATEGORIES else ADDRESS
    return 6 if name == "ts" else 2 if name.endswith("_rate") else 0


class Exporter:
    def __init__(self, style: Format) -> None:
        self._names = KDD_COLUMNS if style == "kdd" else TABLE_COLUMNS
        self._sheet = Sheet(
            {name: _notation(name) for name in self._names}, "csv" if style == "kdd" else style
        )
        first_words = {name: self._sheet.add_words(words) for name, words in CATEGORIES.items()}
        is_rate = np.array([name.endswith("_rate") for name in KDD_COLUMNS])
        self._scales = np.where(is_rate, 100, 1).astype(np.float32)
        offsets = is_rate / 2 + [first_words.get(name, 0) for name in KDD_COLUMNS]  # the half rounds a rate
        self._offsets = offsets.astype(np.float32)

    def text(self, batch: RecordBatch) -> memoryview:
        """Valid until the next call."""
        sheet, connections = self._sheet, batch.connections
        sheet.put(KDD_COLUMNS[0], batch.features[:, : len(KDD_COLUMNS)] * self._scales + self._offsets)
        for name in self._names:
            if name == "ts":
                sheet.put(name, connections["ts"] // 1000)
            elif name.endswith("_ip"):
                sheet.put(name, connections[name[:3]])
            elif name in (connections.dtype.names or ()):  # exact, where a float would round
                sheet.put(name, connections[name])
        return sheet.text(len(batch))
