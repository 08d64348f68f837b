"""Teaches a bundle the lessons in labelled captures, on one machine: `meterwatch train --from`."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from feature_extractor.capture.files import CaptureFiles
from feature_extractor.records.addresses import address_text
from feature_extractor.sensor import Sensor
from federation.learning.labelled_rows import (
    FEWEST_RECORDS,
    Labelled,
    by_class_and_service,
    has_learned,
    main_services,
)
from federation.learning.teaching import refine, teach
from models.bundle import Bundle
from models.inference import Classifier
from models.labelled_captures.ground_truth import Truth
from models.labelled_captures.manifest import LabelledCapture
from models.labelled_captures.samples import ROWS_PER_CLASS
from models.lessons import MOST_LESSONS, Lesson, LessonDetector, Mask
from models.parts import Part
from models.pretrained import reference_samples, validation_samples
from models.samples import Samples
from models.schema import FLAG_ABOVE, NORMAL, is_flagged
from models.scores import answers
from models.services import services_of
from models.training.settings import TrainingSettings

_FEWEST_FALSE_ALARMS = 3  # on one service: fewer flagged records make no incident
_MOST_FLAGGED = 0.001  # of the normal rows at hand, by one lesson: the default of a fleet's roll-out


class Course:
    """`bundle` gains a lesson for what it gets wrong, unless that would cost something that it gets right."""

    def __init__(
        self,
        bundle: Bundle,
        captures: Sequence[tuple[LabelledCapture, Samples]],
        settings: TrainingSettings,
        seed: int,
    ) -> None:
        self.bundle, self._settings, self._random = bundle, settings, np.random.default_rng(seed)
        self._captures = captures
        self.rows = Samples.concatenate([Samples.empty(bundle.schema), *(rows for _, rows in self._captures)])
        self._normal = self.rows[self.rows.labels == NORMAL]
        self._known = Samples.concatenate([self.rows, validation_samples(), reference_samples()])

    def run(self) -> Iterator[str]:
        """Yields a line on each attack, and on each false alarm."""
        for capture, rows in self._captures:
            for name, group in by_class_and_service(rows[rows.labels != NORMAL]).items():
                lesson = Lesson(group.traffic_class, capture.path.name, main_services(group.samples))
                yield f"{lesson.title}, {name}: {self._learn(lesson, group)}"
        for name, group in by_class_and_service(self._false_alarms(self._normal)).items():
            if len(group.samples) >= _FEWEST_FALSE_ALARMS:
                lesson = Lesson("normal", "captures of normal traffic", main_services(group.samples))
                yield f"{name}: {self._learn(lesson, group)}"
        # What is left looks too much like an attack to be excused for every host.
        for capture, rows in self._captures:
            if len(self._false_alarms(rows)) >= _FEWEST_FALSE_ALARMS:
                yield from self._excuse_hosts(capture)

    def _false_alarms(self, rows: Samples) -> Samples:
        return rows[(rows.labels == NORMAL) & _flagged(self.bundle, rows)]

    def _excuse_hosts(self, capture: LabelledCapture) -> Iterator[str]:
        for address, rows in _false_alarms_by_source(self.bundle, capture).items():
            if len(rows) >= _FEWEST_FALSE_ALARMS:
                lesson = Lesson("normal", capture.path.name, main_services(rows), source=address)
                group = Labelled("normal", rows, partial(_is_source, address))
                yield f"{lesson.title}, normal {lesson.scope}: {self._learn(lesson, group)}"

    def _learn(self, lesson: Lesson, group: Labelled) -> str:
        classifier = Classifier(self.bundle)
        records, before = group.measure(classifier)
        if has_learned(group.traffic_class, records, before):
            return f"known already ({before:,} of {records:,} records)"
        if not lesson.is_excuse and records < FEWEST_RECORDS:
            return f"not learned: a lesson needs {FEWEST_RECORDS} records"
        if len(self.bundle.parts) >= MOST_LESSONS:
            return f"not learned: a bundle holds {MOST_LESSONS} lessons at most"
        part = self._trained(lesson, group.samples[group.to_teach(classifier)])
        name = hashlib.sha256(part.vector().tobytes()).hexdigest()[:24]
        taught = replace(self.bundle, parts={**self.bundle.parts, name: part})
        if harm := self._harm(taught):
            return f"not learned: {harm}"
        _, after = group.measure(Classifier(taught))
        if after <= before:
            return "not learned: it cannot be told from the other rows"
        self.bundle = taught
        return f"learned ({after:,} of {records:,} records, from {before:,})"

    def _trained(self, lesson: Lesson, rows: Samples) -> Part:
        part = teach(lesson, rows, self._normal, self._settings, self._random)
        if lesson.is_excuse:
            return part
        in_scope = self._normal[lesson.covers(self._normal.services)]
        false_alarms = in_scope[LessonDetector(part, rows.schema).confidence(in_scope.features) > FLAG_ABOVE]
        return refine(part, false_alarms, self._settings, self._random) if len(false_alarms) else part

    def _harm(self, taught: Bundle) -> str | None:
        before, after = _flagged(self.bundle, self._known), _flagged(taught, self._known)
        is_normal = self._known.labels == NORMAL
        if hidden := int((before & ~after & ~is_normal).sum()):
            return f"it would hide {hidden:,} records of known attacks"
        if (flagged := int((after & ~before & is_normal).sum())) > _MOST_FLAGGED * is_normal.sum():
            return f"it would flag {flagged:,} normal records"
        return None


def _flagged(bundle: Bundle, rows: Samples) -> Mask:
    return is_flagged(answers(bundle, rows))


def _is_source(source: str, _end: str, address: str) -> Mask:
    return np.array(address == source)


def _false_alarms_by_source(bundle: Bundle, capture: LabelledCapture) -> dict[str, Samples]:
    """Samples hold no addresses, so the capture is read again."""
    classifier, truth, found = Classifier(bundle), Truth(capture), dict[str, Samples]()
    for batch in Sensor().read(CaptureFiles([capture.path])):
        wrong = batch[classifier.judge(batch).flagged & (truth.of(batch)[0] == NORMAL)]
        services = services_of(wrong.connections)
        rows = Samples(
            bundle.schema, wrong.select(bundle.schema.names), np.zeros(len(wrong)), services=services
        )
        sources = np.array(list(map(address_text, wrong.connections["src"].tolist())))
        for source in dict.fromkeys(sources.tolist()):
            if source in found or len(found) < MOST_LESSONS:
                earlier = found.get(source, rows[:0])
                found[source] = Samples.concatenate([earlier, rows[sources == source]])[:ROWS_PER_CLASS]
    return found
