"""The capture loop, and the few things that the rest of the agent may do to it from another thread."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from edge_agent.config import AgentConfig
from edge_agent.detection import Detector
from edge_agent.learning.samples import SampleStore
from edge_agent.learning.shadow import Shadow, Tally
from feature_extractor.capture.files import CaptureFiles
from feature_extractor.capture.live import LiveCapture
from feature_extractor.compiled.layout import SECOND
from feature_extractor.errors import InputError
from feature_extractor.flows.table import MAX_FLOWS
from feature_extractor.protocols.operation import is_change
from feature_extractor.sensor import Sensor
from federation.protocol.asset import Asset, Relation
from federation.protocol.incident import Incident
from federation.protocol.label import Label
from models.bundle import Bundle
from models.inference import Classifier
from models.normal.exchanges import Exchanges
from runtime.detection_settings import DetectionSettings, Network
from runtime.supervision import Supervision

if TYPE_CHECKING:
    from edge_agent.evidence.recorder import EvidenceRecorder

log = logging.getLogger(__name__)

_QUIET_PACKETS_PER_SECOND = 200
_REST_SECONDS = 0.4
_MOST_UNCOLLECTED = 50_000  # operations, or 10 MB. They are collected five times a second


@dataclass(frozen=True, slots=True)
class Readings:
    capturing: bool = True
    clock: float = 0  # seconds of traffic seen: it never steps back, and runs fast on files
    packets: int = 0
    connections: int = 0
    dropped: int = 0
    evicted: int = 0
    faults: int = 0
    forgotten: int = 0
    lost_operations: int = 0  # for want of room, before they could be collected
    flow_table_share: float = 0
    interfaces_down: tuple[str, ...] = ()


class CaptureLoop:
    """A slow disk can hold the loop up. Live capture sets frames aside meanwhile."""

    def __init__(
        self, source: CaptureFiles | LiveCapture, classifier: Classifier, config: AgentConfig
    ) -> None:
        self.readings = Readings()
        self.ended = threading.Event()  # set once the last incidents can be collected
        self._source = source
        self._recorder = _recorder(source, config)
        self._samples = SampleStore(config.samples_dir, config.training.quarantine_hours * 3600)
        self._sensor = Sensor(metering_ports=config.detection.metering.ports)
        self._classifier = classifier
        self._shadow = Shadow()
        self._detector = Detector(classifier, self._samples, config.detection, config.state_dir)
        self._lock = threading.Lock()
        self._incidents: dict[str, Incident] = {}
        self._operations: list[NDArray[Any]] = []
        self._shed_operations = 0
        self._last_batch = time.monotonic(), 0  # when, and after how many packets

    @property
    def bundle(self) -> Bundle:
        return self._classifier.bundle

    @property
    def classifier(self) -> Classifier:
        return self._classifier

    @property
    def problem(self) -> str:
        return self._recorder.problem if self._recorder else ""

    def run(self, supervision: Supervision) -> None:
        """Returns when the files end or the service stops. Connections still open are judged first."""

        def goes_on() -> bool:
            supervision.alive()
            return not supervision.stopping.is_set()

        if isinstance(self._source, CaptureFiles):
            self._source.goes_on = goes_on
        try:
            for batch in self._sensor.read(self._recorder or self._source):
                with self._lock:
                    self._keep(self._detector.examine(batch))
                    self._keep_changes(batch.operations)
                    if len(batch):
                        self._shadow.observe(batch)
                self.readings = self._read(True, batch.clock / SECOND)
                del batch  # or it would stay in memory while the next one fills
                if isinstance(self._source, CaptureFiles):
                    self._wait_for_collection(supervision)
                elif not goes_on():
                    self._source.stop()
                elif not self._source.has_backlog:
                    self._rest_if_quiet(supervision)
            for warning in self._source.warnings if isinstance(self._source, CaptureFiles) else ():
                log.warning("%s", warning)
            log.info("%s", self._sensor.totals())
        finally:
            try:
                with self._lock:
                    self._keep(self._detector.finish())
                self.readings = self._read(False, self.readings.clock)
            finally:
                self.ended.set()

    def collect(self) -> list[Incident]:
        """The incidents that are new or have changed since the last call."""
        with self._lock:
            incidents, self._incidents = self._incidents, {}
        return list(incidents.values())

    def collect_operations(self) -> list[NDArray[Any]]:
        """Those that change something, since the last call."""
        with self._lock:
            operations, self._operations = self._operations, []
        return operations

    def asset_changes(self, most: int) -> tuple[list[Asset], list[Relation]]:
        with self._lock:
            return self._detector.asset_changes(most), self._detector.relation_changes(most)

    def exchanges(self) -> Exchanges:
        with self._lock:
            return self._detector.exchanges()

    def reconfigure(self, settings: DetectionSettings, watched: Sequence[Network]) -> None:
        with self._lock:
            self._detector.reconfigure(settings, watched)

    def meter_census(self) -> tuple[int, int]:
        """All meters, and those that are weakly authenticated."""
        return self._sensor.meter_census()

    def use(self, classifier: Classifier) -> None:
        with self._lock:
            self._detector.use(classifier)
            self._classifier, self._shadow.tally = classifier, None

    def start_trial(self, candidate: Classifier) -> Tally:
        if candidate.bundle.schema != self.bundle.schema:
            raise InputError("the candidate reads other columns than the current model")
        with self._lock:
            return self._shadow.start_trial(self._classifier, candidate, self._samples.recent_attackers())

    def end_trial(self) -> None:
        with self._lock:
            self._shadow.tally = None

    def apply(self, labels: Sequence[Label]) -> None:
        with self._lock:
            for label in labels:
                self._samples.apply(label)
                self._detector.apply(label)
        self.save()

    def labels(self) -> list[Label]:
        with self._lock:
            return self._samples.labels

    @contextmanager
    def samples(self) -> Iterator[SampleStore]:
        """Holds the loop up meanwhile."""
        with self._lock:
            yield self._samples

    def save(self) -> None:
        with self._lock:
            self._samples.save()
            self._detector.save()

    def save_baseline(self) -> None:
        with self._lock:
            self._detector.save()

    def _rest_if_quiet(self, supervision: Supervision) -> None:
        """A batch costs nearly as much with one record as with fifty, so let the kernel gather a few."""
        now, packets = time.monotonic(), self.readings.packets
        (then, before), self._last_batch = self._last_batch, (now, packets)
        if packets - before < _QUIET_PACKETS_PER_SECOND * (now - then):
            supervision.stopping.wait(_REST_SECONDS)

    def _wait_for_collection(self, supervision: Supervision) -> None:
        """A file, unlike a link, can wait."""
        while self._is_full() and not supervision.stopping.wait(0.05):
            supervision.alive()

    def _is_full(self) -> bool:
        return sum(map(len, self._operations)) >= _MOST_UNCOLLECTED

    def _keep_changes(self, operations: NDArray[Any]) -> None:
        changes = operations[is_change(operations)]
        if self._is_full():
            self._shed_operations += len(changes)
        elif len(changes):
            self._operations.append(changes)

    def _keep(self, incidents: list[Incident]) -> None:
        if self._recorder:
            self._recorder.follow(incidents)
        self._incidents.update((incident.id, incident) for incident in incidents)

    def _read(self, capturing: bool, clock: float) -> Readings:
        totals, live = self._sensor.totals(), self._source if isinstance(self._source, LiveCapture) else None
        return Readings(
            capturing=capturing,
            clock=clock,
            packets=totals.read,
            connections=totals.connections,
            dropped=live.kernel_drops if live else 0,
            evicted=totals.evicted,
            faults=totals.faults,
            forgotten=self._detector.evicted,
            lost_operations=totals.lost_operations + self._shed_operations,
            flow_table_share=totals.in_table / MAX_FLOWS,
            interfaces_down=tuple(sorted(live.interfaces_down)) if live else (),
        )


def _recorder(source: CaptureFiles | LiveCapture, config: AgentConfig) -> "EvidenceRecorder | None":
    if not config.capture.evidence_mb:
        return None
    from edge_agent.evidence.recorder import EvidenceRecorder

    return EvidenceRecorder(source, config.state_dir / "evidence", config.capture.evidence_mb)
