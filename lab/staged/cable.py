"""The only way between the lab's hosts: it delays, loses and records packets, and leads nowhere else."""

import heapq
import os
import select
import time
from itertools import count
from typing import IO

from lab.composed.wire import Wire
from lab.staged.plan import Plan, Role

MOST_PACKETS = 40_000
_SNAP_LENGTH = 1500


def _target(packet: bytes) -> bytes:
    return packet[24:40] if packet[0] >> 4 == 6 else packet[16:20]


def carry(plan: Plan, ends: dict[Role, int], seconds: float, done: IO[bytes]) -> Wire:
    """Runs until `done` can be read, and returns what passed the site's end, where the sensor would be."""
    wire, deadline, order = Wire(plan.random), time.time() + seconds, count()
    in_flight: list[tuple[float, int, Role, bytes]] = []
    senders = {descriptor: role for role, descriptor in ends.items()}
    while (now := time.time()) < deadline and len(wire.packets) < MOST_PACKETS:
        while in_flight and in_flight[0][0] <= now:
            _, _, receiver, packet = heapq.heappop(in_flight)
            if receiver is Role.SITE:
                wire.packets.append((time.time(), packet, len(packet)))
            if not plan.is_absent(_target(packet)):
                os.write(ends[receiver], packet)
        pause = min(in_flight[0][0] - now, 0.1) if in_flight else 0.1
        for descriptor in select.select([*senders, done.fileno()], [], [], pause)[0]:
            if descriptor not in senders:
                return wire
            packet, sender, now = os.read(descriptor, _SNAP_LENGTH), senders[descriptor], time.time()
            owner = plan.owner(_target(packet))
            if sender is Role.SITE:
                wire.packets.append((now, packet, len(packet)))
            if owner and (owner is Role.SITE) != (sender is Role.SITE) and not plan.chance(plan.loss):
                heapq.heappush(in_flight, (now + plan.latency, next(order), owner, packet))
    return wire
