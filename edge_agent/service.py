"""The running agent: the capture loop in the main thread, and whatever waits on disk or network beside it."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from edge_agent.capture_loop import CaptureLoop
from edge_agent.checkpoints import Checkpoints
from edge_agent.config import AgentConfig
from edge_agent.fleet.central_settings import CentralSettings
from edge_agent.fleet.client import FleetClient
from edge_agent.fleet.identity import Identity
from edge_agent.fleet.operation_outbox import OperationOutbox
from edge_agent.fleet.outbox import AuditOutbox, IncidentOutbox, Outbox
from edge_agent.fleet.own_traffic import is_own_traffic
from edge_agent.fleet.releases import last_good_model
from edge_agent.fleet.self_enrolment import SelfEnrolment
from edge_agent.health.monitor import HealthMonitor
from edge_agent.health.status import Status, StatusSocket
from feature_extractor.capture.files import CaptureFiles
from feature_extractor.capture.live import LiveCapture
from feature_extractor.compiled.jit import ensure_compiled
from feature_extractor.errors import InputError
from feature_extractor.system.memory_tuning import (
    limit_allocator,
    release_free_memory,
    release_start_up_pages,
)
from federation.protocol.health import MOST_PROBLEMS, Health, one_line
from federation.protocol.incident import Incident
from federation.protocol.mute import first_match
from runtime.feeds.fanout import Feeds
from runtime.supervision import Supervision, sole_user_of

log = logging.getLogger(__name__)

_STEP_SECONDS = 0.2
_RELEASE_SECONDS = 60
_FLUSH_SECONDS = 3  # how long a stopping agent waits for its last receipts
_COUNTERS = (
    "packets", "dropped", "evicted_flows", "sensor_faults", "forgotten_hosts",
    "lost_incidents", "lost_audit_events", "shed_messages",
)  # fmt: skip


def run(config: AgentConfig, captures: Sequence[Path], exit_when_read: bool) -> None:
    """Watches the capture files if there are any, otherwise the configured interfaces."""
    if not captures and not config.capture.interfaces:
        raise InputError("nothing to watch: give --interface or --pcap, or set capture.interfaces")
    limit_allocator()
    ensure_compiled()
    supervision = Supervision()
    source = _source(config, captures, wait=supervision.is_supervised)
    config.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(sole_user_of(config.state_dir))
        capture = CaptureLoop(source, last_good_model(config.state_dir), config)
        monitor = HealthMonitor(
            ", ".join([path.name for path in captures] or config.capture.interfaces), config.state_dir
        )
        feeds = stack.enter_context(Feeds(config.feeds))
        agent = stack.enter_context(closing(Agent(config, capture, monitor, feeds)))
        if config.feeds.metrics_port:
            from runtime.feeds.metrics import serve_metrics

            stack.enter_context(serve_metrics(config.feeds, agent.metrics))
        release_start_up_pages()
        stack.enter_context(supervision.every(_RELEASE_SECONDS, "memory", release_free_memory))
        with supervision.worker("fleet", lambda: agent.work(supervision, exit_when_read)):
            supervision.ready()
            capture.run(supervision)
            while not supervision.stopping.wait(1):
                supervision.alive()


def _source(config: AgentConfig, captures: Sequence[Path], wait: bool) -> CaptureFiles | LiveCapture:
    """A service waits for an interface that is not up yet; at a terminal, that is more likely a typo."""
    if captures:
        return CaptureFiles(captures, bpf=config.capture.filter)
    return LiveCapture(config.capture.interfaces, config.capture.filter, wait, config.capture.buffer_mb << 20)


class Agent:
    def __init__(
        self, config: AgentConfig, capture: CaptureLoop, monitor: HealthMonitor, feeds: Feeds
    ) -> None:
        self._config, self._capture, self._monitor, self._feeds = config, capture, monitor, feeds
        self._incidents = IncidentOutbox(config.state_dir, config.outbox_incidents)
        self._operations = OperationOutbox(config.state_dir, config.outbox_operations)
        self._operation_outboxes: list[Outbox] = [self._operations]
        if (config.state_dir / AuditOutbox.FILE).exists():
            self._operation_outboxes.append(AuditOutbox(config.state_dir, config.outbox_audit_events))
        self._outboxes: list[Outbox] = [*self._operation_outboxes, self._incidents]
        self._status = StatusSocket(config.state_dir)
        self._fleet: FleetClient | None = None
        self._settings = CentralSettings(config, capture)
        self._identity_stamp, self._identity_problem = 0, ""
        self._self_enrolment = SelfEnrolment(config.state_dir)
        self._checkpoints = Checkpoints(capture)
        self._reported: object = None
        self._lost_in_capture = 0  # operations that the outbox has been told of
        self._open: set[str] = set()  # the incidents that we have logged, and that go on
        self._follow_enrolment()
        if self._fleet is None:
            log.info("not enrolled: detecting alone, and keeping incidents for when we are")

    def work(self, supervision: Supervision, exit_when_read: bool) -> None:
        while not supervision.stopping.is_set():
            ended = self._capture.ended.is_set()
            self._step(supervision.stopping.wait)
            if ended and (self._fleet is None or (exit_when_read and self._has_delivered_all)):
                supervision.stopping.set()
        self._capture.ended.wait()
        self._collect()
        deadline = time.monotonic() + _FLUSH_SECONDS
        while self._is_connected and any(self._outboxes) and time.monotonic() < deadline:
            self._step(time.sleep)
        self._checkpoints.save()

    def close(self) -> None:
        if self._fleet:
            self._fleet.close()
        self._status.close()
        for outbox in self._outboxes:
            outbox.close()

    def metrics(self) -> dict[str, float]:
        numbers = {name: float(value) for name, value in self._health() if isinstance(value, int | float)}
        numbers |= {"connected": self._is_connected, "model_version": self._capture.bundle.version}
        return {
            f"agent_{name}_total" if name in _COUNTERS else f"agent_{name}": value
            for name, value in numbers.items()
        }

    @property
    def _is_connected(self) -> bool:
        return self._fleet is not None and self._fleet.uplink.connected

    @property
    def _has_delivered_all(self) -> bool:
        return not any(self._outboxes) and (self._fleet is None or self._fleet.assets.is_idle)

    def _step(self, sleep: Callable[[float], object]) -> None:
        self._collect()
        self._monitor.note(self._capture.readings)
        self._status.answer(self._describe)
        self._self_enrolment.step()
        self._follow_enrolment()
        self._checkpoints.step()
        self._settings.step(time.monotonic())
        if self._fleet is None:
            sleep(_STEP_SECONDS)
            return
        state = self._capture.readings.capturing, [box.lost for box in self._outboxes], self._problems()
        news, self._reported = state != self._reported, state
        self._fleet.step(_STEP_SECONDS, self._health, news)

    def _collect(self) -> None:
        now, has_ended = time.monotonic(), self._capture.ended.is_set()
        incidents = self._capture.collect()
        self._operations.gather(self._capture.collect_operations(), now)
        lost = self._capture.readings.lost_operations
        self._operations.count_lost(lost - self._lost_in_capture, "they came faster than they could be kept")
        self._lost_in_capture = lost
        self._report(incidents)
        if has_ended:
            self._operations.flush()
        elif incidents:
            self._operations.hasten(now)
        if self._fleet and has_ended:
            self._fleet.assets.finish()
        elif self._fleet and incidents:
            self._fleet.assets.hasten()

    def _report(self, incidents: list[Incident]) -> None:
        fleet = self._fleet
        if fleet:
            incidents = [i for i in incidents if not is_own_traffic(i, fleet.uplink.identity)]
        self._incidents.add(incidents)
        for incident in incidents:
            if fleet is None or not first_match(fleet.state.mutes, incident, time.time()):
                self._feeds.publish(incident, fleet.uplink.identity.membership.name if fleet else None)
            if incident.id not in self._open:
                log.warning("incident %s, %s: %s", incident.id, incident.severity, one_line(incident.summary))
            if incident.closed:
                self._open.discard(incident.id)
                self._checkpoints.hasten()
            else:
                self._open.add(incident.id)

    def _follow_enrolment(self) -> None:
        """`agent enroll` takes effect without a restart."""
        path = Identity.path(self._config.state_dir)
        stamp = path.stat().st_mtime_ns if path.exists() else 0
        if stamp == self._identity_stamp:
            return
        self._identity_stamp, self._identity_problem = stamp, ""
        try:
            identity = Identity.load(self._config.state_dir)
        except (InputError, OSError) as error:  # no reason to stop detecting
            self._identity_problem = str(error)
            log.error("%s", error)
            return
        if identity is None or (
            self._fleet and identity.membership == self._fleet.uplink.identity.membership
        ):
            return
        if self._fleet:
            self._fleet.close()
        self._fleet = FleetClient(self._config, identity, self._capture, self._outboxes, self._settings)
        log.info(
            "enrolled as %s, with model version %d", identity.membership.name, self._capture.bundle.version
        )

    def _problems(self) -> list[str]:
        problems = [
            *(problem for outbox in self._outboxes for problem in outbox.problems),
            self._checkpoints.problem,
            self._capture.problem,
            *self._settings.problems,
            *self._monitor.problems(),
            self._identity_problem,
            self._self_enrolment.problem,
        ]
        if down := self._capture.readings.interfaces_down:
            problems.append(f"not capturing on {', '.join(down)}: check its name, link and cable")
        if self._fleet:
            problems += self._fleet.problems
        return [one_line(problem) for problem in problems if problem][:MOST_PROBLEMS]

    def _health(self) -> Health:
        fleet, (meters, weak) = self._fleet, self._capture.meter_census()
        return self._monitor.health().model_copy(
            update={
                "queued_incidents": len(self._incidents),
                "lost_incidents": self._incidents.lost,
                "queued_audit_events": sum(map(len, self._operation_outboxes)),
                "lost_audit_events": sum(outbox.lost for outbox in self._operation_outboxes),
                "shed_messages": fleet.uplink.shed if fleet else 0,
                "meters": meters,
                "weakly_authenticated_meters": weak,
                "training": fleet.participation.state if fleet else "unavailable",
                "needs_upgrade": bool(fleet and fleet.releases.needs_upgrade),
                "settings": self._settings.status,
                "problems": self._problems(),
            }
        )

    def _describe(self) -> Status:
        identity = self._fleet.uplink.identity if self._fleet else None
        return Status(
            name=identity.membership.name if identity else None,
            connected=self._is_connected,
            model_version=self._capture.bundle.version,
            certificate_expires_at=identity.certificate.not_valid_after_utc.timestamp() if identity else None,
            why_busy=self._fleet.participation.why_busy if self._fleet else None,
            health=self._health(),
        )
