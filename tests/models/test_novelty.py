import itertools
from dataclasses import replace

import numpy as np
import pytest

from models.novelty import Layout, Novelty
from models.schema import Column, Schema


def test_the_probabilities_of_all_rows_sum_to_one():
    """They do only if no column's prediction reads that column, or a later one."""
    schema = Schema(
        "toy", 1, (Column("size", upper=3, pieces=2), Column("kind", ("a", "b")), Column("flag", pieces=1))
    )
    part = Layout.of(schema, pieces_per_bin=1).untrained(seed=0)
    novelty = Novelty(part.with_vector(np.random.default_rng(0).normal(0, 0.5, len(part.vector()))), schema)
    rows = np.float32(list(itertools.product((0, 0.5, 2, 99), (0, 1), (0, 0.5, 1))))
    assert np.exp(-novelty.surprise(rows)).sum() == pytest.approx(1, abs=1e-4)


def test_near_values_share_a_bin_except_in_a_model_of_the_second_release():
    schema = Schema("toy", 1, (Column("size", upper=1023, pieces=10), Column("kind", ("a", "b"))))
    old = replace(Layout.of(schema, pieces_per_bin=1).untrained(seed=0), about={"threshold": 1.0})
    rows = np.float32([(40, 0), (400, 0)])
    assert len(set(Novelty(old, schema).surprise(rows))) == 2
    assert len(set(Novelty(Layout.of(schema).untrained(seed=0), schema).surprise(rows))) == 1
