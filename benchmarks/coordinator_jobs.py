"""Times the coordinator's commands, exports, pages and upkeep on stores of several sizes.

    python -m benchmarks.coordinator_jobs [--postgres] [--sizes 500 5000 50000] [--only backup csv]

A store of size N holds N incidents, N meter events, N assets and 5 N operations, from 240 gateways.
Each cell is the seconds that the job took, those of CPU (PostgreSQL's too), and its process's peak memory.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import httpx
import psutil
from sqlalchemy import create_engine, delete, func, select

from benchmarks import upkeep_jobs
from benchmarks.console import PATHS
from benchmarks.console_data import add_inventory, fill
from benchmarks.inventory_data import HEAD_END
from benchmarks.postgres import postgres_programs, postgres_server
from benchmarks.usage import cpu_seconds, peak_megabytes
from coordinator.store.tables.learning import Release
from meterwatch.demo.fleet import LocalFleet

GATEWAYS = 240
COMMANDS = [
    "user list", "incidents list", "incidents show 1", "incidents comment 1 seen", "gateways list",
    "incidents list --status all --limit 0", "incidents list --status all --limit 0 --json",
    "meters list --limit 0", "meters operations --limit 0 --json",
]  # fmt: skip
EXPORTS = [
    "incidents.csv", "incidents.csv?severity=critical", "incidents.csv?q=4059", "incidents/{wave}/meters.csv",
    "meter-events.csv", "assets.csv", "relations.csv", "operations.csv",
    "operations.csv?site=Substation+7&action=clock",
]  # fmt: skip
BULK_CHANGES = {
    "status": {"everything": True, "filter": {"category": ["dos"]}, "status": "acknowledged"},
    "verdict": {"numbers": list(range(1, 501)), "verdict": "false_positive"},
}
# The kernel's own count of a child's peak would include ours, from before it started the program.
_REPORTING_ITS_PEAK = """
import atexit, pathlib, sys
from meterwatch.cli import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0],
                              file=sys.stderr))
main()
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} {self.cpu_seconds:6.2f} {self.megabytes:5.0f} MB"


Jobs = Iterator[tuple[str, Callable[[], Cost]]]


def run_command(fleet: LocalFleet, command: str) -> Cost:
    arguments = "coordinator", *command.split(), "--config", str(fleet.config_path)
    before = os.times()
    done = subprocess.run(
        [sys.executable, "-c", _REPORTING_ITS_PEAK, *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    after = os.times()
    if done.returncode:
        raise SystemExit(f"{command} failed: {done.stderr}")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(after.elapsed - before.elapsed, cpu, int(done.stderr.split()[-1]) * 1024 / 1e6)


def cost_to(process: psutil.Process, work: Callable[[], object]) -> Cost:
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # forgets its peak so far
    started, cpu = time.monotonic(), cpu_seconds(process)
    work()
    return Cost(time.monotonic() - started, cpu_seconds(process) - cpu, peak_megabytes(process))


def run_upkeep(fleet: LocalFleet, job: upkeep_jobs.Job) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_timed_here, job, fleet.config).result()


def _timed_here(job: upkeep_jobs.Job, config: Any) -> Cost:
    with job(config) as work:
        return cost_to(psutil.Process(), work)


def download(client: httpx.Client, *paths: str) -> None:
    for path in paths:
        with client.stream("GET", path) as answer:
            for _ in answer.raise_for_status().iter_raw():
                pass


def served_jobs(fleet: LocalFleet) -> Jobs:
    fleet.start_coordinator()
    fleet.wait_for(lambda: fleet.is_listening(fleet.config.console.port), "the console")
    served = partial(cost_to, psutil.Process(fleet.processes["coordinator"].pid))
    headers = {"Authorization": f"Bearer {fleet.api_token}"}
    with httpx.Client(base_url=fleet.url, headers=headers, timeout=600, trust_env=False) as client:
        (wave,) = client.get("/api/v1/incidents", params={"source": HEAD_END}).json()["items"]
        # Without a broker, /healthz says that all is not well.
        pages = [path.format(wave=wave["number"]) for path in PATHS if path != "/healthz"]
        for title in ("pages and calls, the first time", "pages and calls"):
            yield f"{len(pages)} {title}", partial(served, partial(download, client, *pages))
        for export in EXPORTS:
            path = f"/api/v1/{export.format(wave=wave['number'])}"
            yield export, partial(served, partial(download, client, path))

        def change(kind: str) -> None:
            client.post(f"/api/v1/bulk/{kind}", json=BULK_CHANGES[kind]).raise_for_status()

        yield "acknowledging a tenth of the incidents", partial(served, partial(change, "status"))
        yield "500 verdicts", partial(served, partial(change, "verdict"))
    fleet.stop("coordinator")


def jobs(fleet: LocalFleet) -> Jobs:
    """Those that delete come last."""
    for command in COMMANDS:
        yield command, partial(run_command, fleet, command)
    yield from served_jobs(fleet)
    yield "backup", partial(run_command, fleet, f"backup {fleet.folder}/backup.zip")
    yield "restore of a backup", partial(run_command, fleet, f"restore {fleet.folder}/backup.zip --replace")
    for title, job in upkeep_jobs.JOBS.items():
        if fleet.database.is_sqlite or job is not upkeep_jobs.verify:
            yield title, partial(run_upkeep, fleet, job)


def filled_fleet(stack: ExitStack, size: int, postgres: bool) -> LocalFleet:
    settings = {}
    if postgres:
        server = stack.enter_context(postgres_server(postgres_programs() or Path()))
        settings["database_url"] = f"{server}/postgres"
    folder = Path(stack.enter_context(TemporaryDirectory(dir="/var/tmp")))
    fleet = stack.enter_context(LocalFleet(folder, settings))
    with fleet.database.write() as connection:
        connection.execute(delete(Release))
    fill(fleet.database, size, GATEWAYS, 10, time.time())
    add_inventory(fleet.database, size, 5 * size, GATEWAYS, time.time())
    if postgres:  # as autovacuum would have by then
        with closing(create_engine(fleet.config.database, isolation_level="AUTOCOMMIT").connect()) as admin:
            admin.exec_driver_sql("VACUUM ANALYZE")
    fleet.database.close()
    return fleet


def database_server(fleet: LocalFleet) -> psutil.Process | None:
    if fleet.database.is_sqlite:
        return None
    with fleet.database.read() as connection:
        return psutil.Process(connection.scalar(select(func.pg_backend_pid()))).parent()


def with_servers_share(server: psutil.Process | None, job: Callable[[], Cost]) -> Cost:
    if server is None:
        return job()

    def used() -> float:
        running = 0.0
        for child in server.children():
            with suppress(psutil.NoSuchProcess):
                running += cpu_seconds(child)
        return running + sum(server.cpu_times()[:4])  # with the children that have ended

    before, cost = used(), job()
    return cost._replace(cpu_seconds=cost.cpu_seconds + used() - before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 5000, 50_000])
    parser.add_argument("--only", nargs="+", default=[""], help="jobs with one of these in their titles")
    options = parser.parse_args()
    costs = defaultdict(list)
    for size in options.sizes:
        print(f"Timing a store of {size:,}", file=sys.stderr)
        with ExitStack() as stack:
            fleet = filled_fleet(stack, size, options.postgres)
            server = database_server(fleet)
            for title, job in jobs(fleet):
                if any(word in title for word in options.only):
                    costs[title].append(with_servers_share(server, job))
    print(f"{'':46}", *(f"{size:>23,}" for size in options.sizes))
    for title, row in costs.items():
        print(f"{title:46}", *row)


if __name__ == "__main__":
    main()
