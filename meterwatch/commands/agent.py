"""`meterwatch agent`: the gateway's service."""

import socket
from pathlib import Path
from typing import Annotated

import typer

from feature_extractor.errors import InputError
from meterwatch.commands.options import ConfigOption, StateOption, act_as_owner_of

app = typer.Typer(help="The service that runs on a gateway.", no_args_is_help=True)


@app.command()
def enroll(
    url: Annotated[str, typer.Argument(help="The coordinator's enrolment address.")],
    token: Annotated[
        str, typer.Argument(help="From `meterwatch coordinator enrol-token`, or the Fleet page.")
    ],
    name: Annotated[
        str | None, typer.Option(help="Default: the token's, else this machine's host name.")
    ] = None,
    at_boot: Annotated[
        bool,
        typer.Option(
            "--at-boot",
            help="Only store the token, for an image: each copy enrols itself when its agent starts.",
        ),
    ] = False,
    config: ConfigOption = None,
    state: StateOption = None,
) -> None:
    """Join a fleet. A running agent notices by itself."""
    from edge_agent.config import AgentConfig
    from edge_agent.fleet.identity import enrol
    from edge_agent.fleet.self_enrolment import leave_token
    from federation.protocol.enrolment import Token, checked_name

    if at_boot and name:
        raise InputError("give --at-boot or --name, not both: each copy of the image names itself")
    state_dir = AgentConfig.load(config, state_dir=state).state_dir
    act_as_owner_of(state_dir)
    if at_boot:
        leave_token(state_dir, url, Token.parse(token))
        print("Stored. Do not start the agent before the image is copied.")
        return
    own_name = checked_name(name.lower()) if name else socket.gethostname().partition(".")[0].lower()
    identity = enrol(state_dir, url, Token.parse(token), own_name)
    print(f"Enrolled as {identity.membership.name}.")


@app.command()
def run(
    interface: Annotated[
        list[str] | None, typer.Option(help="Capture on this interface. Repeatable.")
    ] = None,
    pcap: Annotated[
        list[Path] | None, typer.Option(help="Read this capture file or folder instead. Repeatable.")
    ] = None,
    exit_when_read: Annotated[
        bool, typer.Option("--exit", help="With --pcap: stop once every incident has been delivered.")
    ] = False,
    config: ConfigOption = None,
    state: StateOption = None,
) -> None:
    """Detect, report to the coordinator, and take part in its rounds."""
    from edge_agent import service
    from edge_agent.config import AgentConfig
    from runtime.supervision import start_logging

    if interface and pcap:
        raise InputError("give --interface or --pcap, not both")
    settings = AgentConfig.load(
        config, state_dir=state, capture={"interfaces": interface} if interface else None
    )
    start_logging()
    service.run(settings, pcap or [], exit_when_read)


@app.command()
def status(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    config: ConfigOption = None,
    state: StateOption = None,
) -> None:
    """Show what the running agent is doing. Exits 1 if it is not running, or has a problem."""
    from edge_agent.config import AgentConfig
    from edge_agent.health.status import ask

    state_dir = AgentConfig.load(config, state_dir=state).state_dir
    answer = ask(state_dir)
    if answer is None:
        raise InputError(f"no agent is running on {state_dir}: `meterwatch doctor` checks what it needs")
    print(answer.model_dump_json() if as_json else answer)
    raise typer.Exit(1 if answer.health.problems else 0)


@app.command()
def import_samples(captures: Path, config: ConfigOption = None, state: StateOption = None) -> None:
    """Train on these labelled captures too, in place of any imported before: as for `meterwatch train`."""
    from edge_agent.config import AgentConfig
    from edge_agent.learning.samples.imports import replace_imported
    from meterwatch.labelled_reading import capture_samples

    settings, samples = AgentConfig.load(config, state_dir=state), capture_samples(captures)
    act_as_owner_of(settings.state_dir)
    print(f"Kept {len(replace_imported(settings.samples_dir, samples)):,} of {len(samples):,} records.")
    print("Unless most gateways import them too, list this one in the coordinator's rounds.trusted.")
