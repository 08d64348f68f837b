"""The running coordinator. Every process ingests and serves; the one that leads also runs the rounds."""

import logging
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing

from prometheus_client import Counter
from sqlalchemy.exc import DBAPIError, OperationalError

from coordinator.config import CoordinatorConfig
from coordinator.console import Console
from coordinator.fleet.certificate_authority import Authority
from coordinator.fleet.enrolment import membership
from coordinator.fleet.exchange import REFUSED, Exchange, Outgoing, spread_seconds
from coordinator.fleet.tls import broker_client_tls
from coordinator.incidents.fleet_changes import fold_fleet_changes
from coordinator.learning.candidates import summing_key_id
from coordinator.learning.rollout import Rollout
from coordinator.learning.rounds import Rounds
from coordinator.messaging.broker import Broker
from coordinator.messaging.deliveries import send_new_deliveries
from coordinator.messaging.ingest import ingest
from coordinator.messaging.leader_election import ElectedLeader, SoleLeader, join_election
from coordinator.messaging.settings_delivery import SettingsDelivery
from coordinator.messaging.verification import Verifier
from coordinator.metering.disconnect_waves import DisconnectWaves
from coordinator.monitoring.service_status import ServiceStatus
from coordinator.store.database import Database, cause_of
from coordinator.web.enrolment_listener import EnrolmentListener
from feature_extractor.errors import InputError
from federation.protocol import topics
from federation.protocol.envelope import seal
from federation.protocol.messages import RollCall, Upward
from federation.transport.mqtt import Link
from runtime.backoff import Backoff
from runtime.supervision import Supervision

log = logging.getLogger(__name__)

_STEP_SECONDS = 0.25
_SUMMING_SECONDS = 1
_FOLDING_SECONDS = 10
_CREDENTIAL_SECONDS = 30 * 86400  # how often our own certificates are issued afresh
# Some 500 small messages share a transaction's fixed cost, and large ones keep no other writer waiting long.
# Inflated, a batch can take as much memory as the inbox.
_BATCH_BYTES = 500_000
_INBOX_BYTES = 512 * 2**20
_OUTGOING_MESSAGES = 50_000

SHED = Counter(
    "meterwatch_messages_shed", "Messages, in or out, that found a queue full and must be repeated"
)


def run(config: CoordinatorConfig) -> None:
    supervision = Supervision()
    authority = Authority.load(config.state_dir)
    summing_key_id(config)  # a bad key file is an error now, not at the first round
    with ExitStack() as stack:
        database = stack.enter_context(closing(Database(config.database, create=False)))
        election = stack.enter_context(join_election(config, database))
        status = ServiceStatus(leads=False, broker_problem="not connected to the broker yet")
        console = stack.enter_context(Console(config, database, supervision, status))
        listener = EnrolmentListener(config, database, authority)
        stack.enter_context(listener.serving(supervision))
        service = stack.enter_context(closing(Service(config, database, election, console, listener)))
        log.info("console at %s, enrolment at %s", console.url, config.enrolment_url)
        with supervision.worker("rounds", lambda: service.lead(supervision)):
            supervision.ready()
            while not supervision.stopping.is_set():
                supervision.alive()
                service.serve()


class Service:
    def __init__(
        self,
        config: CoordinatorConfig,
        database: Database,
        election: SoleLeader | ElectedLeader,
        console: Console,
        listener: EnrolmentListener,
    ) -> None:
        self._config, self._database, self._election = config, database, election
        self._console, self._listener = console, listener
        self._broker = Broker(config)
        self._verifier = Verifier(database)
        self._last_error = ""
        self._load_authority()

    def serve(self) -> None:
        """Takes the messages that are waiting, or waits a moment for some."""
        self._console.status.broker_problem = self._link.problem
        try:
            if self._authority_stamp() != self._stamp:
                old_link = self._link
                self._load_authority()
                old_link.close()
            self._call_roll_if_reconnected()
            self._count_shed()
            if received := self._link.receive(_STEP_SECONDS, _BATCH_BYTES):
                self._ingest(self._verifier.authentic(received, time.monotonic()))
        except (DBAPIError, InputError, OSError) as error:  # gateways send it all again
            self._log_once(error)
            time.sleep(1)

    def lead(self, supervision: Supervision) -> None:
        rounds, rollout = Rounds(self._config, self._database), Rollout(self._config, self._database)
        waves = DisconnectWaves(self._config.metering, self._database)
        settings = SettingsDelivery(self._database)
        summing = Backoff(_SUMMING_SECONDS, _SUMMING_SECONDS)
        folding = Backoff(_FOLDING_SECONDS, _FOLDING_SECONDS)
        while not supervision.stopping.wait(_STEP_SECONDS):
            try:
                self._console.status.leads = self._election.leads()
                if not self._console.status.leads:
                    continue
                with self._database.read() as connection:
                    self._broker.synchronise(connection, self._authority)
                if summing.attempt(time.monotonic()):
                    self._console.announce(waves.step(time.time()))
                if folding.attempt(time.monotonic()):
                    self._console.announce(fold_fleet_changes(self._database, time.time()))
                if self._link.connected:
                    self._send(rollout.step(time.time()))
                    self._send(send_new_deliveries(self._database, time.time()))
                    self._send(settings.step(time.time()))
                    self._send(rounds.step(time.time()))
            except (DBAPIError, InputError, OSError) as error:
                self._log_once(error)
                supervision.stopping.wait(1)

    def close(self) -> None:
        self._link.close()

    def _authority_stamp(self) -> tuple[int, float]:
        return Authority.path(self._config.state_dir).stat().st_mtime_ns, time.time() // _CREDENTIAL_SECONDS

    def _load_authority(self) -> None:
        stamp, broker = self._authority_stamp(), self._config.broker
        self._authority = Authority.load(self._config.state_dir)
        self._terms = membership(self._config, self._authority).terms
        self._listener.use(self._authority)
        self._link = Link(
            self._election.name,
            self._broker.address,
            broker_client_tls(self._authority, self._election.name) if broker.tls else None,
            [("$share/meterwatch/" if broker.shared_subscription else "") + topics.up("+")],
            inbox_bytes=_INBOX_BYTES,
            outgoing_messages=_OUTGOING_MESSAGES,
            is_busy=True,
        )
        self._stamp, self._connections, self._shed = stamp, 0, 0

    def _call_roll_if_reconnected(self) -> None:
        if (connections := self._link.connections) != self._connections:
            with self._database.read() as connection:
                self._send([Outgoing(None, RollCall(spread_seconds=spread_seconds(connection)))])
            self._connections = connections

    def _count_shed(self) -> None:
        shed = self._link.shed + self._link.unsent
        SHED.inc(shed - self._shed)
        self._shed = shed

    def _ingest(self, messages: Sequence[tuple[str, Upward]]) -> None:
        if not messages:
            return
        try:
            with self._database.write() as connection:
                exchange = Exchange(connection, self._config, self._terms, time.time())
                ingest(exchange, messages)
        except OperationalError:
            raise
        except Exception:  # one gateway's message must not cost the others theirs, nor end the service
            if len(messages) == 1:
                REFUSED.labels("cannot be stored").inc()
                log.exception("cannot store a message from %s", messages[0][0])
            else:
                for message in messages:
                    self._ingest([message])
            return
        for name, size in self._send(exchange.answers):
            self._verifier.allowance.spend(name, size, time.monotonic())
        self._console.announce(exchange.new_incidents)

    def _send(self, outgoing: Iterable[Outgoing]) -> list[tuple[str, int]]:
        """Returns how many bytes went to whom."""
        sent = []
        for recipient, message in outgoing:
            topic = topics.down(recipient) if recipient else topics.FLEET
            payload = seal(message, topic, self._authority.signing_key)
            if self._link.send(topic, payload) and recipient:
                sent.append((recipient, len(payload)))
        return sent

    def _log_once(self, error: Exception) -> None:
        text = cause_of(error)
        if text != self._last_error:
            log.error("%s", text)
        self._last_error = text
