"""Incidents as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from coordinator.database import Database
from coordinator.triage.filters import IncidentFilter
from coordinator.triage.reports import StoredIncident
from coordinator.triage.search import IncidentRequest, list_incidents

COLUMNS = (
    "number", "time", "agent_id", "status", "verdict", "severity", "category", "kind", "summary", "technique",
    "confidence", "src_ip", "src_port", "dest_ip", "dest_port", "protocol", "sources", "targets", "ports",
    "connections", "src_packets", "dest_packets", "src_bytes", "dest_bytes", "first_seen", "last_seen",
    "received_at", "model_version", "id",
)  # fmt: skip
_TIMES = {"time", "first_seen", "last_seen", "received_at"}
# A cell can also start after a semicolon or a tab, where a spreadsheet is set to split on those.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[-=+@])""")


def incidents_csv(database: Database, wanted: IncidentFilter) -> Iterator[str]:
    """Reads a page at a time, so that a slow download holds no transaction open."""
    yield "\ufeff" + _lines([COLUMNS])  # without the mark, Excel misreads UTF-8
    request = IncidentRequest.model_construct(**dict(wanted), limit=500)
    while True:
        with database.engine.connect() as connection:
            page = list_incidents(connection, request)
        yield _lines([_cell(incident, name) for name in COLUMNS] for incident in page.items)
        if page.next is None:
            return
        request.cursor = page.next


def _cell(incident: StoredIncident, name: str) -> object:
    value = getattr(incident, name)
    if name in _TIMES:
        return datetime.fromtimestamp(value, UTC).isoformat(timespec="milliseconds")
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) else value


def _lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
