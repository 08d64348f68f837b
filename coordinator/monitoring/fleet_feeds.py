"""The coordinator's feeds. Alerts go out as they come. Other events are read from the store.

A feed's position is saved once its lines have left, so a restart may repeat lines, but loses none.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

from sqlalchemy import Connection, func, select

from coordinator.incidents.intake import incident_key
from coordinator.monitoring.feed_events import SOURCES
from coordinator.store.bulk import among
from coordinator.store.database import Database, upsert
from coordinator.store.index_hints import prefer_indexes
from coordinator.store.tables.feeds import FeedPosition
from coordinator.store.tables.fleet import Agent
from coordinator.store.tables.incidents import IncidentRow
from federation.protocol.incident import Incident, Severity
from runtime.feeds.fanout import Feed, Feeds
from runtime.feeds.settings import EventType
from runtime.feeds.shortening import as_line

FOLLOW_SECONDS = 0.5
# On PostgreSQL an audit entry can commit after one with a higher id. Operations and notes cannot.
AUDIT_SETTLE_SECONDS = 5
_CHUNK = 2000  # well within both databases' limits on parameters


class FleetFeeds:
    def __init__(self, feeds: Feeds, database: Database, console_url: str) -> None:
        self._feeds, self._database, self._console = feeds, database, console_url.rstrip("/")
        self._queued: dict[tuple[str, EventType], int] = {}  # positions to save once their lines have left

    def announce(self, stored: Sequence[tuple[str, Incident]]) -> None:
        """Call it after their transaction has committed."""
        if not (self._feeds and stored):
            return
        keys = [incident_key(agent_id, incident.id) for agent_id, incident in stored]
        numbers: dict[bytes, int] = {}
        with self._database.read() as connection:
            site_of = _sites(connection, (agent_id for agent_id, _ in stored))
            prefer_indexes(connection)
            for start in range(0, len(keys), _CHUNK):
                known = among(connection, IncidentRow.key, keys[start : start + _CHUNK])
                numbers |= dict(
                    connection.execute(select(IncidentRow.key, IncidentRow.number).where(known)).all()
                )
        for key, (agent_id, incident) in zip(keys, stored, strict=True):
            page = f"incidents/{numbers[key]}" if key in numbers else "inbox"
            self._feeds.publish(incident, agent_id, site_of[agent_id], f"{self._console}/{page}")

    def announce_sensor_alert(self, alert: dict[str, Any], severity: Severity) -> None:
        with self._database.read() as connection:
            site = _sites(connection, [alert["host"]])[alert["host"]]
        self._feeds.publish_event(alert, severity, site, f"{self._console}/fleet")

    def follow(self) -> None:
        """Gives each feed that has sent all it was given the next events. Only the leader calls it."""
        for feed in self._feeds.feeds:
            if feed.delivery.is_idle:
                for event_type in feed.events:
                    self._follow(feed, event_type)

    def _follow(self, feed: Feed, event_type: EventType) -> None:
        source, key = SOURCES[event_type], (feed.delivery.name, event_type)
        if key in self._queued:
            self._save(key, self._queued[key])
            del self._queued[key]
        with self._database.read() as connection:
            saved = connection.scalar(
                select(FeedPosition.delivered).filter_by(feed=key[0], event_type=event_type)
            )
            newest = connection.scalar(select(func.max(source.id))) or 0
        if saved is None or saved > newest:  # a new feed starts now. SQLite reuses deleted rows' ids
            self._save(key, saved := newest)
        if saved == newest:
            return
        with self._database.read() as connection:
            following = source.rows.where(source.id > saved).order_by(source.id).limit(feed.most_queued)
            rows = list(connection.execute(following))
            if event_type == "audit":
                rows = list(takewhile(lambda row: abs(time.time() - row.at) >= AUDIT_SETTLE_SECONDS, rows))
            site_of = _sites(connection, map(source.gateway, rows))
        for row in rows:
            if event := source.event(row, site_of[source.gateway(row)], self._console):
                feed.delivery.offer(as_line(event), "low")
            self._queued[key] = row.id

    def _save(self, key: tuple[str, EventType], delivered: int) -> None:
        with self._database.write() as connection:
            position = upsert(connection, FeedPosition).values(
                feed=key[0], event_type=key[1], delivered=delivered
            )
            connection.execute(
                position.on_conflict_do_update(
                    index_elements=["feed", "event_type"], set_={"delivered": delivered}
                )
            )


def _sites(connection: Connection, names: Iterable[str]) -> defaultdict[str, str]:
    sites = select(Agent.id, Agent.site).where(among(connection, Agent.id, set(names)))
    return defaultdict(str, connection.execute(sites).all())
