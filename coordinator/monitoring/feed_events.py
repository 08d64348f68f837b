"""Operations, verdicts and audit entries as a feed's events, each with its site and a link to the console."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple
from urllib.parse import quote

from pydantic_core import from_json
from sqlalchemy import Row, Select, select

from coordinator.access.audit import AuditView
from coordinator.incidents.verdicts import VERDICT_NOTES
from coordinator.incidents.workflow import WITHDRAWAL_NOTE
from coordinator.store.tables.access import AuditEntry
from coordinator.store.tables.incidents import IncidentRow, Note
from coordinator.store.tables.inventory import OperationRow
from runtime.feeds.eve import eve_time
from runtime.feeds.settings import EventType

_VERDICT_OF = {note: verdict for verdict, note in VERDICT_NOTES.items()} | {WITHDRAWAL_NOTE: "withdrawn"}


class Source(NamedTuple):
    id: Any  # the column that rises with each new row
    rows: Select
    gateway: Callable[[Row], str]  # the one that it is about, if any
    event: Callable[[Row, str, str], dict[str, Any] | None]  # given its site and the console's address


def _operation(row: Row, site: str, console: str) -> dict[str, Any]:
    fields = ("id", "device", "unit", "protocol", "action", "object", "outcome", "meters")
    return {
        "timestamp": eve_time(row.time),
        "event_type": "operation",
        "host": row.agent_id,
        "src_ip": row.client_ip,
        "dest_ip": row.address,
        "operation": {name: getattr(row, name) for name in fields}
        | {"planned": row.mute_id is not None, "site": site}
        | {"link": f"{console}/hosts/{quote(row.device, safe='')}"},
    }


def _verdict(row: Row, site: str, console: str) -> dict[str, Any] | None:
    if row.action not in _VERDICT_OF:
        return None
    incident = from_json(row.report)
    return {
        "timestamp": eve_time(row.at),
        "event_type": "verdict",
        "host": row.agent_id,
        "src_ip": incident["src_ip"],
        "dest_ip": incident["dest_ip"],
        "verdict": {
            "id": row.id,
            "verdict": _VERDICT_OF[row.action],
            "by": row.author,
            "detail": row.text,
            "incident_id": incident["id"],
            "summary": incident["summary"],
            "site": site,
            "link": f"{console}/incidents/{row.incident}",
        },
    }


def _audit(row: Row, site: str, console: str) -> dict[str, Any]:
    entry = AuditView.model_validate(row)
    link = f"{console}/audit?cursor={entry.id + 1}"
    fields = entry.model_dump(exclude={"at"}) | {"site": site, "link": link}
    return {"timestamp": eve_time(entry.at), "event_type": "audit", "audit": fields}


def _audited_gateway(row: Row) -> str:
    return AuditView.model_validate(row).subject if row.action.startswith("agent.") else ""


_NOTES = select(Note, IncidentRow.agent_id, IncidentRow.report).join(IncidentRow)
SOURCES: dict[EventType, Source] = {
    "operation": Source(OperationRow.id, select(OperationRow), attrgetter("agent_id"), _operation),
    "verdict": Source(Note.id, _NOTES, attrgetter("agent_id"), _verdict),
    "audit": Source(AuditEntry.id, select(AuditEntry), _audited_gateway, _audit),
}
