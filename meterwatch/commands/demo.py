"""`meterwatch demo`."""

from typing import Annotated

import typer

from feature_extractor.errors import InputError

_USUAL_PORT = 8080


def demo(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The dashboard's port. Default: 8080, or a free one.")
    ] = None,
    rounds: Annotated[
        int | None, typer.Option(min=1, help="Run this many rounds at once. Default: one a minute.")
    ] = None,
    exit_when_done: Annotated[
        bool, typer.Option("--exit", help="Stop after the rounds. Exits 0 only if the whole loop worked.")
    ] = False,
) -> None:
    """Run a broker, a coordinator and three gateways on this machine, each under a different attack."""
    from meterwatch.demo.ports import free_ports, is_free
    from meterwatch.demo.show import run_demo

    if port and not is_free(port):
        raise InputError(f"cannot listen on port {port}: it is in use, or needs root")
    port = port or (_USUAL_PORT if is_free(_USUAL_PORT) else free_ports(1)[0])
    run_demo(port, rounds or (1 if exit_when_done else None), exit_when_done)
