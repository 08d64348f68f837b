"""Shows each batch of records to the four judges, and gives out their incidents."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edge_agent.detection.attacks import Attacks
from edge_agent.detection.baseline.site import Baseline
from edge_agent.detection.grid.checks import GridChecks
from edge_agent.detection.joining import Joiner
from edge_agent.detection.metering.checks import MeteringChecks
from edge_agent.detection.open_cases import OpenCases
from edge_agent.detection.site_age import HOUR, SiteAge
from feature_extractor.errors import InputError
from feature_extractor.records.batch import COLUMN_INDEX, RecordBatch
from federation.protocol.asset import Asset, Relation
from federation.protocol.incident import Incident
from federation.protocol.label import Label
from models.inference import Classifier
from models.normal.exchanges import Exchanges
from models.normal.model import NormalModel
from models.schema import TRAFFIC_CLASSES
from runtime.detection_settings import DetectionSettings, Network

if TYPE_CHECKING:
    from edge_agent.detection.site_state import SiteState
    from edge_agent.learning.samples import SampleStore

_DEFAULTS = DetectionSettings()
_WATCHED_BEFORE_TRAINING = 6 * HOUR


class Detector:
    """With a `state_dir`, what it learns of the site survives a restart."""

    def __init__(
        self,
        classifier: Classifier,
        samples: "SampleStore | None" = None,
        settings: DetectionSettings = _DEFAULTS,
        state_dir: Path | None = None,
    ) -> None:
        self._samples = samples
        self._age = age = SiteAge(settings.learning_hours * HOUR)
        self._attacks = Attacks()
        self._baseline, self._metering = Baseline(settings, age), MeteringChecks(settings.metering, age)
        self._grid = GridChecks(settings, age)
        self._joiner = Joiner()
        self.use(classifier)
        self._state = state_dir and self._stored_in(state_dir)

    def _stored_in(self, folder: Path) -> "SiteState":
        from edge_agent.detection.site_state import SiteState, Stored

        others: dict[str, Stored] = {
            "clients": self._metering.clients,
            "waves": self._grid.habits,
            "joined": self._joiner,
        }
        return SiteState(folder, self._age, self._baseline, others)

    def use(self, classifier: Classifier) -> None:
        """Swap the model. One that cannot run on packets is refused, and the old one stays."""
        schema = classifier.bundle.schema
        if unknown := [name for name in schema.names if name not in COLUMN_INDEX]:
            raise InputError(
                f"this {schema.name} model needs columns that the sensor lacks: {', '.join(unknown[:3])}"
                + (", ..." if len(unknown) > 3 else "")
            )
        if schema.classes != TRAFFIC_CLASSES:
            raise InputError(f"this model's classes are not {', '.join(TRAFFIC_CLASSES)}")
        self._baseline.fleet.model = NormalModel.of(classifier.bundle)
        self._classifier = classifier

    def reconfigure(self, settings: DetectionSettings, watched: Sequence[Network] = ()) -> None:
        """Keeps what was learned, and what is open. `watched` adds to the watch-list file."""
        self._baseline.configure(settings, watched)
        self._metering.reconfigure(settings.metering)
        self._grid.reconfigure(settings)
        self._age.learning_seconds = settings.learning_hours * HOUR

    def examine(self, batch: RecordBatch) -> list[Incident]:
        """The incidents that are new, or have news."""
        verdicts = self._classifier.judge(batch)
        filed = self._attacks.examine(batch, verdicts, self._classifier)
        if self._samples and len(batch):
            self._samples.offer(batch, verdicts.probabilities, filed)
        flagged = verdicts.flagged & ~verdicts.taught  # a lesson must not be able to blind the other judges
        # One batch may span the end of the learning period, by when the baseline must know the attackers.
        attacks = self._reports_of([self._attacks.open_cases], batch.clock, batch.ends_capture)
        for step in self._age.steps(batch):
            self._baseline.examine(step, flagged[: len(step)])
            flagged = flagged[len(step) :]
            if len(step.operations) or len(step.anomalies):
                self._metering.examine(step.operations, step.anomalies)
            self._grid.examine(step.operations)
        return self._reports(attacks, batch.ends_capture)

    def finish(self) -> list[Incident]:
        """Close whatever is open."""
        return self._reports(self._reports_of([self._attacks.open_cases], self._age.clock, True), True)

    def apply(self, label: Label) -> None:
        """What an incident judged harmless was about becomes part of the site's normal life."""
        if not label.incident_id:
            return
        is_harmless = label.traffic_class == "normal" and not label.withdrawn
        for part_id in self._joiner.settle(label.incident_id):
            self._baseline.apply(replace(label, incident_id=part_id))
            self._grid.habits.judge(part_id, is_harmless)
            if is_harmless:
                self._metering.clients.acquit(part_id)
            elif label.traffic_class == "normal":
                self._metering.clients.retract(part_id)

    def exchanges(self) -> Exchanges:
        """The site's ordinary relations without addresses, to train the fleet's model on."""
        exchanges = self._baseline.fleet.exchanges()
        is_ready = self._age.seconds >= min(_WATCHED_BEFORE_TRAINING, self._age.learning_seconds)
        return exchanges if is_ready else exchanges[:0]

    def assets(self) -> list[Asset]:
        return self._baseline.assets.all()

    def relations(self) -> list[Relation]:
        return self._baseline.assets.relations()

    def asset_changes(self, most: int) -> list[Asset]:
        """Those that have changed since they were last taken. After a start, that is all of them."""
        return self._baseline.assets.changes(most)

    def relation_changes(self, most: int) -> list[Relation]:
        return self._baseline.assets.relation_changes(most)

    @property
    def evicted(self) -> int:
        """Hosts and relations that the baseline has forgotten to make room."""
        return self._baseline.tables.evicted

    @property
    def damaged_files(self) -> list[str]:
        """Those that were set aside at the start."""
        return self._state.damaged if self._state else []

    def save(self) -> None:
        if self._state:
            self._state.save()

    def _reports_of(self, judges: list[OpenCases[Any]], clock: int, close_all: bool) -> list[Incident]:
        version = self._classifier.bundle.version
        incidents = [incident for cases in judges for incident in cases.reports(clock, version, close_all)]
        self._baseline.note_attacks(incidents)
        return incidents

    def _reports(self, attacks: list[Incident], close_all: bool) -> list[Incident]:
        if close_all:
            self._grid.end_capture()
        clock, version = self._age.clock, self._classifier.bundle.version
        by_rules = self._reports_of([self._metering.open_cases, self._grid.open_cases], clock, close_all)
        stories = self._baseline.reports(version, close_all)
        incidents = self._joiner.join(attacks + by_rules + stories, clock, close_all)
        if self._samples:
            self._samples.note(incidents)
        return incidents
