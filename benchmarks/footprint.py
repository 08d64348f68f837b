"""A live, enrolled agent on one core: its CPU on a quiet link, its drops and memory while it trains, and
its memory in a flood.

    sudo python -m benchmarks.footprint [--seconds 15] [--rate 20000]

The traffic is real TCP between a head-end and 5,000 meters, on the loopback of a namespace with no route
out. It is sent from another core. Exits 1 if a packet was dropped or the rate was not reached.
"""

import argparse
import os
import random
import socket
import sys
import time
from collections import Counter
from ipaddress import IPv4Address
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.meter_days import METERS, POLL_SECONDS
from benchmarks.mosquitto_fleet import MosquittoFleet
from benchmarks.namespaces import enter_centre
from benchmarks.usage import cpu_seconds, peak_megabytes
from edge_agent.health.status import ask
from edge_agent.learning.samples.imports import replace_imported
from feature_extractor.compiled.jit import ensure_compiled
from federation.protocol.health import Health
from meterwatch.demo.traffic import DLMS_PORT, reading
from models.pretrained import validation_samples
from models.samples import Samples

_PACKETS_PER_POLL = 12  # about
_FLOODED_HOSTS = 300_000  # more than any table holds


class HeadEnd:
    """Plays both ends of each connection."""

    def __init__(self) -> None:
        self._meters = socket.create_server(("", DLMS_PORT))
        self._addresses = [str(IPv4Address("127.1.0.1") + number) for number in range(METERS)]
        self._polls, self._turns = 0, [b""]

    def poll(self, seconds: float, per_second: float) -> None:
        start = time.monotonic()
        for number in range(round(seconds * per_second)):
            if (ahead := start + number / per_second - time.monotonic()) > 0.002:
                time.sleep(ahead)
            self._read_next_meter()
        time.sleep(max(0, start + seconds - time.monotonic()))

    def _read_next_meter(self) -> None:
        cycle, place = divmod(self._polls, METERS)
        self._polls += 1
        if place == 0:
            self._turns = reading(cycle + 1, random.Random(cycle))
        with socket.socket() as head_end:
            head_end.connect((self._addresses[place], DLMS_PORT))
            with self._meters.accept()[0] as meter:
                for turn, data in enumerate(self._turns):
                    speaker, listener = (meter, head_end) if turn % 2 else (head_end, meter)
                    speaker.send(data)
                    listener.recv(1000)


def seconds_to_yield(trainer: psutil.Process) -> float:
    """From the start of a burst on a silent link until the trainer has stopped."""
    time.sleep(random.uniform(2, 3))
    with socket.socket(type=socket.SOCK_DGRAM) as meter:
        meter.bind(("127.0.0.1", 0))
        start, address = time.monotonic(), meter.getsockname()
        while trainer.status() != psutil.STATUS_STOPPED and time.monotonic() < start + 5:
            for _ in range(1000):
                meter.sendto(b"reading", address)
    return time.monotonic() - start


def flood(rate: int) -> None:
    """Each datagram goes to another of the loopback's addresses, so it is a new connection and a new host."""
    with socket.socket(type=socket.SOCK_DGRAM) as sender, socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("", 0))
        start, first, port = time.monotonic(), IPv4Address("127.16.0.1"), listener.getsockname()[1]
        for number in range(_FLOODED_HOSTS):
            if (ahead := start + number / rate - time.monotonic()) > 0.002:
                time.sleep(ahead)
            sender.sendto(b"anyone?", (str(first + number), port))


def memory_by_kind(process: psutil.Process) -> str:
    kinds: Counter[str] = Counter()
    for part in process.memory_maps():
        kinds["the kernel's buffer" if part.path.startswith("socket:") else "code"] += (
            part.rss - part.anonymous
        )
        kinds["data"] += part.anonymous
    return ", ".join(f"{kind} {size / 1e6:.0f} MB" for kind, size in kinds.most_common())


def give_something_to_teach(folder: Path) -> None:
    """A lesson takes more memory than a round at rest, so it imports labels that the model disagrees with."""
    rows = validation_samples()
    replace_imported(folder, Samples(rows.schema, rows.features, rows.labels[::-1]))


def measure(fleet: MosquittoFleet, seconds: float, rate: int) -> None:
    def health() -> Health:
        return fleet.wait_for(lambda: ask(fleet.folder / "gateway"), "the agent").health

    agent, head_end = psutil.Process(fleet.processes["gateway"].pid), HeadEnd()
    fleet.wait_for(lambda: not health().problems, "the agent to connect")
    head_end.poll(3, 100)  # what it does once is no part of idling
    time.sleep(3)
    for link, per_second in (("silent link", 0), ("5,000 meters read every 15 min", METERS / POLL_SECONDS)):
        before = cpu_seconds(agent)
        head_end.poll(seconds, per_second)
        print(f"{link}: {(cpu_seconds(agent) - before) / seconds:.2%} of a core", flush=True)

    head_end.poll(5, rate / _PACKETS_PER_POLL)  # fills the store that the trainer is given
    fleet.pin(False)
    (trainer,) = fleet.wait_for(agent.children, "the trainer")
    fleet.wait_for(lambda: cpu_seconds(trainer) > 5, "the trainer to be under way")
    start, first, used = time.monotonic(), health(), [cpu_seconds(agent), cpu_seconds(trainer)]
    head_end.poll(seconds, 1.02 * rate / _PACKETS_PER_POLL)
    took = time.monotonic() - start
    shares = [
        (cpu_seconds(process) - then) / took for process, then in zip((agent, trainer), used, strict=True)
    ]
    time.sleep(1)
    last, peaks = health(), [peak_megabytes(agent), peak_megabytes(trainer)]
    reached = (last.packets - first.packets) / took
    print(f"{reached:,.0f} packets/s while {last.training}: {last.dropped:,} dropped")
    print("of their one core: sensor {:.0%}, trainer {:.0%}".format(*shares))
    print("peak memory: sensor {:.0f} MB, trainer {:.0f} MB, together {:.0f} MB".format(*peaks, sum(peaks)))
    print(f"slowest of five yields to a burst: {max(seconds_to_yield(trainer) for _ in range(5)):.2f} s")
    time.sleep(2)
    after_bursts = health()
    in_bursts = after_bursts.packets - last.packets, after_bursts.dropped - last.dropped
    print("in those bursts, sent as fast as one core can: {:,} read, {:,} dropped".format(*in_bursts))

    flood(rate)
    time.sleep(3)
    dropped = health().dropped - after_bursts.dropped
    print(f"in a flood: {dropped:,} dropped, peak memory {peak_megabytes(agent):.0f} MB")
    print(f"resident after it: {memory_by_kind(agent)}")
    sys.exit(bool(last.dropped or dropped or reached < rate))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--rate", type=int, default=20_000)
    options = parser.parse_args()
    ensure_compiled()
    enter_centre()
    agents_core, *other_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, other_cores)
    endless = {"rounds.quorum": 1, "rounds.trusted": ["gateway"], "rounds.training.epochs": 10_000}
    training = {
        "training.niceness": 19,
        "training.when": "idle",
        "training.max_packets_per_second": 2 * options.rate,
        "training.max_cpu_share": 1,
        "training.settle_seconds": 0,
    }
    with TemporaryDirectory() as folder, MosquittoFleet(Path(folder), endless) as fleet:
        fleet.pin(True)
        fleet.start_broker()
        fleet.start_coordinator()
        fleet.enrol("gateway")
        give_something_to_teach(fleet.folder / "gateway" / "samples")
        command = fleet.agent_command("gateway", training)
        fleet.start("gateway", "taskset", "-c", str(agents_core), *command, "--interface", "lo")
        measure(fleet, options.seconds, options.rate)


if __name__ == "__main__":
    main()
