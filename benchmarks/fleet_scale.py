"""A thousand gateways speak the real protocol through Mosquitto: heartbeats, a round, a storm of incidents.

python -m benchmarks.fleet_scale [--gateways 1000] [--postgres] [--coordinators N]
"""

import argparse
import resource
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from sqlalchemy import select

from benchmarks.crowd import Crowd
from benchmarks.light_gateway import heartbeat, scan, small_update
from benchmarks.mosquitto_fleet import MosquittoFleet
from benchmarks.postgres import postgres_programs, postgres_server
from benchmarks.usage import cpu_seconds, folder_megabytes
from coordinator.learning.registry import bundle_of, current_release
from coordinator.store.tables.fleet import Agent
from coordinator.store.tables.incidents import IncidentRow
from coordinator.store.tables.learning import Participant, Round
from federation.protocol.messages import Candidate, Incidents, Invitation, NewModel, Report, Update


@contextmanager
def measured(fleet: MosquittoFleet, number: int, what: str) -> Iterator[None]:
    def used(prefix: str) -> float:
        processes = [p for name, p in fleet.processes.items() if name.startswith(prefix)]
        return sum(cpu_seconds(psutil.Process(process.pid)) for process in processes)

    start, coordinator, broker = time.monotonic(), used("coordinator"), used("broker")
    crowd = time.process_time()
    yield
    seconds = time.monotonic() - start
    print(
        f"{number:,} {what} in {seconds:.1f} s: {number / seconds:,.0f}/s; CPU each: coordinator "
        f"{(used('coordinator') - coordinator) / number * 1e3:.3f} ms, "
        f"broker {(used('broker') - broker) / number * 1e3:.3f} ms, "
        f"gateways {(time.process_time() - crowd) / number * 1e3:.3f} ms"
    )


def check_in(fleet: MosquittoFleet, crowd: Crowd, sequence: int) -> None:
    with fleet.database.read() as connection:
        current = current_release(connection)
    up_to_date = {"release_serial": current.serial, "model_version": current.version}
    beats = [
        gateway.sealed(heartbeat(sequence, terms=gateway.terms, delivered=gateway.delivered, **up_to_date))
        for gateway in crowd.gateways
    ]
    with measured(fleet, len(beats), "heartbeats"):
        for gateway, beat in zip(crowd.gateways, beats, strict=True):
            gateway.send(beat)
        crowd.run_until(
            lambda: fleet.count(Agent, Agent.heartbeat_sequence == sequence) == len(beats), "heartbeats"
        )


def run_round(fleet: MosquittoFleet, crowd: Crowd) -> None:
    crowd.run_until(lambda: crowd.all_heard(Invitation), "invitations")
    with fleet.database.read() as connection:
        bundle = bundle_of(connection, current_release(connection))
        round_ = connection.execute(select(Round).filter_by(status="open")).one()
    updates = [
        gateway.sealed(Update(round=round_.nonce, attachment=small_update(bundle, seed)))
        for seed, gateway in enumerate(crowd.gateways)
    ]
    with measured(
        fleet, len(updates), f"updates of {len(updates[0]):,} bytes, all sent at once, made a candidate"
    ):
        for gateway, update in zip(crowd.gateways, updates, strict=True):
            gateway.send(update)
        crowd.run_until(lambda: any(Candidate in gateway.heard for gateway in crowd.gateways), "a candidate")
    used = fleet.count(Participant, Participant.round_id == round_.id, Participant.status == "accepted")
    print(f"{used:,} of them were accepted")
    trials = min(fleet.config.rollout.shadow_agents, len(updates))
    crowd.run_until(
        lambda: sum(Candidate in gateway.heard for gateway in crowd.gateways) == trials, "candidates"
    )
    with measured(fleet, len(updates), "gateways were sent the release"):
        for gateway in crowd.gateways:
            if Candidate in gateway.heard:
                gateway.send(gateway.sealed(Report(round=round_.nonce, records=1000)))
        crowd.run_until(lambda: crowd.all_heard(NewModel), "the release")
    for gateway in crowd.gateways:
        gateway.heard.clear()


def storm(fleet: MosquittoFleet, crowd: Crowd, batches: int, size: int) -> None:
    before, total = fleet.count(IncidentRow), len(crowd.gateways) * batches * size
    numbers = iter(range(before, before + total))
    for gateway in crowd.gateways:
        messages = [Incidents(incidents=[scan(next(numbers)) for _ in range(size)]) for _ in range(batches)]
        gateway.backlog.extend((message.id, gateway.sealed(message)) for message in messages)
        gateway.receipted.clear()
    with measured(fleet, total, f"incidents, {size} to a message, were receipted"):
        for gateway in crowd.gateways:
            gateway.send_backlog()
        crowd.run_until(lambda: not any(gateway.backlog for gateway in crowd.gateways), "receipts")
    for gateway in crowd.gateways:
        gateway.check_messages()
        if len(gateway.receipted) != batches:
            raise SystemExit(f"{gateway.name} has {len(gateway.receipted)} receipts for {batches} messages")
    if (stored := fleet.count(IncidentRow) - before) != total:
        raise SystemExit(f"{stored:,} of {total:,} incidents were stored")


def settings_for(gateways: int, coordinators: int) -> dict[str, Any]:
    return {
        "rounds.clients": gateways,
        "rounds.quorum": gateways,
        "rounds.interval_seconds": 0.1,
        "rounds.limit": 1,
        "broker.shared_subscription": coordinators > 1,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateways", type=int, default=1000)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--coordinators", type=int, default=1)
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    settings = settings_for(options.gateways, options.coordinators)
    with ExitStack() as stack:
        if options.postgres:
            programs = postgres_programs() or parser.error("PostgreSQL is not installed")
            settings["database_url"] = stack.enter_context(postgres_server(programs)) + "/postgres"
        fleet = stack.enter_context(MosquittoFleet(Path(stack.enter_context(TemporaryDirectory())), settings))
        fleet.start_broker()
        fleet.start_coordinators(options.coordinators)
        identities = fleet.admit([f"gateway-{number}" for number in range(options.gateways)])
        with measured(fleet, options.gateways, "connections"):
            crowd = stack.enter_context(closing(Crowd(identities)))
        check_in(fleet, crowd, 1)
        run_round(fleet, crowd)
        check_in(fleet, crowd, 2)  # acknowledges their mutes
        check_in(fleet, crowd, 3)  # the usual kind, with nothing to tell
        storm(fleet, crowd, batches=4, size=25)
        storm(fleet, crowd, batches=40, size=1)
        if not options.postgres:
            print(f"database: {folder_megabytes(fleet.config.state_dir):.0f} MB")
        for name, process in fleet.processes.items():
            print(f"{name}: {psutil.Process(process.pid).memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
