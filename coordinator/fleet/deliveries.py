"""Labels and mutes wait here, in order, until their gateway says that it has stored them."""

import time
from collections.abc import Collection
from dataclasses import asdict
from functools import cache
from typing import Any

from sqlalchemy import (
    BigInteger,
    Connection,
    Double,
    Insert,
    String,
    Update,
    bindparam,
    case,
    null,
    select,
    update,
)

from coordinator.store.database import UPSERTS
from coordinator.store.tables.fleet import Agent, Delivery
from feature_extractor.errors import InputError
from federation.protocol.label import Label


def send_label(connection: Connection, agent_id: str, label: Label) -> None:
    """Queues a label. To change or withdraw it, send it again with the same id."""
    if not _queue(connection, [agent_id], "label", label.id, asdict(label)):
        raise InputError(f"no gateway named {agent_id!r} is enrolled")


def send_mutes(connection: Connection, agent_ids: Collection[str] | None = None) -> None:
    """Has these gateways, or all, sent their mutes afresh."""
    _queue(connection, agent_ids, "mutes", "", None)


def resynchronise(connection: Connection, agent_ids: Collection[str] | None = None) -> None:
    """For gateways, or all, that may hold other mutes and labels than we have on record."""
    chosen = [] if agent_ids is None else [Agent.id.in_(agent_ids)]
    connection.execute(update(Agent).where(*chosen).values(labels_unchecked=True))
    send_mutes(connection, agent_ids)


def _queue(
    connection: Connection,
    agent_ids: Collection[str] | None,
    kind: str,
    item_id: str,
    label: dict[str, Any] | None,
) -> int:
    now = time.time()
    count_on, enqueue = _statements(connection.dialect.name, for_all=agent_ids is None)
    names = {} if agent_ids is None else {"names": list(agent_ids)}
    count = connection.execute(count_on, names | {"floor": int(now * 1000)}).rowcount
    connection.execute(enqueue, names | {"its_kind": kind, "its_id": item_id, "its_label": label, "now": now})
    return count


@cache
def _statements(dialect: str, for_all: bool) -> tuple[Update, Insert]:
    """Made once, as that takes several times as long as running them, and a bulk verdict runs a thousand."""
    chosen = [Agent.revoked_at.is_(None), *([] if for_all else [Agent.id.in_(bindparam("names"))])]
    # Numbered from the clock, so that the sequence keeps rising after a restore from backup.
    floor = bindparam("floor", type_=BigInteger)
    following = case((Agent.delivery_sequence < floor, floor), else_=Agent.delivery_sequence + 1)
    values = {
        "agent_id": Agent.id,
        "kind": bindparam("its_kind", type_=String),
        "item_id": bindparam("its_id", type_=String),
        "sequence": Agent.delivery_sequence,
        "label": bindparam("its_label", type_=Delivery.label.type),
        "queued_at": bindparam("now", type_=Double),
    }
    insert = UPSERTS[dialect](Delivery).from_select(list(values), select(*values.values()).where(*chosen))
    fresh = {name: insert.excluded[name] for name in ("sequence", "label", "queued_at")}
    cleared = dict.fromkeys(("sent_at", "delivered_at", "learned_at", "learned_in_version"), null())
    return (
        update(Agent).where(*chosen).values(delivery_sequence=following),
        insert.on_conflict_do_update(index_elements=["agent_id", "kind", "item_id"], set_=fresh | cleared),
    )
