import numpy as np
import pytest

from feature_extractor.errors import InputError
from federation.simulation.partition import deal
from federation.simulation.run import simulate
from federation.simulation.scenario import make_scenario
from models.datasets.choice import DataChoice
from models.datasets.splits import load_split
from tests.models.synthetic import toy_samples, write_kdd_folder


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return load_split(write_kdd_folder(tmp_path_factory.mktemp("kdd")), DataChoice())


@pytest.fixture(scope="module")
def real(shared_data):
    train, test = load_split(shared_data, DataChoice(validation=True))
    return train[::8], test[::4]


def run(rows, **options):
    return simulate(
        make_scenario(**{"clients": 4, "rounds": 3, "epochs": 2, "batch_size": 32} | options), *rows
    )


@pytest.mark.parametrize("options", [{}, {"uneven": True}, {"skew": 0.01}])
def test_every_row_goes_to_one_client_and_every_client_gets_one(options):
    samples = toy_samples()
    samples.weights[:] = np.arange(len(samples))
    shares = deal(samples, 50, np.random.default_rng(0), **options)
    assert sorted(np.concatenate([share.weights for share in shares])) == list(range(len(samples)))
    sizes = [len(share) for share in shares]
    assert min(sizes) >= 1
    assert (max(sizes) > min(sizes) + 1) == bool(options)


def test_label_skew_gives_clients_different_classes():
    shares = deal(toy_samples(), 4, np.random.default_rng(0), skew=0.05)
    assert max(share.class_counts()[0] for share in shares) > 300


@pytest.mark.parametrize("mode", ["federated", "centralized", "local"])
def test_each_mode_learns(toy, mode):
    assert run(toy, mode=mode, rounds=6).scores.accuracy > 0.9


def test_a_fraction_of_the_clients_sends_a_fraction_of_the_bytes(toy):
    result = run(toy, fraction=0.5)
    assert result.total_upload_bytes == pytest.approx(3 * 2 * result.upload_bytes, abs=6)


def test_encrypted_aggregation_tracks_fedavg(toy):
    plain, encrypted = (
        run(toy, aggregation=name, quantize=False, rounds=1) for name in ("fedavg", "encrypted")
    )
    assert np.allclose(plain.bundle.vector(), encrypted.bundle.vector(), atol=1e-4)
    with pytest.raises(InputError, match="at least 3 clients"):
        run(toy, aggregation="encrypted", fraction=0.5)


def test_privacy_is_accounted(toy):
    assert run(toy, dp_noise=10, rounds=1).epsilon < run(toy, dp_noise=10, rounds=2).epsilon


@pytest.mark.parametrize("attack", ["sign-flip", "scale", "noise", "label-flip"])
def test_robust_aggregation_withstands_two_hostile_clients_in_twelve(real, attack):
    assert run(real, clients=12, attackers=2, attack=attack, batch_size=64, rounds=4).scores.accuracy > 0.96


@pytest.mark.parametrize("attack", ["sign-flip", "scale", "noise"])
def test_the_same_attacks_ruin_fedavg(toy, attack):
    assert (
        run(toy, clients=12, attackers=2, attack=attack, aggregation="fedavg", rounds=4).scores.accuracy < 0.8
    )


def test_the_backdoor_works_against_fedavg_only(real):
    options = {"clients": 12, "attackers": 2, "attack": "backdoor", "batch_size": 64, "rounds": 8}
    assert run(real, aggregation="fedavg", **options).backdoor_success > 0.8
    assert run(real, **options).backdoor_success < 0.05


def test_presets_hold_the_papers_settings_and_yield_to_options():
    liang = make_scenario("liang", rounds=10)
    assert (liang.model, liang.clients_per_round, liang.epochs, liang.rounds) == ("dnn", 5, 15, 10)
    assert liang.round_settings(9).training.learning_rate == 0.001
    dropouts = [
        make_scenario("zhou", dataset=name).architecture().dropout for name in ("nsl-kdd", "unsw-nb15")
    ]
    assert dropouts == [0.2, 0.1]
