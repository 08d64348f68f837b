"""Calls the API's routes in this process, as an admin at the command line, and prints their answers."""

import json
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import chain, islice, zip_longest
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from coordinator.access.audit import COMMAND_LINE
from coordinator.access.credentials import Principal
from coordinator.monitoring.service_status import ServiceStatus
from coordinator.store.fields import explain
from coordinator.store.paging import Page
from coordinator.web.callers import Backend, Caller
from feature_extractor.errors import InputError
from meterwatch.administration import open_config, open_database, operator_name
from meterwatch.progress import progress

Wanted = TypeVar("Wanted", bound=BaseModel)
Options = Mapping[str, Any]  # a command's parameters by name

_PAGE = 500
_TIMES = {"time", "start", "end", "first_seen", "last_seen", "at"}


class _Operator(Principal):
    @property
    def via(self) -> str:
        return COMMAND_LINE


@contextmanager
def calling(options: Options) -> Iterator[Caller]:
    config = open_config(options["config"])
    operator = _Operator(operator_name(), "admin", 0, "session", "", "")
    with open_database(config) as database:
        yield Caller(
            operator, COMMAND_LINE, Backend(database, config, threading.Event(), ServiceStatus()), ""
        )


def checked(kind: type[Wanted], options: Options) -> Wanted:
    """The request that the options of the same names make."""
    given = {name: options[name] for name in kind.model_fields if options.get(name) not in (None, (), [])}
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise InputError(explain(error.errors()[0])) from None


def print_list(
    route: Callable[[Caller, Wanted], Page[Any]], kind: type[Wanted], options: Options, columns: str
) -> None:
    limit = options["limit"] or None
    request = checked(kind, {**options, "limit": min(limit or _PAGE, _PAGE)})
    with calling(options) as caller:
        items = _every_item(route, caller, request)
        if options["as_json"]:
            _print_json_lines(islice(items, limit))
        else:
            names = columns.split()
            listed = _counted(islice(items, limit))
            _print_table(
                chain([names], ([_cell(name, getattr(item, name)) for name in names] for item in listed))
            )
        if next(items, None):
            print(f"There are more than {limit:,}: use --limit.", file=sys.stderr)


def _counted(items: Iterator[Any]) -> Iterator[Any]:
    with progress("Listing", unit="row") as task:
        for item in items:
            task.advance()
            yield item


def _print_json_lines(items: Iterator[Any]) -> None:
    """On a terminal, the lines themselves show how far it has come."""
    for item in items if sys.stdout.isatty() else _counted(items):
        sys.stdout.write(json.dumps(to_jsonable_python(item)) + "\n")


def print_one(answer: object, as_json: bool) -> None:
    fields = to_jsonable_python(answer)
    if as_json:
        print(json.dumps(fields))
    else:
        _print_table([[name, _cell(name, value)] for name, value in fields.items()])


def _every_item(
    route: Callable[[Caller, Wanted], Page[Any]], caller: Caller, request: Wanted
) -> Iterator[Any]:
    while True:
        page = route(caller, request)
        yield from page.items
        if page.next is None:
            return
        request = request.model_validate(request.model_dump() | {"cursor": page.next})


def _cell(name: str, value: Any) -> str:
    if value in (None, "", [], {}):
        return "-"
    if name in _TIMES or name.endswith("_at"):
        return f"{datetime.fromtimestamp(value, UTC):%Y-%m-%dT%H:%M:%SZ}"
    # Text from packets must not reach a terminal as control characters.
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value)


def _print_table(rows: Iterable[list[str]]) -> None:
    """All must wait until the widths are known: as lines, since separate cells take five times the memory."""
    lines, widths = [], [0]
    for row in rows:
        lines.append("\t".join(row))
        widths = list(map(max, zip_longest(widths, map(len, row), fillvalue=0)))
    for line in lines:
        sys.stdout.write("  ".join(map(str.ljust, line.split("\t"), widths)).rstrip() + "\n")
