"""The shapes of the networks, as plain data that a bundle can carry."""

from dataclasses import dataclass
from typing import Any, Literal, Self

ModelName = Literal["compact", "lean", "dnn", "transformer"]
Encoding = Literal["piecewise", "log", "minmax"]


@dataclass(frozen=True, slots=True)
class Architecture:
    name: ModelName
    encoding: Encoding
    widths: tuple[int, ...]  # the hidden layers; for the Transformer, those of its classifier
    dropout: float = 0.0
    heads: int = 4
    tokens: int = 4  # the Transformer's sequence length: Zhou and Wang's time step. At most one per column.
    ranges: tuple[tuple[float, float], ...] = ()  # each column's extremes in the training data, for `minmax`

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`, after a trip through JSON."""
        ranges = tuple((low, high) for low, high in fields["ranges"])
        return cls(**{**fields, "widths": tuple(fields["widths"]), "ranges": ranges})


COMPACT = Architecture("compact", "piecewise", (64, 64))
LEAN = Architecture("lean", "log", (48, 24))
DNN = Architecture("dnn", "minmax", (256, 512, 256), dropout=0.4)
TRANSFORMER = Architecture("transformer", "piecewise", (64,), dropout=0.2)

ARCHITECTURES = {architecture.name: architecture for architecture in (COMPACT, LEAN, DNN, TRANSFORMER)}
