"""Pages through tables of millions of rows, in a time that does not depend on their size.

Each filter has an index in the order of the list. We ask each index how far back its latest SCANNED entries
reach, and read along the one that reaches furthest. If that does not fill the page, the page is short, and
its cursor goes on from there.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, TypeVar

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, Row, Select, false, func, or_, select, true, tuple_

from coordinator.fleet.sites import gateways_at
from coordinator.store.fields import Form, Line
from coordinator.store.index_hints import prefer_indexes
from coordinator.store.paging import Limit, Page, page_of
from coordinator.store.tables.fleet import Agent
from feature_extractor.errors import InputError

SCANNED = 10_000  # rows. Fetching so many from all over a table takes about 30 ms

T = TypeVar("T")
Condition = ColumnElement[bool]


class Place(Form):
    site: Line | None = Field(default=None, description="A site or a gateway")
    gateway: Line | None = None

    def gateways(self, connection: Connection) -> list[str] | None:
        """None stands for all of them."""
        at_site = gateways_at(connection, self.site) if self.site else None
        if self.gateway is None:
            return at_site
        return [self.gateway] if at_site is None or self.gateway in at_site else []


class CursorRequest(BaseModel):
    cursor: str | None = Field(default=None, pattern=r"^[^\x00]{1,200}_[0-9]{1,18}$")
    limit: Limit = 50

    def position(self, key_type: type) -> tuple[Any, int] | None:
        """The sort key and the id of the last row that was given."""
        if self.cursor is None:
            return None
        key, _, row_id = self.cursor.rpartition("_")
        with suppress(ValueError):
            if key_type is str or math.isfinite(float(key)):
                return key_type(key), int(row_id)
        raise InputError("cursor: pass the `next` of the page before, with the same filters")


@dataclass(frozen=True)
class Filter:
    """Rows that meet any of the `branches`."""

    branches: Sequence[Condition]
    is_indexed: bool = True  # whether an index answers each branch
    is_ordered: bool = True  # whether those indexes are in the order of the list
    gateways: Sequence[str] = ()  # for a site: the one branch stands for one on each of these

    @property
    def condition(self) -> Condition:
        return or_(false(), *self.branches)


def unindexed(condition: Condition) -> Condition:
    """The same condition, in a form that cannot tempt a planner to another index."""
    return func.coalesce(condition, false())


def equal(*pairs: tuple[Any, object]) -> list[Filter]:
    """A filter for each column whose wanted value is given."""
    return [Filter([column == value]) for column, value in pairs if value is not None]


def at(connection: Connection, table: Any, place: Place) -> list[Filter]:
    names = place.gateways(connection)
    return [] if names is None else [Filter([table.agent_id.in_(names)], gateways=names)]


def newest_page(
    connection: Connection,
    time: Any,
    filters: Sequence[Filter],
    conditions: Sequence[Condition],
    span: tuple[float | None, float | None],
    request: CursorRequest,
    describe: Callable[[Sequence[Row]], list[T]],
) -> Page[T]:
    """In falling order of the column `time`, from within `span`. No index answers the `conditions`."""
    prefer_indexes(connection)
    table, (since, until) = time.class_, span
    upper = min(request.position(float) or (math.inf, 0), (math.inf if until is None else until, 0))
    before = true() if upper[0] == math.inf else tuple_(time, table.id) < upper
    bounds = before & (true() if since is None else time >= since)

    leader, reach = Filter([true()]), math.inf
    for candidate in (*filters, leader):
        if (its_reach := _reach(connection, time, candidate, bounds, request.limit)) < reach:
            leader, reach = candidate, its_reach
        if reach == -math.inf:
            break

    others = [*(each.condition for each in filters if each is not leader), *conditions]
    checks = [unindexed(other) for other in others]
    if reach > -math.inf:
        bounds = before & (time >= reach)
    # Several gateways' rows must be sorted. To avoid that, a planner would walk through everyone's.
    order = time if leader.is_ordered and len(leader.gateways) <= 1 else time + 0
    query = select(table).where(bounds if leader.is_ordered else unindexed(bounds), *checks)
    query = query.order_by(order.desc(), table.id.desc())
    position_of = itemgetter(*map(query.selected_columns.keys().index, (time.key, "id")))
    found = {
        position_of(row): row
        for branch in leader.branches
        for row in connection.execute(query.where(branch).limit(request.limit + 1)).all()
    }
    page = _page([found[position] for position in sorted(found, reverse=True)], time, request, describe)
    if page.next is None and reach > -math.inf:
        page.next = f"{reach}_0"
    return page


def rising_page(
    connection: Connection,
    query: Select,
    key: Any,
    request: CursorRequest,
    describe: Callable[[Sequence[Row]], list[T]],
) -> Page[T]:
    """In rising order of the column `key`, for a query that one index answers in that order."""
    prefer_indexes(connection)
    row_id = key.class_.id
    if position := request.position(key.type.python_type):
        query = query.where(tuple_(key, row_id) > position)
    rows = connection.execute(query.order_by(key, row_id).limit(request.limit + 1)).all()
    return _page(rows, key, request, describe)


def _page(
    rows: Sequence[Row], key: Any, request: CursorRequest, describe: Callable[[Sequence[Row]], list[T]]
) -> Page[T]:
    page = page_of(rows, request.limit, lambda row: f"{getattr(row, key.key)}_{row.id}")
    return Page.model_construct(items=describe(page.items), next=page.next)


def _reach(connection: Connection, time: Any, wanted: Filter, bounds: Condition, limit: int) -> float:
    """The time down to which this filter can be read. Minus infinity if it can be read to its end."""
    if not wanted.is_indexed:
        return math.inf
    if not wanted.is_ordered:
        beyond = select(time.class_.id).where(wanted.condition).offset(SCANNED).limit(1)
        return -math.inf if connection.scalar(beyond) is None else math.inf
    depth = max(limit, SCANNED // max(len(wanted.gateways), len(wanted.branches), 1))
    deepest = select(time).where(bounds).order_by(time.desc()).offset(depth).limit(1)
    if wanted.gateways:
        of_each = deepest.where(time.class_.agent_id == Agent.id).scalar_subquery()
        queries = [select(func.max(of_each)).where(Agent.id.in_(wanted.gateways))]
    else:
        queries = [deepest.where(branch) for branch in wanted.branches]
    times = [connection.scalar(query) for query in queries]
    return max((each for each in times if each is not None), default=-math.inf)
