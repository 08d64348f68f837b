"""An ordinary incident, for tests to vary."""

import secrets
import time
from dataclasses import replace

from federation.incident import Incident

HOSTILE = (
    '=cmd|" /C calc"!A0 <script>alert(1)</script><img src=x onerror=alert(1)> {{7*7}} \'; --\r\nforged\x00'
)


def incident(at=None, **changes):
    began = time.time() - 30 if at is None else at
    ordinary = Incident(
        id=secrets.token_hex(8),
        revision=1,
        category="probe",
        kind="syn-scan",
        summary="SYN scan of 1,000 ports on 10.0.0.5",
        severity="medium",
        confidence=0.99,
        technique="T1046",
        model_version=0,
        first_seen=began,
        last_seen=began + 10,
        closed=False,
        src_ip="172.16.0.8",
        src_port=40_000,
        dest_ip="10.0.0.5",
        dest_port=22,
        protocol=6,
        sources=1,
        targets=1,
        ports=1000,
        connections=1000,
        src_packets=1000,
        dest_packets=3,
        src_bytes=60_000,
        dest_bytes=180,
        evidence={"serror_rate": 1.0},
        timeline=[(began, 600), (began + 5, 400)],
    )
    return replace(ordinary, **changes)
