"""Runs a bundle with ONNX Runtime, on one thread."""

import os

import numpy as np
from numpy.typing import NDArray

from feature_extractor.errors import InputError
from models.bundle import Bundle
from models.schema import NORMAL, Floats, filled

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library loads

import onnxruntime

ROWS_PER_RUN = 1024  # keeps a small network's activations in cache, and bounds a large one's
FLAG_ABOVE = 0.9  # the probability of any attack
_FATAL_ONLY = 4


def is_flagged(probabilities: Floats) -> NDArray[np.bool_]:
    """Whether the detector takes each record as evidence of an attack."""
    return probabilities[:, NORMAL] < 1 - FLAG_ABOVE


class Classifier:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY
        try:
            # The session borrows these buffers.
            self._weights = [onnxruntime.OrtValue.ortvalue_from_numpy(w) for w in bundle.weights.values()]
            options.add_external_initializers(list(bundle.weights), self._weights)
            self._session = onnxruntime.InferenceSession(
                bundle.graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
            self.probabilities(np.zeros((1, len(bundle.schema.columns)), np.float32))
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise InputError(f"the model's graph cannot be run: {' '.join(str(error).split())}") from error

    def probabilities(self, features: Floats) -> Floats:
        """[rows, classes], from a matrix in the order of `bundle.schema.columns`."""
        result = np.empty((len(features), len(self.bundle.schema.classes)), np.float32)
        for start in range(0, len(features), ROWS_PER_RUN):
            rows = slice(start, start + ROWS_PER_RUN)
            (result[rows],) = self._session.run(None, {"features": filled(features[rows])})
        return result
