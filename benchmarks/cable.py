"""Two network namespaces of our own, joined by cables and with no route out. Needs root and iproute2."""

import ctypes
import os
import secrets
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

_NETWORK_NAMESPACE = 0x40000000


def _join(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, _NETWORK_NAMESPACE):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@dataclass(frozen=True)
class Host:
    name: str
    number: int

    def address(self, cable: int = 0) -> str:
        return f"10.98.{cable}.{self.number}"

    def ip(self, command: str) -> None:
        subprocess.run(["ip", "-n", self.name, *command.split()], check=True)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Moves this thread only. Sockets and processes that it makes there stay there."""
        with Path("/proc/thread-self/ns/net").open() as home, Path("/run/netns", self.name).open() as away:
            _join(away.fileno())
            try:
                yield
            finally:
                _join(home.fileno())

    def socket(self, kind: int = socket.SOCK_DGRAM, port: int = 0, cable: int = 0) -> socket.socket:
        with self.entered():
            made = socket.socket(type=kind)
        made.bind((self.address(cable), port))
        return made


def lay_cable(one: Host, other: Host, cable: int = 0) -> None:
    """Named `cable0` and so on at both ends. It is silent until it is used: no ARP, and no IPv6."""
    name = f"cable{cable}"
    one.ip(f"link add {name} type veth peer name {name} netns {other.name}")
    for host, peer in ((one, other), (other, one)):
        host.ip(f"link set {name} address 02:00:00:00:00:{host.number:02x} addrgenmode none up")
        host.ip(f"address add {host.address(cable)}/24 dev {name}")
        host.ip(f"neighbour add {peer.address(cable)} lladdr 02:00:00:00:00:{peer.number:02x} dev {name}")


@contextmanager
def gateway_and_meter() -> Iterator[tuple[Host, Host]]:
    gateway, meter = (Host(f"meterwatch-{secrets.token_hex(4)}", number) for number in (1, 2))
    with ExitStack() as stack:
        for host in (gateway, meter):
            subprocess.run(["ip", "netns", "add", host.name], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", host.name], check=True)
        lay_cable(gateway, meter)
        yield gateway, meter
