"""The `meterwatch` command: registers the subcommands and turns bad input into one line."""

import os
import sys

import typer

from feature_extractor.errors import InputError
from meterwatch.commands import (
    agent,
    coordinator,
    demo,
    evaluate,
    extract,
    key_authority,
    replay,
    simulate,
    train,
)

app = typer.Typer(
    help="Intrusion detection for smart-meter concentrators and other small gateways.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


for command in (demo.demo, extract.extract, replay.replay, train.train, evaluate.evaluate, simulate.simulate):
    app.command()(command)
app.add_typer(agent.app, name="agent")
app.add_typer(coordinator.app, name="coordinator")
app.add_typer(key_authority.app, name="key-authority")


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads would spin on a small gateway
    try:
        app()
    except InputError as error:
        sys.exit(f"meterwatch: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"meterwatch: {place}{error.strerror or error}")
