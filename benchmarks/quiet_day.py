"""What a gateway's quiet day costs on the uplink and in flash: a day's heartbeats and four rounds, sped up.

    sudo python -m benchmarks.quiet_day CAPTURE [--encrypted]

CAPTURE is ordinary traffic, enough of it to fill the gateway's store of samples.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from benchmarks.mosquitto_fleet import MosquittoFleet
from benchmarks.namespaces import CENTRE_ADDRESS, cable_bytes, enter_centre, in_field
from coordinator.config import CoordinatorConfig
from coordinator.tables import Agent, Round
from edge_agent.member import HEARTBEATS_PER_SESSION
from edge_agent.service import SAVE_SAMPLES_SECONDS
from feature_extractor.compiled.jit import ensure_compiled
from federation.key_authority import COORDINATOR_FILE, GATEWAY_FILE, issue_keys

DAY = 86400
ROUNDS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture", type=Path)
    parser.add_argument("--encrypted", action="store_true")
    options = parser.parse_args()
    ensure_compiled()
    enter_centre()
    heartbeats = DAY // CoordinatorConfig().heartbeat_seconds
    settings: dict[str, Any] = {
        "hosts": [CENTRE_ADDRESS],
        "heartbeat_seconds": 0.5,
        "rounds.interval_seconds": 1,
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
            fleet.start_broker()
            fleet.start_coordinator()
            for agent, place in (("measured", in_field()), ("second", []), ("third", [])):
                fleet.enrol(agent)
                fleet.start(
                    agent, *place, *fleet.agent_command(agent, agent_settings), "--pcap", options.capture
                )

            def progress() -> tuple[int, int, int]:
                with fleet.database.read() as session:
                    row = session.get_one(Agent, "measured")
                    rounds = session.query(Round).filter_by(status="aggregated").count()
                    return row.heartbeat_sequence % HEARTBEATS_PER_SESSION, rounds, row.model_version

            fleet.wait_for(
                lambda: progress()[0] >= heartbeats and progress()[2] >= ROUNDS, "the day's end", 1800
            )
            process = psutil.Process(fleet.processes["measured"].pid)
            uplink, written, memory = (
                cable_bytes(),
                process.io_counters().write_bytes,
                process.memory_info().rss,
            )
            beats, rounds, _ = progress()
            fleet.stop("measured")
        saves = DAY // SAVE_SAMPLES_SECONDS
        store = sum(path.stat().st_size for path in (folder / "measured/samples").iterdir())
    print(
        f"{beats} heartbeats and {rounds} rounds, each with a shadow run, at {memory / 1e6:.0f} MB of memory"
    )
    print(f"uplink: {uplink / 1e6:.2f} MB")
    print(f"flash: {written / 1e6:.2f} MB, and {saves} saves of a {store / 1e6:.2f} MB sample store")


if __name__ == "__main__":
    main()
