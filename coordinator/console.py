"""The threads that serve operators: the web console, the feeds, sensor alerts and retention."""

import gc
import logging
import ssl
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

from sqlalchemy.exc import SQLAlchemyError

from coordinator.access.credentials import sign_in_path
from coordinator.access.users import FIRST_ADMIN
from coordinator.config import ConsoleConfig, CoordinatorConfig
from coordinator.monitoring.fleet_feeds import FOLLOW_SECONDS, FleetFeeds
from coordinator.monitoring.metrics import FleetMetrics
from coordinator.monitoring.sensor_alerts import SensorMonitor
from coordinator.monitoring.service_status import ServiceStatus
from coordinator.store.database import Database
from coordinator.upkeep.retention import enforce_retention
from coordinator.web.app import create_app
from coordinator.web.callers import Backend
from coordinator.web.server import serve
from feature_extractor.errors import InputError
from federation.protocol.incident import Incident
from runtime.feeds.fanout import Feeds
from runtime.feeds.metrics import serve_collector
from runtime.supervision import Supervision

RETENTION_SECONDS = 600
# A request gives up the interpreter at every row it reads. At the default of 5 ms, a busy ingest thread would
# keep it that long each time.
SWITCH_SECONDS = 0.0002
# More than a batch of messages or a page holds, since those are freed without the collector. At the default
# of 700 it takes a tenth of ingest's time, and often holds up all threads to go through every object.
OBJECTS_BETWEEN_COLLECTIONS = 50_000

log = logging.getLogger(__name__)


class Console:
    def __init__(
        self,
        config: CoordinatorConfig,
        database: Database,
        supervision: Supervision,
        status: ServiceStatus | None = None,
    ) -> None:
        self._config, self._database, self._supervision = config, database, supervision
        self._feeds = Feeds(config.console.feeds)
        self._monitor = SensorMonitor(database, config.silent_after_seconds, time.time())
        self.status = status or ServiceStatus()
        self.url = ""

    def __enter__(self) -> Self:
        settings, supervision = self._config.console, self._supervision
        app = create_app(Backend(self._database, self._config, supervision.stopping, self.status))
        sys.setswitchinterval(SWITCH_SECONDS)
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        with ExitStack() as stack:
            stack.enter_context(self._feeds)
            stack.enter_context(serve_collector(settings.feeds, FleetMetrics(self._database)))
            address = settings.host, settings.port
            port = stack.enter_context(
                serve("console", app, address, _tls(settings), supervision, behind_proxy=True)
            )
            self.url = settings.url(port)
            self._fleet_feeds = FleetFeeds(
                self._feeds, self._database, str(settings.feeds.console_url or self.url)
            )
            monitor_seconds = max(0.5, self._config.heartbeat_seconds / 30)
            for seconds, name, job in (
                (monitor_seconds, "sensor monitor", self._check_sensors),
                (FOLLOW_SECONDS, "feeds", self._follow_feeds),
                (RETENTION_SECONDS, "retention", self._enforce_retention),
            ):
                stack.enter_context(supervision.every(seconds, name, job, survives=(SQLAlchemyError,)))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def announce(self, stored: Sequence[tuple[str, Incident]]) -> None:
        """Hands incidents to the feeds. Call it after their transaction has committed."""
        self._fleet_feeds.announce(stored)

    def sign_in_link(self, user: str = FIRST_ADMIN) -> str:
        with self._database.write() as connection:
            return self.url + sign_in_path(connection, user)

    def _check_sensors(self) -> None:
        if (
            not self.status.leads
        ):  # or processes that disagree about the broker would undo each other's alerts
            return
        for alert in self._monitor.check(time.time(), self.status.broker_problem):
            state = "cleared" if alert.cleared_at else "raised"
            log.info("sensor alert %s for %s: %s", state, alert.agent_id, alert.title)
            self._fleet_feeds.announce_sensor_alert(alert.eve(), alert.severity)

    def _follow_feeds(self) -> None:
        if self.status.leads:
            self._fleet_feeds.follow()

    def _enforce_retention(self) -> None:
        enforce_retention(self._database, self._config.console.retention, time.time())


def _tls(settings: ConsoleConfig) -> ssl.SSLContext | None:
    if not settings.certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.certificate, settings.key)
    except OSError as error:
        files = f"{settings.certificate} and {settings.key}"
        raise InputError(f"cannot use {files} as a PEM certificate and its key: {error.strerror}") from None
    return context
