"""Two network namespaces joined by a cable, with no route out of either. Needs root and iproute2."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

CENTRE_ADDRESS = "10.99.0.1"
_FIELD = "METERWATCH_FIELD_NAMESPACE"


def _ip(*arguments: str) -> str:
    return subprocess.run(["ip", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def enter_centre() -> None:
    """Runs this program again inside the data centre's namespace. It returns only there."""
    if _FIELD in os.environ:
        return
    centre, field = f"meterwatch-centre-{os.getpid()}", f"meterwatch-field-{os.getpid()}"
    with ExitStack() as stack:
        for name in (centre, field):
            _ip("netns", "add", name)
            stack.callback(_ip, "netns", "delete", name)
        _ip("-n", centre, "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", field)
        for name, address in ((centre, CENTRE_ADDRESS), (field, "10.99.0.2")):
            _ip("-n", name, "address", "add", f"{address}/24", "dev", "cable")
            _ip("-n", name, "link", "set", "cable", "addrgenmode", "none", "gso_max_segs", "1")
            for device in ("lo", "cable"):
                _ip("-n", name, "link", "set", device, "up")
        again = ["ip", "netns", "exec", centre, sys.executable, *sys.orig_argv[1:]]
        sys.exit(subprocess.run(again, env=os.environ | {_FIELD: field}).returncode)


def in_field() -> list[str]:
    """Put before a command to run it at the cable's far end."""
    return ["ip", "netns", "exec", os.environ[_FIELD]]


def plug_cable(plugged: bool) -> None:
    _ip("-n", os.environ[_FIELD], "link", "set", "cable", "up" if plugged else "down")


def cable_bytes() -> int:
    """In both directions, with Ethernet, IP and TCP headers."""
    (link,) = json.loads(_ip("-json", "-statistics", "link", "show", "cable"))
    return link["stats64"]["rx"]["bytes"] + link["stats64"]["tx"]["bytes"]
