"""Records in, incidents out."""

from typing import TYPE_CHECKING

from edge_agent.detection.attacks import Attacks
from feature_extractor.errors import InputError
from feature_extractor.records import COLUMN_INDEX, RecordBatch
from federation.incident import Incident
from models.inference import Classifier
from models.schema import TRAFFIC_CLASSES

if TYPE_CHECKING:
    from edge_agent.samples import SampleStore


class Detector:
    def __init__(self, classifier: Classifier, samples: "SampleStore | None" = None) -> None:
        self.use(classifier)
        self._samples = samples
        self._attacks = Attacks(lambda: self._classifier)
        self._clock = 0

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
        self._classifier = classifier

    def examine(self, batch: RecordBatch) -> list[Incident]:
        """The incidents that are new, or have news."""
        self._clock = batch.clock
        if len(batch):
            probabilities = self._classifier.probabilities(batch.select(self._classifier.bundle.schema.names))
            filed = self._attacks.examine(batch, probabilities)
            if self._samples:
                self._samples.offer(batch, probabilities, filed)
        return self._reports(batch.ends_capture)

    def finish(self) -> list[Incident]:
        """Close whatever is open."""
        return self._reports(True)

    def _reports(self, close_all: bool) -> list[Incident]:
        incidents = self._attacks.docket.reports(self._clock, self._classifier.bundle.version, close_all)
        if self._samples:
            self._samples.note(incidents)
        return incidents
