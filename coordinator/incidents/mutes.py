"""Mutes, and maintenance windows: a mute of everything at one site, or of planned work on meters."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any, Self

from pydantic import Field, field_validator, model_validator
from sqlalchemy import Connection, Row, func, insert, select, true, update

from coordinator.fleet.deliveries import send_mutes
from coordinator.fleet.sites import gateways_at, site_spelling
from coordinator.incidents.kinds import class_of_kind
from coordinator.store import change_counter
from coordinator.store.bulk import among
from coordinator.store.fields import Form, Line, Moment, Network, NotFoundError, View
from coordinator.store.paging import Page, PageRequest, newest_first
from coordinator.store.tables.fleet import Agent
from coordinator.store.tables.incidents import MuteRow
from feature_extractor.errors import InputError
from federation.protocol.audit_event import AuditEvent
from federation.protocol.incident import Category, Incident
from federation.protocol.mute import Mute, Work, first_match

MAX_UNEXPIRED = 1000
MAX_SECONDS = 366 * 86_400
_LATE_START_SECONDS = 600  # a caller's "now" may be this old, through its clock or its rounding


class NewMute(Form):
    """A site or a gateway alone makes a maintenance window."""

    reason: Line = Field(min_length=1)
    site: Line | None = Field(default=None, description="A site or, if none has that name, a gateway")
    gateway: Line | None = None
    source: Network | None = None
    target: Network | None = None
    category: Category | None = None
    kind: Line | None = None
    work: Work | None = Field(default=None, description="Planned work on meters, by the client in `source`")
    meters: int | None = Field(
        default=None, ge=1, le=10**9, description="With `work`: past this many, it alerts after all"
    )
    start: Moment | None = Field(default=None, description="Now, if left out")
    end: Moment

    @field_validator("start", "end", mode="before")
    @classmethod
    def _not_ago(cls, typed: Any) -> Any:
        if isinstance(typed, str) and (ago := re.fullmatch(r"-?([0-9]+[smhd])", typed)):
            raise ValueError(f"{typed} means that long ago: write +{ago[1]} for a time to come")
        return typed

    @field_validator("kind")
    @classmethod
    def _as_stored(cls, kind: str | None) -> str | None:
        return kind and "-".join(kind.lower().split())

    @model_validator(mode="after")
    def _scoped(self) -> Self:
        if self.work and not self.source:
            raise ValueError("planned work needs the client that does it as its source")
        if self.work and (self.target or self.category or self.kind):
            raise ValueError("planned work takes no target, class or kind: limit it by site and meters")
        if self.meters and not self.work:
            raise ValueError("a number of meters goes with planned work only")
        if self.site and self.gateway:
            raise ValueError("give a site or a gateway, not both")
        if not (self.site or self.gateway or self.source or self.target or self.category or self.kind):
            raise ValueError("a mute needs a site, a gateway, a source, a target, a class or a kind")
        if self.source and self.target and (":" in self.source) != (":" in self.target):
            raise ValueError("no packet goes between an IPv4 and an IPv6 address")
        return self


class MuteView(View):
    id: int
    reason: str
    site: str | None
    gateway: str | None = Field(description="With one, the mute is for that gateway alone")
    source: str | None
    target: str | None
    category: Category | None
    kind: str | None
    work: Work | None
    meters: int | None
    start: float
    end: float
    author: str
    hidden: int = Field(description="How many incidents and sensor alerts it hid")
    last_hidden_at: float | None
    meters_reached: int = Field(description="The sum of the meter events that it covered")


class MuteRequest(PageRequest):
    expired: bool | None = None


def create_mute(connection: Connection, mute: NewMute, author: str, now: float) -> MuteView:
    start = _start_of(mute, now)
    _check_kind(connection, mute)
    change_counter.begin_change(connection)
    if connection.execute(select(func.count()).where(MuteRow.end > now)).scalar_one() >= MAX_UNEXPIRED:
        raise InputError(f"there are {MAX_UNEXPIRED} mutes already: end some first")
    place = {
        "site": mute.site and site_spelling(connection, mute.site),
        "gateway": _gateway_of(connection, mute),
    }
    values = mute.model_dump() | place | {"start": start, "author": author}
    return _announced(
        connection, connection.execute(insert(MuteRow).values(values).returning(MuteRow.id)).scalar_one()
    )


def _start_of(mute: NewMute, now: float) -> float:
    if mute.start is not None and mute.start < now - _LATE_START_SECONDS:
        raise InputError("a mute cannot start in the past: leave its start out, and it starts now")
    start = max(mute.start or now, now)
    if mute.end <= start:
        raise InputError("a mute must end in the future, and after it starts")
    if mute.end - start > MAX_SECONDS:
        raise InputError("a mute can last a year at most")
    return start


def _check_kind(connection: Connection, mute: NewMute) -> None:
    """Refuses a mute that no incident of its kind can fit."""
    if not mute.kind:
        return
    category = class_of_kind(connection, mute.kind)
    if category and mute.category not in (None, category):
        raise InputError(f"{mute.kind} is of the class {category}, not {mute.category}")
    if mute.target and category == "probe" and mute.kind.endswith("-sweep"):
        raise InputError("a sweep has many targets, so a mute by target never hides it: mute its source")
    if (mute.site or mute.gateway) and mute.kind.startswith("fleet-"):
        raise InputError(f"{mute.kind} is summed over all sites, so a mute at one never hides it")


def _gateway_of(connection: Connection, mute: NewMute) -> str | None:
    """The gateway that the mute is for, unless it is for a site or for all."""
    name = mute.site or mute.gateway
    if not name:
        return None
    names = gateways_at(connection, name) if mute.site else [name]
    enrolled = select(Agent.id, Agent.site).where(Agent.id.in_(names), Agent.revoked_at.is_(None))
    gateways = connection.execute(enrolled).all()
    if not gateways:
        raise InputError(f"there is no site or gateway named {name!r}, or it is revoked")
    is_site = mute.site and any(gateway.site.casefold() == name.casefold() for gateway in gateways)
    return None if is_site else gateways[0].id


def end_mute(connection: Connection, mute_id: int, now: float) -> MuteView:
    change_counter.begin_change(connection)
    connection.execute(update(MuteRow).where(MuteRow.id == mute_id, MuteRow.end > now).values(end=now))
    return _announced(connection, mute_id)


def list_mutes(connection: Connection, request: MuteRequest, now: float) -> Page[MuteView]:
    query = select(MuteRow)
    if request.expired is not None:
        query = query.where(MuteRow.end <= now if request.expired else MuteRow.end > now)
    return newest_first(connection, query, MuteRow.id, request, MuteView.of_rows)


def mutes_for(connection: Connection, agent_id: str, now: float) -> list[Mute]:
    """What one gateway should keep out of its own feeds."""
    return list(MuteList(connection, [agent_id], now).of(agent_id))


def maintenance_of(connection: Connection, agent_id: str, now: float) -> list[MuteView]:
    """The windows of a gateway and of its site that have not ended, in the order that they start."""
    ids = [mute.id for mute in mutes_for(connection, agent_id, now) if mute.hides_everything]
    return MuteView.of_rows(
        connection.execute(select(MuteRow).where(MuteRow.id.in_(ids)).order_by(MuteRow.start))
    )


class MuteList:
    """The mutes that can apply to what these gateways, or all, saw from `since` on."""

    def __init__(self, connection: Connection, agent_ids: Sequence[str] | None, since: float) -> None:
        self._connection = connection
        self._by_gateway: defaultdict[str, list[Mute]] = defaultdict(list)
        self._by_site: defaultdict[str | None, list[Mute]] = defaultdict(list)  # None: everywhere
        for row in connection.execute(select(MuteRow).where(MuteRow.end > since).order_by(MuteRow.id)):
            if row.gateway:
                self._by_gateway[row.gateway].append(_mute(row))
            else:
                self._by_site[row.site and row.site.casefold()].append(_mute(row))
        self._site_of: dict[str, str] = {}
        if self._by_site:
            these = true() if agent_ids is None else among(connection, Agent.id, agent_ids)
            self._site_of = dict(connection.execute(select(Agent.id, Agent.site).where(these)).all())

    def of(self, agent_id: str) -> Iterator[Mute]:
        yield from self._by_gateway.get(agent_id, ())
        yield from self._by_site.get(self._site_of.get(agent_id, "").casefold(), ())
        yield from self._by_site.get(None, ())

    def hiding(self, agent_id: str, incident: Incident, at: float) -> int | None:
        mute = first_match(self.of(agent_id), incident, at)
        return mute.id if mute else None

    def maintenance_window(self, agent_id: str, at: float) -> int | None:
        open_now = (mute for mute in self.of(agent_id) if mute.window.covers(at))
        return next((mute.id for mute in open_now if mute.hides_everything), None)

    def planned_work(self, agent_id: str, event: AuditEvent, at: float) -> int | None:
        """The window that has room for this event, and counts it there. Ask once for each event."""
        reached = MuteRow.meters_reached + event.meters
        has_room = MuteRow.meters.is_(None) | (reached <= MuteRow.meters)
        for mute in self.of(agent_id):
            if mute.plans(event, at):
                counted = (
                    update(MuteRow).where(MuteRow.id == mute.id, has_room).values(meters_reached=reached)
                )
                if self._connection.execute(counted).rowcount:
                    return mute.id
        return None


def count_hidden(connection: Connection, hidden: Counter[int], now: float) -> None:
    for mute_id, incidents in hidden.items():
        counted = update(MuteRow).values(hidden=MuteRow.hidden + incidents, last_hidden_at=now)
        connection.execute(counted.where(MuteRow.id == mute_id))


def _mute(row: Row) -> Mute:
    return Mute(**{field.name: getattr(row, field.name) for field in fields(Mute)})


def _announced(connection: Connection, mute_id: int) -> MuteView:
    """Tells the gateways that it concerns."""
    mute = connection.execute(select(MuteRow).where(MuteRow.id == mute_id)).first()
    if mute is None:
        raise NotFoundError(f"there is no mute {mute_id}")
    if mute.gateway:
        send_mutes(connection, [mute.gateway])
    else:
        send_mutes(connection, gateways_at(connection, mute.site) if mute.site else None)
    return MuteView.model_validate(mute)
