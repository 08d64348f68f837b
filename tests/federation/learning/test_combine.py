import numpy as np
import pytest
from scipy import stats

from federation.learning.combine import (
    LONGEST,
    TRUSTED_REACH,
    TRUSTED_SHARES,
    robust_mean,
    trimmed_mean,
    weighted_mean,
)

norm = np.linalg.norm
TRUTH = np.random.default_rng(0).standard_normal(500, np.float32)


def honest(count):
    return TRUTH + 0.1 * np.random.default_rng(1).standard_normal((count, len(TRUTH)), np.float32)


def combined(changes, rows=None, trusted=(), model_norm=1.0):
    count = len(changes)
    return robust_mean(
        changes, np.array(rows or [100] * count), np.isin(np.arange(count), trusted), model_norm
    )


def test_the_standard_aggregators_match_their_references():
    changes, rows = honest(11), np.arange(1, 12)
    assert np.allclose(weighted_mean(changes, rows), np.average(changes, axis=0, weights=rows), atol=1e-5)
    assert np.allclose(trimmed_mean(changes, np.ones(11), 2), stats.trim_mean(changes, 0.2), atol=1e-5)
    assert np.allclose(trimmed_mean(changes, np.ones(11), 5), np.median(changes, axis=0))


@pytest.mark.parametrize("count", [1, 2, 3, 4, 12])
def test_honest_agents_are_all_heard(count):
    result = combined(honest(count))
    assert not result.left_out
    assert not result.limited
    assert norm(result.change - TRUTH) < 0.12 * norm(TRUTH)


@pytest.mark.parametrize(("count", "hostile"), [(3, 1), (4, 1), (5, 1), (12, 2)])
@pytest.mark.parametrize("factor", [-1, -1000, 0, 1.9, 1000])
def test_a_hostile_minority_barely_moves_the_result(count, hostile, factor):
    changes = honest(count)
    changes[:hostile] *= factor
    result = combined(changes, rows=[10**9] * hostile + [100] * (count - hostile))
    assert norm(result.change - TRUTH) < 0.15 * norm(TRUTH)
    assert set(result.left_out if abs(factor) == 1000 else result.limited) == set(range(hostile))


def test_one_of_two_agents_is_bounded():
    changes = honest(2)
    changes[0] *= -1000
    result = combined(changes, rows=[10**9, 100])
    assert norm(result.change) <= LONGEST * norm(changes[1])
    assert "capped" in result.limited[0]
    assert "clipped" in result.limited[0]


@pytest.mark.parametrize("count", [3, 4, 12, 200])
def test_a_lone_change_counts_only_from_a_trusted_agent(count):
    changes = honest(count)
    changes[:, 0] = 0
    changes[0, 0] = 5
    assert combined(changes).change[0] == 0
    assert TRUSTED_SHARES[0] <= combined(changes, trusted=[0]).change[0] / 5 < 0.6


def test_a_trusted_agent_is_heard_when_the_others_have_nothing_to_learn():
    changes = np.stack([TRUTH, 0 * TRUTH, 0 * TRUTH])
    assert np.allclose(combined(changes, trusted=[0], model_norm=100).change, TRUTH, atol=1e-4)


def test_trust_is_bounded():
    changes = honest(4)
    changes[0] *= -1e4
    result = combined(changes, rows=[10**9, 100, 100, 100], trusted=[0], model_norm=100)
    assert norm(result.change - TRUTH / 2) <= 1.1 * TRUSTED_SHARES[1] * TRUSTED_REACH * 100
    assert "clipped" in result.limited[0]


def test_sites_whose_labels_are_already_learned_do_not_water_down_one_with_news():
    changes = 0.001 * honest(40)
    changes[0] = TRUTH
    result = combined(changes, trusted=range(20), model_norm=100)
    assert norm(result.change - TRUTH) < 0.05 * norm(TRUTH)


def test_in_a_fleet_at_rest_an_untrusted_change_counts_for_the_quorum_and_for_nothing_else():
    result = combined(np.stack([TRUTH, 0 * TRUTH, 0 * TRUTH]), model_norm=100)
    assert (result.left_out, list(result.limited), norm(result.change)) == ({}, [0], 0)
    assert list(combined(np.stack([10 * TRUTH, 0 * TRUTH, 0 * TRUTH]), model_norm=100).left_out) == [0]


@pytest.mark.parametrize(("count", "say"), [(3, TRUSTED_SHARES[1]), (100, TRUSTED_SHARES[0])])
def test_trust_is_bounded_in_a_fleet_at_rest(count, say):
    changes = np.zeros((count, len(TRUTH)), np.float32)
    changes[0] = 1e4 * TRUTH
    moved = norm(combined(changes, trusted=[0], model_norm=100).change)
    assert moved == pytest.approx(say * TRUSTED_REACH * 100, rel=1e-3)
