"""Model versions, their scores, and how far each has spread through the fleet."""

from collections.abc import Sequence
from functools import partial

from pydantic import BaseModel, Field
from sqlalchemy import Connection, Row, func, select

from coordinator.config import CoordinatorConfig
from coordinator.learning import schedule
from coordinator.learning.lessons import parts_of
from coordinator.learning.registry import bundle_of, content_of, release_of, weights_of
from coordinator.store.fields import NotFoundError, View
from coordinator.store.paging import Page, PageRequest, by_offset, newest_first
from coordinator.store.tables.fleet import Agent
from coordinator.store.tables.learning import Release, ReleaseStatus, Trial
from feature_extractor.errors import InputError
from models.bundle import split_parts
from models.lessons import Lesson
from models.normal.model import PART, NormalModel
from models.normal.wording import checks_left_out, usual_kinds


class ValidationScores(BaseModel):
    """On the coordinator's validation set, as fractions."""

    accuracy: float
    macro_f1: float
    false_positive_rate: float
    recall: dict[str, float]
    classes: list[str]
    confusion: list[list[int]] = Field(description="Rows are the true classes, columns the predicted ones")


class LessonView(BaseModel):
    name: str
    title: str = Field(description='Where it came from, such as "label 12"')
    traffic_class: str = Field(description="`normal` for a lesson that excuses a false positive")
    scope: str = Field(description="The only traffic that it judges")
    draft: bool = Field(description="The fleet still trains it, and it judges nothing")


class ReleaseView(View):
    version: int
    status: ReleaseStatus
    reason: str = Field(description="Why it was stopped, or where it came from")
    pinned: bool
    parent_version: int | None
    round_id: int | None
    digest: str
    scores: ValidationScores | None
    created_at: float
    released_at: float | None
    weights_of: int = Field(description="Its own version or, for a roll-back, the one that it repeats")
    lessons: list[LessonView]
    gateways: int = Field(description="How many run it")


class TrialView(View):
    """One gateway's run of a candidate in shadow, beside the current model."""

    agent_id: str
    reported_at: float | None
    problem: str
    records: int
    flagged_by_current: int
    flagged_by_candidate: int


class Rollout(BaseModel):
    current: ReleaseView | None
    candidate: ReleaseView | None = Field(description="A version that runs in shadow on a few gateways")
    gateways_by_version: dict[int, int]


class NormalView(BaseModel):
    """The fleet's model of normal in one release."""

    sites: int = Field(description="How many trained it")
    usual: list[str] | None = Field(
        description="The kinds of exchange that are usual. Null if it is encrypted"
    )
    left_out: list[str] = Field(
        description="The checks that are untried, or that many sites fail with no attack"
    )


class Schedule(BaseModel):
    stopped: str | None = Field(description="Why no round will open, until something is done about it")
    next_round_at: float | None = Field(description="At the earliest. Null while rounds are stopped")


_DESCRIBED = select(Release)


def list_releases(connection: Connection, request: PageRequest) -> Page[ReleaseView]:
    return newest_first(
        connection, _DESCRIBED, Release.version, request, partial(_views, _spread(connection))
    )


def load_release(connection: Connection, version: int) -> ReleaseView:
    rows = connection.execute(_DESCRIBED.where(Release.version == version)).all()
    for release in _views(_spread(connection), rows):
        return release
    raise NotFoundError(f"there is no model version {version}")


def bundle_file(connection: Connection, version: int) -> bytes:
    if not load_release(connection, version).released_at:
        raise InputError(f"version {version} was never released to the fleet")
    return bundle_of(connection, release_of(connection, version)).to_bytes()


def normal_of(connection: Connection, version: int) -> NormalView | None:
    """None until a fleet has trained one."""
    release = load_release(connection, version)
    part = parts_of(release_of(connection, release.version), "normal").get(PART)
    if part is None:
        return None
    model = normal_model(connection, version)
    return NormalView(
        sites=part["about"]["sites"],
        usual=usual_kinds(model) if model else None,
        left_out=checks_left_out(model) if model else [],
    )


def normal_model(connection: Connection, version: int) -> NormalModel | None:
    release = release_of(connection, version)
    if not release.released_at:
        return None
    return NormalModel.from_part(split_parts(content_of(connection, release))[1].get(PART))


def round_schedule(connection: Connection, config: CoordinatorConfig, now: float) -> Schedule:
    able = schedule.attendance(connection, config, now).able
    stopped = schedule.why_halted(connection, config) or schedule.why_too_few(len(able), config)
    return Schedule(
        stopped=stopped, next_round_at=None if stopped else schedule.next_round_at(connection, config, now)
    )


def list_trials(connection: Connection, version: int, request: PageRequest) -> Page[TrialView]:
    query = select(*(getattr(Trial, name) for name in TrialView.model_fields)).where(Trial.version == version)
    return by_offset(connection, query.order_by(Trial.agent_id), request, TrialView.of_rows)


def rollout(connection: Connection) -> Rollout:
    spread = _spread(connection)
    live = _DESCRIBED.where(Release.status.in_(("current", "shadow"))).order_by(Release.version)
    by_status = {release.status: release for release in _views(spread, connection.execute(live).all())}
    return Rollout(
        current=by_status.get("current"), candidate=by_status.get("shadow"), gateways_by_version=spread
    )


def _spread(connection: Connection) -> dict[int, int]:
    query = select(Agent.model_version, func.count()).where(Agent.revoked_at.is_(None), Agent.last_seen > 0)
    return dict(
        connection.execute(query.group_by(Agent.model_version).order_by(Agent.model_version.desc())).all()
    )


def _views(spread: dict[int, int], rows: Sequence[Row]) -> list[ReleaseView]:
    return [_view(row, spread.get(row.version, 0)) for row in rows]


def _view(release: Row, gateways: int) -> ReleaseView:
    lessons = {name: Lesson.of(part["about"]) for name, part in parts_of(release, "lesson").items()}
    views = [
        LessonView(
            name=name, title=each.title, traffic_class=each.traffic_class, scope=each.scope, draft=each.draft
        )
        for name, each in lessons.items()
    ]
    derived = {"gateways": gateways, "weights_of": weights_of(release), "lessons": views}
    return ReleaseView.model_validate(release._asdict() | derived)
