"""A batch of connection records, as Python sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from feature_extractor.columns import COLUMNS, KDD_COLUMNS
from feature_extractor.compiled.layout import allocate
from feature_extractor.protocols.operation import Identity, Operation
from feature_extractor.records.events import Event

if TYPE_CHECKING:
    import pandas

COLUMN_INDEX = {name: index for index, name in enumerate(COLUMNS)}
TABLE_COLUMNS = ("ts", "src_ip", "src_port", "dst_ip", "dst_port", "src_packets", "dst_packets", *KDD_COLUMNS)


@dataclass(frozen=True, slots=True)
class RecordBatch:
    connections: NDArray[Any]  # fields as in snapshot.Connection
    features: NDArray[np.float32]  # a row for each connection, a column for each of COLUMNS
    now: float  # epoch seconds, by the capture's timestamps
    clock: int  # nanoseconds, by the sensor's clock
    ends_capture: bool
    # These belong to the batch, not to any of its rows.
    announcements: NDArray[Any] = field(default_factory=partial(allocate, Event, 0))
    operations: NDArray[Any] = field(default_factory=partial(allocate, Operation, 0))
    anomalies: NDArray[Any] = field(default_factory=partial(allocate, Operation, 0))
    identities: NDArray[Any] = field(default_factory=partial(allocate, Identity, 0))

    def __len__(self) -> int:
        return len(self.connections)

    def __getitem__(self, rows: Any) -> "RecordBatch":
        return replace(self, connections=self.connections[rows], features=self.features[rows])

    def column(self, name: str) -> NDArray[np.float32]:
        return self.features[:, COLUMN_INDEX[name]]

    def select(self, names: Sequence[str]) -> NDArray[np.float32]:
        places = [COLUMN_INDEX[name] for name in names]
        return self.features.take(places, axis=1, mode="wrap")  # none wraps; this mode is twice as fast

    def to_frame(self) -> "pandas.DataFrame":
        """The columns that `meterwatch extract` writes."""
        from feature_extractor.records.data_frame import frame_of

        return frame_of(self)
