"""Runs the appliance's own kind of network, ReLU layers over logarithms, from its weights alone.

ONNX Runtime would cost the sensor 32 MB, and cannot skip the many columns that are zero on a quiet site.
"""

import numpy as np
from numpy.typing import NDArray

from feature_extractor.errors import InputError
from models.bundle import Bundle
from models.parts import shapes_of
from models.schema import Floats, octaves


def is_lean(bundle: Bundle) -> bool:
    architecture, has_categories = bundle.architecture, any(each.vocabulary for each in bundle.schema.columns)
    return architecture.name != "transformer" and architecture.encoding == "log" and not has_categories


class LeanNetwork:
    def __init__(self, bundle: Bundle) -> None:
        schema, arrays = bundle.schema, bundle.weights
        sizes = len(schema.columns), *bundle.architecture.widths, len(schema.classes)
        layers = [(f"layers.{depth}.weight", f"layers.{depth}.bias") for depth in range(len(sizes) - 1)]
        shapes: dict[str, tuple[int, ...]] = {}
        for depth, (weight, bias) in enumerate(layers):
            shapes |= {weight: (sizes[depth + 1], sizes[depth]), bias: (sizes[depth + 1],)}
        if shapes != shapes_of(arrays):
            raise InputError("the model's weights do not fit its architecture")
        first, *self._weights = (arrays[weight] for weight, _ in layers)
        scales = octaves(np.array([column.upper for column in schema.columns]))
        self._weights_by_column = np.ascontiguousarray((first / scales).T)
        # relu(x + b) is max(x, -b) + b. Passing the last b on to the next layer saves a pass over the rows.
        self._floors, self._bias = [], arrays[layers[0][1]][:, None]
        for weight, bias in layers[1:]:
            self._floors.append(-self._bias)
            self._bias = arrays[weight] @ self._bias + arrays[bias][:, None]

    def probabilities(self, rows: Floats, places: NDArray[np.intp]) -> Floats:
        """`places` says where each of the schema's columns is in `rows`, which are `filled`."""
        means = np.full(len(rows), 1 / len(rows), np.float32) @ rows  # three times as fast as `any`
        in_use = np.flatnonzero(means[places])
        inputs = octaves(rows.take(places[in_use], axis=1, mode="wrap"))  # none wraps, but it is faster
        # From here on a record is a column, since numpy is slow along short rows.
        values = self._weights_by_column[in_use].T @ inputs.T
        for floor, weight in zip(self._floors, self._weights, strict=True):
            values = weight @ np.maximum(values, floor, out=values)
        values += self._bias
        values = np.exp(values - values.max(axis=0))
        return (values / values.sum(axis=0)).T
