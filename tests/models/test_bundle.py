import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feature_extractor.errors import InputError
from models import archive
from models.architecture import LEAN
from models.bundle import Bundle
from models.inference import Classifier
from models.training.fit import initial_bundle
from tests.models.synthetic import toy_samples


@pytest.fixture(scope="module")
def bundle():
    return initial_bundle(toy_samples(), replace(LEAN, widths=(4,)))


def test_a_saved_bundle_loads_unchanged(bundle, tmp_path):
    bundle.save(tmp_path / "model")
    loaded = Bundle.load(tmp_path / "model")
    assert (loaded.digest, loaded.schema, loaded.architecture) == (
        bundle.digest,
        bundle.schema,
        bundle.architecture,
    )
    assert np.array_equal(loaded.vector(), bundle.vector())


def test_new_weights_make_the_next_version_and_reach_the_graph(bundle):
    zeroed = bundle.with_weights(bundle.weights_from(np.zeros(bundle.parameters)))
    assert zeroed.version == 1
    assert zeroed.digest != bundle.digest
    assert np.allclose(Classifier(zeroed).probabilities(toy_samples().features), 0.2)


def test_weights_that_do_not_fit_or_are_not_finite_are_refused(bundle):
    with pytest.raises(InputError, match="do not fit"):
        bundle.with_weights({name: array[1:] for name, array in bundle.weights.items()})
    with pytest.raises(InputError, match="not finite"):
        bundle.with_weights(bundle.weights_from(np.full(bundle.parameters, np.nan)))


@given(st.data())
def test_a_damaged_bundle_is_refused_or_unchanged(bundle, data):
    damaged = bytearray(bundle.to_bytes())
    place = data.draw(st.integers(0, len(damaged) - 1))
    damaged[place] ^= data.draw(st.integers(1, 255))
    with pytest.raises(InputError):
        Bundle.from_bytes(bundle.to_bytes()[:place])
    try:
        loaded = Bundle.from_bytes(bytes(damaged))
    except InputError:
        return
    assert loaded.digest == bundle.digest


def test_other_files_and_newer_formats_are_named(bundle, tmp_path, monkeypatch):
    toy_samples().save(tmp_path / "rows")
    with pytest.raises(InputError, match="rows: not a Meterwatch model bundle"):
        Bundle.load(tmp_path / "rows")
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT", archive.FORMAT + 1)
        newer = bundle.to_bytes()
    with pytest.raises(InputError, match="newer Meterwatch"):
        Bundle.from_bytes(newer)


def test_a_graph_that_does_not_run_is_refused(bundle):
    with pytest.raises(InputError, match="graph cannot be run"):
        Classifier(replace(bundle, graph=b"not a graph"))


def test_a_failed_save_leaves_the_last_good_model(bundle, tmp_path, monkeypatch):
    bundle.save(tmp_path / "model")

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        bundle.with_weights(bundle.weights).save(tmp_path / "model")
    assert Bundle.load(tmp_path / "model").version == 0
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_serving_and_aggregating_import_nothing_heavy():
    code = """
import os, sys, models.scores, models.pretrained, federation.learning.aggregation
models.scores.Classifier(models.pretrained.shipped_bundle())
print({"torch", "onnx", "onnxruntime", "pandas", "sklearn"} & sys.modules.keys())
import models.onnx_network
print(os.environ["ORT_DISABLE_TELEMETRY"])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n1\n"
