"""Opens a round when one is due, and closes it into a candidate model.

All state is in the database, so a restarted or newly leading coordinator carries on where the last stopped.
"""

import logging
import random

from sqlalchemy import Connection, Row, func, insert, select, update

from coordinator.config import CoordinatorConfig
from coordinator.fleet.exchange import Outgoing
from coordinator.learning import outgoing, schedule
from coordinator.learning.candidates import Outcome, combine, most_invited, summing_key_id
from coordinator.learning.normal import normal_due_at
from coordinator.learning.part_kinds import RULES
from coordinator.learning.registry import (
    current_release,
    is_overtaken,
    locked_current_release,
    next_version,
    release_of,
)
from coordinator.store.database import Database
from coordinator.store.tables.fleet import Agent
from coordinator.store.tables.learning import Participant, Release, Round, Trial
from feature_extractor.errors import InputError
from federation.learning.privacy import epsilon
from federation.learning.settings import RoundSettings
from federation.learning.tasks import Task
from federation.protocol.message_base import nonce

log = logging.getLogger(__name__)


class Rounds:
    def __init__(self, config: CoordinatorConfig, database: Database) -> None:
        self._config, self._database = config, database
        self._waiting_for = ""
        for problem in config.rounds.settings_without_effect():
            log.warning("%s", problem)

    def step(self, now: float) -> list[Outgoing]:
        with self._database.read() as connection:
            round_ = open_round(connection)
            if round_ is None:
                if not self._may_open(connection, now):
                    return []
            elif not self._is_over(connection, round_, now):
                return []
        return self._close(round_, now) if round_ else self._open(now)

    def _may_open(self, connection: Connection, now: float) -> bool:
        if not schedule.is_due(connection, self._config, now):
            return False
        able = schedule.attendance(connection, self._config, now).able
        too_few = schedule.why_too_few(len(able), self._config)
        if too_few and too_few != self._waiting_for:
            log.info("a round is due, but %s", too_few)
        self._waiting_for = too_few or ""
        if too_few:
            return False
        # A label may have brought the round forward, and its gateway be away.
        base = current_release(connection)
        return normal_due_at(self._config, base, now) <= now or bool(self._tasks(connection, base, able, now))

    def _tasks(self, connection: Connection, base: Row, able: list[str], now: float) -> list[Task]:
        return [
            task
            for rules in RULES.values()
            for task in rules.tasks(connection, self._config, base, set(able), now)
        ]

    def _open(self, now: float) -> list[Outgoing]:
        """Invites the gateways that have a lesson in the round, and then a random sample."""
        settings = self._config.rounds
        with self._database.write() as connection:
            base, fleet = current_release(connection), schedule.attendance(connection, self._config, now)
            able = random.sample(fleet.able, len(fleet.able))
            tasks = self._tasks(connection, base, able, now)
            examiners = {task.examiner for task in tasks}
            chosen = sorted(able, key=lambda name: name not in examiners)[: most_invited(self._config)]
            opened = insert(Round).values(
                nonce=nonce(),
                status="open",
                aggregation=settings.aggregation,
                settings=settings.model_dump(mode="json", include=set(RoundSettings.model_fields)),
                tasks={
                    task.name: task.model_dump(mode="json")
                    for task in tasks
                    if task.examiner in (None, *chosen)
                },
                uninvited=fleet.unable,
                fleet_key=summing_key_id(self._config),
                base_version=base.version,
                quorum=settings.quorum,
                opened_at=now,
                deadline=now + settings.deadline_seconds,
            )
            round_ = connection.execute(opened.returning(Round)).one()
            if chosen:
                connection.execute(
                    insert(Participant), [{"round_id": round_.id, "agent_id": name} for name in chosen]
                )
        log.info("round %d opened with %d gateways, from version %d", round_.id, len(chosen), base.version)
        invitation = outgoing.invitation(round_, base, now)
        return [Outgoing(name, invitation) for name in chosen]

    def _is_over(self, connection: Connection, round_: Row, now: float) -> bool:
        awaited = select(Participant.agent_id).filter_by(round_id=round_.id, status="invited").join(Agent)
        return (
            not round_.opened_at - 60 <= now < round_.deadline  # or our clock has been set back
            or is_overtaken(connection, round_.base_version)
            or connection.scalar(awaited.where(Agent.revoked_at.is_(None)).limit(1)) is None
        )

    def _close(self, round_: Row, now: float) -> list[Outgoing]:
        ours = Participant.round_id == round_.id
        with self._database.write() as connection:  # from here on, no further update is taken
            revoked = Participant.agent_id.in_(select(Agent.id).where(Agent.revoked_at.is_not(None)))
            connection.execute(
                update(Participant).where(ours, revoked).values(status="rejected", reason="revoked")
            )
            self._note_missing(connection, round_, now)
        with self._database.read() as connection:  # may take seconds, and must not hold up ingest
            outcome = self._outcome(connection, round_)
            spent = _privacy_spent(connection, round_)
        with self._database.write() as connection:
            still_open = update(Round).filter_by(id=round_.id, status="open").values(epsilon=spent)
            return (
                self._record(connection, round_, outcome, now)
                if connection.execute(still_open).rowcount
                else []
            )

    def _note_missing(self, connection: Connection, round_: Row, now: float) -> None:
        awaited = {"round_id": round_.id, "status": "invited"}
        names = list(connection.scalars(select(Participant.agent_id).filter_by(**awaited)))
        reasons = schedule.why_missing(connection, self._config, names, now)
        for name in names:
            reason = (
                reasons.get(name, "") if now >= round_.deadline else "the round ended before its deadline"
            )
            connection.execute(
                update(Participant)
                .filter_by(**awaited, agent_id=name)
                .values(status="missing", reason=reason)
            )

    def _outcome(self, connection: Connection, round_: Row) -> Outcome:
        if is_overtaken(connection, round_.base_version):
            return Outcome(failure="the fleet's model was pinned or replaced during the round")
        try:
            return combine(connection, round_, self._config)
        except InputError as error:
            return Outcome(failure=str(error))

    def _record(self, connection: Connection, round_: Row, outcome: Outcome, now: float) -> list[Outgoing]:
        _record_participants(connection, round_, outcome)
        failure = outcome.failure
        closed = {"closed_at": now, "reason": failure, "status": "failed" if failure else "aggregated"}
        connection.execute(update(Round).where(Round.id == round_.id).values(closed))
        if failure:
            log.warning("round %d failed: %s", round_.id, failure)
            return []
        locked_current_release(connection)  # so that no roll-back takes the same number
        version = next_version(connection)
        origin = {"round_id": round_.id, "parent_version": round_.base_version, "created_at": now}
        connection.execute(
            insert(Release).values(
                version=version,
                status="shadow",
                content=outcome.content,
                fleet_key=round_.fleet_key,
                **origin,
            )
        )
        log.info("round %d gave version %d, which now runs in shadow", round_.id, version)
        return self._start_trials(connection, round_, release_of(connection, version), now)

    def _start_trials(self, connection: Connection, round_: Row, release: Row, now: float) -> list[Outgoing]:
        up_to_date = [
            gateway.id
            for gateway in schedule.attendance(connection, self._config, now).online
            if gateway.model_version == release.parent_version
            and (
                gateway.can_train or not release.fleet_key
            )  # the library that decrypts comes with the trainer
        ]
        voters = random.sample(up_to_date, min(len(up_to_date), self._config.rollout.shadow_agents))
        examiners = {task.examiner for task in outgoing.tasks_of(round_) if task.examiner}
        names = sorted(examiners.union(voters))
        for name in names:
            connection.execute(
                insert(Trial).values(version=release.version, agent_id=name, votes=name in voters)
            )
        candidate = outgoing.candidate(connection, release, self._config, now)
        return [Outgoing(name, candidate) for name in names]


def open_round(connection: Connection) -> Row | None:
    return connection.execute(select(Round).filter_by(status="open")).first()


def _record_participants(connection: Connection, round_: Row, outcome: Outcome) -> None:
    ours = update(Participant).filter_by(round_id=round_.id)
    submitted = ours.filter_by(status="submitted")
    for name, reason in outcome.limited.items():
        connection.execute(submitted.filter_by(agent_id=name).values(reason=reason))
    for name, reason in outcome.left_out.items():
        connection.execute(submitted.filter_by(agent_id=name).values(status="rejected", reason=reason))
    if not outcome.failure:
        connection.execute(submitted.values(status="accepted"))
    connection.execute(ours.values(update=None))


def _privacy_spent(connection: Connection, round_: Row) -> float | None:
    """By the gateway that has sent the most updates under this round's privacy settings."""
    privacy = RoundSettings.model_validate(round_.settings).privacy
    if privacy is None:
        return None
    rounds = connection.execute(select(Round.id, Round.settings))
    alike = [number for number, settings in rounds if settings.get("privacy") == round_.settings["privacy"]]
    sent = select(func.count()).where(Participant.round_id.in_(alike), Participant.upload_bytes > 0)
    most = max(connection.scalars(sent.group_by(Participant.agent_id)), default=0)
    return epsilon(privacy, most) if most else 0
