"""What a quiet day of 5,000 meters costs a gateway on the uplink and in flash.

    sudo python -m benchmarks.quiet_day [--encrypted]

A day's traffic, its heartbeats and four rounds pass in three minutes. The gateway trains in every round and
runs every candidate in shadow, which is the most that a fleet of three, with no label, asks of it.
"""

import argparse
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from sqlalchemy import Row, select

from benchmarks.meter_days import HEADER, POLLS_PER_DAY, MeterDays
from benchmarks.mosquitto_fleet import BRIEF_TRAINING, MosquittoFleet
from benchmarks.namespaces import CENTRE_ADDRESS, cable_bytes, enter_centre, in_field
from benchmarks.usage import peak_megabytes
from coordinator.config import CoordinatorConfig
from coordinator.learning.release_history import normal_of
from coordinator.store.tables.fleet import Agent
from coordinator.store.tables.inventory import AssetRow, RelationRow
from coordinator.store.tables.learning import Participant
from feature_extractor.compiled.jit import ensure_compiled
from federation.learning.key_authority import COORDINATOR_FILE, GATEWAY_FILE, issue_keys

DAY = 86400
ROUNDS = 4
_FIRST_ROUND_AT_POLL = 32  # eight hours, by when the gateway has watched long enough to vote
_HEARTBEAT_SECONDS = 0.5
_EXTRA_HEARTBEATS = 2 * ROUNDS  # a new model or a delivery brings one forward


def live_a_day(fleet: MosquittoFleet, agent_settings: dict[str, Any]) -> None:
    def row() -> Row:
        with fleet.database.read() as connection:
            return connection.execute(select(Agent).filter_by(id="measured")).one()

    os.mkfifo(pipe := fleet.folder / "traffic")
    fleet.enrol("measured")
    fleet.start("measured", *in_field(), *fleet.agent_command("measured", agent_settings), "--pcap", pipe)
    heartbeats = DAY // CoordinatorConfig().heartbeat_seconds + _EXTRA_HEARTBEATS
    with pipe.open("wb") as traffic:
        traffic.write(HEADER)
        for number, poll in enumerate(MeterDays(time.time() - DAY).next_day()):
            if number == _FIRST_ROUND_AT_POLL:
                fleet.pin(False)
            traffic.write(poll)
            time.sleep(heartbeats * _HEARTBEAT_SECONDS / POLLS_PER_DAY / 2)
    fleet.wait_for(
        lambda: row().heartbeat_sequence >= heartbeats and row().model_version >= ROUNDS, "the day's end", 900
    )
    process = psutil.Process(fleet.processes["measured"].pid)
    print(f"peak memory: {peak_megabytes(process):.0f} MB")
    process.terminate()  # its last save stands for the one at midnight
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    print(f"{row().heartbeat_sequence} heartbeats, {row().model_version} rounds")
    print(f"{len(fleet.items('incidents'))} incidents in {(row().health or {})['packets']:,} packets")
    print(f"{fleet.count(AssetRow):,} assets, {fleet.count(RelationRow):,} relations")
    with fleet.database.read() as connection:
        sizes = connection.scalars(select(Participant.upload_bytes).filter_by(agent_id="measured")).all()
        normal = normal_of(connection, row().model_version)
    print(f"updates of {', '.join(map(str, sizes))} bytes; {normal.sites if normal else 0} sites voted")
    print(f"uplink: {cable_bytes() / 1e6:.2f} MB")
    print(f"flash: {process.io_counters().write_bytes / 1e6:.2f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encrypted", action="store_true")
    options = parser.parse_args()
    ensure_compiled()
    enter_centre()
    others = ["second", "third"] if options.encrypted else []  # an encrypted round needs three
    settings: dict[str, Any] = BRIEF_TRAINING | {
        "hosts": [CENTRE_ADDRESS],
        "heartbeat_seconds": _HEARTBEAT_SECONDS,
        "rounds.quorum": 1 + len(others),
        "rounds.interval_seconds": 20,
        "rounds.limit": ROUNDS,
        "rollout.shadow_seconds": 1,
    }
    with TemporaryDirectory(dir="/var/tmp") as name:  # /tmp may be memory, where nothing counts as written
        folder, agent_settings = Path(name), {}
        if options.encrypted:
            issue_keys(folder)
            settings |= {"rounds.aggregation": "encrypted", "summing_key": COORDINATOR_FILE}
            agent_settings = {"fleet_key": GATEWAY_FILE}
        with MosquittoFleet(folder, settings) as fleet:
            fleet.pin(True)
            fleet.start_broker()
            fleet.start_coordinator()
            small_site = folder / "small-site.pcap"
            small_site.write_bytes(b"".join([HEADER, *MeterDays(time.time() - DAY, meters=10).next_day()]))
            for other in others:
                fleet.enrol(other)
                fleet.start(other, *fleet.agent_command(other, agent_settings), "--pcap", small_site)
            live_a_day(fleet, agent_settings)


if __name__ == "__main__":
    main()
