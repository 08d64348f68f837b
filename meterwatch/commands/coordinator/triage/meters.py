"""`meterwatch coordinator meters`."""

from typing import Annotated

import typer

from meterwatch.commands.coordinator.triage.lists import Listing, listing
from meterwatch.commands.coordinator.triage.options import Gateway, Outcome, Site, Time

app = typer.Typer(no_args_is_help=True)


@app.command("list")
@listing()
def list_assets(
    q: Annotated[
        str | None, typer.Argument(metavar="[SEARCH]", help="The start of an address or title.")
    ] = None,
    site: Site = None,
    gateway: Gateway = None,
    role: str | None = None,
    protocol: str | None = None,
    weak: Annotated[bool | None, typer.Option("--weak", help="Only weakly authenticated meters.")] = None,
    silent: Annotated[bool | None, typer.Option("--silent", help="Only silent meters.")] = None,
    since: Time = None,
) -> Listing:
    """List meters and other hosts, newest first."""
    from coordinator.metering.assets import AssetRequest
    from coordinator.web.api.meters import get_assets

    return Listing(get_assets, AssetRequest, "device address role agent_id weak silent last_seen")


@app.command()
@listing()
def operations(
    device: Annotated[str | None, typer.Argument(help="A meter's title, for its history.")] = None,
    host: Annotated[str | None, typer.Option(help="The address of either end.")] = None,
    site: Site = None,
    gateway: Gateway = None,
    action: str | None = None,
    outcome: Outcome = None,
    since: Time = None,
    until: Time = None,
) -> Listing:
    """List the requests that changed something, newest first."""
    from coordinator.metering.operations import OperationRequest
    from coordinator.web.api.meters import get_operations

    columns = "time agent_id client_ip device action outcome object"
    return Listing(get_operations, OperationRequest, columns)
