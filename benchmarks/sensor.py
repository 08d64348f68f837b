"""The sensor against Argus and NFStream, by the CPU time and peak memory of each whole process.

python -m benchmarks.sensor [--loads DIR] [--nfstream PYTHON] [--repeats N] [SECTION...]
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

from benchmarks.loads import PROFILES, RECORDED_HOURS, Loads, flood_chunks

METERWATCH = [sys.executable, "-m", "meterwatch"]
NFSTREAM = """
import sys, nfstream
print(nfstream.NFStreamer(source=sys.argv[1], n_meters=1, n_dissections=0).to_csv("/dev/null"))
"""


@dataclass(frozen=True)
class Run:
    cpu: float
    wall: float
    megabytes: float
    out: str
    err: str

    @property
    def connections(self) -> int:
        return int(re.findall(r"([\d,]+) connections", self.err)[-1].replace(",", ""))


def run(*command: str | Path, feed: Iterable[bytes] = ()) -> Run:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = perf_counter()
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=out, stderr=err, env=environment
        ) as child:
            assert child.stdin
            child.stdin.writelines(feed)
            child.stdin.close()
            _, status, usage = os.wait4(child.pid, 0)
        wall, _, _ = perf_counter() - started, out.seek(0), err.seek(0)
        if status:
            sys.exit(f"{command} failed: {err.read()}")
        return Run(
            usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * 1024 / 1e6, out.read(), err.read()
        )


def argus(path: Path) -> Run:
    return run("argus", "-F", "/dev/null", "-r", path, "-w", "/dev/null")


def replay(path: Path) -> Run:
    return run(*METERWATCH, "replay", "--json", path)


def extract(path: Path) -> Run:
    return run(*METERWATCH, "extract", path, "-o", "/dev/null")


def warm(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        while file.read(1 << 20):
            pass


def race(path: Path, repeats: int, connections: int | None = None) -> dict[str, Run]:
    """Each program's best run, taking turns, with the file in the page cache."""
    runs: dict[Callable[[Path], Run], list[Run]] = {argus: [], replay: [], extract: []}
    for _ in range(repeats):
        for program, results in runs.items():
            warm(path)
            results.append(program(path))
    counts = {result.connections for result in runs[replay] + runs[extract]}
    if len(counts) > 1 or connections not in (None, *counts):
        sys.exit(f"{path}: {counts} connections, where {connections} are right")
    return {program.__name__: min(results, key=lambda r: r.cpu) for program, results in runs.items()}


def show(title: str, runs: dict[str, Run], start_up: dict[str, Run] | None = None) -> None:
    print(title)
    cpu = {name: result.cpu - (start_up[name].cpu if start_up else 0) for name, result in runs.items()}
    for name, result in runs.items():
        ratio = cpu[name] / cpu["argus"]
        print(f"  {name:9}{cpu[name]:7.2f} CPU s {ratio:6.2f} x Argus {result.megabytes:7.0f} MB", flush=True)


def require_flood(result: Run) -> None:
    if [json.loads(line)["alert"]["category"] for line in result.out.splitlines()] != ["dos"]:
        sys.exit(f"the flood is not one dos incident: {result.out}")


def main() -> None:
    sections = [*PROFILES, *RECORDED_HOURS, "real", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=sections, help=", ".join(sections))
    parser.add_argument("--loads", type=Path, default=Path(tempfile.gettempdir(), "meterwatch-loads"))
    parser.add_argument("--nfstream", metavar="PYTHON", help="an interpreter that has NFStream")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    loads = Loads(options.loads)

    replay(loads.small)  # compiles, if that is still to do
    start_up = race(loads.small, 5)
    print(f"a small file: replay {start_up['replay'].wall:.2f} s, extract {start_up['extract'].wall:.2f} s")
    for profile in (name for name in PROFILES if name in options.sections):
        path, connections = loads.generated(profile)
        runs = race(path, options.repeats, connections)
        if profile == "flood":
            require_flood(runs["replay"])
        show(f"{profile}: {PROFILES[profile]:,} packets, {connections:,} connections", runs)
        if profile == "bulk":
            show("bulk, start-up subtracted", runs, start_up)
    for name in (name for name in RECORDED_HOURS if name in options.sections):
        runs = race(loads.recorded(name), options.repeats)
        show(f"{name}: {runs['extract'].err.splitlines()[-1]}", runs)
    if "real" in options.sections:
        runs = race(loads.merged(), options.repeats)
        show(f"real captures: {runs['extract'].err.splitlines()[-1]}", runs)
    if options.nfstream:
        path = loads.generated("meters")[0]
        warm(path)
        ours, theirs = extract(path), run(options.nfstream, "-c", NFSTREAM, path)
        print(f"meters to CSV: extract {ours.cpu:.1f} CPU s, NFStream {theirs.cpu:.0f} CPU s", end="")
        print(f" for {int(theirs.out):,} flows: {theirs.cpu / ours.cpu:.0f} x")
    if "memory" in options.sections:
        for packets in (PROFILES["flood"], 10 * PROFILES["flood"]):
            result = run(*METERWATCH, "replay", "--json", "-", feed=flood_chunks(loads, packets))
            require_flood(result)
            print(f"flood of {result.connections:,}: {result.cpu:.1f} CPU s, {result.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
