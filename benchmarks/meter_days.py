"""Days of a concentrator's traffic as a pcap stream, as fast as an agent can read it. Nothing is sent.

A head-end reads 5,000 meters every quarter of an hour. One conversation is composed for each poll, and
NumPy repeats it for every meter. Checksums are left wrong, as with offloading.
"""

import struct
from collections.abc import Iterator
from ipaddress import IPv4Address

import numpy as np
from numpy.typing import NDArray

from meterwatch.demo.traffic import (
    DLMS_PORT,
    RAW_IP,
    Site,
    disconnects,
    guessing_then_disconnects,
    port_scan,
    reading,
)

METERS = 5000
POLL_SECONDS = 900
POLLS_PER_DAY = 96
HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, RAW_IP)
_RECORD = struct.Struct("<4I")
_POLLING_SECONDS = 600  # attacks come in the pause that follows
_FLOOD_SOURCES = 200_000
_SOURCE, _TARGET, _SOURCE_PORT, _TARGET_PORT = 12, 16, 20, 22  # offsets in an IPv4 packet with TCP


class MeterDays:
    def __init__(
        self, start: float, churn_per_day: float = 0, attacks_per_day: int = 0, meters: int = METERS
    ) -> None:
        self._start, self._polls = start, 0
        self._churn, self._attacks_per_day = churn_per_day, attacks_per_day
        self._site, self._random = Site(1, start), np.random.default_rng(0)
        self._meters = int(IPv4Address("10.64.0.1")) + np.arange(meters)

    def next_day(self) -> Iterator[bytes]:
        for number in range(POLLS_PER_DAY):
            at = self._start + self._polls * POLL_SECONDS
            self._polls += 1
            self._replace_meters()
            yield self._poll(at)
            if number % (POLLS_PER_DAY // 24) == 0 and number * 24 // POLLS_PER_DAY < self._attacks_per_day:
                yield self._attack(at + _POLLING_SECONDS + 10, number * 24 // POLLS_PER_DAY)

    def _replace_meters(self) -> None:
        replaced = np.flatnonzero(self._random.random(len(self._meters)) < self._churn / POLLS_PER_DAY)
        self._meters[replaced] = self._meters.max() + 1 + np.arange(len(replaced))

    def wave(self, at: float, meters: int, seconds: float) -> bytes:
        """The head-end disconnects so many meters, at addresses in no order."""
        disconnects(self._site, 0, 1)
        addresses = int(IPv4Address("10.64.0.1")) + self._random.choice(2**22, meters, replace=False)
        return self._with_each(addresses, at, seconds)

    def _poll(self, at: float) -> bytes:
        site = self._site
        site.conversation(0, site.head_end, site.meters[0], DLMS_PORT, reading(self._polls, site.random))
        return self._with_each(self._meters, at, _POLLING_SECONDS)

    def _with_each(self, meters: np.ndarray, at: float, seconds: float) -> bytes:
        """The conversation that has just been composed, with one meter after another."""
        packets, turn_seconds = self._composed(), seconds / len(meters)
        times, ports = at + np.arange(len(meters)) * turn_seconds, self._ports(len(meters))
        records = []
        for place, (_, packet) in enumerate(packets):
            from_meter = packet[_SOURCE:_TARGET] == IPv4Address(self._site.meters[0]).packed
            address, port = (_SOURCE, _TARGET_PORT) if from_meter else (_TARGET, _SOURCE_PORT)
            fields = {address: meters.astype(">u4"), port: ports}
            records.append(_repeated(packet, times + place * turn_seconds / (len(packets) + 2), fields))
        return np.hstack(records).tobytes()

    def _attack(self, at: float, hour: int) -> bytes:
        site = self._site
        if hour == 0:
            site.segment(0, (site.head_end, 1), (site.concentrator, DLMS_PORT), "S", 1, 0, b"")
            ((_, syn),) = self._composed()
            sources = int(IPv4Address("100.64.0.0")) + self._random.integers(2**22, size=_FLOOD_SOURCES)
            fields = {_SOURCE: sources.astype(">u4"), _SOURCE_PORT: self._ports(_FLOOD_SOURCES)}
            return _repeated(syn, at + np.arange(_FLOOD_SOURCES) / 20_000, fields).tobytes()
        if hour == 1:
            guessing_then_disconnects(site, at)
        else:
            port_scan(site, at, str(IPv4Address("198.18.0.0") + self._polls), ports=100)
        return b"".join(
            _RECORD.pack(int(time), int(time % 1 * 1e6), len(packet), len(packet)) + packet
            for time, packet in self._composed()
        )

    def _composed(self) -> list[tuple[float, bytes]]:
        packets, self._site.packets = sorted(self._site.packets), []
        return packets

    def _ports(self, count: int) -> NDArray[np.uint16]:
        return self._random.integers(32768, 61000, count).astype(">u2")


def _repeated(packet: bytes, times: np.ndarray, fields: dict[int, np.ndarray]) -> NDArray[np.uint8]:
    """A pcap record in each row, with its own time and its own values at the given offsets."""
    record = np.frombuffer(_RECORD.pack(0, 0, len(packet), len(packet)) + packet, np.uint8)
    rows = np.tile(record, (len(times), 1))
    stamps = {-_RECORD.size: times.astype("<u4"), 4 - _RECORD.size: (times % 1 * 1e6).astype("<u4")}
    for offset, values in (stamps | fields).items():
        start = _RECORD.size + offset
        rows[:, start : start + values.itemsize] = values[:, None].view(np.uint8)
    return rows
