"""Turns raw columns into a network's inputs: numbers first, then categories one-hot.

`encode` serves training, and `export` writes the same function into the graph.
"""

from abc import ABC, abstractmethod

import numpy as np

from models.architecture import Architecture
from models.schema import BITS_OF_ONE, BITS_PER_OCTAVE, Column, Floats, Schema, filled, octaves
from models.training.onnx_graph import FEATURES, FLOAT, INT32, Graph

_FEWEST_PIECES = 8


def _export_bits(graph: Graph) -> str:
    bits = graph.add("BitCast", graph.add("Add", FEATURES, np.float32(1)), to=INT32)
    return graph.add("Cast", bits, to=FLOAT)


def _export_octaves(graph: Graph) -> str:
    above_one = graph.add("Sub", _export_bits(graph), np.float32(BITS_OF_ONE))
    return graph.add("Mul", above_one, np.float32(1 / BITS_PER_OCTAVE))


class Encoder(ABC):
    def __init__(self, schema: Schema, numeric_sources: list[int]) -> None:
        self._columns = len(schema.columns)
        self._numeric = np.array(numeric_sources, np.int64)
        sizes = [len(column.vocabulary) for column in schema.columns]
        self._categorical = np.repeat(np.arange(self._columns), sizes)
        self._categories = np.concatenate([np.arange(size, dtype=np.float32) for size in sizes])
        self.sources = np.concatenate([self._numeric, self._categorical])  # each input's column

    def encode(self, features: Floats) -> Floats:
        features = filled(features)
        one_hot = features.take(self._categorical, axis=1) == self._categories
        return np.concatenate([self._numbers(features), one_hot], axis=1, dtype=np.float32)

    def export(self, graph: Graph) -> str:
        numbers = self._export_numbers(graph)
        if not len(self._categorical):
            return numbers
        repeated = graph.add("MatMul", FEATURES, self._selection(self._categorical))
        one_hot = graph.add("Cast", graph.add("Equal", repeated, self._categories), to=FLOAT)
        return graph.add("Concat", numbers, one_hot, axis=1)

    def export_into(self, graph: Graph, layer: str) -> str:
        """The encoding, followed by the linear layer of that name."""
        return graph.linear(self.export(graph), layer)

    def _selection(self, sources: np.ndarray) -> Floats:
        """A matrix that picks columns: ONNX Runtime multiplies far faster than it gathers single values."""
        return np.eye(self._columns, dtype=np.float32)[:, sources]

    @abstractmethod
    def _numbers(self, features: Floats) -> Floats: ...

    @abstractmethod
    def _export_numbers(self, graph: Graph) -> str: ...


class LogEncoder(Encoder):
    """One input per number, 0 at zero and 1 at the column's `upper`."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema, list(_numeric_columns(schema)))
        uppers = np.array([column.upper for column in _numeric_columns(schema).values()])
        self._scales: Floats = np.reciprocal(octaves(uppers))

    def export_into(self, graph: Graph, layer: str) -> str:
        if len(self._categorical):
            return super().export_into(graph, layer)
        # Scale and offset move into the layer's weights, once, as the graph loads.
        weight = graph.add("Mul", f"{layer}.weight", self._scales / np.float32(BITS_PER_OCTAVE))
        offset = graph.add("MatMul", weight, np.full(self._columns, BITS_OF_ONE, np.float32))
        return graph.add(
            "Gemm", _export_bits(graph), weight, graph.add("Sub", f"{layer}.bias", offset), transB=1
        )

    def _numbers(self, features: Floats) -> Floats:
        return octaves(features.take(self._numeric, axis=1)) * self._scales

    def _export_numbers(self, graph: Graph) -> str:
        return graph.add("MatMul", _export_octaves(graph), self._selection(self._numeric) * self._scales)


class MinMaxEncoder(Encoder):
    """Liang et al.: one input per number, 0 at the training data's minimum and 1 at its maximum."""

    def __init__(self, schema: Schema, ranges: tuple[tuple[float, float], ...]) -> None:
        super().__init__(schema, list(_numeric_columns(schema)))
        low, high = np.array(ranges, np.float32)[self._numeric].T
        self._slopes, self._offsets = 1 / (high - low), -low / (high - low)

    def _numbers(self, features: Floats) -> Floats:
        return (features.take(self._numeric, axis=1) * self._slopes + self._offsets).clip(0, 1)

    def _export_numbers(self, graph: Graph) -> str:
        scaled = graph.add("Gemm", FEATURES, self._selection(self._numeric) * self._slopes, self._offsets)
        return _export_clip(graph, scaled)


class PiecewiseEncoder(Encoder):
    """Cuts each number's logarithm into equal pieces, with one input per piece.

    An input climbs to 1 across its own piece and sinks across the next, to a small plateau. The peak lets a
    network learn one narrow range without disturbing the others; the plateau keeps "larger than" easy.
    """

    def __init__(self, schema: Schema) -> None:
        columns = _numeric_columns(schema)
        tops = octaves(np.array([column.upper for column in columns.values()]))
        pieces = np.array(
            [
                c.pieces or max(_FEWEST_PIECES, round(top))
                for c, top in zip(columns.values(), tops, strict=True)
            ]
        )
        super().__init__(schema, np.repeat(list(columns), pieces).tolist())
        self._slopes = np.repeat(pieces / tops, pieces).astype(np.float32)
        self._offsets = -np.concatenate([np.arange(count, dtype=np.float32) for count in pieces])
        self._sinks = np.repeat(1 - pieces**-0.5, pieces).astype(np.float32)
        self._sinks[pieces.cumsum() - 1] = 0  # a column's last piece has no next

    def _numbers(self, features: Floats) -> Floats:
        position = octaves(features).take(self._numeric, axis=1) * self._slopes + self._offsets
        return position.clip(0, 1) - (position - 1).clip(0, 1) * self._sinks

    def _export_numbers(self, graph: Graph) -> str:
        selection = self._selection(self._numeric) * self._slopes
        position = graph.add("Gemm", _export_octaves(graph), selection, self._offsets)
        beyond = _export_clip(graph, graph.add("Sub", position, np.float32(1)))
        return graph.add("Sub", _export_clip(graph, position), graph.add("Mul", beyond, self._sinks))


def _export_clip(graph: Graph, values: str) -> str:
    return graph.add("Clip", values, np.float32(0), np.float32(1))


def build_encoder(schema: Schema, architecture: Architecture) -> Encoder:
    match architecture.encoding:
        case "log":
            return LogEncoder(schema)
        case "piecewise":
            return PiecewiseEncoder(schema)
        case "minmax":
            return MinMaxEncoder(schema, architecture.ranges)


def measured_ranges(features: Floats) -> tuple[tuple[float, float], ...]:
    """Each column's minimum and maximum. A constant column gets a range of one."""
    features = filled(features)
    extremes = zip(features.min(axis=0).tolist(), features.max(axis=0).tolist(), strict=True)
    return tuple((low, high if high > low else low + 1) for low, high in extremes)


def _numeric_columns(schema: Schema) -> dict[int, Column]:
    return {index: column for index, column in enumerate(schema.columns) if not column.vocabulary}
