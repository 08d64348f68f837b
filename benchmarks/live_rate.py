"""The packet rates that the detector holds on a live interface. Needs root and iproute2.

python -m benchmarks.live_rate [--seconds N] [rates] [interfaces] [stalls]

One sender offers ordinary UDP over veth pairs between two namespaces, at up to all that it can.
"""

import argparse
import math
import multiprocessing
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import psutil

from benchmarks.cable import Host, gateway_and_meter, lay_cable
from edge_agent.detection import Detector
from feature_extractor.capture.libpcap import KERNEL_BUFFER
from feature_extractor.capture.live import LiveCapture
from feature_extractor.sensor import Sensor
from models.inference import Classifier
from models.pretrained import shipped_bundle

_PORT, _SOCKETS, _BURST, _PAYLOAD = 5000, 500, 64, 64
_UDP_SEGMENT = 103
_CABLES = 4
_STALL_SECONDS, _STALL_RATE = 10, 20_000


@dataclass(frozen=True)
class Load:
    rate: float
    seconds: float
    scattered: bool = False  # each datagram is a new connection. Otherwise the kernel cuts writes into bursts
    cables: int = 1


def offer(gateway: Host, meter: Host, load: Load, sent: Any) -> None:
    payload = bytes(_PAYLOAD if load.scattered else _BURST * _PAYLOAD)
    ports = cycle(range(10_000, 60_001) if load.scattered else [_PORT])
    with ExitStack() as stack:
        cables = [number % load.cables for number in range(_SOCKETS)]
        senders = [(stack.enter_context(meter.socket(cable=n)), gateway.address(n)) for n in cables]
        for sender, _ in senders:
            sender.setsockopt(socket.IPPROTO_UDP, _UDP_SEGMENT, _PAYLOAD)
        started, count = time.monotonic(), 0
        for (sender, target), port in zip(cycle(senders), ports, strict=False):
            if (elapsed := time.monotonic() - started) >= load.seconds:
                break
            if count / load.rate > elapsed:
                time.sleep(count / load.rate - elapsed)
            count += sender.sendto(payload, (target, port)) // _PAYLOAD
        sent.value = count


class TimedCapture(LiveCapture):
    cpu_seconds = 0.0  # spent on taking frames from the kernel and merging them

    def fill(self) -> Iterator[None]:
        started = time.thread_time()
        for _ in super().fill():
            self.cpu_seconds += time.thread_time() - started
            yield
            started = time.thread_time()


@contextmanager
def under_load(
    gateway: Host, meter: Host, load: Load, buffer_size: int = KERNEL_BUFFER
) -> Iterator[tuple[TimedCapture, Any]]:
    """A capture that stops when its sender does, and the count that the sender then leaves."""
    sent = multiprocessing.Value("q")
    sender = multiprocessing.Process(target=offer, args=(gateway, meter, load, sent))
    with gateway.entered():
        capture = TimedCapture([f"cable{n}" for n in range(load.cables)], "udp", buffer_size=buffer_size)

    def stop_after_sender() -> None:
        sender.join()
        capture.stop()

    sender.start()
    threading.Thread(target=stop_after_sender).start()
    with closing(capture):
        yield capture, sent


def measure(gateway: Host, meter: Host, load: Load) -> None:
    sensor, detector = Sensor(), Detector(Classifier(shipped_bundle()))
    with under_load(gateway, meter, load) as (capture, sent):
        cpu = time.process_time()
        for batch in sensor.read(capture):
            detector.examine(batch)
    cpu, totals = time.process_time() - cpu, sensor.totals()
    print(
        f"{sent.value / load.seconds:11,.0f} packets/s on {load.cables}: {sent.value:,} sent, "
        f"{totals.read:,} read, {capture.kernel_drops:,} dropped, {totals.connections:,} connections, "
        f"{cpu / load.seconds:.1%} of a core ({capture.cpu_seconds / load.seconds:.1%} to capture)"
    )


def stall(gateway: Host, meter: Host, is_frozen: bool, buffer_size: int) -> None:
    """A frozen process does not run at all. Otherwise only the detector waits, as for a disk."""
    sensor, detector, process = Sensor(), Detector(Classifier(shipped_bundle())), psutil.Process()
    with under_load(gateway, meter, Load(_STALL_RATE, _STALL_SECONDS + 2), buffer_size) as (capture, sent):
        batches = sensor.read(capture)
        if not is_frozen:
            detector.examine(next(batches))
        before = process.memory_info().rss
        time.sleep(_STALL_SECONDS)
        grown = (process.memory_info().rss - before) / 1e6
        for batch in batches:
            detector.examine(batch)
    print(
        f"{'process frozen' if is_frozen else 'detector stalled'} for {_STALL_SECONDS} s "
        f"with {buffer_size >> 20} MiB in the kernel: {sent.value:,} sent, {sensor.totals().read:,} read, "
        f"{capture.kernel_drops:,} dropped ({capture.kernel_drops / _STALL_RATE:.1f} s), {grown:.0f} MB more"
    )


def delay_on_a_silent_link(gateway: Host, meter: Host) -> float:
    with gateway.entered():
        capture = LiveCapture(["cable0"])
    with meter.socket() as sender, closing(capture):
        started = time.monotonic()
        sender.sendto(b"anyone?", (gateway.address(), _PORT))
        next(filter(len, Sensor().read(capture)))
        return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("sections", nargs="*", default=["rates", "interfaces", "stalls"])
    options = parser.parse_args()
    with gateway_and_meter() as (gateway, meter), ExitStack() as listeners:
        for cable in range(_CABLES):
            if cable:
                lay_cable(gateway, meter, cable)
            meter.ip(f"link set cable{cable} gso_max_segs 1")  # or each burst would cross it as one frame
            listeners.enter_context(gateway.socket(port=_PORT, cable=cable))
        if "rates" in options.sections:
            print(f"a lone packet reaches the detector in {delay_on_a_silent_link(gateway, meter):.2f} s")
            for rate, scattered in ((1e4, False), (math.inf, False), (1e5, True), (math.inf, True)):
                measure(gateway, meter, Load(rate, options.seconds, scattered))
        if "interfaces" in options.sections:
            for rate, scattered in ((2e4, False), (math.inf, False), (1e5, True)):
                measure(gateway, meter, Load(rate, options.seconds, scattered, _CABLES))
        if "stalls" in options.sections:
            for is_frozen, buffer_size in ((False, KERNEL_BUFFER), (True, KERNEL_BUFFER), (True, 56 << 20)):
                stall(gateway, meter, is_frozen, buffer_size)


if __name__ == "__main__":
    main()
