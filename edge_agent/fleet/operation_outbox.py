"""Packs the operations that change something into batches, and decides when those are written and sent.

A message costs about 700 bytes whatever it holds, and a write wears the flash, so both wait for company.
"""

import logging
import math
import secrets
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from edge_agent.fleet.outbox import Outbox
from edge_agent.fleet.outbox_file import Row
from feature_extractor.compiled.layout import SECOND
from feature_extractor.protocols.operation import Action, AppProtocol, Outcome
from feature_extractor.records.addresses import address_text
from feature_extractor.records.operation_text import device_text, object_text
from federation.protocol.envelope import MAX_BODY_BYTES
from federation.protocol.health import one_line
from federation.protocol.inventory import (
    MOST_CHARACTERS,
    MOST_OPERATIONS,
    Operation,
    OperationBatch,
    OperationBatches,
)
from federation.protocol.message_base import Submission

log = logging.getLogger(__name__)

_SUPPLY = (Action.DISCONNECT, Action.RECONNECT)  # these go first and soonest, and are shed last
_SUPPLY_NAMES = [action.name.lower() for action in _SUPPLY]
_URGENT_WRITE_SECONDS, _ROUTINE_WRITE_SECONDS = 5, 60  # what a power cut can cost
_ROUTINE_SEND_SECONDS = 900  # 96 messages a day
_SEND_GAP_SECONDS = 30  # between messages that are not full, so that a wave is whole within a minute
_BATCH_OPERATIONS = MOST_OPERATIONS // 2  # with the longest texts, so many still fit the envelope
_MILLISECOND = SECOND // 1000

Operations = NDArray[Any]


class OperationOutbox(Outbox[OperationBatch]):
    FILE, _REPORTS, _ITEM = "operations.db", "operations", TypeAdapter(OperationBatch)
    _HELD_IN_MEMORY = 200_000  # 3 MB, compressed
    _MESSAGE_REPORTS = MOST_OPERATIONS
    _MESSAGE_BYTES = MAX_BODY_BYTES // 2

    def __init__(self, state_dir: Path, capacity: int) -> None:
        self._gathered: list[Operations] = []  # the sensor's rows, not packed yet
        self._gathered_count = 0
        self._is_urgent = False  # of those
        self._write_at = math.inf
        self._send_at = self._emptied_at = -math.inf  # what an earlier run left is due at once
        run = secrets.token_urlsafe(9)
        self._ids = (f"{run}-{number}" for number in count())
        super().__init__(state_dir, capacity)

    def gather(self, operations: list[Operations], now: float) -> None:
        """Takes the sensor's rows. Call it often, also with none."""
        if not self._packed_count:
            self._send_at = math.inf
        for rows in operations:
            self._gathered.append(rows)
            self._gathered_count += len(rows)
            self._write_at = min(self._write_at, now + _ROUTINE_WRITE_SECONDS)
            if np.isin(rows["action"], _SUPPLY).any():
                self._hasten_gathered(now)
        if now >= self._write_at or self._gathered_count >= _BATCH_OPERATIONS:
            self._send_at = min(self._send_at, now if self._is_urgent else now + _ROUTINE_SEND_SECONDS)
            self.add(self._batches())
        else:
            self.add([])

    def hasten(self, now: float) -> None:
        """What waits may belong to an incident."""
        self._send_at = min(self._send_at, now)
        if self._gathered:
            self._hasten_gathered(now)

    def flush(self) -> None:
        """Writes all that waits, and has it sent at once."""
        self._send_at = self._emptied_at = -math.inf
        self.add(self._batches())

    def is_due(self, now: float) -> bool:
        has_waited = now >= max(self._send_at, self._emptied_at + _SEND_GAP_SECONDS)
        return self._packed_count >= (1 if has_waited else _BATCH_OPERATIONS)

    def note_sent(self, items: list[OperationBatch], now: float) -> None:
        if sum(len(batch.operations) for batch in items) == self._packed_count:
            self._emptied_at = now

    def submission(self, items: list[OperationBatch]) -> Submission:
        return OperationBatches.model_construct(batches=items)

    def _describe(self, item: OperationBatch, body: bytes) -> Row:
        is_supply = item.operations[0].action in _SUPPLY_NAMES
        return Row(item.id, 0, 0 if is_supply else 1, body, len(item.operations))

    def _in_memory(self) -> int:
        return super()._in_memory() + self._gathered_count

    @property
    def _packed_count(self) -> int:
        return len(self) - self._gathered_count

    def _hasten_gathered(self, now: float) -> None:
        self._is_urgent, self._write_at = True, min(self._write_at, now + _URGENT_WRITE_SECONDS)

    def _batches(self) -> Iterator[OperationBatch]:
        if not self._gathered:
            return
        self._counts.note_memory(self._in_memory())  # packing takes a while, and a kill may come first
        rows = np.concatenate(self._gathered)
        self._gathered, self._gathered_count, self._is_urgent, self._write_at = [], 0, False, math.inf
        is_supply = np.isin(rows["action"], _SUPPLY)
        for alike in (np.flatnonzero(is_supply), np.flatnonzero(~is_supply)):
            for start in range(0, len(alike), _BATCH_OPERATIONS):
                batch = _packed(next(self._ids), rows[alike[start : start + _BATCH_OPERATIONS]])
                first = batch.operations[0]
                what = f"{first.action} by {first.client} at {first.device}"
                log.info("operations %s, %d in all, from %s", batch.id, len(batch.operations), what)
                yield batch


def _packed(identifier: str, rows: Operations) -> OperationBatch:
    milliseconds = rows["ts"] // _MILLISECOND
    start = int(milliseconds.min())
    columns = (
        (milliseconds - start).tolist(),
        _texts(rows, ["src"], lambda row: address_text(row["src"].tolist())),
        _texts(rows, ["dst"], lambda row: address_text(row["dst"].tolist())),
        _texts(rows, ["device"], device_text),
        rows["unit"].tolist(),
        _texts(rows, ["app_protocol"], lambda row: AppProtocol(row["app_protocol"]).name.lower()),
        _texts(rows, ["action"], lambda row: Action(row["action"]).name.lower()),
        _texts(rows, ["app_protocol", "object", "hidden", "code", "name"], object_text),
        _texts(rows, ["outcome"], lambda row: Outcome(row["outcome"]).name.lower()),
    )
    operations = list(map(Operation._make, zip(*columns, strict=True)))
    return OperationBatch.model_construct(id=identifier, start=start / 1000, operations=operations)


def _texts(rows: Operations, fields: list[str], text_of: Callable[[Any], str]) -> list[str]:
    """The text of each row, worked out once for each distinct value of the fields that it depends on."""
    keys = rows[fields].astype([(name, rows.dtype[name]) for name in fields])  # with no gaps between them
    _, firsts, places = np.unique(keys.view(f"V{keys.itemsize}"), return_index=True, return_inverse=True)
    texts = [one_line(text_of(row))[:MOST_CHARACTERS] for row in rows[firsts]]
    return np.array(texts, object)[places].tolist()
