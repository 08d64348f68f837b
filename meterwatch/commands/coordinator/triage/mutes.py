"""`meterwatch coordinator mutes`."""

from typing import Annotated

import typer

from meterwatch.commands.coordinator.triage.lists import Listing, listing
from meterwatch.commands.coordinator.triage.options import Gateway, Network, Number, Site, Time
from meterwatch.commands.options import ConfigOption

app = typer.Typer(no_args_is_help=True)


@app.command("list")
@listing()
def list_mutes(
    expired: Annotated[bool, typer.Option("--expired", help="Those that have ended.")] = False,
) -> Listing:
    """List the mutes, and how much each hid."""
    from coordinator.incidents.mutes import MuteRequest
    from coordinator.web.api.mutes import get_mutes

    columns = "id start end site gateway source target category kind work hidden reason"
    return Listing(get_mutes, MuteRequest, columns)


@app.command()
def add(
    context: typer.Context,
    reason: str,
    end: Annotated[str, typer.Option(metavar="TIME", help="2027-01-31T08:00Z, or +2h.")],
    start: Time = None,
    site: Site = None,
    gateway: Gateway = None,
    source: Network = None,
    target: Network = None,
    category: str | None = None,
    kind: str | None = None,
    work: Annotated[str | None, typer.Option(help="Planned work: disconnect, firmware or write.")] = None,
    meters: Annotated[int | None, typer.Option(help="Past this many, the work alerts after all.")] = None,
    config: ConfigOption = None,
) -> None:
    """Hide the incidents that fit every option, and print the mute's id."""
    from coordinator.incidents.mutes import NewMute
    from coordinator.web.api.mutes import create_mute
    from meterwatch.commands.coordinator.triage.calling import calling, checked

    mute = checked(NewMute, context.params)
    with calling(context.params) as caller:
        print(create_mute(caller, mute).id)


@app.command("end")
def end_now(context: typer.Context, mute: Number, config: ConfigOption = None) -> None:
    """End a mute now."""
    from coordinator.web.api.mutes import end_mute
    from meterwatch.commands.coordinator.triage.calling import calling

    with calling(context.params) as caller:
        end_mute(caller, mute)
