"""The packet rates that the detector holds on a live interface. Needs root and iproute2.

python -m benchmarks.live_rate [--seconds N]

One sender offers ordinary UDP over a veth pair between two namespaces, at up to all that it can.
"""

import argparse
import math
import multiprocessing
import socket
import threading
import time
from contextlib import ExitStack, closing
from itertools import cycle
from typing import Any

from benchmarks.cable import Host, gateway_and_meter
from edge_agent.detection import Detector
from feature_extractor.capture.live import LiveCapture
from feature_extractor.sensor import Sensor
from models.inference import Classifier
from models.pretrained import shipped_bundle

_PORT, _SOCKETS, _BURST, _PAYLOAD = 5000, 500, 64, 64
_UDP_SEGMENT = 103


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


def measure(gateway: Host, meter: Host, rate: float, scattered: bool, seconds: float) -> None:
    classifier, sent = Classifier(shipped_bundle()), multiprocessing.Value("q")
    sensor, detector = Sensor(), Detector(classifier)
    load = meter, gateway.address(), rate, scattered, seconds, sent
    sender = multiprocessing.Process(target=offer, args=load)
    with gateway.entered():
        capture = LiveCapture(["cable0"], "udp")

    def stop_after_sender() -> None:
        sender.join()
        capture.stop()

    sender.start()
    threading.Thread(target=stop_after_sender).start()
    cpu = time.process_time()
    for batch in sensor.read(capture):
        detector.examine(batch)
    cpu, totals = time.process_time() - cpu, sensor.totals()
    print(
        f"{sent.value / seconds:11,.0f} packets/s: {sent.value:,} sent, {totals.read:,} read, "
        f"{capture.kernel_drops:,} dropped, {totals.connections:,} connections, {cpu / seconds:.0%} of a core"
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
    seconds = parser.parse_args().seconds
    with gateway_and_meter() as (gateway, meter), gateway.socket(port=_PORT):
        meter.ip("link set cable0 gso_max_segs 1")  # or each burst would cross the cable as one frame
        print(f"a lone packet reaches the detector in {delay_on_a_silent_link(gateway, meter):.2f} s")
        for rate, scattered in ((1e4, False), (math.inf, False), (1e5, True), (math.inf, True)):
            measure(gateway, meter, rate, scattered, seconds)


if __name__ == "__main__":
    main()
