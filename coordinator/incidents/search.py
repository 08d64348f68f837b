"""Finds the newest incidents that fit a filter, in a time that hardly depends on how many are stored.

A database cannot know whether a filter is rare or common among recent incidents, and a wrong guess reads the
whole table. So we first walk a short way back in time, which fills a page if matches are common. If it does
not, the index that gives fewest rows is read, or the walk goes on if each gives many. That walk leaps
over a flood of incidents that have another status or signature.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, Field
from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    false,
    func,
    literal,
    select,
    tuple_,
    union,
    union_all,
)
from sqlalchemy.sql.operators import between_op

from coordinator.incidents.filters import Criteria, IncidentFilter, KeyRange, criteria_of, within
from coordinator.incidents.reports import StoredIncident, load_incidents
from coordinator.store.addresses import gaps
from coordinator.store.index_hints import UNINDEXED, count_up_to, prefer_indexes, walk
from coordinator.store.paging import Limit, Page, page_of
from coordinator.store.tables.incidents import Figure, IncidentRow, Signature

# In rows. With these, each filter of benchmarks.console stays within 100 ms on a million incidents.
SHORT_WALK = 3000
MOST_FROM_INDEX = 30_000
_MOST_GAPS = 16

_Conditions = Sequence[ColumnElement[bool]]
_Lookup = _Conditions  # one index can answer each of them, and a match meets at least one


class Position(NamedTuple):
    """Where an incident or event stands in the order of lists."""

    time: float
    number: int

    def __str__(self) -> str:
        return f"{self.time:.17f}".rstrip("0") + f"_{self.number}"

    @classmethod
    def parse(cls, cursor: str | None) -> Self | None:
        time, _, number = (cursor or "").partition("_")
        return cls(float(time), int(number)) if cursor else None


class Match(NamedTuple):
    position: Position
    source: bytes


class PositionRequest(BaseModel):
    """A page of a list that is in order of time."""

    cursor: Annotated[str, Field(pattern=r"^[0-9]{1,11}\.[0-9]{0,17}_[0-9]{1,9}$")] | None = None
    limit: Limit = 50


class IncidentRequest(PositionRequest, IncidentFilter):
    pass


class Search:
    def __init__(self, connection: Connection, wanted: IncidentFilter) -> None:
        self._connection = connection
        prefer_indexes(connection)
        self.criteria = criteria_of(connection, wanted)

    def newest(
        self, limit: int, before: Position | None = None, skipped_sources: Collection[bytes] = ()
    ) -> list[Match]:
        span, filters = self.criteria.in_time(IncidentRow), self.criteria.conditions(UNINDEXED)
        if before:
            span.append(IncidentRow.time <= before.time)
            filters.append(tuple_(UNINDEXED.time, UNINDEXED.number) < tuple_(before.time, before.number))
        if skipped_sources:
            filters.append(UNINDEXED.source.not_in(skipped_sources))
        lookups = list(_lookups(self.criteria, skipped_sources))

        end_of_short_walk = self._end_of_short_walk(span) if lookups else None
        if end_of_short_walk is None:
            return self._walk([*span, *filters], limit)
        found = self._walk([IncidentRow.time >= end_of_short_walk, *span, *filters], limit)
        if len(found) == limit:
            return found
        if narrowest := self._narrowest(lookups, span):
            return self._read(narrowest, span, filters, limit)
        found, rest = self._leap(span, filters, limit)
        return (
            found if len(found) == limit else found + self._walk([*rest, *span, *filters], limit - len(found))
        )

    def _leap(self, span: _Conditions, filters: _Conditions, limit: int) -> tuple[list[Match], _Conditions]:
        """Reads the index of signatures back to the time at which one of them has filled a page.

        Returns the matches since then, and what is left to search.
        """
        row, criteria = IncidentRow, self.criteria
        if not (isinstance(criteria.signatures, list) and criteria.signatures):
            return [], []
        wanted = Signature.id.in_(criteria.signatures)
        pairs = union_all(
            *(select(literal(each).label("status"), Signature.id).where(wanted) for each in criteria.statuses)
        ).cte("pairs")
        pairs = pairs.prefix_with("MATERIALIZED")
        of_pair = (row.status == pairs.c.status) & (row.signature == pairs.c.id)
        depth = min(limit, MOST_FROM_INDEX // (len(criteria.signatures) * len(criteria.statuses)))
        filled_at = select(row.time).where(of_pair, *span).order_by(row.time.desc()).offset(depth).limit(1)
        reach = self._connection.scalar(select(func.max(filled_at.scalar_subquery())).select_from(pairs))
        if reach is None:
            return [], []
        # As a column, since a time that the database can see would tempt it to walk after all.
        starts = select(pairs, literal(reach).label("time")).cte("starts").prefix_with("MATERIALIZED")
        since = (row.status == starts.c.status) & (row.signature == starts.c.id) & (row.time >= starts.c.time)
        return self._read([since], span, filters, limit), [row.time < reach]

    def _end_of_short_walk(self, span: _Conditions) -> float | None:
        """None if there is nothing beyond it."""
        times = select(IncidentRow.time).where(*span).order_by(IncidentRow.time.desc())
        return self._connection.scalar(times.offset(SHORT_WALK).limit(1))

    def _walk(self, conditions: _Conditions, limit: int) -> list[Match]:
        row = IncidentRow
        query = select(row.time, row.number, row.source).where(*conditions)
        newest_first = query.order_by(row.time.desc(), row.number.desc())
        return _matches(walk(self._connection, newest_first.limit(limit)))

    def _read(self, lookup: _Lookup, span: _Conditions, filters: _Conditions, limit: int) -> list[Match]:
        columns = select(UNINDEXED.time.label("time"), UNINDEXED.number.label("number"), IncidentRow.source)
        matches = union(*(_narrowed(columns, part, span).where(*filters) for part in lookup)).subquery()
        ordered = select(matches).order_by(matches.c.time.desc(), matches.c.number.desc())
        return _matches(self._connection.execute(ordered.limit(limit)).all())

    def _narrowest(self, lookups: Sequence[_Lookup], span: _Conditions) -> _Lookup | None:
        narrowest, fewest = None, MOST_FROM_INDEX
        for lookup in lookups:
            rows = 0
            for part in lookup:
                numbers = _narrowed(select(IncidentRow.number), part, span)
                rows += count_up_to(self._connection, numbers, fewest - rows)
            if rows < fewest:
                narrowest, fewest = lookup, rows
        return narrowest


def _narrowed(query: Select, condition: ColumnElement[bool], span: _Conditions) -> Select:
    """A range of addresses is not in order of time: a span would only tempt the database to another index."""
    is_range = getattr(condition, "operator", None) is between_op
    return query.where(condition) if is_range else query.where(condition, *span)


def _matches(rows: Sequence[Row]) -> list[Match]:
    return [Match(Position(time, number), source) for time, number, source in rows]


def _lookups(criteria: Criteria, skipped_sources: Collection[bytes]) -> Iterator[_Lookup]:
    row = IncidentRow

    def from_sources(keys: KeyRange) -> _Lookup:
        parts = gaps(keys, skipped_sources)
        return [within(row.source, part) for part in (parts if 0 < len(parts) <= _MOST_GAPS else [keys])]

    by_figure = [(Figure.figure == figure) & (Figure.incident == row.number) for figure in criteria.figures]
    if criteria.number is not None:
        yield [row.number == criteria.number, *by_figure]
    if criteria.assignee:
        yield [row.assignee == criteria.assignee]
    yield from map(from_sources, criteria.sources)
    yield from ([within(row.target, keys)] for keys in criteria.targets)
    for keys in criteria.addresses:
        # An end that another filter places elsewhere cannot be the one that matches.
        as_source = from_sources(keys) if _meets_all(keys, criteria.sources) else []
        as_target = [within(row.target, keys)] if _meets_all(keys, criteria.targets) else []
        yield [*as_source, *as_target] or [false()]
    yield from ([row.agent_id.in_(gateways)] for gateways in criteria.gateways)
    if criteria.by_signature:
        yield [criteria.of_signature(row)]
    if criteria.number is None:  # last, as they are the slowest to count
        yield from ([condition] for condition in by_figure)


def _meets_all(keys: KeyRange, others: list[KeyRange]) -> bool:
    return all(keys[0] <= last and first <= keys[1] for first, last in others)


def list_incidents(connection: Connection, request: IncidentRequest) -> Page[StoredIncident]:
    matches = Search(connection, request).newest(request.limit + 1, Position.parse(request.cursor))
    page = page_of(matches, request.limit, lambda match: match.position)
    incidents = load_incidents(connection, [match.position.number for match in page.items])
    return Page.model_construct(items=incidents, next=page.next)
