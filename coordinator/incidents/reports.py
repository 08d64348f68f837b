"""A gateway's report in its stored form, and the incident that operators get back from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter
from pydantic_core import from_json
from sqlalchemy import Connection, select

from coordinator.store.bulk import among
from coordinator.store.fields import LAST_MOMENT, NotFoundError
from coordinator.store.tables.incidents import IncidentRow, Status, Verdict
from federation.protocol.incident import MOST_STEPS, Incident

MAX_REPORT_BYTES = 32_768
BELIEVABLE_DELAY_SECONDS = 30 * 86_400
BELIEVABLE_LEAD_SECONDS = 60

REPORT = TypeAdapter(Incident)

_Time = Annotated[float, Field(ge=0, le=LAST_MOMENT)]
_Count = Annotated[int, Field(ge=0, lt=2**63)]
_Port = Annotated[int, Field(ge=0, le=65_535)]


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredIncident(Incident):
    """An incident with what the coordinator adds. `closed` says that the attack is over: see `status`."""

    number: int
    agent_id: str
    time: float
    received_at: float
    status: Status
    verdict: Verdict | None
    mute_id: int | None
    assignee: str | None

    @property
    def is_dismissed(self) -> bool:
        return self.verdict == "false_positive" and self.status == "closed"


_STORED = TypeAdapter(StoredIncident)
_ADDED = ("number", "agent_id", "time", "received_at", "status", "verdict", "mute_id", "assignee")


class _StepBounds(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    time: _Time


class _Bounds(BaseModel):
    """What pages and feeds rely on. A gateway that was broken into signs whatever it likes."""

    model_config = ConfigDict(from_attributes=True)

    id: str = Field(pattern=r"^[^\x00]{1,200}$")
    revision: _Count
    confidence: float = Field(ge=0, le=1)
    first_seen: _Time
    last_seen: _Time
    src_port: _Port
    dest_port: _Port
    protocol: int = Field(ge=0, le=255)
    sources: _Count
    targets: _Count
    ports: _Count
    connections: _Count
    src_packets: _Count
    dest_packets: _Count
    src_bytes: _Count
    dest_bytes: _Count
    timeline: list[tuple[_Time, _Count]]
    steps: list[_StepBounds] = Field(max_length=4 * MOST_STEPS)  # with room for a newer gateway's


def stored_form(incident: Incident) -> str:
    """Raises ValueError for a report that no working gateway sends."""
    _Bounds.model_validate(incident)
    if not math.isfinite(sum(incident.evidence.values())):
        known = {name: value for name, value in incident.evidence.items() if math.isfinite(value)}
        incident = replace(incident, evidence=known)
    report = REPORT.dump_json(incident)
    if len(report) > MAX_REPORT_BYTES:
        raise ValueError(f"it is larger than {MAX_REPORT_BYTES} bytes")
    return report.decode()


def believable(moment: float, received_at: float) -> float:
    """A gateway's time of an event, unless its clock is plainly wrong or the capture is an old one."""
    if -BELIEVABLE_LEAD_SECONDS <= received_at - moment <= BELIEVABLE_DELAY_SECONDS:
        return min(moment, received_at)
    return received_at


def load_incidents(connection: Connection, numbers: Sequence[int]) -> list[StoredIncident]:
    """In the order of `numbers`, leaving out those that do not exist."""
    query = select(IncidentRow.report, *(getattr(IncidentRow, name) for name in _ADDED))
    found = {}
    for row in connection.execute(query.where(among(connection, IncidentRow.number, numbers))).all():
        added = dict(zip(_ADDED, row[1:], strict=True))
        found[row.number] = _STORED.validate_python(from_json(row.report) | added)
    return [found[number] for number in numbers if number in found]


def load_incident(connection: Connection, number: int) -> StoredIncident:
    for incident in load_incidents(connection, [number]):
        return incident
    raise NotFoundError(f"there is no incident {number}")
