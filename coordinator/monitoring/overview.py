"""What needs attention now: incidents, sensors and the model, in one answer."""

from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from coordinator.monitoring.alerts import SensorAlertView
from coordinator.monitoring.faults import BLIND
from coordinator.monitoring.gateways import State, count_by_state
from coordinator.monitoring.meters import Census, census
from coordinator.monitoring.releases import Rollout, rollout
from coordinator.monitoring.rounds import RoundView, list_rounds
from coordinator.monitoring.tables import SensorAlert
from coordinator.paging import PageRequest
from coordinator.triage.summary import IncidentSummary, summarise
from coordinator.triage.tallies import Span

_SENSOR_ALERTS = 4


class Overview(BaseModel):
    incidents: IncidentSummary
    gateways: dict[State, int]
    sensor_alerts: list[SensorAlertView] = Field(description="The worst few that are active")
    census: Census
    rollout: Rollout
    last_round: RoundView | None


def overview(connection: Connection, span: Span, now: float) -> Overview:
    active = select(SensorAlert).where(SensorAlert.cleared_at.is_(None), ~SensorAlert.muted)
    worst = active.order_by(SensorAlert.kind.not_in(BLIND), SensorAlert.id.desc()).limit(_SENSOR_ALERTS)
    return Overview(
        gateways=count_by_state(connection),
        sensor_alerts=SensorAlertView.of_rows(connection.execute(worst)),
        census=census(connection),
        rollout=rollout(connection),
        last_round=next(iter(list_rounds(connection, PageRequest(limit=1)).items), None),
        incidents=summarise(connection, span, now),
    )
