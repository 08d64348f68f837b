"""Labels: what operators tell a gateway about traffic that it kept, and how far each one has got."""

import secrets
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from pydantic import Field, model_validator
from sqlalchemy import Connection, Row, Select, insert, select, update

from coordinator.fleet.deliveries import send_label
from coordinator.incidents.label_states import LabelStateName, state_of
from coordinator.incidents.reports import StoredIncident
from coordinator.incidents.workflow import clear_verdicts
from coordinator.store import change_counter
from coordinator.store.fields import Address, Form, Line, Moment, NotFoundError, View
from coordinator.store.paging import Number, Page, PageRequest, newest_first
from coordinator.store.tables.fleet import Agent, Delivery
from coordinator.store.tables.labels import LabelRow
from coordinator.store.tables.learning import Release
from federation.protocol.label import Label, TrafficClass
from models.lessons import Lesson
from models.schema import TRAFFIC_CLASSES
from models.services import service_numbers

MAX_SPAN_SECONDS = 7 * 86_400


class NewLabel(Form):
    """What one host started in a span of time, by the gateway's clock."""

    agent_id: Line
    address: Address
    start: Moment
    end: Moment
    traffic_class: TrafficClass

    @model_validator(mode="after")
    def _short_span(self) -> Self:
        if not 0 < self.end - self.start <= MAX_SPAN_SECONDS:
            raise ValueError("a label must end after it starts, and span a week at most")
        return self


class LabelView(View):
    id: int
    agent_id: str
    incident: int | None
    traffic_class: TrafficClass
    address: str
    start: float
    end: float
    author: str
    created_at: float
    withdrawn_at: float | None
    delivered_at: float | None = Field(description="When the gateway stored it, or its withdrawal")
    learned_at: float | None = Field(
        description="When its gateway found that its model judges it as labelled"
    )
    learned_in_version: int | None
    records: int | None = Field(description="How many records of it the gateway has to learn from")
    state: LabelStateName
    reason: str = Field(description="What was measured, or why it is not learned")
    scope: str = Field(description="The only traffic that its lesson judges. Empty if it has none")


class LabelRequest(PageRequest):
    agent_id: Line | None = None
    incident: Number | None = None


def create_label(connection: Connection, label: NewLabel, author: str, now: float) -> LabelView:
    change_counter.begin_change(connection)
    scope = {"gateway": label.agent_id, "source": label.address} if label.traffic_class == "normal" else {}
    return _load(connection, add_label(connection, label.model_dump() | {"scope": scope}, author, now))


def is_labelled(connection: Connection, label: NewLabel) -> bool:
    """Whether some of its time span has had the same label, even one that was withdrawn since."""
    same = select(LabelRow.id).filter_by(**label.model_dump(exclude={"start", "end"}), incident_id=None)
    return (
        connection.scalar(same.where(LabelRow.start < label.end, LabelRow.end > label.start).limit(1))
        is not None
    )


def excuse_scope(incident: StoredIncident) -> dict[str, Any] | None:
    """All that a false-positive verdict can excuse. None if the classifier did not raise the incident."""
    if incident.category not in TRAFFIC_CLASSES:
        return None
    has_one_target = incident.targets == 1
    scope: dict[str, Any] = {
        "gateway": incident.agent_id,
        "source": incident.src_ip if incident.sources == 1 or not has_one_target else "",
        "target": incident.dest_ip if has_one_target else "",
    }
    if incident.ports <= 1:
        scope["services"] = service_numbers([incident.protocol], [incident.dest_port]).tolist()
    return scope


def excuse_in_words(incident: StoredIncident) -> str:
    """To show before the verdict is given. Empty if it would teach the classifier nothing."""
    scope = excuse_scope(incident)
    return Lesson.of({"traffic_class": "normal", **scope}).scope if scope else ""


def lesson_of(label: Row) -> Lesson:
    return Lesson.of({"traffic_class": label.traffic_class, "title": f"label {label.id}", **label.scope})


def add_label(connection: Connection, fields: dict[str, Any], author: str, now: float) -> int:
    values = fields | {"delivery_id": secrets.token_hex(12), "author": author, "created_at": now}
    row = connection.execute(insert(LabelRow).returning(LabelRow), values).one()
    _send(connection, row)
    return row.id


def withdraw_label(connection: Connection, label_id: int, author: str, now: float) -> LabelView:
    change_counter.begin_change(connection)
    for row in withdraw_where(connection, LabelRow.id == label_id, now):
        clear_verdicts(connection, [row.incident] if row.incident else [], author, now)
    return _load(connection, label_id)


def withdraw_where(connection: Connection, condition: Any, now: float) -> list[Row]:
    standing = update(LabelRow).where(condition, LabelRow.withdrawn_at.is_(None))
    rows = list(connection.execute(standing.values(withdrawn_at=now).returning(LabelRow)))
    for row in rows:
        if row.address and is_enrolled(connection, row.agent_id):
            _send(connection, row)
    return rows


def is_enrolled(connection: Connection, agent_id: str) -> bool:
    return bool(connection.scalar(select(Agent.id).where(Agent.id == agent_id, Agent.revoked_at.is_(None))))


def list_labels(connection: Connection, request: LabelRequest) -> Page[LabelView]:
    query = _with_progress()
    if request.agent_id:
        query = query.where(LabelRow.agent_id == request.agent_id)
    if request.incident is not None:
        query = query.where(LabelRow.incident == request.incident)
    return newest_first(connection, query, LabelRow.id, request, partial(_views, connection))


def _load(connection: Connection, label_id: int) -> LabelView:
    row = connection.execute(_with_progress().where(LabelRow.id == label_id)).first()
    if row is None:
        raise NotFoundError(f"there is no label {label_id}")
    return _views(connection, [row])[0]


def _views(connection: Connection, labels: Sequence[Row]) -> list[LabelView]:
    release, views = connection.execute(select(Release).filter_by(status="current")).first(), []
    for label in labels:
        state, reason = state_of(label, release)
        scope = lesson_of(label).scope if label.scope else ""
        views.append(
            LabelView.model_validate(label._asdict() | {"state": state, "reason": reason, "scope": scope})
        )
    return views


def _with_progress() -> Select:
    its_delivery = (
        (Delivery.agent_id == LabelRow.agent_id)
        & (Delivery.kind == "label")
        & (Delivery.item_id == LabelRow.delivery_id)
    )
    gateway = Agent.can_train, Agent.bundle_format, Agent.revoked_at
    with_delivery = select(LabelRow, Delivery.delivered_at, *gateway).outerjoin(Delivery, its_delivery)
    return with_delivery.outerjoin(Agent, Agent.id == LabelRow.agent_id)


def _send(connection: Connection, row: Row) -> None:
    withdrawn = row.withdrawn_at is not None
    label = Label(
        row.delivery_id, row.traffic_class, row.incident_id, row.address, row.start, row.end, withdrawn
    )
    send_label(connection, row.agent_id, label)
