"""The `meterwatch` command: loads the subcommand that was asked for, and turns bad input into one line."""

import atexit
import gc
import os
import sys
from argparse import ArgumentParser, HelpFormatter
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Annotated

from feature_extractor.errors import InputError

if TYPE_CHECKING:
    import typer

# Each is a module of meterwatch.commands, with an `app` or a function of its own name.
COMMANDS = {
    "demo": "Run a small fleet under attack on this machine.",
    "replay": "Find the incidents in capture files.",
    "extract": "Write the connection records of capture files.",
    "install": "Set up the agent or the coordinator under systemd.",
    "doctor": "Say what is wrong with a service, and how to mend it.",
    "agent": "The service that runs on a gateway.",
    "coordinator": "The service in the data centre, and its administration.",
    "key-authority": "Make the keys for encrypted aggregation.",
    "train": "Make a model from a data set or labelled captures.",
    "evaluate": "Score a model on a data set or labelled captures.",
    "simulate": "Run a federation on this machine, without a network.",
    "experiments": "Rerun the published experiments and ours.",
}
# These have an `add_arguments` for argparse. Typer and its pydantic would add half to their time to start.
_QUICK_COMMANDS = ("replay", "extract")


def app_for(wanted: str) -> "typer.Typer":
    """The other subcommands are only listed: importing them all would double the time to start."""
    import typer

    def show_version(asked: bool) -> None:
        if asked:
            from importlib.metadata import version

            print("meterwatch", version("meterwatch"))
            raise typer.Exit

    def options(
        version: Annotated[
            bool, typer.Option("--version", callback=show_version, help="Show the version and exit.")
        ] = False,
    ) -> None:
        """Intrusion detection for smart-meter concentrators and other small gateways."""

    app = typer.Typer(
        no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(options)
    for name, summary in COMMANDS.items():
        if name != wanted or name in _QUICK_COMMANDS:
            app.command(name, short_help=summary)(_nothing)
            continue
        module = import_module(f"meterwatch.commands.{name.replace('-', '_')}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(getattr(module, name))
    return app


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads would spin on a small gateway
    gc.set_threshold(50_000)  # at the default, collections take a fifth of the imports' time
    wanted = next((word for word in sys.argv[1:] if not word.startswith("-")), "")
    try:
        if wanted in _QUICK_COMMANDS and sys.argv[1] in (wanted, "--"):
            _run_quickly(wanted, sys.argv[sys.argv.index(wanted) + 1 :])
        else:
            app_for(wanted)(prog_name="meterwatch")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as after `| head`
        os._exit(1)  # an ordinary exit would try to flush, and complain
    except InputError as error:
        sys.exit(f"meterwatch: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"meterwatch: {place}{error.strerror or error}")
    except ModuleNotFoundError as error:
        from meterwatch.extras import advice_for

        if advice := advice_for(error, wanted):
            sys.exit(f"meterwatch: {advice}")
        raise
    finally:
        gc.freeze()  # spares the interpreter its last collections, which are slow and free nothing of use


def _run_quickly(name: str, words: list[str]) -> None:
    atexit.register(_exit_at_once)  # before any library's handler, so that it runs after them
    try:
        _parsed(name, words)()
        sys.stdout.flush()
    except BaseException:
        atexit.unregister(_exit_at_once)
        raise


def _parsed(name: str, words: list[str]) -> Callable[[], None]:
    gc.disable()  # what the imports make stays to the end, so no collection need ever look at it
    module = import_module(f"meterwatch.commands.{name}")
    gc.freeze()
    gc.enable()
    command = getattr(module, name)
    parser = ArgumentParser(
        f"meterwatch {name}",
        description=command.__doc__,
        allow_abbrev=False,
        formatter_class=partial(HelpFormatter, width=80),  # asking the terminal would import shutil
    )
    module.add_arguments(parser)
    parse = parser.parse_args if "--" in words else parser.parse_intermixed_args  # which would drop the `--`
    return partial(command, **vars(parse(words)))


def _exit_at_once() -> None:
    """Taking every module and library apart would add a twentieth to a short run."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def _nothing() -> None:
    pass
