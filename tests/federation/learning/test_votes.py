"""Sealed votes, with gateways that hold the fleet's keys and send whatever suits them."""

import secrets
import zlib

import numpy as np
import pytest

from edge_agent.fleet.keyring import Keyring
from feature_extractor.errors import InputError
from federation.learning.encrypted_round import collect, encrypted_update
from federation.learning.key_authority import GatewayKeys
from federation.learning.normal_rounds import TASK
from federation.learning.tasks import Start, starting_parts
from federation.learning.update import Change
from federation.learning.votes import MAX_VOTE_BYTES, counted, open_votes, seal_vote
from models.bundle import join_parts, split_parts
from models.normal.model import PART, USUAL_SHARE, NormalModel
from models.normal.version1 import SHAPES_1
from models.parts import Part
from models.pretrained import shipped_bundle

TASKS = [TASK.model_copy(update={"about": {"asked": 12}})]
START = Start.of(TASKS, starting_parts(TASKS, None, {}))
ENTRIES = START.parameters
ROUTINE = (np.arange(ENTRIES) % 50 == 0).astype(np.float32)


@pytest.fixture(scope="module")
def keys():
    return GatewayKeys.generate()


def honest(keys, count, vote=ROUTINE):
    return {f"honest-{n}": encrypted_update(keys, START, {PART: Change(vote, 1)}) for n in range(count)}


def forged(keys, sealed):
    return join_parts(b"", {PART: Part("normal", {"sites": 1000}, sealed=sealed, fleet_key=keys.id)})


def collected(keys, updates):
    return collect(keys.for_sums.summing_key(), START, updates)


def shares(keys, updates):
    return open_votes(keys, split_parts(collected(keys, updates).candidate)[1][PART]).vector()


def test_sealed_votes_give_the_shares_that_open_ones_do(keys):
    votes = np.random.default_rng(0).random((12, ENTRIES), np.float32)
    updates = {str(n): honest(keys, 1, vote)["honest-0"] for n, vote in enumerate(votes)}
    assert np.abs(shares(keys, updates) - votes.mean(axis=0)).max() < 0.01


FORGERIES = {
    "everything": lambda: zlib.compress(b"\xff" * ENTRIES),
    "nothing": lambda: zlib.compress(bytes(ENTRIES)),
    "the opposite": lambda: zlib.compress((255 * (1 - ROUTINE)).astype(np.uint8).tobytes()),
    "ten votes in one": lambda: zlib.compress(b"\xff" * 10 * ENTRIES),
    "ten votes in a row": lambda: zlib.compress(b"\xff" * ENTRIES) * 10,
    "floats": lambda: zlib.compress(np.full(ENTRIES, 1e6, np.float32).tobytes()),
    "a bomb": lambda: zlib.compress(bytes(3_000_000)),
    "short": lambda: zlib.compress(b"\xff"),
    "junk": lambda: b"junk",
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_hostile_third_with_the_key_changes_nothing_that_the_others_agree_on(keys, forgery):
    hostile = dict.fromkeys("abcd", forged(keys, keys.seal(FORGERIES[forgery]())))
    assert np.array_equal(shares(keys, honest(keys, 8) | hostile) >= USUAL_SHARE, ROUTINE == 1)


@pytest.mark.parametrize("asked", [3, 12, 99])
def test_a_hostile_third_makes_nothing_usual_however_many_others_stay_away(asked):
    for present in range(asked - asked // 3 + 1):
        votes = np.array([[1e6]] * (asked // 3) + [[0]] * present)
        assert counted(votes, asked)[0] < USUAL_SHARE


def test_the_coordinator_leaves_out_what_it_can_tell_is_no_vote(keys):
    bad = {
        "large": forged(keys, secrets.token_bytes(MAX_VOTE_BYTES + 1)),
        "other key": honest(GatewayKeys("other", b"", {"other": "ab" * 64}), 1)["honest-0"],
        "damaged": honest(keys, 1)["honest-0"].replace(b"digest", b"ingest"),
    }
    result = collected(keys, honest(keys, 3) | bad)
    assert (set(result.left_out), len(result.used)) == (set(bad), 3)


def test_a_candidate_shows_neither_whose_a_vote_is_nor_which_are_equal(keys):
    votes = [seal_vote(keys, vote) for vote in (ROUTINE, ROUTINE, 0 * ROUTINE)]
    assert len(set(votes)) == 3 and len(set(map(len, votes))) == 1
    updates = [forged(keys, vote) for vote in votes]
    one, other = (collected(keys, dict(zip(names, updates, strict=True))) for names in ("abc", "cab"))
    assert one.candidate == other.candidate
    assert collected(keys, honest(keys, 2)).candidate == b"", "each would know the other's vote"


def test_shares_that_the_second_release_sealed_still_open(keys, tmp_path):
    keys.save(tmp_path / "key")
    keyring = Keyring(tmp_path / "key")
    shares = {name: np.ones(shape, np.float32) for name, shape in SHAPES_1.items()}
    parts = split_parts(keyring.sealed({PART: Part("normal", {"sites": 3}, shares)}))[1]
    bundle = keyring.opened(join_parts(shipped_bundle().to_bytes(), parts), None)
    assert NormalModel.of(bundle).usual_kinds.any()


def test_votes_open_after_a_rotation_and_not_without_their_key(keys):
    part = split_parts(collected(keys, honest(keys, 12)).candidate)[1][PART]
    assert np.array_equal(open_votes(GatewayKeys.generate(keys.sealing), part).vector(), ROUTINE)
    with pytest.raises(InputError, match="sealed under fleet key"):
        open_votes(GatewayKeys("other", b"", {}), part)
