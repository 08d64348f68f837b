"""One incident, with what an operator needs to judge it."""

from dataclasses import dataclass, fields

from sqlalchemy import Connection

from coordinator.tables import WHOLE_FLEET
from coordinator.triage.campaigns import Campaign, campaigns_of
from coordinator.triage.filters import IncidentFilter, criteria_of
from coordinator.triage.labels import LabelRequest, LabelView, list_labels
from coordinator.triage.plans import prefer_indexes
from coordinator.triage.reports import StoredIncident, load_incident
from coordinator.triage.tallies import DAY
from coordinator.triage.wireshark import display_filter


@dataclass(frozen=True, slots=True, kw_only=True)
class IncidentDetail(StoredIncident):
    """`campaign` covers the day before and the day after. `label` is that of the latest verdict."""

    wireshark_filter: str | None
    campaign: Campaign | None
    label: LabelView | None


def incident_detail(connection: Connection, number: int) -> IncidentDetail:
    prefer_indexes(connection)
    incident = load_incident(connection, number)
    around = criteria_of(
        connection, IncidentFilter(since=max(0, incident.time - DAY), until=incident.time + DAY)
    )
    has_packets = incident.agent_id != WHOLE_FLEET and incident.kind != "silent-meters"
    return IncidentDetail(
        **{field.name: getattr(incident, field.name) for field in fields(incident)},
        wireshark_filter=display_filter(incident) if has_packets else None,
        campaign=next(iter(campaigns_of(connection, [number], around).values()), None),
        label=next(iter(list_labels(connection, LabelRequest(incident=number, limit=1)).items), None),
    )
