"""The packet rates that the detector holds on a live interface. Needs root and iproute2.

python -m benchmarks.live_rate [--seconds N]

One sender offers ordinary UDP over a veth pair between two namespaces, at up to all that it can.
"""

import argparse
import multiprocessing
import os
import socket
import threading
import time
from contextlib import ExitStack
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


def offer(meter: Host, target: str, rate: float, seconds: float, sent: Any) -> None:
    """The kernel cuts each write into a burst of datagrams: several times faster than one write each."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with ExitStack() as stack:
        senders = [stack.enter_context(meter.socket()) for _ in range(_SOCKETS)]
        for sender in senders:
            sender.setsockopt(socket.IPPROTO_UDP, _UDP_SEGMENT, _PAYLOAD)
            sender.connect((target, _PORT))
        started, count, burst = time.monotonic(), 0, bytes(_BURST * _PAYLOAD)
        for sender in cycle(senders):
            if (elapsed := time.monotonic() - started) >= seconds:
                break
            if count / rate > elapsed:
                time.sleep(count / rate - elapsed)
            count += sender.send(burst) // _PAYLOAD
        sent.value = count


def measure(gateway: Host, meter: Host, rate: float, seconds: float) -> None:
    bundle, sent = shipped_bundle(), multiprocessing.Value("q")
    sensor, detector = Sensor(), Detector(Classifier(bundle))
    sender = multiprocessing.Process(target=offer, args=(meter, gateway.address(), rate, seconds, sent))
    with gateway.entered():
        capture = LiveCapture(["cable0"])

    def stop_after_sender() -> None:
        sender.join()
        capture.stop()

    sender.start()
    threading.Thread(target=stop_after_sender).start()
    cpu = time.process_time()
    for batch in sensor.read(capture):
        detector.examine(batch)
    cpu, read = time.process_time() - cpu, sensor.totals().read
    print(
        f"{sent.value / seconds:11,.0f} packets/s: {sent.value:,} sent, {read:,} read, "
        f"{capture.kernel_drops:,} dropped, {cpu / seconds:.0%} of a core"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    seconds = parser.parse_args().seconds
    with gateway_and_meter() as (gateway, meter), gateway.socket(port=_PORT):
        meter.ip("link set cable0 gso_max_segs 1")  # or each burst would cross the cable as one frame
        for rate in (1e4, 1e5, 1e6, float("inf")):
            measure(gateway, meter, rate, seconds)


if __name__ == "__main__":
    main()
