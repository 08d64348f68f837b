import threading
import time

from edge_agent.capture_loop import CaptureLoop
from edge_agent.config import AgentConfig
from feature_extractor.capture.live import LiveCapture
from models.inference import Classifier
from models.pretrained import shipped_bundle
from runtime.supervision import Supervision
from tests.feature_extractor.test_live import hosts, pytestmark, send, wait_for  # noqa: F401


def test_a_slow_save_costs_a_quiet_link_no_packet(hosts, tmp_path):  # noqa: F811
    def trickle():
        """For longer than the 1.6 s that the kernel's buffer lasts."""
        for _ in range(100):
            send(hosts)
            time.sleep(0.025)

    with hosts[0].entered():
        source = LiveCapture(["cable0"], "udp", buffer_size=8 << 20)
    loop = CaptureLoop(source, Classifier(shipped_bundle()), AgentConfig(state_dir=tmp_path))
    supervision = Supervision(embedded=True)
    thread = threading.Thread(target=loop.run, args=[supervision])
    thread.start()
    try:
        with loop.samples():
            trickle()
        trickle()
        wait_for(lambda: loop.readings.packets + loop.readings.dropped == 200)
    finally:
        supervision.stopping.set()
        thread.join()
    assert loop.readings.dropped == 0
