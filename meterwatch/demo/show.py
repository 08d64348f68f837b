"""The demo itself: starts the fleet, and tells the terminal what happens in it."""

import math
import signal
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import select

from coordinator.store.tables.fleet import Agent
from coordinator.store.tables.learning import Release, Round
from feature_extractor.errors import InputError
from meterwatch.demo.fleet import LocalFleet
from meterwatch.demo.traffic import (
    ATTACKS,
    DURATION,
    LEARNING_SECONDS,
    NEWCOMER,
    write_capture,
    write_newcomers_capture,
)
from meterwatch.reading import load_packet_path

_SECONDS_PER_ROUND = 120  # the most that we wait, on a slow machine


def run_demo(port: int, rounds: int | None, exit_when_done: bool) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    settings: dict[str, Any] = {
        "console.port": port,
        "broker.tls": False,
        "heartbeat_seconds": 5,
        "rounds.quorum": len(ATTACKS),
        "rounds.interval_seconds": 1 if rounds else 60,
        "rounds.deadline_seconds": _SECONDS_PER_ROUND,
        "rollout.shadow_seconds": 1,
    } | ({"rounds.limit": rounds} if rounds else {})
    try:
        load_packet_path()  # once, rather than in three agents
        with (
            TemporaryDirectory(prefix="meterwatch-demo-") as folder,
            LocalFleet(Path(folder), settings) as fleet,
        ):
            _start(fleet)
            print(f"Dashboard (the link signs you in, once): {fleet.sign_in_link()}", flush=True)
            story = _Story(fleet)
            fleet.wait_for(lambda: story.has_released(1), "the first round", 2 * _SECONDS_PER_ROUND)
            _add_newcomer(fleet, story)
            if rounds:
                what = f"{rounds} rounds and an incident from each site"
                fleet.wait_for(lambda: story.has_finished(rounds), what, _SECONDS_PER_ROUND * (rounds + 1))
                print(f"Each site reported its attack, and runs the model from {rounds} rounds.", flush=True)
            if not exit_when_done:
                _say("Press Ctrl-C to stop.")
                fleet.wait_for(story.tell, "Ctrl-C", math.inf)
    except KeyboardInterrupt:
        if exit_when_done:
            raise InputError("the demo was interrupted before it had finished") from None


def _start(fleet: LocalFleet) -> None:
    _say("Starting a broker, a coordinator and three gateways, all on loopback.")
    fleet.start("broker", sys.executable, "-P", "-m", "meterwatch.demo.broker", str(fleet.config.broker.port))
    fleet.start_coordinator()
    for name in ATTACKS:
        capture = fleet.folder / f"{name}.pcap"
        write_capture(name, capture, time.time())
        fleet.enrol(name, site=name.replace("-", " ").title())
        quick_learner = {"detection.learning_hours": LEARNING_SECONDS / 3600}
        fleet.start(name, *fleet.agent_command(name, quick_learner), "--pcap", capture)


def _add_newcomer(fleet: LocalFleet, story: "_Story") -> None:
    """A capture is read at once, so the gateway gets its intruder only when it has the fleet's model."""
    _say(f"A fourth gateway joins, {NEWCOMER}. It has had no time to learn its own site.")
    capture = fleet.folder / f"{NEWCOMER}.pcap"
    command = *fleet.agent_command(NEWCOMER), "--pcap", capture
    fleet.enrol(NEWCOMER, site=NEWCOMER.title())
    write_newcomers_capture(capture, time.time() - DURATION, intruded=False)
    fleet.start(NEWCOMER, *command)
    fleet.wait_for(lambda: story.has_fleets_model(NEWCOMER), f"{NEWCOMER} to get the fleet's model")
    fleet.stop(NEWCOMER)
    write_newcomers_capture(capture, time.time(), intruded=True)
    fleet.start(NEWCOMER, *command)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class _Story:
    def __init__(self, fleet: LocalFleet) -> None:
        self._fleet = fleet
        self._told: set[object] = set()
        self._attacked: set[str] = set()
        self._released = 0
        self._versions: dict[str, int | None] = {}  # by gateway
        self._all_up_to_date = False

    def has_released(self, rounds: int) -> bool:
        self.tell()
        return self._released >= rounds

    def has_fleets_model(self, gateway: str) -> bool:
        self.tell()
        return bool(self._versions.get(gateway))

    def has_finished(self, rounds: int) -> bool:
        return self.has_released(rounds) and self._attacked == {*ATTACKS, NEWCOMER} and self._all_up_to_date

    def tell(self) -> None:
        for incident in reversed(self._fleet.items("incidents")):
            self._attacked.add(incident["agent_id"])
            self._once(
                (incident["id"], incident["severity"]),
                f"{incident['agent_id']}: {incident['summary']} ({incident['severity']})",
            )
        with self._fleet.database.read() as connection:
            for round_ in connection.execute(select(Round).filter_by(status="failed")):
                self._once(("round", round_.id), f"Round {round_.id} failed: {round_.reason}")
            releases = connection.execute(select(Release).order_by(Release.version)).all()
            self._versions = dict(connection.execute(select(Agent.id, Agent.model_version)).all())
        for release in releases:
            made = f"Round {release.round_id} made model version {release.version}"
            if release.status == "stopped":
                self._once(("release", release.version), f"{made}, which was stopped: {release.reason}")
            elif release.round_id and release.released_at:
                self._once(
                    ("release", release.version), f"{made}, which passed validation and its shadow run."
                )
        self._released = sum(1 for release in releases if release.round_id and release.released_at)
        self._all_up_to_date = set(self._versions.values()) == {
            release.version for release in releases if release.status == "current"
        }

    def _once(self, key: object, line: str) -> None:
        if key not in self._told:
            self._told.add(key)
            _say(line)
