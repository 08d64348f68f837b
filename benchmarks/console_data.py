"""A made-up fleet with a history, for timing the console."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from sqlalchemy import Connection, insert, update

from benchmarks.inventory_data import HEAD_END, WAVE_SECONDS, fill_inventory, wave_size
from benchmarks.light_gateway import scan
from coordinator.incidents.intake import store_incidents
from coordinator.store.bulk import insert_rows
from coordinator.store.database import Database
from coordinator.store.tables.fleet import Agent
from coordinator.store.tables.incidents import IncidentRow
from coordinator.store.tables.learning import Participant, Release, Round
from coordinator.store.tables.metering import MeterEvent
from federation.protocol.health import Health
from federation.protocol.incident import Incident
from models.pretrained import shipped_bundle
from models.scores import Scores

DAY = 86_400
BATCH = 500
_CLASSES = ("normal", "dos", "probe", "r2l", "u2r")
_ROWS_OF_A_CLASS = 4000
_KINDS: list[tuple[float, Any, str, str, list[Any]]] = [  # weight, category, kind, summary, severities
    (40, "probe", "syn-scan", "SYN scan of {count:,} ports on {target}", ["low", "medium"]),
    (20, "probe", "host-sweep", "Sweep of {count:,} hosts for port 4059", ["low", "medium"]),
    (15, "anomaly", "new-service", "First use of port {count} on {target}", ["low"]),
    (12, "r2l", "password-guessing", "{count:,} SSH password guesses against {target}", ["medium", "high"]),
    (10, "dos", "syn-flood", "SYN flood of {count:,} connections against {target}", ["high", "critical"]),
    (3, "metering", "mass-disconnect", "Disconnect orders to {count:,} meters", ["high", "critical"]),
    (0.002, "u2r", "root-shell", "Root shell opened on {target}", ["critical"]),
]
_TEMPLATE = scan(
    0,
    dest_port=4059,
    evidence={"pair_connections_10s": 980, "source_failed_share_10s": 0.99, "refused": 1, "sent_bytes": 0},
)


def gateway_name(number: int) -> str:
    return f"gw-{number:04}"


def made_up_reports(seed: int, gateways: Sequence[int], at: float, count: int) -> list[tuple[str, Incident]]:
    """A few sources do much of it, at many gateways, as on the real internet."""
    chance = random.Random(seed)
    reports = []
    for place, kind in enumerate(chance.choices(_KINDS, [kind[0] for kind in _KINDS], k=count)):
        _, category, name, summary, severities = kind
        gateway, size = chance.choice(gateways), chance.randrange(20, 5000)
        target = f"10.{gateway // 250}.{gateway % 250}.{chance.randrange(1, 255)}"
        if chance.random() < 0.3:
            source = f"203.0.113.{min(int(chance.paretovariate(0.7)), 254)}"
        else:
            source = f"100.{chance.randrange(64, 128)}.{chance.randrange(256)}.{chance.randrange(1, 255)}"
        began = at - 20 - 40 * chance.random()
        incident = replace(
            _TEMPLATE,
            id=f"{chance.getrandbits(64):016x}{place}",
            category=category,
            kind=name,
            summary=summary.format(count=size, target=target),
            severity=chance.choice(severities),
            first_seen=began,
            last_seen=began + 20,
            src_ip=source,
            dest_ip=target,
            connections=size,
            timeline=[(round(began) + 2.0 * slot, chance.randrange(size // 5)) for slot in range(10)],
        )
        reports.append((gateway_name(gateway), incident))
    return reports


def made_up_events(seed: int, gateways: int, at: float, count: int) -> list[dict[str, Any]]:
    chance = random.Random(seed)
    actions = chance.choices(("disconnect", "reconnect", "write", "firmware"), (45, 40, 15, 0.01), k=count)
    return [
        {
            "agent_id": gateway_name(gateway := chance.randrange(gateways)),
            "event_id": f"{seed}-{place}",
            "action": action,
            "time": at - 60 * chance.random(),
            "client_ip": f"172.20.0.{1 + gateway % 3}",
            "meter_ip": f"10.{gateway // 250}.{gateway % 250}.{chance.randrange(1, 255)}",
            "meters": int(chance.paretovariate(3)),
            "summed": True,
        }
        for place, action in enumerate(actions)
    ]


def fill(database: Database, incidents: int, gateways: int, rounds: int, now: float) -> None:
    """Thirty days of incidents, all but the last twentieth closed, and as many meter events."""
    with database.write() as connection:
        connection.execute(insert(Agent), list(_agents(gateways, rounds, now)))
        _add_rounds(connection, gateways, rounds, now)
    size = max(1, min(BATCH, incidents // 500))
    for done in range(0, incidents, size):
        at = now - 30 * DAY * (1 - (done + size) / incidents)
        with database.write() as connection:
            store_incidents(connection, made_up_reports(done, range(gateways), at, size), at)
            insert_rows(connection, MeterEvent, made_up_events(done, gateways, at, size))
            if done < 0.95 * incidents:
                connection.execute(
                    update(IncidentRow).where(IncidentRow.number > done).values(status="closed")
                )


def add_inventory(database: Database, assets: int, operations: int, gateways: int, now: float) -> None:
    """With the incident of the wave of disconnects that ends it."""
    fill_inventory(database, [gateway_name(number) for number in range(gateways)], assets, operations, now)
    meters = wave_size(operations)
    wave = replace(
        _TEMPLATE,
        category="metering",
        kind="mass-disconnect",
        summary=f"Disconnect orders to {meters:,} meters from {HEAD_END}",
        severity="critical",
        first_seen=now - WAVE_SECONDS,
        last_seen=now,
        src_ip=HEAD_END,
        targets=meters,
        evidence={"meters": meters},
        timeline=[],
        actions=["disconnect"],
    )
    with database.write() as connection:
        store_incidents(connection, [(gateway_name(0), wave)], now)


def _agents(gateways: int, version: int, now: float) -> Iterator[dict[str, Any]]:
    for number in range(gateways):
        health = Health(
            software="0.1.0",
            uptime=9 * DAY,
            source="eth0",
            packets=90_000_000,
            packets_per_second=0 if number % 97 == 5 else 20 + number * 37 % 900,
            dropped_share=0.04 if number % 61 == 2 else 0,
            flow_table_share=number * 7 % 40 / 100,
            memory_bytes=190_000_000,
            disk_free_bytes=11_000_000_000,
            meters=4000,
            weakly_authenticated_meters=number * 13 % 310 if number % 9 == 1 else 0,
        )
        yield {
            "id": gateway_name(number),
            "site": f"Substation {number // 4}",
            "public_key": b"",
            "enrolled_at": now - 40 * DAY,
            "certificate_expires_at": now + 50 * DAY,
            "last_seen": now - (DAY if number % 89 == 7 else number % 120),
            "clock_offset": -900 if number % 71 == 2 else 0,
            "model_version": max(0, version - (number % 50 == 3)),
            "health": health.model_dump(),
        }


def _add_rounds(connection: Connection, gateways: int, rounds: int, now: float) -> None:
    shipped = shipped_bundle()
    for version in range(rounds + 1):
        at = now - (rounds - version + 0.2) * DAY / 4
        if version:
            times = {"opened_at": at - 900, "deadline": at + 2700, "closed_at": at}
            settings = {"aggregation": "robust", "base_version": version - 1, "quorum": 3, "nonce": ""}
            round_id = connection.scalar(
                insert(Round).values(status="aggregated", **times, **settings).returning(Round.id)
            )
            connection.execute(
                insert(Participant).values(round_id=round_id, answered_at=at - 60, upload_bytes=5200),
                [
                    {
                        "agent_id": gateway_name((version + place) % gateways),
                        "status": "accepted" if place % 40 != 2 else "rejected",
                        "reason": "" if place % 40 != 2 else "its update points away from all the others",
                    }
                    for place in range(min(gateways, 100))
                ],
            )
        release = {"version": version, "status": "current" if version == rounds else "superseded"}
        origin = {"round_id": round_id, "parent_version": version - 1} if version else {"reason": "shipped"}
        stored = {
            "scores": _scores(version),
            "created_at": at,
            "released_at": at,
            "content": replace(shipped, version=version).to_bytes(),
        }
        connection.execute(insert(Release).values(**release, **origin, **stored))


def _scores(version: int) -> dict[str, Any]:
    """Each version misses fewer."""
    chance = random.Random(version)
    labels = np.repeat(np.arange(len(_CLASSES)), _ROWS_OF_A_CLASS)
    predicted = labels.copy()
    for place in range(len(_CLASSES)):
        missed = int(place**2 * 60 / (version + 4)) + chance.randrange(1, 9)
        predicted[place * _ROWS_OF_A_CLASS :][:missed] = 0 if place else 2
    return asdict(Scores.of(_CLASSES, labels, predicted))
