import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from benchmarks.light_gateway import scan
from benchmarks.mosquitto_fleet import mosquitto
from coordinator.tables import Agent
from coordinator.triage.tables import IncidentRow
from edge_agent.outbox import Outbox
from models.archive import write_atomically
from tests.e2e.conftest import meterwatch


def test_one_fault_of_each_kind_loses_nothing():
    if os.geteuid() != 0 or not shutil.which("ip") or not mosquitto():
        pytest.skip("needs root, iproute2 and Mosquitto")
    command = [sys.executable, "-m", "benchmarks.faults", "--faults", "5"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_incidents_queued_offline_outlast_a_kill_and_an_absent_coordinator(
    make_fleet, scan_capture, tmp_path
):
    fleet = make_fleet()
    fleet.admit(["a"])[0].save(tmp_path)
    outbox = Outbox(tmp_path / "outbox.db", 1000)
    outbox.add(map(scan, range(99)))
    outbox.close()
    (quiet := tmp_path / "quiet.pcap").write_bytes(scan_capture.read_bytes()[:24])
    agent = fleet.agent_command("a", {"state_dir": "."})

    fleet.start("a", *agent, "--pcap", scan_capture)
    fleet.wait_for(lambda: fleet.status("").health.queued_incidents == 100, "detection without a broker")
    status = meterwatch("agent", "status", "--state", tmp_path)
    assert status.returncode == 1 and "no connection to the broker" in status.stdout
    fleet.kill("a")

    fleet.start_broker()  # it acknowledges everything, and nobody listens
    fleet.start("a", *agent, "--pcap", quiet)
    fleet.wait_for(lambda: fleet.status("").connected, "the broker")
    assert fleet.status("").health.queued_incidents == 100
    fleet.start_coordinator()
    fleet.wait_for(lambda: not fleet.status("").health.queued_incidents, "receipts")
    assert len(fleet.rows(IncidentRow)) == 100


def test_a_gateway_that_boots_in_1970_detects_queues_and_recovers(make_fleet, scan_capture, tmp_path):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if library is None:
        pytest.skip("libfaketime is not installed")
    fleet, offset = make_fleet({"heartbeat_seconds": 0.5}), tmp_path / "offset"

    def set_clock(seconds):
        write_atomically(offset, b"%+d" % seconds)

    set_clock(86400 - time.time())
    fleet.start_broker()
    fleet.start_coordinator()
    fleet.enrol("a")
    faked = [f"LD_PRELOAD={library}", f"FAKETIME_TIMESTAMP_FILE={offset}", "FAKETIME_CACHE_DURATION=1"]
    faked += ["FAKETIME_DONT_FAKE_MONOTONIC=1", "FAKETIME_FORCE_MONOTONIC_FIX=0", "NO_FAKE_STAT=1"]
    fleet.start("a", "env", *faked, *fleet.agent_command("a"), "--pcap", scan_capture)
    fleet.wait_for(lambda: fleet.status("a").health.queued_incidents, "an incident")
    fleet.wait_for(lambda: "not yet valid" in str(fleet.status("a")), "TLS to refuse")
    assert "the clock is wrong" in str(fleet.status("a"))

    for seconds in (0, -600, 365 * 86400):
        set_clock(seconds)
        fleet.wait_for(
            lambda wanted=seconds: (
                (a := fleet.rows(Agent)[0]).last_seen and abs(a.clock_offset - wanted) < 60
            ),
            f"a heartbeat from a clock that is {seconds} s ahead",
        )
        fleet.wait_for(lambda: len(fleet.rows(IncidentRow)) == 1, "the incident")
    assert 0 <= fleet.status("a").health.uptime < 3600
