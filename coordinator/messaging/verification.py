"""Lets through only messages that an enrolled gateway has signed, and only so many of them."""

import logging
from collections.abc import Sequence

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from sqlalchemy import select

from coordinator.fleet.exchange import REFUSED
from coordinator.store.bulk import among
from coordinator.store.database import Database
from coordinator.store.tables.fleet import Agent
from federation.protocol import topics
from federation.protocol.envelope import MAX_BYTES, Refused, unseal
from federation.protocol.messages import UPWARD, Upward
from runtime.backoff import Backoff

log = logging.getLogger(__name__)


class Allowance:
    """A budget of bytes for each gateway, spent by what it sends and by our answers."""

    BURST = 2 * MAX_BYTES
    PER_SECOND = 50_000
    PER_MESSAGE = 4000  # stands for the work of checking one, however small

    def __init__(self) -> None:
        self._clear_at: dict[str, float] = {}  # when its spending will have been paid off

    def is_spent(self, name: str, now: float) -> bool:
        return (self._clear_at.get(name, now) - now) * self.PER_SECOND > self.BURST

    def spend(self, name: str, size: int, now: float) -> None:
        self._clear_at[name] = (
            max(self._clear_at.get(name, now), now) + (size + self.PER_MESSAGE) / self.PER_SECOND
        )


class Verifier:
    def __init__(self, database: Database) -> None:
        self.allowance = Allowance()
        self._database = database
        self._complaints = Backoff(10, 10)

    def authentic(self, received: Sequence[tuple[str, bytes]], now: float) -> list[tuple[str, Upward]]:
        """Each with its sender. Keys are read afresh, so that a revocation takes effect at once."""
        names = {topics.sender(topic) for topic, _ in received}
        with self._database.read() as connection:
            enrolled = select(Agent.id, Agent.public_key).where(
                among(connection, Agent.id, names), Agent.revoked_at.is_(None)
            )
            keys = dict(connection.execute(enrolled).all())
        messages = []
        for topic, payload in received:
            name = topics.sender(topic)
            try:
                if name not in keys:
                    raise Refused("unknown or revoked")
                if self.allowance.is_spent(name, now):
                    raise Refused("flooding")
                self.allowance.spend(name, len(payload), now)
                messages.append(
                    (name, unseal(payload, topic, Ed25519PublicKey.from_public_bytes(keys[name]), UPWARD))
                )
            except Refused as reason:
                REFUSED.labels(str(reason)).inc()
                if self._complaints.attempt(now):
                    log.warning("refused a message from %r: %s", name[:64], reason)
        return messages
