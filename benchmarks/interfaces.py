"""Each command that reads captures, by its CPU time as a multiple of plain `replay`'s, and its peak memory.

python -m benchmarks.interfaces [--loads DIR] [--python PATH] [--only TEXT] [small] [large] [tenfold] [cores]
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.interfaces_data import Inputs, inputs_of
from benchmarks.sensor import Run, run
from models.pretrained import BUNDLE

_SIZES = "small", "large", "tenfold"
_READ_FRAME = "import sys; from feature_extractor.extraction import read_frame; read_frame(sys.argv[1])"
_PIPED = "extract, piped"
Arguments = list[str | Path]


def commands(inputs: Inputs, scratch: Path) -> dict[str, Arguments]:
    """Python's arguments for each row."""
    meterwatch: Arguments = ["-m", "meterwatch"]
    replay, extract = [*meterwatch, "replay"], [*meterwatch, "extract", "-o", "/dev/null"]
    train: Arguments = [*meterwatch, "train", "--captures", inputs.folder, "-o", scratch / "bundle"]
    return {
        "replay": [*replay, inputs.pcap],
        "replay --evidence": [*replay, inputs.pcap, "--evidence", scratch / "evidence"],
        "replay --report": [*replay, inputs.pcap, "--report", scratch / "report.html"],
        "replay, rotated files": [*replay, inputs.rotated],
        "extract": [*extract, inputs.pcap],
        "extract --format jsonl": [*extract, inputs.pcap, "--format", "jsonl"],
        "extract --format kdd": [*extract, inputs.pcap, "--format", "kdd"],
        "extract --log operations": [*extract, inputs.pcap, "--log", "operations"],
        "extract --log assets": [*extract, inputs.pcap, "--log", "assets"],
        "extract, pcapng": [*extract, inputs.pcapng],
        "extract, gzip": [*extract, inputs.gzipped],
        _PIPED: [*extract, "-"],
        "extract, rotated files": [*extract, inputs.rotated],
        "read_frame": ["-c", _READ_FRAME, inputs.pcap],
        "evaluate --captures": [*meterwatch, "evaluate", "--captures", inputs.folder],
        "train --captures": train,
        "train --from": [*train, "--from", BUNDLE],
        "simulate --captures": [*meterwatch, "simulate", "--captures", inputs.sites],
    }


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, 1 << 20), b"")


def measure(python: str, inputs: Inputs, only: str) -> dict[str, Run]:
    """-P keeps this folder's packages from hiding those of another install."""
    with tempfile.TemporaryDirectory() as scratch:
        return {
            name: run(python, "-P", *arguments, feed=_chunks(inputs.pcap) if name == _PIPED else ())
            for name, arguments in commands(inputs, Path(scratch)).items()
            if name == "replay" or only in name
        }


def print_table(columns: dict[str, dict[str, Run]]) -> None:
    for size, runs in columns.items():
        (totals,) = (line for line in runs["replay"].err.splitlines() if "packets read" in line)
        print(f"{size}: {totals.split()[0]} packets, replay {runs['replay'].cpu:.2f} CPU s")
    print(" " * 26, *(f"{size:>16}" for size in columns))
    for name in next(iter(columns.values())):
        ratios = [(runs[name].cpu / runs["replay"].cpu, runs[name].megabytes) for runs in columns.values()]
        print(f"{name:26}", *(f"{ratio:7.1f} x {megabytes:3.0f} MB" for ratio, megabytes in ratios))


def compare_cores(python: str, inputs: Inputs) -> None:
    """Only a machine that is otherwise idle shows the gain."""
    for command in ["extract", "-o", "/dev/null"], ["replay"]:
        for name, folder in ("three overlapping captures", inputs.sites), ("rotated files", inputs.rotated):
            timed = partial(run, python, "-P", "-m", "meterwatch", *command, folder)
            one, several = timed("--workers", "1"), timed()
            print(
                f"{command[0]}, {name}, against one core: {several.wall / one.wall:.2f} x the time, "
                f"{several.cpu / one.cpu:.2f} x the CPU, {several.megabytes - one.megabytes:+.0f} MB"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=[*_SIZES, "cores"])
    parser.add_argument("--loads", type=Path, default=Path(tempfile.gettempdir(), "meterwatch-loads"))
    parser.add_argument("--python", default=sys.executable, help="that of another install, to compare")
    parser.add_argument("--only", default="", metavar="TEXT", help="the rows whose names have this text")
    options = parser.parse_args()
    inputs = partial(inputs_of, loads=options.loads)

    run(options.python, "-P", "-m", "meterwatch", "replay", inputs("small").pcap)  # compiles, if need be
    if sizes := [size for size in _SIZES if size in options.sections]:
        print_table({size: measure(options.python, inputs(size), options.only) for size in sizes})
    if "cores" in options.sections:
        compare_cores(options.python, inputs("tenfold"))


if __name__ == "__main__":
    main()
