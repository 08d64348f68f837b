"""When the next round opens, which gateways can take part, and why not."""

from dataclasses import dataclass

from sqlalchemy import Connection, Row, func, select

from coordinator.config import CoordinatorConfig
from coordinator.learning.candidates import summing_key_id
from coordinator.learning.lessons import waiting_labels
from coordinator.learning.normal import normal_due_at
from coordinator.learning.registry import current_release, shadow_release
from coordinator.store.tables.fleet import Agent
from coordinator.store.tables.learning import Release, Round

_AT_THE_DEADLINE = {
    "waiting": "it was busy: never idle enough to start training",
    "paused": "it was busy: its training was paused at the deadline",
    "training": "it was still training at the deadline",
}
_STATE = select(
    Agent.id,
    Agent.last_seen,
    Agent.can_train,
    Agent.fleet_key,
    Agent.model_version,
    Agent.health["needs_upgrade"].as_boolean().label("needs_upgrade"),
    Agent.health["training"].as_string().label("training"),
).where(Agent.revoked_at.is_(None))


@dataclass(frozen=True)
class Attendance:
    online: list[Row]  # and fit to run our models
    unable: dict[str, str]  # every gateway that cannot train -> why

    @property
    def able(self) -> list[str]:
        return [gateway.id for gateway in self.online if gateway.can_train]


def attendance(connection: Connection, config: CoordinatorConfig, now: float) -> Attendance:
    key, result = summing_key_id(config), Attendance([], {})
    for gateway in connection.execute(_STATE):
        if gateway.last_seen is None:
            result.unable[gateway.id] = "it has never reported"
        elif gateway.last_seen <= now - config.silent_after_seconds:
            result.unable[gateway.id] = "it was silent"
        elif gateway.needs_upgrade:
            result.unable[gateway.id] = "it needs a newer Meterwatch"
        elif gateway.fleet_key != key:
            result.unable[gateway.id] = (
                "it lacks the current fleet key"
                if key
                else "it has a fleet key, and so sends no update in the clear"
            )
        else:
            result.online.append(gateway)
            if not gateway.can_train:
                result.unable[gateway.id] = "training is switched off there, or not installed"
    return result


def why_missing(
    connection: Connection, config: CoordinatorConfig, names: list[str], now: float
) -> dict[str, str]:
    """For gateways that have not answered by the deadline."""
    return {
        gateway.id: "it fell silent"
        if gateway.last_seen is None or gateway.last_seen <= now - config.silent_after_seconds
        else _AT_THE_DEADLINE.get(
            gateway.training, "it did not answer, though its last heartbeat showed no cause"
        )
        for gateway in connection.execute(_STATE.where(Agent.id.in_(names)))
    }


def why_halted(connection: Connection, config: CoordinatorConfig) -> str | None:
    """What an operator has set that keeps rounds from opening."""
    pinned = connection.scalar(select(Release.version).filter_by(status="current", pinned=True))
    if pinned is not None:
        return f"the fleet is pinned to version {pinned}"
    limit = config.rounds.limit
    released = select(func.count(Release.round_id)).where(Release.released_at.is_not(None))
    if limit is not None and connection.scalars(released).one() >= limit:
        return f"the limit of {limit} that rounds.limit sets has been reached"
    return None


def why_too_few(able: int, config: CoordinatorConfig) -> str | None:
    quorum = config.rounds.quorum
    return (
        f"only {able} of the {quorum} gateways needed are online and able to train" if able < quorum else None
    )


def next_round_at(connection: Connection, config: CoordinatorConfig, now: float) -> float:
    """At the earliest: a round under way, and its candidate's shadow run, end first."""
    last = connection.scalar(select(Round.opened_at).order_by(Round.id.desc()).limit(1))
    if last is None or last > now:  # or our clock has been set back
        return now
    earliest, base = max(last + config.rounds.interval_seconds, now), current_release(connection)
    if waiting_labels(connection, config, base, earliest):
        return earliest
    return max(earliest, normal_due_at(config, base, now))


def is_due(connection: Connection, config: CoordinatorConfig, now: float) -> bool:
    if next_round_at(connection, config, now) > now:
        return False
    return not (why_halted(connection, config) or shadow_release(connection))
