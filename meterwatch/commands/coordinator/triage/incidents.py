"""`meterwatch coordinator incidents`."""

from typing import TYPE_CHECKING, Annotated

import typer

from meterwatch.commands.coordinator.triage.lists import Listing, listing
from meterwatch.commands.coordinator.triage.options import (
    Gateway,
    Json,
    Network,
    Number,
    Outcome,
    Site,
    Time,
)
from meterwatch.commands.options import ConfigOption

if TYPE_CHECKING:
    from coordinator.web.callers import Caller

app = typer.Typer(no_args_is_help=True)

Numbers = Annotated[list[int], typer.Argument(metavar="NUMBER...")]


@app.command("list")
@listing()
def list_incidents(
    q: Annotated[str | None, typer.Argument(metavar="[SEARCH]", help="As in the inbox's search box.")] = None,
    status: Annotated[str, typer.Option(help="open, new, acknowledged, closed, muted or all.")] = "open",
    severity: Annotated[list[str] | None, typer.Option(help="Repeatable.")] = None,
    category: Annotated[list[str] | None, typer.Option(help="Repeatable.")] = None,
    site: Site = None,
    gateway: Gateway = None,
    assignee: str | None = None,
    address: Network = None,
    source: Network = None,
    target: Network = None,
    since: Time = None,
    until: Time = None,
) -> Listing:
    """List incidents, newest first."""
    from coordinator.incidents.search import IncidentRequest
    from coordinator.web.api.incidents import get_incidents

    columns = "number time severity status agent_id src_ip summary"
    return Listing(get_incidents, IncidentRequest, columns)


@app.command()
def show(context: typer.Context, number: Number, as_json: Json = False, config: ConfigOption = None) -> None:
    """Print all that is known of one."""
    from coordinator.web.api.incidents import get_incident
    from meterwatch.commands.coordinator.triage.calling import calling, print_one

    with calling(context.params) as caller:
        print_one(get_incident(caller, number), as_json)


@app.command()
@listing(default_limit=0)
def meters(
    number: Number,
    outcome: Outcome = None,
) -> Listing:
    """List an incident's meters, with client, time and outcome."""
    from coordinator.metering.incident_meters import IncidentMeterRequest
    from coordinator.web.api.meters import get_incident_meters

    return Listing(
        lambda caller, request: get_incident_meters(caller, number, request),
        IncidentMeterRequest,
        "time agent_id device address client_ip action outcome",
    )


@app.command("status")
def set_status(
    context: typer.Context,
    status: Annotated[str, typer.Argument(help="new, acknowledged or closed.")],
    numbers: Numbers,
    config: ConfigOption = None,
) -> None:
    """Acknowledge, close or reopen incidents."""
    from coordinator.web.api.incidents import BulkStatusChange, set_status_of_many
    from meterwatch.commands.coordinator.triage.calling import calling, checked

    change = checked(BulkStatusChange, context.params)
    with calling(context.params) as caller:
        _check_that_they_exist(caller, change.numbers)
        print(f"{set_status_of_many(caller, change).changed} changed")


@app.command("verdict")
def judge(
    context: typer.Context,
    verdict: Annotated[str, typer.Argument(help="confirmed, reclassified or false_positive.")],
    numbers: Numbers,
    traffic_class: Annotated[str | None, typer.Option(help="The right class, to reclassify.")] = None,
    config: ConfigOption = None,
) -> None:
    """Give incidents a verdict, which their gateways learn from."""
    from coordinator.web.api.incidents import BulkJudgement, judge_many
    from meterwatch.commands.coordinator.triage.calling import calling, checked

    judgement = checked(BulkJudgement, context.params)
    with calling(context.params) as caller:
        _check_that_they_exist(caller, judgement.numbers)
        print(f"{judge_many(caller, judgement).changed} changed")


@app.command()
def withdraw(context: typer.Context, number: Number, config: ConfigOption = None) -> None:
    """Withdraw an incident's verdict."""
    from coordinator.web.api.incidents import withdraw_verdict
    from meterwatch.commands.coordinator.triage.calling import calling

    with calling(context.params) as caller:
        withdraw_verdict(caller, number)


@app.command()
def assign(
    context: typer.Context,
    number: Number,
    assignee: Annotated[str | None, typer.Argument(help="Left out, nobody.")] = None,
    config: ConfigOption = None,
) -> None:
    """Assign an incident to an analyst or admin."""
    from coordinator.web.api import incidents
    from meterwatch.commands.coordinator.triage.calling import calling, checked

    with calling(context.params) as caller:
        incidents.assign(caller, number, checked(incidents.Assignment, context.params))


@app.command()
def comment(context: typer.Context, number: Number, text: str, config: ConfigOption = None) -> None:
    """Add a comment to an incident."""
    from coordinator.web.api import incidents
    from meterwatch.commands.coordinator.triage.calling import calling, checked

    with calling(context.params) as caller:
        incidents.comment(caller, number, checked(incidents.Comment, context.params))


def _check_that_they_exist(caller: "Caller", numbers: list[int]) -> None:
    """A bulk call passes over what retention has deleted. Here a missing number is a slip of the hand."""
    from coordinator.incidents.reports import load_incident

    with caller.read() as connection:
        for number in numbers:
            load_incident(connection, number)
