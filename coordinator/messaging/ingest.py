"""Takes in what gateways say: applies quotas, records heartbeats, and passes each message to its handler.

Any coordinator process can take any message.
"""

from collections import defaultdict
from typing import Any

from sqlalchemy import select

from coordinator.fleet.exchange import REFUSED, Exchange, Received
from coordinator.messaging.handlers import HEARTBEAT_HANDLERS, SUBMISSION_HANDLERS
from coordinator.store import change_counter
from coordinator.store.bulk import among, as_dicts, update_rows
from coordinator.store.tables.fleet import Agent
from federation.protocol.message_base import Submission
from federation.protocol.messages import Heartbeat, Receipt, Renew, Stale, Upward
from models.bundle import FORMAT as BUNDLE_FORMAT

_HOUR = 3600
_RECENT_RUNS = 8
_Gateway = dict[str, Any]  # the columns of its row that ingest reads and changes


def ingest(exchange: Exchange, messages: Received[Upward]) -> None:
    connection = exchange.connection
    change_counter.lock(connection)  # before the gateways, as the console does, or we would deadlock
    gateways = _locked_gateways(exchange, {name for name, _ in messages})
    accepted: defaultdict[type, list[tuple[str, Any]]] = defaultdict(list)
    messages = [(name, message) for name, message in messages if name in gateways]
    for name, message in messages:
        if isinstance(message, Heartbeat):
            is_accepted = _accept_heartbeat(exchange, gateways[name], message)
        else:
            is_accepted = _accept_submission(exchange, gateways[name], message)
        if is_accepted:
            accepted[type(message)].append((name, message))
    _save(exchange, list(gateways.values()))
    for kind, handler in SUBMISSION_HANDLERS.items():
        if kind in accepted:
            handler(exchange, accepted[kind])
    if Heartbeat in accepted:
        for handler in HEARTBEAT_HANDLERS:
            handler(exchange, accepted[Heartbeat])
    for name, message in messages:
        if isinstance(message, Submission):
            retry_seconds = exchange.retry_seconds.get((name, message.id))
            exchange.answer(name, Receipt(id=message.id, retry_seconds=retry_seconds))


def _locked_gateways(exchange: Exchange, names: set[str]) -> dict[str, _Gateway]:
    connection = exchange.connection
    columns = Agent.id, Agent.heartbeat_sequence, Agent.quota_whole_at, Agent.recent_runs
    enrolled = select(*columns).where(among(connection, Agent.id, names), Agent.revoked_at.is_(None))
    rows = connection.execute(enrolled.order_by(Agent.id).with_for_update(key_share=True))
    return {gateway["id"]: gateway for gateway in as_dicts(rows)}


def _save(exchange: Exchange, gateways: list[_Gateway]) -> None:
    """With one statement for all the gateways that changed the same columns."""
    alike = defaultdict(list)
    for gateway in gateways:
        alike[tuple(gateway)].append(gateway)
    for rows in alike.values():
        update_rows(exchange.connection, Agent, rows)


def _accept_heartbeat(exchange: Exchange, gateway: _Gateway, beat: Heartbeat) -> bool:
    if beat.sequence <= gateway["heartbeat_sequence"]:
        exchange.answer(gateway["id"], Stale(sequence=gateway["heartbeat_sequence"]))
        return False
    needs_upgrade = beat.health.needs_upgrade or beat.bundle_format < BUNDLE_FORMAT
    gateway.update(
        heartbeat_sequence=beat.sequence,
        last_seen=exchange.now,
        health=beat.health.model_dump() | {"needs_upgrade": needs_upgrade},
        clock_offset=beat.health.clock - exchange.now,
        model_version=beat.model_version,
        fleet_key=beat.fleet_key,
        can_train=beat.can_train and not needs_upgrade,
        bundle_format=beat.bundle_format,
    )
    _note_run(gateway, beat.run, exchange.now)
    if beat.terms != exchange.terms:
        exchange.answer(gateway["id"], Renew())
    return True


def _note_run(gateway: _Gateway, run: str, now: float) -> None:
    """A run of the agent that has ended never speaks again, so two that take turns are two units."""
    *earlier, latest = gateway["recent_runs"].split() or [""]
    if run and run != latest:
        if run in earlier:
            gateway["cloned_at"] = now
        gateway["recent_runs"] = " ".join([*earlier, latest, run][-_RECENT_RUNS:])


def _accept_submission(exchange: Exchange, gateway: _Gateway, message: Submission) -> bool:
    """Past its quota a gateway keeps its reports. The quota refills evenly, so the worst never wait long."""
    if not message.reports:
        return True
    now = exchange.now
    owed_seconds = min(max(gateway["quota_whole_at"] - now, 0), 2 * _HOUR)
    if owed_seconds >= _HOUR:
        gateway.update(quota_whole_at=now + owed_seconds, throttled_at=now)
        REFUSED.labels("over quota").inc()
        exchange.postpone(gateway["id"], message, owed_seconds - _HOUR + 1)
        return False
    cost_seconds = message.reports * _HOUR / exchange.config.ingest.incidents_per_hour
    gateway["quota_whole_at"] = now + owed_seconds + cost_seconds
    return True
