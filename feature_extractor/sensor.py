"""Runs the compiled path over a source of frames."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feature_extractor.capture.frames import Source
from feature_extractor.columns import COLUMNS, KDD_TRAFFIC_COLUMNS
from feature_extractor.compiled.layout import SECOND, allocate, layout
from feature_extractor.decode.packet import Skip
from feature_extractor.pipeline import BATCH_RECORDS, Pipeline, Records, Stop, process, recover
from feature_extractor.protocols.dispatch import DECODERS
from feature_extractor.protocols.meters import Census, take_census
from feature_extractor.protocols.operation import METERING, METERING_PORTS
from feature_extractor.records.batch import RecordBatch
from feature_extractor.system.memory_tuning import use_huge_pages

_BUSY_FROM = 4096  # connections at once, which fill the first huge page
_HANDED_OVER_FROM = BATCH_RECORDS // 4  # fewer records are copied, so that a small batch holds little memory
# What outlives the tables if a fault leaves them unusable, as paths of fields.
_KEPT_FIELDS = (
    "final_only", "kdd_windows", "clock", "totals", "run", "flows.secret", "flows.opened",
    "streams.reads_protocols", "streams.protocols.ports", "streams.protocols.frames",
    "streams.protocols.malformed", "streams.protocols.log.lost",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Totals:
    """`read` is always `used` plus all of `skipped`."""

    read: int
    used: int
    skipped: dict[str, int]
    connections: int
    evicted: int  # unfinished connections that were ended to make room
    in_table: int
    frames: dict[str, int] = field(default_factory=dict)  # by protocol
    malformed: dict[str, int] = field(default_factory=dict)
    lost_operations: int = 0
    faults: int = 0  # times that compiled code was stopped from reaching outside a buffer

    def __str__(self) -> str:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items())
        return (
            f"{self.read:,} packets read = {self.used:,} used + {sum(self.skipped.values()):,} skipped"
            + (f" ({reasons})" if reasons else "")
            + f"; {self.connections:,} connections"
            + (f", {self.evicted:,} evicted from the full table" if self.evicted else "")
            + "".join(map(self._frames_text, self.frames | self.malformed))
            + (f"; {self.lost_operations:,} operations lost" if self.lost_operations else "")
            + (f"; {self.faults:,} faults in the sensor itself" if self.faults else "")
        )

    def _frames_text(self, protocol: str) -> str:
        malformed = f", {self.malformed[protocol]:,} malformed" if protocol in self.malformed else ""
        return f"; {self.frames.get(protocol, 0):,} {protocol} frames{malformed}"


class Sensor:
    """Gives the detector's snapshots or, with `final_only`, one record for each finished connection."""

    def __init__(self, final_only: bool = False, metering_ports: Iterable[int] = METERING_PORTS) -> None:
        self._memory = allocate(Pipeline)
        self._state = self._memory[0]
        self._faults, self._is_busy = 0, False
        self._records: NDArray[Any] | None = None
        self._state["final_only"] = final_only
        self._state["kdd_windows"] = True
        self._state["flows"]["secret"] = int.from_bytes(os.urandom(8)) >> 2
        self._state["streams"]["reads_protocols"] = not final_only
        self._protocols, metering = self._state["streams"]["protocols"], list(metering_ports)
        for protocol, decoder in DECODERS.items():
            ports = metering if protocol in METERING else list(decoder.ports)
            self._protocols["ports"][ports] |= 1 << protocol.value

    def limit_to(self, columns: Iterable[str]) -> None:
        """Say which columns will be read. KDD's traffic windows are costly, and stay zero if none is."""
        self._state["kdd_windows"] = not set(KDD_TRAFFIC_COLUMNS).isdisjoint(columns)

    def read(self, source: Source) -> Iterator[RecordBatch]:
        """Files give full batches, the same however they are read. An interface gives several a second."""
        frames, step = source.batch[0], process.bind(self._memory, source.batch)
        for _ in source.fill():
            read_at_restart = None
            while True:
                read_before = int(self._state["totals"]["read"])
                try:
                    if step(self._records_address()) == Stop.FRAMES_USED_UP:
                        break
                except IndexError:
                    if self._recover(read_before):
                        continue
                    if read_at_restart == read_before:
                        raise  # so the fault is not in the tables
                    yield self._take(False)
                    self._restart()
                    step, read_at_restart = process.bind(self._memory, source.batch), read_before
                else:
                    yield self._take(False)
            if frames["ends_capture"] or frames["is_live"]:
                yield self._take(bool(frames["ends_capture"]))

    def totals(self) -> Totals:
        totals, flows = self._state["totals"], self._state["flows"]
        skipped = {
            reason.name.lower().replace("_", " "): int(count)
            for reason, count in zip(Skip, totals["skipped"], strict=True)
            if count
        }
        return Totals(
            read=int(totals["read"]),
            used=int(totals["used"]),
            skipped=skipped,
            connections=int(flows["opened"]),
            evicted=int(totals["evicted"]),
            in_table=int(flows["size"]),
            frames=_by_protocol(self._protocols["frames"]),
            malformed=_by_protocol(self._protocols["malformed"]),
            lost_operations=int(self._protocols["log"]["lost"]),
            faults=self._faults + int(totals["skipped"][Skip.DECODER_FAULT]),
        )

    def meter_census(self) -> Census:
        tables = [self._protocols["states"][protocol.name]["meters"] for protocol in METERING]
        now = int(self._state["clock"]["now"])
        dlms, c1222 = (take_census(table["slots"][: table["high_water"] + 1], now) for table in tables)
        return Census(dlms.meters + c1222.meters, dlms.weakly_authenticated + c1222.weakly_authenticated)

    def _recover(self, read_before: int) -> bool:
        """Whether the work can go on without meeting the same fault again."""
        self._faults += 1
        if self._faults.bit_count() == 1:  # ever more rarely
            import logging

            logger = logging.getLogger(__name__)
            logger.error("fault %d in the sensor's compiled code; please report this", self._faults)
        try:
            ended_a_flow = recover.bind(self._memory)(self._records_address())
        except IndexError:
            return False
        return bool(ended_a_flow or self._state["totals"]["read"] > read_before)

    def _restart(self) -> None:
        """Go on with empty tables. The connections that were in them count as evicted."""
        self._state["totals"]["evicted"] += self._state["flows"]["size"]
        memory = allocate(Pipeline)
        for path in _KEPT_FIELDS:
            new, old = memory, self._memory
            for name in path.split("."):
                new, old = new[name], old[name]
            new[...] = old
        self._memory, self._state = memory, memory[0]
        self._protocols = self._state["streams"]["protocols"]

    def _room_for_records(self) -> NDArray[Any]:
        """Made as late as possible, so that it can take the place of the batch that was handed over."""
        if self._records is None:
            self._records = np.empty(1, layout(Records))
            self._records["count"] = 0
        return self._records

    def _records_address(self) -> int:
        return self._room_for_records().ctypes.data

    def _notice_load(self) -> None:
        if not self._is_busy and self._state["flows"]["high_water"] > _BUSY_FROM:
            self._is_busy = True
            for table in (self._state["flows"]["slots"], self._state["live"]["slots"]):
                use_huge_pages(table.ctypes.data, table.nbytes)

    def _take(self, ends_capture: bool) -> RecordBatch:
        self._notice_load()
        records = self._room_for_records()[0]
        count, records["count"] = int(records["count"]), 0
        connections = records["connections"][:count]
        features = records["features"][:count].view(np.float32).reshape(count, len(COLUMNS))
        if self._state["final_only"]:
            # Connections end in no useful order, so final records are sorted as far as a batch allows.
            order = connections["flow_id"].argsort()
            connections, features = connections.take(order), features.take(order, axis=0)
        elif count < _HANDED_OVER_FROM:
            connections, features = _copy_of(connections), features.copy()
        else:
            self._records = None
        # After a gap in the traffic, several batches may be needed to catch up with the clock.
        now = int(min(self._state["clock"]["now"], self._state["flows"]["next_deadline"]))
        epoch = (now - int(self._state["clock"]["offset"])) / SECOND
        log = self._protocols["log"]
        lists = self._state["announcements"], log["operations"], log["anomalies"], log["identities"]
        return RecordBatch(connections, features, epoch, now, ends_capture, *map(_take_items, lists))


def _by_protocol(counts: NDArray[np.int64]) -> dict[str, int]:
    return {protocol.name.lower(): int(counts[protocol]) for protocol in DECODERS if counts[protocol]}


def _take_items(listed: Any) -> NDArray[Any]:
    count, listed["count"] = int(listed["count"]), 0
    return _copy_of(listed["items"][:count])


def _copy_of(rows: NDArray[Any]) -> NDArray[Any]:
    return rows.view(np.uint8).copy().view(rows.dtype)  # as bytes: numpy would copy field by field
