"""Makes a command of one of the API's lists, with the options that every list has."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Any, NamedTuple

from meterwatch.commands.coordinator.triage.options import Json, Limit
from meterwatch.commands.options import ConfigOption


class Listing(NamedTuple):
    route: Callable[..., Any]
    request: type  # the route's, which the options of the same names fill
    columns: str  # of the table, between spaces


def listing(default_limit: int = 50) -> Callable[[Callable[..., Listing]], Callable[..., None]]:
    """For a function whose parameters are the list's filters. It adds --limit, --json and --config."""
    shared = [
        Parameter("limit", Parameter.KEYWORD_ONLY, default=default_limit, annotation=Limit),
        Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=Json),
        Parameter("config", Parameter.KEYWORD_ONLY, default=None, annotation=ConfigOption),
    ]

    def as_command(describe: Callable[..., Listing]) -> Callable[..., None]:
        filters = signature(describe)

        @wraps(describe)
        def command(**options: Any) -> None:
            from meterwatch.commands.coordinator.triage.calling import print_list

            route, request, columns = describe(**{name: options[name] for name in filters.parameters})
            print_list(route, request, options, columns)

        command.__signature__ = filters.replace(parameters=[*filters.parameters.values(), *shared])  # type: ignore[attr-defined]
        return command

    return as_command
