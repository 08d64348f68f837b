"""A whole list as CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, Protocol, TypeVar

from fastapi.responses import StreamingResponse
from sqlalchemy import Connection

from coordinator.store.paging import Page
from coordinator.web.callers import Caller
from feature_extractor.records.cells import without_formulas


class _Paged(Protocol):
    cursor: Any
    limit: int


Request = TypeVar("Request", bound=_Paged)

CSV_ROUTE: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {200: {"content": {"text/csv": {}}}},
}
_PAGE = 2000
_TIMES = {"time", "first_seen", "last_seen", "received_at"}


def csv_download(
    caller: Caller,
    name: str,
    columns: Sequence[str],
    read_page: Callable[[Connection, Request], Page[Any]],
    request: Request,
) -> StreamingResponse:
    """Reads a page at a time, so that a slow download holds no transaction open."""

    def chunks() -> Iterator[str]:
        yield "\ufeff" + _lines([columns])  # without the mark, Excel misreads UTF-8
        request.limit = _PAGE
        while True:
            with caller.read() as connection:
                page = read_page(connection, request)
            yield _lines(zip(*(_cells(page.items, column) for column in columns), strict=True))
            if page.next is None:
                return
            request.cursor = page.next

    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(chunks(), 200, headers, "text/csv")


def _cells(items: Sequence[object], column: str) -> Iterable[object]:
    values = list(map(attrgetter(column), items))
    if column in _TIMES:
        return map(_time_cell, values)
    if any(isinstance(value, list) for value in values[:1]):
        values = list(map(" ".join, values))
    safe = {value: without_formulas(value) for value in set(values) if isinstance(value, str)}
    return map(safe.get, values, values)


def _time_cell(seconds: float | None) -> str:
    return "" if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
