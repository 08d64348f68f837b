"""A data set's second model: how unlike normal traffic a row is. It finds attacks that training never saw.

It is a masked autoencoder (Germain et al., 2015). Each column is cut into bins, the network tells each
column's bin from the columns before it, and a row's surprise is its negative log-likelihood.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from feature_extractor.errors import InputError
from models.parts import Part, shapes_of
from models.schema import NORMAL, Floats, Schema, filled, octaves

PART = "novelty"
HIDDEN_UNITS = 32
LARGEST_LOGIT = 25  # keeps exponentials finite
# So many of the network's pieces of a column make one bin. With a bin for each piece, normal rows that were
# held out of NSL-KDD's training file were too surprising: docs/results.md has the figures.
PIECES_PER_BIN = 5
_FEWEST_PIECES = 8
_ROWS_PER_BLOCK = 2048


@dataclass(frozen=True, eq=False)
class Layout:
    """A hidden unit reads the first columns and predicts the rest, so one matrix holds both layers."""

    schema: Schema
    pieces_per_bin: int
    sizes: NDArray[np.int64]  # each column's bins
    members: Floats  # [bins, columns]: 1 where the bin is the column's
    reads: Floats  # [hidden units, bins]: 1 where the unit reads the bin, and 0 where it predicts it

    @classmethod
    def of(cls, schema: Schema, pieces_per_bin: int = PIECES_PER_BIN) -> Self:
        columns = schema.columns
        # A number has a bin for zero, some for its logarithm, and one for what lies above.
        within = [max(round(c.pieces / pieces_per_bin), 1) if c.pieces else _FEWEST_PIECES for c in columns]
        sizes = np.array([len(c.vocabulary) or 2 + bins for c, bins in zip(columns, within, strict=True)])
        column_of_bin = np.repeat(np.arange(len(columns)), sizes)
        place = np.argsort([not column.vocabulary for column in columns], kind="stable").argsort()
        # Categories come first, and most units read little more: protocol and service decide the most.
        last_read = (np.linspace(0, 1, HIDDEN_UNITS) ** 1.5 * (len(columns) - 2)).astype(int)
        reads = place[column_of_bin] <= last_read[:, None]
        members = np.eye(len(columns), dtype=np.float32)[column_of_bin]
        return cls(schema, pieces_per_bin, sizes, members, reads.astype(np.float32))

    @classmethod
    def of_part(cls, part: Part, schema: Schema) -> Self:
        pieces_per_bin = part.about.get("pieces_per_bin", 1)  # release 0.2.0 had a bin for each
        if type(pieces_per_bin) is not int or pieces_per_bin < 1:
            raise InputError("the second model is damaged")
        return cls.of(schema, pieces_per_bin)

    def one_hot(self, features: Floats) -> Floats:
        features, columns = filled(features), self.schema.columns
        share_of_range = octaves(features) / octaves(np.array([column.upper for column in columns]))
        of_numbers = np.where(features > 0, 1 + share_of_range * (self.sizes - 2), 0)
        bins = np.where([bool(column.vocabulary) for column in columns], features, of_numbers)
        places = np.minimum(bins, self.sizes - 1).astype(np.int64) + self.sizes.cumsum() - self.sizes
        result = np.zeros((len(features), len(self.members)), np.float32)
        np.put_along_axis(result, places, 1, axis=1)
        return result

    def untrained(self, seed: int) -> Part:
        """Its `threshold` is None, and it judges nothing, until held-back normal rows have given one."""
        weights = {
            "weight": np.random.default_rng(seed).normal(0, 0.05, self.reads.shape).astype(np.float32),
            "hidden_bias": np.zeros(HIDDEN_UNITS, np.float32),
            "output_bias": np.zeros(len(self.members), np.float32),
        }
        return Part("novelty", {"threshold": None, "pieces_per_bin": self.pieces_per_bin}, weights)


class Novelty:
    def __init__(self, part: Part, schema: Schema) -> None:
        self._layout, self._weights, self._threshold = (
            Layout.of_part(part, schema),
            part.weights,
            part.about.get("threshold"),
        )
        if shapes_of(part.weights) != shapes_of(self._layout.untrained(0).weights):
            raise InputError("the second model does not fit the model's columns")

    def surprise(self, features: Floats) -> Floats:
        blocks = np.array_split(features, len(features) // _ROWS_PER_BLOCK + 1)
        return np.concatenate([self._surprise(self._layout.one_hot(block)) for block in blocks])

    def _surprise(self, bins: Floats) -> Floats:
        weights, layout = self._weights, self._layout
        hidden = np.maximum(bins @ (weights["weight"] * layout.reads).T + weights["hidden_bias"], 0)
        logits = hidden @ (weights["weight"] * (1 - layout.reads)) + weights["output_bias"]
        logits = logits.clip(-LARGEST_LOGIT, LARGEST_LOGIT)
        return np.log(np.exp(logits) @ layout.members).sum(axis=1) - (logits * bins).sum(axis=1)

    def overrule(self, features: Floats, probabilities: Floats) -> None:
        """A row that passed as normal, and is too surprising, gets the likeliest class of attack."""
        if self._threshold is None:
            return
        rows = np.flatnonzero(probabilities.argmax(axis=1) == NORMAL)
        rows = rows[self.surprise(features[rows]) > self._threshold]
        attacks = probabilities[rows] + np.finfo(np.float32).tiny
        attacks[:, NORMAL] = 0
        probabilities[rows] = attacks / attacks.sum(axis=1, keepdims=True)
