"""Deletes what is too old and, where a table outgrows its limit, rows of the gateways that use most of it."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from sqlalchemy import (
    ColumnElement,
    Connection,
    LargeBinary,
    case,
    cast,
    delete,
    func,
    select,
)

from coordinator.access import audit
from coordinator.config import RetentionConfig
from coordinator.incidents.time_counts import DAY, MINUTE, TallyChanges
from coordinator.metering.listing import unindexed
from coordinator.metering.relations import sum_role_links
from coordinator.store import change_counter
from coordinator.store.bulk import among
from coordinator.store.database import Database
from coordinator.store.index_hints import UNINDEXED, prefer_indexes
from coordinator.store.tables.access import AuditEntry, Credential
from coordinator.store.tables.fleet import Agent
from coordinator.store.tables.incidents import IncidentRow, MuteRow, Signature, Status, Tally
from coordinator.store.tables.inventory import AssetRow, BatchReceipt, OperationRow, RelationRow
from coordinator.store.tables.metering import DisconnectWave, MeterEvent
from coordinator.store.tables.sensor_alerts import SensorAlert
from federation.protocol.incident import Severity

INDEX_BYTES = 500  # what an incident takes beside its report, measured on SQLite with 100,000
_CHUNK = 1000  # ingest waits for one transaction of this size at most
_PER_PASS = 200_000  # rows of one table, or of one gateway in it

log = logging.getLogger(__name__)


def enforce_retention(database: Database, settings: RetentionConfig, now: float) -> None:
    oldest = now - settings.incident_days * DAY
    _delete_old_incidents(database, oldest)
    _fit_incidents(database, settings.incident_mb * 1e6)
    for table in (MeterEvent, OperationRow):
        _delete_first(database, table, table.time < oldest, _PER_PASS)
    _fit_rows(database, MeterEvent, settings.meter_events)
    _fit_rows(database, OperationRow, settings.operations)
    _forget_hosts(database, oldest)
    _forget_batches(database, oldest)

    with database.write() as connection:
        change_counter.begin_change(connection)
        prefer_indexes(connection)
        in_use = IncidentRow.status.in_(get_args(Status)) & (IncidentRow.signature == Signature.id)
        for statement in (
            delete(Signature).where(~select(IncidentRow.time).where(in_use).exists()),
            delete(Tally).where(Tally.seconds == MINUTE, Tally.start < int(now - 2 * DAY)),
            delete(Tally).where(Tally.start < int(now - 32 * DAY)),
            delete(DisconnectWave).where(DisconnectWave.end < oldest),
            delete(MuteRow).where(MuteRow.end < oldest),
            delete(SensorAlert).where(SensorAlert.cleared_at < oldest),
            delete(Credential).where(Credential.expires_at < now),
            delete(AuditEntry).where(AuditEntry.at < now - settings.audit_days * DAY),
        ):
            connection.execute(statement)


def excess_by_gateway(used: Mapping[str, int], limit: float) -> dict[str, float]:
    """How much each must give up. Those that use most are cut to one level, and the others lose nothing."""
    room, smallest_first = limit, sorted(used, key=used.__getitem__)
    for place, name in enumerate(smallest_first):
        level = room / (len(used) - place)
        if used[name] > level:
            return {large: used[large] - level for large in smallest_first[place:]}
        room -= used[name]
    return {}


def _delete_old_incidents(database: Database, oldest: float) -> None:
    # An incident's time is never after its receipt, and only the time has an index.
    too_old = select(IncidentRow.number).where(IncidentRow.time < oldest, IncidentRow.received_at < oldest)
    with database.read() as connection:
        numbers = connection.scalars(too_old.order_by(IncidentRow.time).limit(_PER_PASS)).all()
    _delete_incidents(database, numbers, limit="age")


def _fit_incidents(database: Database, allowed_bytes: float) -> None:
    """Goes by the rows and not the files, which neither database shrinks after a deletion."""
    with database.read() as connection:
        if _bytes_on_disk(connection) <= allowed_bytes:
            return  # which spares reading every report
        size = _incident_bytes(database)
        used = dict(
            connection.execute(
                select(IncidentRow.agent_id, func.sum(size)).group_by(IncidentRow.agent_id)
            ).all()
        )
    for name, excess in excess_by_gateway(used, allowed_bytes).items():
        _delete_incidents(database, _least_important(database, name, excess), agent=name, limit="size")


def _bytes_on_disk(connection: Connection) -> int:
    """The incidents take no more than this."""
    if connection.dialect.name == "postgresql":
        return connection.scalars(select(func.pg_database_size(func.current_database()))).one()
    return connection.exec_driver_sql(
        "SELECT (page_count - freelist_count) * page_size"
        " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    ).scalar_one()


def _incident_bytes(database: Database) -> ColumnElement[int]:
    if database.is_sqlite:  # which has octet_length only from version 3.43
        return func.length(cast(IncidentRow.report, LargeBinary)) + INDEX_BYTES
    return func.octet_length(IncidentRow.report) + INDEX_BYTES


def _least_important(database: Database, gateway: str, excess_bytes: float) -> list[int]:
    """Enough of its incidents to free that much: muted ones, then closed ones, then the least severe."""
    severity = {name: rank for rank, name in enumerate(reversed(get_args(Severity)))}
    importance = case(
        (IncidentRow.status == "muted", -2),
        (IncidentRow.status == "closed", -1),
        else_=case(severity, value=Signature.severity),
    )
    query = (
        select(IncidentRow.number, _incident_bytes(database))
        .join(Signature, Signature.id == IncidentRow.signature)
        .where(IncidentRow.agent_id == gateway)
        .order_by(importance, IncidentRow.time)
        .limit(min(_PER_PASS, math.ceil(excess_bytes / INDEX_BYTES)))
    )
    numbers = []
    with database.read() as connection:
        for number, size in connection.execute(query).all():
            if excess_bytes > 0:
                numbers.append(number)
                excess_bytes -= size
    return numbers


def _delete_incidents(database: Database, numbers: Sequence[int], **why: Any) -> None:
    for start in range(0, len(numbers), _CHUNK):
        charted = select(IncidentRow.time, Signature.category).join(
            Signature, Signature.id == IncidentRow.signature
        )
        with database.write() as connection:
            change_counter.begin_change(connection)
            prefer_indexes(connection)
            chosen = among(connection, IncidentRow.number, numbers[start : start + _CHUNK])
            tallies = TallyChanges()
            for time, category in connection.execute(charted.where(chosen, UNINDEXED.status != "muted")):
                tallies.add(time, category, -1)
            tallies.save(connection)
            connection.execute(delete(IncidentRow).where(chosen))
    if numbers:
        log.info("deleted %d incidents to stay within the limit on their %s", len(numbers), why["limit"])
        with database.write() as connection:
            audit.record(
                connection, "coordinator", "retention", "incidents.delete", count=len(numbers), **why
            )


def _fit_rows(database: Database, table: Any, most: int) -> None:
    """For a table whose rows are all of a size. A gateway's disconnects and reconnects go last."""
    with database.read() as connection:
        ends = (select(end(table.id)).scalar_subquery() for end in (func.min, func.max))
        first, last = connection.execute(select(*ends)).one()
        if first is None or last - first < most:
            return  # which spares counting them
        counted = connection.execute(select(table.agent_id, func.count()).group_by(table.agent_id))
        used: dict[str, int] = dict(counted.all())
    switching = table.action.in_(("disconnect", "reconnect"))
    for name, excess in excess_by_gateway(used, most).items():
        count = min(math.ceil(excess), _PER_PASS)
        for group in (~switching, switching):
            count -= _delete_first(
                database, table, (table.agent_id == name) & unindexed(group), count, table.time
            )


def _gateways_with_older(database: Database, table: Any, oldest: float) -> Sequence[str]:
    """For a table that is indexed by gateway, and only then by time."""
    earliest = select(func.min(table.time)).where(table.agent_id == Agent.id).scalar_subquery()
    with database.read() as connection:
        return connection.scalars(select(Agent.id).where(earliest < oldest)).all()


def _forget_hosts(database: Database, oldest: float) -> None:
    """Their number is capped for each gateway as they arrive, so only age counts here."""
    for table in (AssetRow, RelationRow):
        for name in _gateways_with_older(database, table, oldest):
            _delete_first(database, table, (table.agent_id == name) & (table.time < oldest), _PER_PASS)
            with database.write() as connection:
                sum_role_links(connection, name)


def _forget_batches(database: Database, oldest: float) -> None:
    for name in _gateways_with_older(database, BatchReceipt, oldest):
        with database.write() as connection:
            connection.execute(
                delete(BatchReceipt).where(BatchReceipt.agent_id == name, BatchReceipt.time < oldest)
            )


def _delete_first(
    database: Database, table: Any, condition: ColumnElement[bool], most: int, *order: Any
) -> int:
    """Returns how many rows it deleted. It looks for them before it takes the writer's lock."""
    with database.read() as connection:
        ids = connection.scalars(select(table.id).where(condition).order_by(*order).limit(most)).all()
    for start in range(0, len(ids), _CHUNK):
        with database.write() as connection:
            prefer_indexes(connection)
            connection.execute(delete(table).where(among(connection, table.id, ids[start : start + _CHUNK])))
    return len(ids)
