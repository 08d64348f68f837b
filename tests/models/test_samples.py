from dataclasses import replace

import numpy as np
import pytest

from feature_extractor.errors import InputError
from models.samples import Samples
from models.schema import Column
from tests.models.synthetic import SCHEMA, toy_samples


def test_columns_are_matched_by_name_and_newer_ones_read_as_missing():
    samples = toy_samples()
    newer = replace(SCHEMA, columns=(Column("added"), *reversed(SCHEMA.columns)))
    selected = samples.select(newer).features
    assert np.isnan(selected[:, 0]).all()
    assert np.array_equal(selected[:, :0:-1], samples.features)


def test_concatenation_aligns_columns():
    samples = toy_samples()
    turned = samples.select(replace(SCHEMA, columns=SCHEMA.columns[::-1]))
    joined = Samples.concatenate([samples, Samples.empty(SCHEMA), turned])
    assert np.array_equal(joined.features, np.tile(samples.features, (2, 1)))


def test_other_classes_are_refused():
    with pytest.raises(InputError, match="do not fit"):
        toy_samples().select(replace(SCHEMA, classes=("normal", "anomaly")))


@pytest.mark.parametrize("rows", [0, 50])
def test_saved_samples_load_unchanged(tmp_path, rows):
    samples = toy_samples()[:rows]
    samples.weights[::2] = 0.25
    samples.save(tmp_path / "samples")
    loaded = Samples.load(tmp_path / "samples")
    assert loaded.schema == SCHEMA
    for name in ("features", "labels", "weights"):
        assert np.array_equal(getattr(loaded, name), getattr(samples, name))


@pytest.mark.parametrize(("labels", "weights"), [([5], [1]), ([0], [-1]), ([0], [np.nan]), ([0, 0], [1, 1])])
def test_impossible_rows_are_refused(labels, weights):
    with pytest.raises(ValueError, match=r"label|weights"):
        Samples(SCHEMA, np.zeros((1, len(SCHEMA.columns))), labels, weights)
