"""What operators have taught: for each label, one small detector beside the network, which never changes.

A lesson of an attack can only flag records that the network has let pass. A lesson of a false positive, an
excuse, clears records, and only inside its scope. So no lesson wears away another, and removing one is exact.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from feature_extractor.errors import InputError
from feature_extractor.records.addresses import address_words
from models.parts import Part, shapes_of
from models.schema import NORMAL, TRAFFIC_CLASSES, Floats, Schema, filled, is_flagged
from models.services import Services, service_name

HIDDEN_UNITS = 12
MOST_LESSONS = 256  # in one bundle: a megabyte
NO_LESSON = -1

Mask = NDArray[np.bool_]
HostTest = Callable[[Literal["src", "dst"], str], Mask]  # which records have this address at this end


@dataclass(frozen=True, slots=True)
class Lesson:
    """A lesson's `Part.about`. A field of its scope that is empty sets no limit."""

    traffic_class: str  # "normal" for an excuse
    title: str = ""  # where it came from, such as "label 12"
    services: tuple[int, ...] = ()
    gateway: str = ""
    source: str = ""
    target: str = ""
    draft: bool = False  # the fleet still trains it, and it judges nothing

    @classmethod
    def of(cls, about: Mapping[str, Any]) -> Self:
        return cls(**{**about, "services": tuple(map(int, about.get("services", ())))})

    @property
    def is_excuse(self) -> bool:
        return self.traffic_class == TRAFFIC_CLASSES[NORMAL]

    @property
    def scope(self) -> str:
        """In an operator's words."""
        limits = [
            self.source and f"from {self.source}",
            self.target and f"to {self.target}",
            f"on {' or '.join(map(service_name, self.services)) or 'any service'}",
            f"at {self.gateway or 'every gateway'}",
        ]
        return " ".join(filter(None, limits))

    def covers(self, services: Services) -> Mask:
        covered = np.full(len(services), not self.services)
        for service in self.services:  # for so few, np.isin is slower
            covered |= services == service
        return covered

    def untrained(self, schema: Schema) -> Part:
        columns = len(schema.columns)
        shapes = {
            "centre": (columns,),  # subtracted from the inputs: the middle of what was taught
            "layers.0.weight": (HIDDEN_UNITS, columns),
            "layers.0.bias": (HIDDEN_UNITS,),
            "layers.1.weight": (1, HIDDEN_UNITS),
            "layers.1.bias": (1,),
        }
        weights = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        return Part("lesson", asdict(self), weights)


def log_ranges(schema: Schema) -> Floats:
    """What the logarithm of each column is divided by, to give a detector's input."""
    return np.log1p([column.upper for column in schema.columns], dtype=np.float32)


class LessonDetector:
    def __init__(self, part: Part, schema: Schema) -> None:
        try:
            self.lesson = lesson = Lesson.of(part.about)
            self.class_number = schema.classes.index(lesson.traffic_class)
            for address in filter(None, (lesson.source, lesson.target)):
                address_words(address)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError("one of the model's lessons is damaged") from error
        if shapes_of(part.weights) != shapes_of(lesson.untrained(schema).weights):
            raise InputError(f"the lesson of {lesson.title} does not fit the model's columns")
        self._weights, self._ranges = part.weights, log_ranges(schema)

    def confidence(self, features: Floats) -> Floats:
        """The probability that each row is what was taught."""
        weights = self._weights
        inputs = np.log1p(filled(features)) / self._ranges - weights["centre"]
        hidden = np.maximum(inputs @ weights["layers.0.weight"].T + weights["layers.0.bias"], 0)
        logits = hidden @ weights["layers.1.weight"][0] + weights["layers.1.bias"]
        return (1 + np.tanh(logits / 2)) / 2  # the logistic function, in a form that cannot overflow


class Traffic(NamedTuple):
    """Records to judge. Without `has_host`, no excuse that names an address applies."""

    features: Floats
    services: Services
    has_host: HostTest | None = None


class Verdicts(NamedTuple):
    probabilities: Floats  # [rows, classes]
    lessons: NDArray[np.intp]  # which of `Classifier.lessons` flagged it, or NO_LESSON

    @classmethod
    def untaught(cls, probabilities: Floats) -> Self:
        return cls(probabilities, np.full(len(probabilities), NO_LESSON))

    @property
    def flagged(self) -> Mask:
        return is_flagged(self.probabilities)

    @property
    def taught(self) -> Mask:
        return self.lessons != NO_LESSON


def apply_lessons(detectors: list[LessonDetector], traffic: Traffic, probabilities: Floats) -> Verdicts:
    """Changes the network's `probabilities` in place. Excuses come last, as they hold for lessons too."""
    verdicts = Verdicts.untaught(probabilities)
    present = set(traffic.services.tolist()) if detectors else set()
    relevant = [
        (number, detector)
        for number, detector in enumerate(detectors)
        if not detector.lesson.services or not present.isdisjoint(detector.lesson.services)
    ]
    for number, detector in relevant:
        if not detector.lesson.is_excuse:
            _flag(detector, number, traffic, verdicts)
    for _, detector in relevant:
        if detector.lesson.is_excuse:
            _excuse(detector, traffic, verdicts)
    return verdicts


def _flag(detector: LessonDetector, number: int, traffic: Traffic, verdicts: Verdicts) -> None:
    # What is flagged already keeps its class, or a lesson could pass a root shell off as a flood.
    rows = np.flatnonzero(~verdicts.flagged & detector.lesson.covers(traffic.services))
    confidence = detector.confidence(traffic.features[rows])
    hits = is_flagged(1 - confidence[:, None])
    if hits.any():
        rows, confidence, probabilities = rows[hits], confidence[hits], verdicts.probabilities
        probabilities[rows], verdicts.lessons[rows] = 0, number
        probabilities[rows, NORMAL], probabilities[rows, detector.class_number] = 1 - confidence, confidence


def _excuse(detector: LessonDetector, traffic: Traffic, verdicts: Verdicts) -> None:
    lesson, in_scope = detector.lesson, verdicts.flagged
    if not in_scope.any() or (traffic.has_host is None and (lesson.source or lesson.target)):
        return
    in_scope &= lesson.covers(traffic.services)
    if traffic.has_host and lesson.source:
        in_scope &= traffic.has_host("src", lesson.source)
    if traffic.has_host and lesson.target:
        in_scope &= traffic.has_host("dst", lesson.target)
    rows = np.flatnonzero(in_scope)
    cleared = rows[detector.confidence(traffic.features[rows]) > 0.5]
    verdicts.probabilities[cleared] = np.arange(verdicts.probabilities.shape[1]) == NORMAL
    verdicts.lessons[cleared] = NO_LESSON
