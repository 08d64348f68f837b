"""Runs any bundle's graph with ONNX Runtime, on one thread."""

import os

import numpy as np
from numpy.typing import NDArray

from feature_extractor.errors import InputError
from models.bundle import Bundle
from models.schema import Floats

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library loads

import onnxruntime

_FATAL_ONLY = 4


class OnnxNetwork:
    def __init__(self, bundle: Bundle) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY
        columns = len(bundle.schema.columns)
        try:
            # The session borrows these buffers.
            self._weights = [onnxruntime.OrtValue.ortvalue_from_numpy(w) for w in bundle.weights.values()]
            options.add_external_initializers(list(bundle.weights), self._weights)
            self._session = onnxruntime.InferenceSession(
                bundle.graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
            self.probabilities(np.zeros((1, columns), np.float32), np.arange(columns))
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise InputError(f"the model's graph cannot be run: {' '.join(str(error).split())}") from error

    def probabilities(self, rows: Floats, places: NDArray[np.intp]) -> Floats:
        """`places` says where each of the schema's columns is in `rows`, which are `filled`."""
        return self._session.run(None, {"features": rows.take(places, axis=1, mode="wrap")})[0]
