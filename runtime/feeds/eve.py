"""An incident as an alert in Suricata's EVE format, which SIEMs already read."""

import base64
import hashlib
import socket
import struct
import zlib
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from federation.protocol.incident import Incident

_PROTOCOLS = {0: "ARP", 1: "ICMP", 6: "TCP", 17: "UDP", 58: "IPv6-ICMP"}
_PRIORITIES = {"critical": 1, "high": 1, "medium": 2, "low": 3}
_LOCAL_SIGNATURES = 1_000_000  # the range that Suricata leaves to local rules
_FLOW_ID_BITS = 51  # JavaScript must be able to hold it
_ICMP_PAIRS = {
    1: ((8, 0), (13, 14), (15, 16), (10, 9), (17, 18)),
    58: ((128, 129), (130, 131), (133, 134), (135, 136), (139, 140), (144, 145)),
}
_ICMP_PARTNERS = {
    protocol: {kind: other for pair in pairs for kind, other in (pair, pair[::-1])}
    for protocol, pairs in _ICMP_PAIRS.items()
}


def _packed(address: str) -> bytes:
    return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)


def community_id(protocol: int, src_ip: str, src_port: int, dest_ip: str, dest_port: int) -> str:
    """Version 1 with seed 0. For ICMP the ports are type and code."""
    two_way = True
    if protocol in _ICMP_PARTNERS:
        two_way = src_port in _ICMP_PARTNERS[protocol]
        dest_port = _ICMP_PARTNERS[protocol].get(src_port, dest_port)
    ends = [(_packed(src_ip), src_port), (_packed(dest_ip), dest_port)]
    (first, first_port), (second, second_port) = sorted(ends) if two_way else ends
    data = bytes(2) + first + second + struct.pack("!BxHH", protocol, first_port, second_port)
    return "1:" + base64.b64encode(hashlib.sha1(data, usedforsecurity=False).digest()).decode()


def eve_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat("T", "microseconds").replace("+00:00", "+0000")


def _transport(incident: Incident) -> dict[str, Any]:
    if incident.protocol == 0:
        return {}
    ends = incident.src_ip, incident.src_port, incident.dest_ip, incident.dest_port
    names = ("icmp_type", "icmp_code") if incident.protocol in _ICMP_PARTNERS else ("src_port", "dest_port")
    return {
        names[0]: incident.src_port,
        names[1]: incident.dest_port,
        "community_id": community_id(incident.protocol, *ends),
    }


def _context(incident: Incident) -> dict[str, Any]:
    always = (
        "id", "revision", "kind", "severity", "confidence", "closed", "model_version",
        "sources", "targets", "ports", "connections", "evidence",
    )  # fmt: skip
    if_any = {"meters": incident.meters, "judge": incident.judge, "steps": list(map(asdict, incident.steps))}
    return {name: getattr(incident, name) for name in always} | {
        name: value for name, value in if_any.items() if value
    }


def eve_alert(incident: Incident, host: str | None = None) -> dict[str, Any]:
    flow_id = int.from_bytes(hashlib.sha256(incident.id.encode()).digest()) % (1 << _FLOW_ID_BITS)
    return {
        "timestamp": eve_time(incident.first_seen),
        "event_type": "alert",
        "flow_id": flow_id,
        **({"host": host} if host else {}),
        "src_ip": incident.src_ip,
        "dest_ip": incident.dest_ip,
        "proto": _PROTOCOLS.get(incident.protocol, str(incident.protocol)),
        **_transport(incident),
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": _LOCAL_SIGNATURES + zlib.crc32(incident.kind.encode()) % _LOCAL_SIGNATURES,
            "rev": 1,
            "signature": incident.summary,
            "category": incident.category,
            "severity": _PRIORITIES[incident.severity],
            "metadata": {"mitre_technique_id": [incident.technique]},
            "context": _context(incident),
        },
        "flow": {
            "pkts_toserver": incident.src_packets,
            "pkts_toclient": incident.dest_packets,
            "bytes_toserver": incident.src_bytes,
            "bytes_toclient": incident.dest_bytes,
            "start": eve_time(incident.first_seen),
            "end": eve_time(incident.last_seen),
        },
    }
