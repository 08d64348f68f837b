"""A lab host: a shell script in network, mount and process namespaces of its own."""

import fcntl
import os
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from lab.staged.plan import Plan, Role

_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
_NAMESPACES = [
    "setpriv",
    "--pdeathsig=KILL",
    "unshare",
    "--net",
    "--mount",
    "--pid",
    "--fork",
    "--mount-proc",
    "--kill-child",
]


def _network_setup(plan: Plan, role: Role, device: str) -> str:
    """The host answers for its whole network, so that one machine can play thousands of meters."""
    ip, own = f"ip -{plan.version}", plan.address(role)
    return f"""
        set -e
        mount -t tmpfs scratch /run; mkdir /run/lab; cd /run/lab
        ip link set lo up; ip link set {device} name cable txqueuelen 4000 addrgenmode none up
        {ip} address add {own} dev cable {"nodad" * plan.ipv6}
        {ip} route add local {plan.networks[role]} dev lo
        {ip} route add default dev cable
        echo 1 > /proc/sys/net/ipv{plan.version}/ip_nonlocal_bind
        ulimit -n 16384
        set +e
    """


@contextmanager
def running(plan: Plan, role: Role, script: str, log: Path) -> Iterator[tuple[int, IO[bytes]]]:
    """Yields its end of the cable, and its output. All that it started ends with it."""
    device, end = f"lab{os.getpid()}-{role.value}", os.open("/dev/net/tun", os.O_RDWR)
    whole = f"echo; read _\n{_network_setup(plan, role, device)}\n{script}"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "HOME": "/run/lab"}
    with (
        os.fdopen(end, "rb"),
        log.open("ab") as errors,
        subprocess.Popen(
            [*_NAMESPACES, "bash", "-c", whole],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,  # some tools signal their whole process group
            env={name: value for name, value in environment.items() if "proxy" not in name.lower()},
        ) as process,
    ):
        try:
            assert process.stdin and process.stdout
            if not process.stdout.readline():
                raise OSError(f"cannot make a namespace: {log.read_text().strip()}")
            fcntl.ioctl(end, _TUNSETIFF, struct.pack("16sH", device.encode(), _TUN_WITHOUT_HEADER))
            subprocess.run(["ip", "link", "set", device, "netns", str(process.pid)], check=True)
            process.stdin.close()
            yield end, process.stdout
        finally:
            process.kill()
