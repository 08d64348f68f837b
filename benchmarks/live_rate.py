"""The packet rates that the detector holds on a live interface. Needs root and iproute2.

python -m benchmarks.live_rate [--seconds N] [rates] [stalls]

One sender offers ordinary UDP over a veth pair between two namespaces, at up to all that it can.
"""

import argparse
import math
import multiprocessing
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import cycle
from typing import Any

import psutil

from benchmarks.cable import Host, gateway_and_meter
from edge_agent.detection import Detector
from feature_extractor.capture.libpcap import KERNEL_BUFFER
from feature_extractor.capture.live import LiveCapture
from feature_extractor.sensor import Sensor
from models.inference import Classifier
from models.pretrained import shipped_bundle

_PORT, _SOCKETS, _BURST, _PAYLOAD = 5000, 500, 64, 64
_UDP_SEGMENT = 103
_STALL_SECONDS, _STALL_RATE = 10, 20_000


def offer(meter: Host, target: str, rate: float, scattered: bool, seconds: float, sent: Any) -> None:
    """`scattered` makes each datagram a new connection. Otherwise the kernel cuts each write into a burst."""
    payload = bytes(_PAYLOAD if scattered else _BURST * _PAYLOAD)
    ports = cycle(range(10_000, 60_001) if scattered else [_PORT])
    with ExitStack() as stack:
        senders = [stack.enter_context(meter.socket()) for _ in range(_SOCKETS)]
        for sender in senders:
            sender.setsockopt(socket.IPPROTO_UDP, _UDP_SEGMENT, _PAYLOAD)
        started, count = time.monotonic(), 0
        for sender, port in zip(cycle(senders), ports, strict=False):
            if (elapsed := time.monotonic() - started) >= seconds:
                break
            if count / rate > elapsed:
                time.sleep(count / rate - elapsed)
            count += sender.sendto(payload, (target, port)) // _PAYLOAD
        sent.value = count


@contextmanager
def under_load(
    gateway: Host, meter: Host, rate: float, scattered: bool, seconds: float, buffer_size: int = KERNEL_BUFFER
) -> Iterator[tuple[LiveCapture, Any]]:
    """A capture that stops when its sender does, and the count that the sender then leaves."""
    sent = multiprocessing.Value("q")
    load = meter, gateway.address(), rate, scattered, seconds, sent
    sender = multiprocessing.Process(target=offer, args=load)
    with gateway.entered():
        capture = LiveCapture(["cable0"], "udp", buffer_size=buffer_size)

    def stop_after_sender() -> None:
        sender.join()
        capture.stop()

    sender.start()
    threading.Thread(target=stop_after_sender).start()
    with closing(capture):
        yield capture, sent


def measure(gateway: Host, meter: Host, rate: float, scattered: bool, seconds: float) -> None:
    sensor, detector = Sensor(), Detector(Classifier(shipped_bundle()))
    with under_load(gateway, meter, rate, scattered, seconds) as (capture, sent):
        cpu = time.process_time()
        for batch in sensor.read(capture):
            detector.examine(batch)
    cpu, totals = time.process_time() - cpu, sensor.totals()
    print(
        f"{sent.value / seconds:11,.0f} packets/s: {sent.value:,} sent, {totals.read:,} read, "
        f"{capture.kernel_drops:,} dropped, {totals.connections:,} connections, {cpu / seconds:.0%} of a core"
    )


def stall(gateway: Host, meter: Host, is_frozen: bool, buffer_size: int) -> None:
    """A frozen process does not run at all. Otherwise only the detector waits, as for a disk."""
    sensor, detector, process = Sensor(), Detector(Classifier(shipped_bundle())), psutil.Process()
    with under_load(gateway, meter, _STALL_RATE, False, _STALL_SECONDS + 2, buffer_size) as (capture, sent):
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
    parser.add_argument("sections", nargs="*", default=["rates", "stalls"])
    options = parser.parse_args()
    with gateway_and_meter() as (gateway, meter), gateway.socket(port=_PORT):
        meter.ip("link set cable0 gso_max_segs 1")  # or each burst would cross the cable as one frame
        print(f"a lone packet reaches the detector in {delay_on_a_silent_link(gateway, meter):.2f} s")
        if "rates" in options.sections:
            for rate, scattered in ((1e4, False), (math.inf, False), (1e5, True), (math.inf, True)):
                measure(gateway, meter, rate, scattered, options.seconds)
        if "stalls" in options.sections:
            for is_frozen, buffer_size in ((False, KERNEL_BUFFER), (True, KERNEL_BUFFER), (True, 56 << 20)):
                stall(gateway, meter, is_frozen, buffer_size)


if __name__ == "__main__":
    main()
