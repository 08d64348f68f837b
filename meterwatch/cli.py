"""The `meterwatch` command: registers the subcommands and turns bad input into one line."""

import sys

import typer

from feature_extractor.errors import InputError

app = typer.Typer(
    help="Intrusion detection for smart-meter concentrators and other small gateways.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    try:
        app()
    except InputError as error:
        sys.exit(f"meterwatch: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"meterwatch: {place}{error.strerror or error}")
