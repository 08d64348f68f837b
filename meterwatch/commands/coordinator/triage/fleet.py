"""`meterwatch coordinator gateways` and `releases`."""

from typing import Annotated

import typer

from meterwatch.commands.coordinator.triage.lists import Listing, listing
from meterwatch.commands.coordinator.triage.options import Json, Number
from meterwatch.commands.options import ConfigOption

gateways = typer.Typer(no_args_is_help=True)
releases = typer.Typer(no_args_is_help=True)


@gateways.command("list")
@listing()
def list_gateways(
    q: Annotated[str | None, typer.Argument(metavar="[SEARCH]", help="Part of a name or site.")] = None,
    site: str | None = None,
    state: Annotated[str | None, typer.Option(help="Such as blind, degraded or healthy.")] = None,
    differs: Annotated[str | None, typer.Option(help="In settings, software, model or any.")] = None,
) -> Listing:
    """List the gateways, those that need attention first."""
    from coordinator.monitoring.gateways import AgentRequest
    from coordinator.web.api.fleet import get_agents

    return Listing(get_agents, AgentRequest, "id state last_seen model_version site")


@gateways.command("show")
def show_gateway(
    context: typer.Context, name: str, as_json: Json = False, config: ConfigOption = None
) -> None:
    """Print a gateway's state, alerts and health."""
    from coordinator.web.api.fleet import get_agent
    from meterwatch.commands.coordinator.triage.calling import calling, print_one

    with calling(context.params) as caller:
        print_one(get_agent(caller, name), as_json)


@gateways.command()
def move(context: typer.Context, name: str, site: str, config: ConfigOption = None) -> None:
    """Put a gateway at another site."""
    from coordinator.web.api.fleet import Move, set_site
    from meterwatch.commands.coordinator.triage.calling import calling, checked

    with calling(context.params) as caller:
        set_site(caller, name, checked(Move, context.params))


@releases.command("list")
@listing()
def list_releases() -> Listing:
    """List the versions, newest first."""
    from coordinator.store.paging import PageRequest
    from coordinator.web.api.models import get_releases

    return Listing(get_releases, PageRequest, "version status pinned gateways created_at reason")


@releases.command("show")
def show_release(
    context: typer.Context, version: Number, as_json: Json = False, config: ConfigOption = None
) -> None:
    """Print a version's origin and scores."""
    from coordinator.web.api.models import get_release
    from meterwatch.commands.coordinator.triage.calling import calling, print_one

    with calling(context.params) as caller:
        print_one(get_release(caller, version), as_json)
