"""Stores what gateways report. A report that arrives twice, or after a later revision, changes nothing."""

import logging
from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple, get_args

import prometheus_client
from pydantic import ValidationError
from sqlalchemy import Connection, Row, delete, insert, select

from coordinator.incidents.mutes import MuteList, count_hidden
from coordinator.incidents.reports import believable, stored_form
from coordinator.incidents.time_counts import TallyChanges
from coordinator.store import change_counter
from coordinator.store.addresses import address_key
from coordinator.store.bulk import among, insert_rows, update_rows
from coordinator.store.database import upsert
from coordinator.store.index_hints import prefer_indexes
from coordinator.store.search_terms import Traits, figures_of_report, traits_of
from coordinator.store.tables.incidents import Figure, IncidentRow, Note, Signature, Status
from federation.protocol.incident import Category, Incident, Severity

_CHUNK = 2000  # well within both databases' limits on parameters
_WORST_FIRST = get_args(Severity)

STORED = prometheus_client.Counter("meterwatch_incidents", "New incidents, muted ones too", ["category"])
_STORED_OF = {category: STORED.labels(category) for category in get_args(Category)}
MALFORMED = prometheus_client.Counter("meterwatch_malformed_incidents", "Reports that could not be stored")
log = logging.getLogger(__name__)


class _Report(NamedTuple):
    agent_id: str
    incident: Incident
    traits: Traits
    columns: dict[str, Any]


def store_incidents(
    connection: Connection, reports: Sequence[tuple[str, Incident]], received_at: float
) -> list[tuple[str, Incident]]:
    """Takes (agent id, incident) pairs, and returns those that were news and not muted."""
    latest = list(_latest_revisions(reports).items())
    news = []
    for start in range(0, len(latest), _CHUNK):
        news += _Batch(connection, dict(latest[start : start + _CHUNK]), received_at).store()
    return news


def _latest_revisions(reports: Sequence[tuple[str, Incident]]) -> dict[bytes, _Report]:
    latest: dict[bytes, _Report] = {}
    for agent_id, incident in reports:
        try:
            columns: dict[str, Any] = {
                "report": stored_form(incident),
                "source": address_key(incident.src_ip),
                "target": address_key(incident.dest_ip),
            }
        except (ValueError, OSError) as error:
            MALFORMED.inc()
            cause = f"bad {error.errors()[0]['loc'][0]}" if isinstance(error, ValidationError) else error
            log.warning("dropped incident %.80r of %r: %s", incident.id, agent_id, cause)
            continue
        key = incident_key(agent_id, incident.id)
        if key not in latest or latest[key].incident.revision < incident.revision:
            traits = traits_of(incident)
            columns |= {"revision": incident.revision, "signature": traits.id}
            latest[key] = _Report(agent_id, incident, traits, columns)
    return latest


def incident_key(agent_id: str, incident_id: str) -> bytes:
    # One gateway's keys share a prefix, so that its batch changes few pages of their index.
    prefix = blake2b(agent_id.encode(), digest_size=4).digest()
    return prefix + blake2b(f"{agent_id}\0{incident_id}".encode(), digest_size=14).digest()


class _Batch:
    """Decides on each report in memory, then writes with one statement for each table."""

    def __init__(self, connection: Connection, reports: dict[bytes, _Report], received_at: float) -> None:
        self._connection = connection
        self._reports = reports
        self._received_at = received_at
        self._last_number = change_counter.begin_change(connection)
        oldest = min(believable(report.incident.last_seen, received_at) for report in reports.values())
        self._mutes = MuteList(connection, list({report.agent_id for report in reports.values()}), oldest)
        self._added: list[dict[str, Any]] = []
        self._revised: list[dict[str, Any]] = []
        self._figures: list[dict[str, Any]] = []
        self._notes: list[dict[str, Any]] = []
        self._hidden: Counter[int] = Counter()
        self._tallies = TallyChanges()

    def store(self) -> list[tuple[str, Incident]]:
        known = self._known()
        news = []
        for key, report in self._reports.items():
            stored = known.get(key)
            if stored and stored.revision >= report.incident.revision:
                continue
            status = self._revise(stored, report) if stored else self._add(key, report)
            self._add_figures(stored.number if stored else self._last_number, report.incident)
            if status != "muted":
                news.append((report.agent_id, report.incident))
        self._write()
        return news

    def _known(self) -> dict[bytes, Row]:
        row = IncidentRow
        query = (
            select(row.key, row.number, row.revision, row.time, row.status, row.mute_id)
            .add_columns(Signature.category, Signature.severity)
            .join(Signature, Signature.id == row.signature)
            .where(among(self._connection, row.key, self._reports))
        )
        prefer_indexes(self._connection)
        return {stored.key: stored for stored in self._connection.execute(query)}

    def _mute_of(self, report: _Report) -> int | None:
        at = believable(report.incident.last_seen, self._received_at)
        return self._mutes.hiding(report.agent_id, report.incident, at)

    def _add(self, key: bytes, report: _Report) -> Status:
        time = believable(report.incident.first_seen, self._received_at)
        mute_id = self._mute_of(report)
        status: Status = "muted" if mute_id else "new"
        if mute_id:
            self._hidden[mute_id] += 1
        else:
            self._tallies.add(time, report.incident.category, 1)
        self._last_number += 1
        self._added.append(
            report.columns
            | {"number": self._last_number, "key": key, "agent_id": report.agent_id, "time": time}
            | {"received_at": self._received_at, "status": status, "mute_id": mute_id}
        )
        _STORED_OF[report.incident.category].inc()
        return status

    def _revise(self, stored: Row, report: _Report) -> Status:
        status: Status = stored.status
        mute_id = self._mute_of(report) if status == "muted" else None
        severity = report.incident.severity
        if status == "muted" and not mute_id:
            status = self._reopen(stored.number, "It outlasted or outgrew its mute.")
        elif status == "closed" and _WORST_FIRST.index(severity) < _WORST_FIRST.index(stored.severity):
            status = self._reopen(stored.number, f"Its severity rose to {severity}.")
        if mute_id and mute_id != stored.mute_id:
            self._hidden[mute_id] += 1
        if stored.status != "muted":
            self._tallies.add(stored.time, stored.category, -1)
        if status != "muted":
            self._tallies.add(stored.time, report.incident.category, 1)
        self._revised.append({"number": stored.number, "status": status, "mute_id": mute_id} | report.columns)
        return status

    def _add_figures(self, number: int, incident: Incident) -> None:
        found = figures_of_report(incident.summary, incident.protocol, incident.ports, incident.dest_port)
        self._figures += [{"incident": number, "figure": figure} for figure in found]

    def _reopen(self, number: int, why: str) -> Status:
        self._notes.append({"incident": number, "at": self._received_at, "action": "reopened", "text": why})
        return "new"

    def _write(self) -> None:
        connection = self._connection
        signatures = [each._asdict() for each in {report.traits for report in self._reports.values()}]
        connection.execute(upsert(connection, Signature).on_conflict_do_nothing(), signatures)
        insert_rows(connection, IncidentRow, self._added)
        update_rows(connection, IncidentRow, self._revised)
        if revised := [row["number"] for row in self._revised]:
            connection.execute(delete(Figure).where(among(connection, Figure.incident, revised)))
        insert_rows(connection, Figure, self._figures)
        if self._notes:
            connection.execute(insert(Note), self._notes)
        change_counter.record_last_number(connection, self._last_number)
        self._tallies.save(connection)
        count_hidden(connection, self._hidden, self._received_at)
