"""Runs a bundle: its network, and then its parts."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from feature_extractor.columns import COLUMNS
from feature_extractor.errors import InputError
from feature_extractor.records.addresses import address_words
from models.bundle import Bundle
from models.lean_network import LeanNetwork, is_lean
from models.lessons import LessonDetector, Mask, Traffic, Verdicts, apply_lessons
from models.schema import FLAG_ABOVE, Floats, filled, is_flagged
from models.services import services_of

if TYPE_CHECKING:
    from feature_extractor.records.batch import RecordBatch
    from models.novelty import Novelty
    from models.onnx_network import OnnxNetwork

ROWS_PER_RUN = 1024  # keeps a small network's activations in cache, and bounds a large one's

__all__ = ["FLAG_ABOVE", "Classifier", "is_flagged", "traffic_of"]


def traffic_of(features: Floats, connections: NDArray[Any]) -> Traffic:
    def has_host(end: str, address: str) -> Mask:
        high, low = address_words(address)
        return (connections[end]["high"] == high) & (connections[end]["low"] == low)

    return Traffic(features, services_of(connections), has_host)


class Classifier:
    def __init__(self, bundle: Bundle, gateway: str | None = None) -> None:
        """With the name of a `gateway`, the excuses that were given at other gateways do not apply."""
        self.bundle, self.gateway, self.names = bundle, gateway, bundle.schema.names
        detectors = (LessonDetector(part, bundle.schema) for part in bundle.parts_of("lesson").values())
        self.lessons = [
            detector
            for detector in detectors
            if not detector.lesson.draft and (gateway is None or detector.lesson.gateway in ("", gateway))
        ]
        self._novelties, self._network = _novelties_of(bundle), _network_of(bundle)

    @cached_property
    def places_in_record(self) -> NDArray[np.intp]:
        """Where each of the model's columns is among the sensor's."""
        return np.array([COLUMNS.index(name) for name in self.names])

    def judge(self, batch: "RecordBatch") -> Verdicts:
        probabilities = self._run(batch.features, self.places_in_record)
        if not (self.lessons or self._novelties):
            return Verdicts.untaught(probabilities)
        return self._apply_parts(traffic_of(batch.select(self.names), batch.connections), probabilities)

    def judge_traffic(self, traffic: Traffic) -> Verdicts:
        return self._apply_parts(traffic, self.probabilities(traffic.features))

    def probabilities(self, features: Floats) -> Floats:
        """Of the network alone: [rows, classes], from a matrix in the order of `bundle.schema.columns`."""
        return self._run(filled(features), np.arange(len(self.names)))

    def _run(self, features: Floats, places: NDArray[np.intp]) -> Floats:
        result = np.empty((len(features), len(self.bundle.schema.classes)), np.float32)
        for start in range(0, len(features), ROWS_PER_RUN):
            rows = slice(start, start + ROWS_PER_RUN)
            result[rows] = self._network.probabilities(features[rows], places)
        return result

    def _apply_parts(self, traffic: Traffic, probabilities: Floats) -> Verdicts:
        for novelty in self._novelties:
            novelty.overrule(traffic.features, probabilities)
        return apply_lessons(self.lessons, traffic, probabilities)


def _novelties_of(bundle: Bundle) -> list["Novelty"]:
    if not (parts := bundle.parts_of("novelty")):
        return []
    from models.novelty import Novelty

    return [Novelty(part, bundle.schema) for part in parts.values()]


def _network_of(bundle: Bundle) -> "LeanNetwork | OnnxNetwork":
    if is_lean(bundle):
        return LeanNetwork(bundle)
    try:
        from models.onnx_network import OnnxNetwork
    except ImportError as error:
        raise InputError(f"a {bundle.architecture.name} model needs the package onnxruntime") from error
    return OnnxNetwork(bundle)
