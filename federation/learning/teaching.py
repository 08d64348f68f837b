"""Trains a lesson's detector: first from a label's records, then on other sites' normal traffic.

The numbers here were chosen on the first eleven attacks of `benchmarks.loop`, the lab's validation set, and
the normal traffic of every other public network.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from federation.learning.variations import columns_matching, varied
from models.lessons import HIDDEN_UNITS, Lesson, LessonDetector, log_ranges
from models.parts import Part
from models.pretrained import reference_samples
from models.samples import Samples
from models.schema import FLAG_ABOVE, NORMAL, Floats, Schema, filled
from models.training.networks import Perceptron, weights_of
from models.training.settings import TrainingSettings
from models.training.trainer import Trainer, seed_torch

ROWS = 6000  # of each kind that a detector is shown
ATTACK_SPREAD = 1.4  # see `varied`
HARMLESS_SPREAD = 0.3  # excusing one pattern must not excuse the attacks that resemble it
HARMLESS_HASTE = -0.4  # harmless traffic is still harmless when it is slower
ATTACK_WEIGHT = 20  # a record is flagged only at odds of 9, and the other rows outnumber the attack's
FALSE_ALARM_WEIGHT = 2 * ATTACK_WEIGHT
FIRST_FEW, UNDER_WAY = 2.5, 4  # connections: so few are never an attack, and so many may be
EARLY_ROWS = 1500  # of an attack's first 16 connections, which its own records seldom hold
MISS_WEIGHT = 5
INPUT_GAIN = 4  # inputs differ by tenths, which Adam would take thousands of steps to magnify
_WINDOWS = r"_(10s|15m)$|^link_"  # what went before a connection; the other columns are its own


def teach(
    lesson: Lesson, taught: Samples, normal: Samples, settings: TrainingSettings, random: np.random.Generator
) -> Part:
    """A new detector. `normal` is the site's own ordinary traffic, which may be empty."""
    schema = taught.schema
    ordinary, attacks = _reference(schema)
    if lesson.is_excuse:
        variations = varied(_drawn(taught, random), HARMLESS_SPREAD, ordinary, random, HARMLESS_HASTE)
        examples = Samples.concatenate([variations, _drawn(taught, random)])
        # Another kind of connection amid the same traffic is not excused.
        amid = _crossed(examples, attacks, ~columns_matching(schema, _WINDOWS), random)
        others = [attacks, amid]
    else:
        examples, others = _attack_and_near_misses(taught, ordinary, random)
        for rows in (ordinary, normal):
            others.append(rows)
            if len(in_scope := rows[lesson.covers(rows.services)]):
                others.append(varied(_drawn(in_scope, random), HARMLESS_SPREAD, ordinary, random))
    seed_torch(int(random.integers(1 << 63)))
    start = weights_of(_network(schema)) | {"centre": _inputs(taught).mean(axis=0)}
    start["layers.0.weight"] *= INPUT_GAIN
    return _fitted(replace(lesson.untrained(schema), weights=start), examples, others, settings)


def refine(
    part: Part, false_alarms: Samples, settings: TrainingSettings, random: np.random.Generator
) -> Part:
    """Has another site's lesson pass these normal records, and go on finding what it found.

    No record of the attack is here, so variations of the detector's centre stand in for it.
    """
    schema, detector = false_alarms.schema, LessonDetector(part, false_alarms.schema)
    ordinary, _ = _reference(schema)
    centre = Samples(schema, [np.expm1(part.weights["centre"].clip(0, 2) * log_ranges(schema))], [NORMAL])
    around, others = _attack_and_near_misses(centre, ordinary, random)
    around = Samples.concatenate([around, varied(_drawn(centre, random), HARMLESS_SPREAD, ordinary, random)])
    examples = around[detector.confidence(around.features) > FLAG_ABOVE]
    if not len(examples):
        return part
    harmless = varied(_drawn(false_alarms, random), HARMLESS_SPREAD, ordinary, random)
    harmless.weights[:] = FALSE_ALARM_WEIGHT
    seed_torch(int(random.integers(1 << 63)))
    return _fitted(part, examples, [ordinary, harmless, *others], settings)


@cache
def _reference(schema: Schema) -> tuple[Samples, Samples]:
    """The lab's normal rows, and its attacks."""
    rows = reference_samples().select(schema)
    return rows[rows.labels == NORMAL], rows[rows.labels != NORMAL]


def _drawn(rows: Samples, random: np.random.Generator) -> Samples:
    return rows[random.integers(len(rows), size=ROWS)]


def _attack_and_near_misses(
    taught: Samples, ordinary: Samples, random: np.random.Generator
) -> tuple[Samples, list[Samples]]:
    """Variations of an attack, and rows that share something with it and are harmless."""
    examples = varied(_drawn(taught, random), ATTACK_SPREAD, ordinary, random)
    # Neither a connection like the attack's nor a rate like it is enough alone.
    windows = columns_matching(taught.schema, _WINDOWS)
    misses = [_crossed(examples, ordinary, columns, random) for columns in (windows, ~windows)]
    # What lies far from all that was taught would otherwise get an answer by chance.
    weighty = [_crossed(examples, ordinary, random.random((ROWS, len(windows))) < 0.5, random)]
    if (count := _telling_count(taught)) is not None:
        examples = examples[examples.features[:, count] >= UNDER_WAY]
        weighty.append(_at_the_start(_drawn(examples, random), (1, FIRST_FEW), random))
        early = _at_the_start(_drawn(examples, random), (UNDER_WAY, 4 * UNDER_WAY), random)
        examples = Samples.concatenate([examples, early[:EARLY_ROWS]])
    for rows in weighty:
        rows.weights[:] = MISS_WEIGHT
    return examples, misses + weighty


def _telling_count(taught: Samples) -> int | None:
    """The column of the narrowest count of connections that the attack runs up, if there is one."""
    for scope in ("link", "pair", "source_service", "target_service"):
        for column in np.flatnonzero(columns_matching(taught.schema, f"^{scope}_connections_15m$")).tolist():
            if np.median(taught.features[:, column]) >= 2 * UNDER_WAY:
                return column
    return None


def _at_the_start(rows: Samples, connections: tuple[float, float], random: np.random.Generator) -> Samples:
    """The same rows as they would be after only so many connections."""
    few = random.uniform(*connections, (len(rows), 1))
    counts = columns_matching(rows.schema, "_(connections|hosts)_(10s|15m)$")
    rows.features[:, counts] = np.minimum(rows.features[:, counts], few)
    return rows


def _crossed(examples: Samples, others: Samples, columns: np.ndarray, random: np.random.Generator) -> Samples:
    """Examples in which these columns are those of some other row."""
    crossed = _drawn(examples, random)
    crossed.features = np.where(columns, _drawn(others, random).features, crossed.features)
    return crossed


def _network(schema: Schema) -> Perceptron:
    return Perceptron((len(schema.columns), HIDDEN_UNITS, 1))


def _inputs(rows: Samples) -> Floats:
    logarithms = np.log1p(filled(rows.features))
    return np.divide(logarithms, log_ranges(rows.schema), out=logarithms, dtype=np.float32)


def _fitted(start: Part, examples: Samples, others: Sequence[Samples], settings: TrainingSettings) -> Part:
    rows, weights = Samples.concatenate([examples, *others]), dict(start.weights)
    centre = weights.pop("centre")
    weights["layers.0.weight"] = weights["layers.0.weight"] * np.float32(1 / INPUT_GAIN)
    network = _network(rows.schema)
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    inputs = torch.from_numpy(_inputs(rows)).sub_(torch.tensor(centre)).mul_(INPUT_GAIN)
    is_example = np.arange(len(rows)) < len(examples)
    example_weight = 1 if Lesson.of(start.about).is_excuse else ATTACK_WEIGHT
    targets = np.column_stack([is_example, np.where(is_example, example_weight, rows.weights)])

    def loss(inputs: Tensor, targets: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(network(inputs)[:, 0], *targets.T)

    Trainer(network, loss, inputs, torch.tensor(targets, dtype=torch.float32), settings).run()
    trained = weights_of(network) | {"centre": centre}
    trained["layers.0.weight"] *= INPUT_GAIN
    return replace(start, weights=trained)
