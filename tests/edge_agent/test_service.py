import os
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest

from edge_agent.fleet.outbox import IncidentOutbox
from meterwatch.demo.fleet import METERWATCH, write_toml
from meterwatch.demo.traffic import Site, port_scan


@pytest.fixture
def watch_two_scans(tmp_path):
    site = Site(1, time.time() - 60)
    for scanner in ("198.18.0.1", "198.18.0.2"):
        port_scan(site, site.start, scanner, ports=200)
    site.save(capture := tmp_path / "scans.pcap")

    def watch(settings):
        config = write_toml(tmp_path / "agent.toml", {"state_dir": "state"} | settings)
        subprocess.run([*METERWATCH, "agent", "run", "--config", config, "--pcap", capture], check=True)
        return tmp_path / "state"

    return watch


def test_the_capture_filter_applies_to_files_and_no_packet_is_kept(watch_two_scans):
    state = watch_two_scans({"capture.filter": "not host 198.18.0.1"})
    assert [found.src_ip for found in IncidentOutbox(state, 10).first()] == ["198.18.0.2"]
    assert not list(state.rglob("*.pcap*"))


def test_evidence_is_written_when_asked_for(watch_two_scans):
    files = list((watch_two_scans({"capture.evidence_mb": 5}) / "evidence").glob("*.pcapng"))
    assert len(files) == 2 and all(file.stat().st_size > 200 * 40 for file in files)


@pytest.mark.parametrize("has_writer", [False, True])
def test_an_agent_on_a_silent_pipe_feeds_its_watchdog_and_stops_when_told(tmp_path, has_writer):
    os.mkfifo(pipe := tmp_path / "pipe")
    site = Site(1, time.time() - 60)
    port_scan(site, site.start, "198.18.0.1", ports=200)
    site.save(capture := tmp_path / "scan.pcap")
    with ExitStack() as stack:
        systemd = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        systemd.bind(address := f"\0watchdog-{os.getpid()}")
        systemd.settimeout(120)
        agent = subprocess.Popen(
            [*METERWATCH, "agent", "run", "--state", tmp_path / "state", "--pcap", pipe],
            env=os.environ | {"NOTIFY_SOCKET": f"@{address[1:]}", "WATCHDOG_USEC": "400000"},
        )
        stack.callback(agent.kill)
        assert systemd.recv(100) == b"READY=1"
        if has_writer:
            stack.enter_context(pipe.open("wb", buffering=0)).write(capture.read_bytes())
        assert [systemd.recv(100) for _ in range(4)] == [b"WATCHDOG=1"] * 4
        agent.terminate()
        assert agent.wait(30) == 0
    found = [incident.src_ip for incident in IncidentOutbox(tmp_path / "state", 10).first()]
    assert found == ["198.18.0.1"] * has_writer
