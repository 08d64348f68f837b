"""Live capture, on cables between two network namespaces."""

import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

import pandas
import pytest

from benchmarks.cable import gateway_and_meter, lay_cable
from feature_extractor.capture import live as live_capture
from feature_extractor.capture.frames import BATCH_BYTES
from feature_extractor.capture.libpcap import library
from feature_extractor.capture.live import LiveCapture
from feature_extractor.errors import InputError
from feature_extractor.sensor import Sensor
from tests.feature_extractor.traces import Result, has


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


pytestmark = needs("ip")


@pytest.fixture
def hosts():
    if os.geteuid() != 0:
        pytest.skip("network namespaces need root")
    try:
        library()
    except InputError as error:
        pytest.skip(str(error))
    with gateway_and_meter() as pair:
        yield pair


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Watching:
    def __init__(self, host, interfaces=("cable0",), final_only=True, **options):
        self.host, self.sensor, self.batches = host, Sensor(final_only=final_only), []
        with host.entered():
            self.capture = LiveCapture(interfaces, **options)

    def _read(self):
        with self.host.entered():
            for batch in self.sensor.read(self.capture):
                self.batches.append(batch)

    @contextmanager
    def running(self):
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        try:
            yield self
        finally:
            self.capture.stop()
            reader.join(30)
        assert self.batches[-1].ends_capture

    def wait_for_packets(self, count):
        wait_for(lambda: self.sensor.totals().read + self.capture.kernel_drops >= count)

    @property
    def rows(self):
        frames = [batch.to_frame() for batch in self.batches if len(batch)]
        return pandas.concat(frames).sort_values("ts").to_dict("records")


def send(hosts, count=1, port=4059, size=10, cable=0):
    gateway, meter = hosts
    with gateway.socket(port=port, cable=cable) as listener, meter.socket(cable=cable) as sender:
        for _ in range(count):
            sender.sendto(bytes(size), listener.getsockname())


def converse(listener, meter, reply_size=100):
    with meter.socket(socket.SOCK_STREAM) as client:
        client.connect(listener.getsockname())
        with listener.accept()[0] as server:
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            server.recv(100)
            reply = threading.Thread(target=server.sendall, args=[b"HTTP/1.0 200 OK\r\n".ljust(reply_size)])
            reply.start()
            client.recv(reply_size, socket.MSG_WAITALL)
            reply.join()
        assert client.recv(1) == b""


@needs("tcpdump")
def test_live_records_are_those_of_a_pcap_of_the_same_traffic(hosts, tmp_path):
    (gateway, meter), path = hosts, tmp_path / "same.pcap"
    with gateway.entered(), path.open("wb") as file:
        command = ["tcpdump", "-i", "cable0", "-U", "-B", "16384", "-w", "-"]
        tcpdump = subprocess.Popen(command, stdout=file, stderr=subprocess.PIPE)
    try:
        assert b"listening" in tcpdump.stderr.readline()
        with Watching(gateway).running() as live, gateway.socket(socket.SOCK_STREAM, 80) as listener:
            listener.listen()
            converse(listener, meter, reply_size=1_000_000)  # in frames that offloading has merged
            with meter.socket(socket.SOCK_STREAM) as refused:
                assert refused.connect_ex((gateway.address(), 23))
            send(hosts, count=2, size=4000)
            with meter.socket() as stray:
                stray.sendto(b"anyone?", (gateway.address(), 69))
            wait_for(lambda: live.sensor.totals().connections == 5)
        wait_for(lambda: path.stat().st_size and Result(path).totals.read == live.sensor.totals().read)
    finally:
        tcpdump.terminate()
        tcpdump.communicate()
    rows = live.rows
    assert rows == [row | {"ts": pytest.approx(row["ts"], abs=0.5, rel=0)} for row in Result(path).rows]
    has(rows[0], flag="SF", src_ip=meter.address(), src_bytes=18, dst_bytes=1_000_000, logged_in=1)
    assert [(row["flag"], row["service"]) for row in rows[1:]] == [
        ("REJ", "telnet"),
        ("SF", "other"),
        ("SF", "tftp_u"),
        ("SF", "urp_i"),
    ]
    assert rows[2]["src_bytes"] == 8000


def test_replies_on_another_interface_never_overtake_their_requests(hosts):
    gateway, meter = hosts
    lay_cable(gateway, meter, 1)
    gateway.ip(f"route add {meter.address()} via {meter.address(1)}")
    watching = Watching(gateway, ["cable1", "cable0"], final_only=False)
    with watching.running(), gateway.socket(socket.SOCK_STREAM, 80) as listener:
        listener.listen()
        for _ in range(100):
            converse(listener, meter)
            time.sleep(0.004)
    snapshots = [batch[row : row + 1] for batch in watching.batches for row in range(len(batch))]
    assert len({int(one.connections["flow_id"][0]) for one in snapshots}) == 100
    assert {(one.column("reversed")[0], one.column("logged_in")[0]) for one in snapshots} == {(0, 1)}


def test_a_filter_and_the_any_interface(hosts):
    with Watching(hosts[0], ["any"], bpf="udp port 4059").running() as live:
        send(hosts, 3, port=5000)
        send(hosts, 2)
        live.wait_for_packets(2)
    assert [(row["dst_port"], row["src_packets"]) for row in live.rows] == [(4059, 2)]


def test_what_the_kernel_drops_is_counted(hosts):
    live = Watching(hosts[0], bpf="udp")
    send(hosts, 20_000, size=1400)  # more than the kernel's buffer, while nobody reads it
    with live.running():
        live.wait_for_packets(20_000)
    assert live.capture.kernel_drops > 0 and live.sensor.totals().read + live.capture.kernel_drops == 20_000


@contextmanager
def stalled(live):
    """Its reader takes one batch, and no more until the block ends."""
    batches = live.sensor.read(live.capture)
    next(batches)
    yield
    live.capture.stop()
    live.batches += batches


def send_while_stalled(hosts, live, bursts, cable=0):
    """Each burst would take a quarter of a kernel buffer of 4 MiB."""
    tap = live.capture._taps[cable]
    for burst in range(bursts):
        wanted = min(tap.backlog_bytes + 700 * 1400, live_capture.MOST_SET_ASIDE)
        send(hosts, 700, port=1000 + burst, size=1400, cable=cable)
        wait_for(lambda: tap.backlog_bytes >= wanted)  # noqa: B023


def test_a_stalled_reader_loses_nothing_and_gets_it_in_order(hosts):
    lay_cable(*hosts, 1)
    live = Watching(hosts[0], ["cable0", "cable1"], bpf="udp", buffer_size=4 << 20)
    with stalled(live):
        send_while_stalled(hosts, live, 8, cable=1)
        send(hosts, port=2000)
    assert live.capture.kernel_drops == 0 and not live.capture.has_backlog
    assert [(row["dst_port"], row["src_bytes"]) for row in live.rows] == [
        *((1000 + burst, 700 * 1400) for burst in range(8)),
        (2000, 10),
    ]


def test_what_is_set_aside_in_a_stall_has_a_limit(hosts, monkeypatch):
    monkeypatch.setattr(live_capture, "MOST_SET_ASIDE", 500_000)
    live = Watching(hosts[0], bpf="udp", buffer_size=4 << 20)
    with stalled(live):
        send_while_stalled(hosts, live, 8)
        time.sleep(0.1)
        assert live.capture._taps[0].backlog_bytes < 500_000 + BATCH_BYTES
        send(hosts, 4400, size=1400)
    assert live.capture.kernel_drops > 0 and live.sensor.totals().read + live.capture.kernel_drops == 10_000


def test_an_interface_that_vanishes_in_a_stall_is_missed(hosts):
    live = Watching(hosts[0], bpf="udp")
    batches = live.sensor.read(live.capture)
    next(batches)
    send_while_stalled(hosts, live, 1)
    hosts[0].ip("link delete cable0")
    time.sleep(0.1)
    wait_for(lambda: next(batches) is not None and live.capture.interfaces_down)
    batches.close()
    assert live.sensor.totals().read >= 650


@pytest.mark.parametrize("vanishes", [True, False], ids=["vanishes", "goes down"])
def test_an_interface_is_missed_and_taken_up_again_while_the_others_go_on(hosts, vanishes):
    gateway, meter = hosts
    lay_cable(gateway, meter, 1)
    with Watching(gateway, ["cable0", "cable1"], bpf="udp").running() as live:
        gateway.ip("link delete cable0" if vanishes else "link set cable0 down")
        wait_for(lambda: live.capture.interfaces_down == {"cable0"})
        send(hosts, port=1001, cable=1)
        live.wait_for_packets(1)
        lay_cable(gateway, meter) if vanishes else gateway.ip("link set cable0 up")
        wait_for(lambda: not live.capture.interfaces_down)
        send(hosts, port=1002)
        live.wait_for_packets(2)
    assert [row["dst_port"] for row in live.rows] == [1001, 1002]


def test_an_interface_may_be_waited_for(hosts):
    with Watching(hosts[0], ["cable1"], wait=True).running() as live:
        assert live.capture.interfaces_down == {"cable1"}
        lay_cable(*hosts, 1)
        wait_for(lambda: not live.capture.interfaces_down)


def test_timeouts_fire_on_a_silent_link(hosts):
    with Watching(hosts[0], final_only=False).running() as live:
        send(hosts)
        wait_for(lambda: any(map(len, live.batches)))
    assert live.sensor.totals().read == 1 and not len(live.batches[-1])


@pytest.mark.parametrize(
    ("interfaces", "bpf", "words"),
    [
        (["cable0", "eth9"], "", "cannot capture on eth9: No such device"),
        (["cable0"], "port banana", "bad capture filter 'port banana'"),
        ([], "", "1 to 16 interfaces"),
    ],
)
def test_mistakes_are_named(hosts, interfaces, bpf, words):
    with pytest.raises(InputError, match=words):
        Watching(hosts[0], interfaces, bpf=bpf)
