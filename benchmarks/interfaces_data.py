"""One site's traffic at three sizes, in each form that the commands read. It is made once."""

import csv
import gzip
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.loads import SHARED
from benchmarks.polling_loads import write_polling

_START, _WEEK = 1_700_000_000, 7 * 86_400
_SEED = "2027"  # not that of the loads which the sensor is timed on
_RECORDED = SHARED / "cases/recorded"
# The head-end and the camera are normal. Modbus is called an attack, only so that there is a lesson to learn.
_MANIFEST = """path,label,attacker_filter
site.pcap,normal,ip.src == 192.0.2.1 && tcp.dstport == 4059 || ip.src == 192.168.1.130
intrusion.pcap,r2l,tcp.dstport == 502
"""


@dataclass(frozen=True)
class Inputs:
    folder: Path  # it has a manifest
    pcap: Path
    pcapng: Path
    gzipped: Path
    rotated: Path  # a file for every thousand packets
    sites: Path  # the capture at each of three


def _call(*command: str | Path | float) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def _write_busy_week(path: Path) -> None:
    """A camera's week, with metering, substation polling and the public attacks spread over it."""
    with (SHARED / "captures/manifest.csv").open() as manifest:
        rows = [row for row in csv.DictReader(manifest) if row["linktype"] == "EN10MB"]
    attacks = [SHARED / "captures" / row["path"] for row in rows if row["path"].startswith("attack/")]
    with TemporaryDirectory() as name:
        meters, polling = Path(name, "meters"), Path(name, "polling")
        _call(sys.executable, SHARED / "tools/make_load.py", "meters", 100_000, meters, _SEED)
        write_polling("modbus", 50_000, polling)
        parts = [_RECORDED / "camera-week-2.pcap", meters, polling, *attacks]
        for number, part in enumerate(parts):
            first = float(_call("capinfos", "-TraS", part).split()[-1])
            shift = _START + number * _WEEK // (len(parts) + 1) - int(first)
            _call("editcap", "-t", shift, part, Path(name, f"part-{number}"))
        _call("mergecap", "-F", "pcap", "-w", path, *sorted(Path(name).glob("part-*")))


def _write_repeated(week: Path, times: int, path: Path) -> None:
    with TemporaryDirectory() as name:
        for number in range(times):
            _call("editcap", "-t", number * (_WEEK + 3600), week, Path(name, str(number)))
        _call("mergecap", "-a", "-F", "pcap", "-w", path, *sorted(Path(name).iterdir()))


def inputs_of(size: str, loads: Path) -> Inputs:
    """`size` is small, large or tenfold."""
    folder = loads / f"interfaces-{size}"
    names = "site.pcap", "site.pcapng", "site.pcap.gz", "rotated", "sites"
    inputs = Inputs(folder, *(folder / name for name in names))
    if (folder / "manifest.csv").exists():
        return inputs
    shutil.rmtree(folder, ignore_errors=True)
    inputs.rotated.mkdir(parents=True)
    if size == "small":
        _write_repeated(_RECORDED / "camera-week-1.pcap", 2, inputs.pcap)  # once is too little for `simulate`
    elif size == "large":
        _write_busy_week(inputs.pcap)
    else:
        _write_repeated(inputs_of("large", loads).pcap, 10, inputs.pcap)
    _call("editcap", "-F", "pcapng", inputs.pcap, inputs.pcapng)
    _call("editcap", "-F", "pcap", "-c", 1000, inputs.pcap, inputs.rotated / "part.pcap")
    with inputs.pcap.open("rb") as plain, gzip.open(inputs.gzipped, "wb", compresslevel=3) as packed:
        shutil.copyfileobj(plain, packed)
    for site in "north", "east", "south":
        (inputs.sites / site).mkdir(parents=True)
        (inputs.sites / site / "site.pcap").hardlink_to(inputs.pcap)
    shutil.copyfile(_RECORDED / "modbus-fake-command.pcap", folder / "intrusion.pcap")
    (folder / "manifest.csv").write_text(_MANIFEST)
    return inputs
