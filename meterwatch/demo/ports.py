"""Finds ports for servers on loopback."""

import random
import socket
from contextlib import suppress
from itertools import islice

_PORTS = range(20_000, 32_000)  # below those of outgoing connections, which could take ours


def is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def free_ports(count: int) -> list[int]:
    return list(islice(filter(is_free, random.SystemRandom().sample(_PORTS, 100)), count))
