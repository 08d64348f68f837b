"""An ordinary incident, for tests to vary."""

import secrets
import time
from dataclasses import replace

from benchmarks.light_gateway import scan

HOSTILE = (
    '=cmd|" /C calc"!A0 <script>alert(1)</script><img src=x onerror=alert(1)> {{7*7}} \'; --\r\nforged\x00'
)


def incident(at=None, **changes):
    began = time.time() - 30 if at is None else at
    span = {"first_seen": began, "last_seen": began + 10, "timeline": [(began, 600), (began + 5, 400)]}
    return replace(scan(0, id=secrets.token_hex(8), src_ip="172.16.0.8", closed=False, **span), **changes)
