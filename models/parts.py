"""The small models that a bundle carries beside its network. Rounds train them one by one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from models.schema import Floats

PartKind = Literal["lesson", "normal", "novelty"]
Weights = Mapping[str, Floats]


@dataclass(frozen=True, eq=False)
class Part:
    kind: PartKind
    about: Mapping[str, Any]  # plain JSON. In a fleet the coordinator writes it, and no gateway can change it
    weights: Weights = field(default_factory=dict, repr=False)
    # After an encrypted round these stand in for the weights, until a gateway opens them.
    sealed: bytes = field(default=b"", repr=False)
    fleet_key: str | None = None

    @property
    def bundle_format(self) -> int:
        """The oldest that can hold it. Only the model of normal names a layout, from its second on."""
        return 3 if "layout" in self.about else 2

    def vector(self) -> Floats:
        return flattened(self.weights)

    def with_vector(self, vector: np.ndarray) -> Self:
        return replace(self, weights=shaped_like(self.weights, vector))


def flattened(weights: Weights) -> Floats:
    """Every weight in one array, in the order of their names."""
    return np.concatenate([weights[name].ravel() for name in sorted(weights)])


def shaped_like(weights: Weights, vector: np.ndarray) -> dict[str, Floats]:
    """The inverse of `flattened`."""
    names = sorted(weights)
    ends = np.cumsum([weights[name].size for name in names])
    pieces = np.split(vector.astype(np.float32), ends[:-1])
    return {name: piece.reshape(weights[name].shape) for name, piece in zip(names, pieces, strict=True)}


def shapes_of(weights: Weights) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in weights.items()}
