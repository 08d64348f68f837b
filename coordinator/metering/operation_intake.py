"""Stores gateways' operations, and sums those on meters into meter events."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any, get_args

from pydantic import Field
from sqlalchemy import Connection, func, select

from coordinator.fleet.exchange import Exchange, Received
from coordinator.incidents.reports import believable
from coordinator.metering.batches import IpAddress, Text, Word, admit, row_checker, sound_rows
from coordinator.metering.listing import unindexed
from coordinator.metering.meter_events import EVENT_SECONDS, record_events
from coordinator.metering.operations import Outcome
from coordinator.store import change_counter
from coordinator.store.bulk import among, insert_rows
from coordinator.store.index_hints import prefer_indexes
from coordinator.store.tables.inventory import OperationRow
from federation.protocol.audit_event import AuditEvent, MeterAction
from federation.protocol.inventory import OperationBatch, OperationBatches
from federation.protocol.message_base import nonce

_LEAST_COST = 50  # of a batch, in operations: its receipt is a row too
_METER_PROTOCOLS = ("dlms", "c1222")
_EVENT_OF: dict[str, MeterAction] = {
    "disconnect": "disconnect",
    "reconnect": "reconnect",
    "firmware": "firmware",
    "tariff": "write",
    "limiter": "write",
    "keys": "write",
}
_Number = Annotated[int, Field(ge=0, lt=2**63)]
_OPERATIONS = row_checker(tuple[_Number, IpAddress, IpAddress, Text, _Number, Word, Word, Text, Word])

_Row = dict[str, Any]


def take_operations(exchange: Exchange, received: Received[OperationBatches]) -> None:
    change_counter.begin_change(exchange.connection)
    for agent_id, message in received:
        batches = {batch.id: batch for batch in message.batches}
        costs = {batch.id: max(len(batch.operations), _LEAST_COST) for batch in batches.values()}
        new = admit(exchange, agent_id, message, costs)
        rows = [row for batch in new for row in _rows(agent_id, batches[batch], exchange.now)]
        if rows:
            rows.sort(key=lambda row: row["gateway_time"])
            _sum_into_events(exchange.connection, agent_id, rows, exchange.now)
            insert_rows(exchange.connection, OperationRow, rows)


def _rows(agent_id: str, batch: OperationBatch, now: float) -> Iterator[_Row]:
    outcomes = get_args(Outcome)
    for fields in sound_rows(_OPERATIONS, batch.operations, "operation", agent_id):
        milliseconds, client, address, device, unit, protocol, action, target, outcome = fields
        gateway_time = batch.start + milliseconds / 1000
        yield {
            "agent_id": agent_id,
            "time": believable(gateway_time, now),
            "gateway_time": gateway_time,
            "client_ip": client,
            "address": address,
            "device": device,
            "unit": unit,
            "protocol": protocol,
            "action": action,
            "object": target,
            "outcome": outcome if outcome in outcomes else "unknown",
            "meters": 1,
            "event_time": None,
            "mute_id": None,
        }


def _sum_into_events(connection: Connection, agent_id: str, rows: list[_Row], now: float) -> None:
    """Gives each row the time of its event, and the maintenance window that planned it."""
    by_work: defaultdict[tuple[str, str], list[_Row]] = defaultdict(list)
    for row in rows:
        if row["action"] in _EVENT_OF and row["protocol"] in _METER_PROTOCOLS:
            by_work[row["client_ip"], row["action"]].append(row)
    events, members = [], []
    for (client, action), work in by_work.items():
        last_asked = _last_asked(connection, agent_id, work)
        for minute in _minutes(work):
            meters = sum(not _is_repeat(row, last_asked) for row in minute)
            first = minute[0]
            events.append(
                AuditEvent(nonce(), _EVENT_OF[action], first["time"], client, first["address"], meters)
            )
            members.append(minute)
    recorded = record_events(connection, [(agent_id, event) for event in events], now)
    for event, minute in zip(recorded, members, strict=True):
        for row in minute:
            row["event_time"], row["mute_id"] = event["time"], event["mute_id"]


def _minutes(work: list[_Row]) -> Iterator[list[_Row]]:
    minute = work[:1]
    for row in work[1:]:
        if not 0 <= row["time"] - minute[0]["time"] < EVENT_SECONDS:
            yield minute
            minute = []
        minute.append(row)
    yield minute


def _last_asked(connection: Connection, agent_id: str, work: list[_Row]) -> dict[str, float]:
    """When this client last asked the same of these meters, if that was within the minute before."""
    row, first = OperationRow, work[0]
    same = (
        (row.agent_id == agent_id) & (row.client_ip == first["client_ip"]) & (row.action == first["action"])
    )
    recent = row.time.between(first["time"] - EVENT_SECONDS, work[-1]["time"])
    of_these = among(connection, row.device, {each["device"] for each in work})
    query = select(row.device, func.max(row.gateway_time)).where(of_these, recent, unindexed(same))
    prefer_indexes(connection)
    return dict(connection.execute(query.group_by(row.device)).all())


def _is_repeat(row: _Row, last_asked: dict[str, float]) -> bool:
    """A head-end that tries a meter again has not reached one more."""
    before = last_asked.get(row["device"])
    last_asked[row["device"]] = row["gateway_time"]
    return before is not None and abs(row["gateway_time"] - before) < EVENT_SECONDS
