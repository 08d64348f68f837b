"""The captures that the sensor is timed on. They are made once, and only ever written to files and pipes."""

import csv
import os
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.polling_loads import POLLING, write_polling

PROFILES = {"meters": 10_000_000, "bulk": 3_000_000, "flood": 2_000_000} | dict.fromkeys(POLLING, 10_000_000)
SHARED = Path(os.environ.get("METERWATCH_DATA", Path(__file__).parents[2] / "shared"))
RECORDED_HOURS = {"recorded-day": 26, "recorded-week": 7 * 24}
_INTRUDER, _VICTIM = bytes((192, 168, 1, 101)), bytes((192, 168, 1, 102))  # in the Modbus recording
_PASSES = 10
_FILE_HEADER, _SYN_RECORD = 24, 70
_RECORD_HEADER = struct.Struct("<IIII")


class Loads:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self.small = SHARED / "captures/attack/sanders/synscan.pcapng"

    def generated(self, profile: str) -> tuple[Path, int]:
        """The file, and its number of connections according to the generator."""
        path, counts = self._folder / f"{profile}.pcap", self._folder / f"{profile}.txt"
        if not counts.exists() and profile in POLLING:
            connections = write_polling(profile, PROFILES[profile], path)
            counts.write_text(f"{PROFILES[profile]} packets, {connections} connections")
        elif not counts.exists():
            command = [sys.executable, str(SHARED / "tools/make_load.py"), profile, str(PROFILES[profile])]
            counts.write_bytes(subprocess.check_output([*command, str(path)]))
        return path, int(counts.read_text().split()[2])

    def merged(self) -> Path:
        """Every real Ethernet capture, one after another in time, ten times over."""
        path = self._folder / "real.pcap"
        if not path.exists():
            with (SHARED / "captures/manifest.csv").open() as manifest:
                rows = [row for row in csv.DictReader(manifest) if row["linktype"] == "EN10MB"]
            files = [str(SHARED / "captures" / row["path"]) for row in rows if "formats/" not in row["path"]]
            joined = subprocess.check_output(["mergecap", "-a", "-F", "pcap", "-w", "-", *files])
            with path.with_suffix(".partial").open("wb") as out:
                out.write(joined[:_FILE_HEADER])
                out.writelines(_retimed(joined))
            path.with_suffix(".partial").replace(path)
        return path

    def recorded(self, name: str) -> Path:
        """Eleven minutes of six real RTUs and their master, less the intruder's command, again and again."""
        path = self._folder / f"{name}.pcap"
        if not path.exists():
            capture = (SHARED / "cases/recorded/modbus-fake-command.pcap").read_bytes()
            frames = [
                (ts, wire_size, frame)
                for ts, wire_size, frame in _frames(capture)
                if not (_INTRUDER in frame[:64] and _VICTIM in frame[:64])
            ]
            period = frames[-1][0] - frames[0][0] + 10 * 10**6  # the master polls every ten seconds
            with path.with_suffix(".partial").open("wb") as out:
                out.write(capture[:_FILE_HEADER])
                for later in range(0, RECORDED_HOURS[name] * 3600 * 10**6, period):
                    out.writelines(_record(ts + later, size, frame) for ts, size, frame in frames)
            path.with_suffix(".partial").replace(path)
        return path


def _frames(capture: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each frame of a little-endian pcap file, after its time in microseconds and its size on the wire."""
    at = _FILE_HEADER
    while at < len(capture):
        seconds, fraction, size, wire_size = _RECORD_HEADER.unpack_from(capture, at)
        at += _RECORD_HEADER.size + size
        yield seconds * 10**6 + fraction, wire_size, capture[at - size : at]


def _record(ts: int, wire_size: int, frame: bytes) -> bytes:
    return _RECORD_HEADER.pack(*divmod(ts, 10**6), len(frame), wire_size) + frame


def _retimed(capture: bytes) -> Iterator[bytes]:
    """Gaps are kept, but time never goes back or jumps by more than a minute."""
    now, before = 1_700_000_000 * 10**6, 0
    for _ in range(_PASSES):
        for ts, wire_size, frame in _frames(capture):
            now, before = now + min(max(ts - before, 0), 60 * 10**6), ts
            yield _record(now, wire_size, frame)


def flood_chunks(loads: Loads, packets: int) -> Iterator[bytes]:
    """The flood again and again, each time later, and from other addresses."""
    syn = np.dtype(
        {
            "names": ["seconds", "network"],
            "formats": ["<u4", "u1"],
            "offsets": [0, 42],
            "itemsize": _SYN_RECORD,
        }
    )
    with loads.generated("flood")[0].open("rb") as file:
        yield file.read(_FILE_HEADER)
        for turn in range(packets // PROFILES["flood"]):
            file.seek(_FILE_HEADER)
            while chunk := bytearray(file.read(_SYN_RECORD << 14)):
                records = np.frombuffer(chunk, syn)
                records["seconds"] += 101 * turn
                records["network"] += turn
                yield bytes(chunk)
