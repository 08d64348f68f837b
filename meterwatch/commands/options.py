"""What the commands of both services share."""

import os
from pathlib import Path
from typing import Annotated

import typer

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="The service's TOML file. Default: in /etc/meterwatch for root, else in ~/.config/meterwatch.",
    ),
]
StateOption = Annotated[
    Path | None,
    typer.Option("--state", metavar="FOLDER", resolve_path=True, help="Overrides the config's state_dir."),
]


def act_as_owner_of(state_dir: Path) -> None:
    """Root becomes the service's user, so that the service can still read whatever the command writes."""
    if os.geteuid() == 0 and state_dir.exists() and (owner := state_dir.stat()).st_uid:
        os.setgroups([])
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)
