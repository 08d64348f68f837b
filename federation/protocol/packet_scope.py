"""Which packets belong to an incident, as far as its report can tell."""

import math
from dataclasses import dataclass
from typing import Self

from feature_extractor.decode.packet import TCP, UDP
from federation.protocol.incident import Incident

_MARGIN_SECONDS = 2  # for the answer to the last request


@dataclass(frozen=True, slots=True)
class PacketScope:
    """Names an address or port only if it was the only one, so that no part of the attack is left out."""

    addresses: tuple[str, ...]  # each is at one end of the packet
    protocol: int | None  # IP protocol number, or 0 for ARP
    port: int | None  # at either end
    start: int  # epoch seconds
    end: int | None  # none while the incident is open

    @classmethod
    def of(cls, incident: Incident) -> Self:
        ends = [(incident.src_ip, incident.sources), (incident.dest_ip, incident.targets)]
        if incident.kind == "binding-changed":  # the forged claims do not carry the impersonator's address
            ends = ends[1:]
        addresses = tuple(address for address, count in ends if count <= 1)
        one_port = incident.ports <= 1 and incident.protocol in (TCP, UDP)
        return cls(
            addresses=addresses,
            protocol=incident.protocol if one_port or not addresses else None,
            port=incident.dest_port if one_port else None,
            start=max(0, math.floor(incident.first_seen) - _MARGIN_SECONDS),
            end=math.ceil(incident.last_seen) + _MARGIN_SECONDS if incident.closed else None,
        )
