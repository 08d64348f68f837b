"""`meterwatch install`: sets a service up under systemd, and starts it."""

from typing import Annotated

import typer

app = typer.Typer(
    help="Install a service under systemd, or bring it up to date. Needs root.", no_args_is_help=True
)


@app.command()
def agent(
    url: Annotated[str | None, typer.Argument(help="To join a fleet: the enrolment address.")] = None,
    token: Annotated[str | None, typer.Argument(help="From the Fleet page, with the address.")] = None,
    interface: Annotated[
        list[str] | None, typer.Option(help="Capture on this interface. Repeatable.")
    ] = None,
) -> None:
    """Make the agent's user, config file and unit, enrol it, and start it."""
    from meterwatch.systemd.agent import UNIT, install_agent

    name = install_agent(interface or [], url, token)
    print(f"{UNIT} is running" + (f", enrolled as {name}." if name else "."))


@app.command()
def coordinator(
    host: Annotated[
        list[str] | None,
        typer.Option(help="A name or address that gateways reach this machine by. Repeatable."),
    ] = None,
) -> None:
    """Make the coordinator's user, config file, keys and first login, and start it and its broker."""
    from meterwatch.systemd.coordinator import UNIT, install_coordinator

    config = install_coordinator(host, lambda password: print(f"Sign in as admin, with password {password}"))
    print(f"{UNIT} is running, with its console at {config.console.url(config.console.port)}")
