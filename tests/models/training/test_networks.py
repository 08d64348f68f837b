from dataclasses import replace

import numpy as np
import pytest
import torch

from feature_extractor.errors import InputError
from models.architecture import ARCHITECTURES, COMPACT, DNN, LEAN, TRANSFORMER
from models.datasets.nsl_kdd import NSL_KDD
from models.datasets.unsw_nb15 import UNSW_NB15
from models.inference import ROWS_PER_RUN, Classifier
from models.onnx_network import OnnxNetwork
from models.samples import Samples
from models.schema import filled, octaves
from models.training.encoders import build_encoder, measured_ranges
from models.training.fit import initial_bundle, train
from models.training.networks import restore_network, untrained_bundle
from models.training.settings import TrainingSettings
from tests.models.synthetic import SCHEMA, toy_samples

NUMBERS_ONLY = replace(SCHEMA, columns=SCHEMA.columns[1:])
VARIANTS = [*ARCHITECTURES.values(), replace(TRANSFORMER, tokens=99, heads=8, encoding="log")]


@pytest.mark.parametrize("schema", [SCHEMA, NUMBERS_ONLY], ids=["categories", "numbers"])
@pytest.mark.parametrize("architecture", VARIANTS, ids=lambda architecture: architecture.name)
def test_the_graph_computes_what_was_trained(architecture, schema):
    samples = toy_samples().select(schema)
    bundle = train(samples, architecture, TrainingSettings(epochs=2))
    features = np.tile(samples.features, (2, 1))[: ROWS_PER_RUN + 7]
    features[0], features[1], features[2, 1:] = np.nan, -1, 1e9
    encoder, network = restore_network(bundle)
    expected = network.eval()(torch.from_numpy(encoder.encode(features))).softmax(1).detach().numpy()
    served = Classifier(bundle).probabilities(features)
    assert expected.std(axis=0).max() > 0.01
    assert np.allclose(served, expected, atol=1e-3)
    by_graph = OnnxNetwork(bundle).probabilities(filled(features), np.arange(len(schema.columns)))
    assert np.allclose(by_graph, expected, atol=1e-3)
    assert np.array_equal(served[0], served[1])  # missing and negative both read as zero


def test_columns_that_are_zero_throughout_change_no_answer():
    samples = toy_samples().select(NUMBERS_ONLY)
    classifier = Classifier(initial_bundle(samples, LEAN))
    sparse = samples.features[:9].copy()
    sparse[:, ::2], sparse[0] = 0, 0
    among_others = classifier.probabilities(np.vstack([sparse, np.ones_like(sparse)]))[:9]
    assert np.allclose(classifier.probabilities(sparse), among_others, atol=1e-6)
    assert np.allclose(classifier.probabilities(sparse[:1]), among_others[:1], atol=1e-6)


def test_weights_that_contradict_the_architecture_are_refused():
    bundle = initial_bundle(toy_samples().select(NUMBERS_ONLY), LEAN)
    with pytest.raises(InputError, match="do not fit its architecture"):
        Classifier(replace(bundle, architecture=replace(LEAN, widths=(48,))))


def test_no_rows_give_no_answers():
    classifier = Classifier(initial_bundle(toy_samples(), LEAN))
    assert classifier.probabilities(Samples.empty(SCHEMA).features).shape == (0, 5)


def test_the_quick_logarithm_is_exact_at_powers_of_two_and_close_between():
    assert octaves(np.array([0, 0.25, 1, 3, 255])).tolist() == [0, 0.25, 1, 2, 8]
    values = np.geomspace(1e-3, 1e12, 1000)
    assert np.abs(octaves(values) - np.log2(1 + values)).max() < 0.087


def test_the_dnn_is_liangs():
    architecture = replace(DNN, ranges=measured_ranges(np.zeros((1, 41), np.float32)))
    weights = untrained_bundle(NSL_KDD, architecture, seed=0).weights
    assert [weights[f"layers.{depth}.weight"].shape for depth in range(4)] == [
        (256, 122),
        (512, 256),
        (256, 512),
        (5, 256),
    ]


def test_min_max_scaling_spans_the_training_rows():
    samples = toy_samples()
    encoded = build_encoder(SCHEMA, initial_bundle(samples, DNN).architecture).encode(samples.features)
    assert np.allclose(encoded.min(axis=0), 0, atol=1e-6)
    assert np.allclose(encoded.max(axis=0), 1, atol=1e-6)
    assert np.array_equal(encoded[:, -3:].argmax(axis=1), samples.features[:, 0])


@pytest.mark.parametrize("schema", [NSL_KDD, UNSW_NB15], ids=lambda schema: schema.name)
def test_compact_stays_within_30_000_parameters(schema):
    assert untrained_bundle(schema, COMPACT, seed=0).parameters <= 30_000


def test_heads_must_divide_the_token_width():
    with pytest.raises(InputError, match="must divide 32"):
        untrained_bundle(SCHEMA, replace(TRANSFORMER, heads=3), seed=0)
