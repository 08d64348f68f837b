"""Turns raw columns into a network's inputs: numbers first, then categories one-hot.

`encode` serves training, and `export` writes the same function into the graph.
"""

from abc import ABC, abstractmethod

import numpy as np
from onnx import TensorProto

from models.architecture import Architecture
from models.graph import FEATURES, Graph
from models.schema import Column, Floats, Schema, filled

_BITS_OF_ONE = np.float32(1).view(np.int32)
_BITS_PER_OCTAVE = 1 << 23
_FEWEST_PIECES = 8


def octaves(values: np.ndarray | float) -> Floats:
    """log2(1 + x), exact at powers of two and linear between them.

    That is what a float's bits are when read as an integer, at a seventh of the cost of ONNX Runtime's Log.
    """
    bits = (np.asarray(values, np.float32) + np.float32(1)).view(np.int32)
    return (bits - _BITS_OF_ONE).astype(np.float32) / np.float32(_BITS_PER_OCTAVE)


def _export_bits(graph: Graph) -> str:
    bits = graph.add("BitCast", graph.add("Add", FEATURES, np.float32(1)), to=TensorProto.INT32)
    return graph.add("Cast", bits, to=TensorProto.FLOAT)


def _export_octaves(graph: Graph) -> str:
    above_one = graph.add("Sub", _export_bits(graph), np.float32(_BITS_OF_ONE))
    return graph.add("Mul", above_one, np.float32(1 / _BITS_PER_OCTAVE))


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
        one_hot = graph.add("Cast", graph.add("Equal", repeated, self._categories), to=TensorProto.FLOAT)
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
        self._scales = 1 / octaves(np.array([column.upper for column in _numeric_columns(schema).values()]))

    def export_into(self, graph: Graph, layer: str) -> str:
        if len(self._categorical):
            return super().export_into(graph, layer)
        # Scale and offset move into the layer's weights, once, as the graph loads.
        weight = graph.add("Mul", f"{layer}.weight", self._scales / np.float32(_BITS_PER_OCTAVE))
        offset = graph.add("MatMul", weight, np.full(self._columns, _BITS_OF_ONE, np.float32))
        return graph.add(
            "Gemm", _export_bits(graph), weight, graph.add("Sub", f"{layer}.bias", offset), transB=1
        )

    def _numbers(self, features: Floats) -> Floats:
        return octaves(features.take(self._numeric, axis=1)) * self._scales

    def _export_numbers(self, graph: Graph) -> str:
        return graph.add("MatMul", _export_octaves(graph), self._selection(self._numeric) * self._scales)


class RampEncoder(Encoder):
    """Each input climbs from 0 to 1 while its column, or its logarithm, goes from one edge to the next."""

    def __init__(self, schema: Schema, edges: dict[int, np.ndarray], logarithmic: bool) -> None:
        super().__init__(schema, [index for index, cuts in edges.items() for _ in cuts[1:]])
        self._logarithmic = logarithmic
        self._slopes = np.concatenate([1 / np.diff(cuts) for cuts in edges.values()], dtype=np.float32)
        self._offsets = -self._slopes * np.concatenate(
            [cuts[:-1] for cuts in edges.values()], dtype=np.float32
        )

    def _numbers(self, features: Floats) -> Floats:
        ramps = (octaves(features) if self._logarithmic else features).take(self._numeric, axis=1)
        ramps *= self._slopes
        ramps += self._offsets
        return ramps.clip(0, 1, out=ramps)

    def _export_numbers(self, graph: Graph) -> str:
        values = _export_octaves(graph) if self._logarithmic else FEATURES
        ramps = graph.add("Gemm", values, self._selection(self._numeric) * self._slopes, self._offsets)
        return graph.add("Clip", ramps, np.float32(0), np.float32(1))


def build_encoder(schema: Schema, architecture: Architecture) -> Encoder:
    columns = _numeric_columns(schema)
    match architecture.encoding:
        case "log":
            return LogEncoder(schema)
        case "piecewise":
            edges = {index: _piece_edges(column) for index, column in columns.items()}
            return RampEncoder(schema, edges, logarithmic=True)
        case "minmax":
            edges = {index: np.array(architecture.ranges[index]) for index in columns}
            return RampEncoder(schema, edges, logarithmic=False)


def measured_ranges(features: Floats) -> tuple[tuple[float, float], ...]:
    """Each column's minimum and maximum. A constant column gets a range of one."""
    features = filled(features)
    extremes = zip(features.min(axis=0).tolist(), features.max(axis=0).tolist(), strict=True)
    return tuple((low, high if high > low else low + 1) for low, high in extremes)


def _numeric_columns(schema: Schema) -> dict[int, Column]:
    return {index: column for index, column in enumerate(schema.columns) if not column.vocabulary}


def _piece_edges(column: Column) -> np.ndarray:
    top = float(octaves(column.upper))
    return np.linspace(0, top, (column.pieces or max(_FEWEST_PIECES, round(top))) + 1)
