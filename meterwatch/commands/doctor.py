"""`meterwatch doctor`: what is wrong with a service on this machine, and how to mend it."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from meterwatch.commands.options import ConfigOption, StateOption

Service = Literal["agent", "coordinator"]


def doctor(
    service: Annotated[Service | None, typer.Argument(help="Default: whichever this machine has.")] = None,
    config: ConfigOption = None,
    state: StateOption = None,
) -> None:
    """Check what a service needs, and say how to mend what is wrong. Exits 1 on a fault."""
    from meterwatch.doctor.checks import findings

    if (service or _likely_service(config)) == "agent":
        from edge_agent.config import AgentConfig
        from meterwatch.doctor.agent import agent_checks

        checks = agent_checks(AgentConfig.load(config, state_dir=state))
    else:
        from coordinator.config import CoordinatorConfig
        from meterwatch.doctor.coordinator import coordinator_checks

        checks = coordinator_checks(CoordinatorConfig.load(config, state_dir=state))
    faults = 0
    for finding in findings(checks):
        print(f"{finding.level:<7}{finding.subject:<13}{finding.text}", flush=True)
        faults += finding.level == "FAULT"
    raise typer.Exit(1 if faults else 0)


def _likely_service(config: Path | None) -> Service:

    from feature_extractor.errors import InputError
    from federation.settings import default_config_path

    if config:
        return "coordinator" if "coordinator" in config.name else "agent"
    agent, coordinator = (default_config_path(name).exists() for name in ("agent", "coordinator"))
    if not (agent or coordinator) and os.geteuid() != 0 and Path("/etc/meterwatch").exists():
        raise InputError("the installed service's files are closed to other users: run this with sudo")
    return "coordinator" if coordinator and not agent else "agent"
