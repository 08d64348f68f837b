"""Builds packets and writes them to a pcap, with a label for every connection."""

import csv
import random
import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

from feature_extractor.decode.packet import ACK, FIN, ICMP, ICMPV6, RST, SYN, TCP, UDP

Host = bytes  # a packed address
Payload = bytes | int  # a number stands for that many bytes, cut off as by a snap length
CLIENT, SERVER = 0, 1
NORMAL = ("normal", "")

_NAMES = {TCP: "tcp", UDP: "udp", ICMP: "icmp"}
_ICMPV6_TYPES = {(8, 0): (128, 0), (0, 0): (129, 0), (3, 1): (1, 3), (3, 3): (1, 4), (11, 0): (3, 0)}
_SEGMENT = 1400


def size_of(payload: Payload) -> int:
    return payload if isinstance(payload, int) else len(payload)


def _checksum(header: bytes) -> bytes:
    return (0xFFFF - int.from_bytes(header) % 0xFFFF).to_bytes(2)


def ip_packet(
    source: Host, target: Host, protocol: int, body: bytes, unseen: int = 0, fragment: int = 0
) -> bytes:
    size = len(body) + unseen
    if len(source) == 16:
        return struct.pack("!IHBB", 6 << 28, size, protocol, 64) + source + target + body
    start = struct.pack("!BBHHHBB", 0x45, 0, 20 + size, 1, fragment, 64, protocol)
    return start + _checksum(start + source + target) + source + target + body


@dataclass
class Wire:
    random: random.Random
    latency: float = 0.005  # one way
    loss: float = 0.0
    label: tuple[str, str] = NORMAL  # class and kind of the connections begun from now on
    packets: list[tuple[float, bytes, int]] = field(default_factory=list)
    labels: list[tuple[float, int, Host, int, Host, int, str, str]] = field(default_factory=list)

    def delay(self) -> float:
        return self.latency * (0.6 + self.random.random())

    def client_port(self) -> int:
        return self.random.randrange(32768, 61000)

    def note(self, at: float, protocol: int, source: Host, source_port: int, target: Host, port: int) -> None:
        self.labels.append((at, protocol, source, source_port, target, port, *self.label))

    def send(
        self, at: float, source: Host, target: Host, protocol: int, header: bytes, payload: Payload
    ) -> bytes:
        seen, unseen = (b"", payload) if isinstance(payload, int) else (payload, 0)
        packet = ip_packet(source, target, protocol, header + seen, unseen)
        self.packets.append((at, packet, len(packet) + unseen))
        return packet

    def icmp(
        self, at: float, source: Host, target: Host, kind: int, code: int = 0, payload: Payload = 56
    ) -> bytes:
        """Types and codes are given as in IPv4."""
        protocol = ICMP
        if len(source) == 16:
            protocol, (kind, code) = ICMPV6, _ICMPV6_TYPES.get((kind, code), (kind, code))
        self.note(at, ICMP, source, kind, target, code)
        return self.send(at, source, target, protocol, bytes((kind, code, 0, 0, 0, 1, 0, 1)), payload)

    def ping(self, at: float, source: Host, target: Host, answered: bool, size: int = 56) -> None:
        self.icmp(at, source, target, 8, payload=size)
        if answered:
            self.icmp(at + 2 * self.delay(), target, source, 0, payload=size)

    def write(self, path: Path, start: float = 0) -> None:
        """Packets before `start` are dropped, as when a capture begins in mid-traffic."""
        with path.open("wb") as file:
            file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101))
            for at, packet, size in sorted(self.packets, key=lambda entry: entry[0]):
                if at >= start:
                    file.write(struct.pack("<IIII", int(at), int(at % 1 * 1e6), len(packet), size) + packet)

    def write_labels(self, capture: Path) -> None:
        first: dict[tuple, float] = {}
        for at, *connection in self.labels:
            first.setdefault(tuple(connection), at)
        rows = (
            (f"{at:.6f}", _NAMES[protocol], ip_address(source), source_port, ip_address(target), *rest)
            for (protocol, source, source_port, target, *rest), at in first.items()
        )
        write_label_rows(capture, rows)


def write_label_rows(capture: Path, rows: Iterable[tuple]) -> None:
    with capture.with_name(capture.name + ".labels.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("first_ts", "proto", "src", "sport", "dst", "dport", "label", "attack_kind"))
        writer.writerows(rows)


class Exchange:
    """A UDP conversation. `at` moves on with each packet."""

    protocol = UDP

    def __init__(
        self, wire: Wire, at: float, client: Host, server: Host, port: int, client_port: int = 0
    ) -> None:
        self.wire, self.at = wire, at
        self.hosts, self.ports = (client, server), (client_port or wire.client_port(), port)
        self._last_packet = b""
        wire.note(at, self.protocol, client, self.ports[CLIENT], server, port)

    def _send(self, side: int, rest_of_header: bytes, payload: Payload) -> None:
        header = struct.pack("!HH", self.ports[side], self.ports[1 - side]) + rest_of_header
        self._last_packet = self.wire.send(
            self.at, self.hosts[side], self.hosts[1 - side], self.protocol, header, payload
        )

    def say(self, side: int, payload: Payload, pause: float = 0) -> None:
        self.at += pause
        self._send(side, struct.pack("!HH", 8 + size_of(payload), 0), payload)
        self.at += self.wire.delay()

    def talk(self, *turns: Payload, pause: float = 0) -> None:
        """Client and server in turn, the client first."""
        for turn, payload in enumerate(turns):
            if payload:
                self.say(turn % 2, payload, pause * self.wire.random.random() * 2 * (turn % 2 == CLIENT))

    def bounce(self, sender: Host, kind: int, code: int) -> None:
        """An ICMP error about the last packet."""
        self.wire.icmp(
            self.at + self.wire.delay(), sender, self.hosts[CLIENT], kind, code, self._last_packet[:48]
        )


class Session(Exchange):
    """A TCP conversation."""

    protocol = TCP

    def __init__(
        self, wire: Wire, at: float, client: Host, server: Host, port: int, client_port: int = 0
    ) -> None:
        super().__init__(wire, at, client, server, port, client_port)
        self._next = [wire.random.getrandbits(32), wire.random.getrandbits(32)]

    def segment(self, side: int, flags: int, payload: Payload = b"", advance: bool = True) -> None:
        numbers = self._next[side], self._next[1 - side] if flags & ACK else 0
        self._send(side, struct.pack("!IIBBHHH", *numbers, 0x50, flags, 29200, 0, 0), payload)
        if advance:
            self._next[side] = (self._next[side] + size_of(payload) + bool(flags & (SYN | FIN))) % (1 << 32)

    def knock(self, times: int = 1, flags: int = SYN, first_wait: float = 1.0) -> None:
        """Unanswered tries, each after twice the wait."""
        for attempt in range(times):
            self.at += first_wait * 2 ** (attempt - 1) if attempt else 0
            self.segment(CLIENT, flags, advance=False)

    def refuse(self, flags: int = SYN) -> None:
        self.segment(CLIENT, flags)
        self.at += self.wire.delay()
        self.segment(SERVER, RST | ACK)

    def half_open(self) -> None:
        if self.wire.random.random() < self.wire.loss:
            self.knock()
            self.at += 1
        self.segment(CLIENT, SYN)
        self.at += self.wire.delay()
        self.segment(SERVER, SYN | ACK)
        self.at += self.wire.delay()

    def open(self) -> "Session":
        self.half_open()
        self.segment(CLIENT, ACK)
        return self

    def say(self, side: int, payload: Payload, pause: float = 0) -> None:
        self.at += pause
        parts: list[Payload] = [payload]
        if isinstance(payload, int):
            parts = [min(_SEGMENT, payload - start) for start in range(0, payload, _SEGMENT)]
        for number, part in enumerate(parts):
            if self.wire.random.random() < self.wire.loss:
                self.segment(side, ACK, part, advance=False)
                self.at += 0.2 + 2 * self.wire.delay()
            self.segment(side, ACK, part)
            if number % 2 or self.wire.random.random() < 0.3:
                self.segment(1 - side, ACK)
            self.at += self.wire.delay() / 8
        self.at += self.wire.delay()

    def close(self, how: str = "") -> None:
        how = how or self.wire.random.choices(("fin", "reset", "open"), (8, 1, 1))[0]
        side = self.wire.random.choice((CLIENT, CLIENT, SERVER))
        if how == "reset":
            self.segment(side, RST)
        elif how == "fin":
            for sender, flags in ((side, FIN | ACK), (1 - side, FIN | ACK), (side, ACK)):
                self.segment(sender, flags)
                self.at += self.wire.delay()
