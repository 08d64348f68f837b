"""Rounds for the model of normal in both modes, with a hostile third that knows how they work."""

import numpy as np
import pytest

from coordinator.learning.registry import content_of
from coordinator.learning.release_history import round_schedule
from coordinator.store.tables.learning import Release
from edge_agent.fleet.keyring import Keyring
from federation.learning.key_authority import COORDINATOR_FILE, GATEWAY_FILE, issue_keys
from federation.learning.local import contribute
from federation.learning.normal_fit import fit_site
from federation.learning.normal_rounds import TASK
from federation.learning.tasks import Start, starting_parts
from federation.learning.update import Change
from federation.protocol.rounds import Candidate, Finding, Invitation, Update
from models.normal.model import PART, USUAL_SHARE
from models.parts import Part
from models.pretrained import shipped_bundle
from tests.coordinator.learning.test_lessons import give_label, view
from tests.coordinator.learning.test_normal import READS

HONEST, HOSTILE = "abcdef", "xyz"


@pytest.fixture(scope="module")
def routine():
    return (fit_site(READS, None) >= USUAL_SHARE).astype(np.float32)


class Fleet:
    def __init__(self, bench, keys):
        self.bench, self.keyring = bench, Keyring(keys and keys / GATEWAY_FILE)
        if keys:
            bench.configure(rounds={"aggregation": "encrypted"}, summing_key=keys / COORDINATOR_FILE)
        beat = bench.beat
        bench.beat = lambda name, **changes: beat(name, fleet_key=self.keyring.id, **changes)
        bench.join(*HONEST, *HOSTILE)

    def invitations(self):
        self.bench.wait(self.bench.config.rounds.interval_seconds, *self.bench.keys)
        return self.bench.step(Invitation)

    def vote(self, invitations, votes):
        """Those that are not in `votes` have nothing to say."""
        for name, invitation in invitations.items():
            parts = starting_parts(invitation.tasks, shipped_bundle().schema, {})
            changes = {PART: Change(votes[name], 1)} if name in votes else {}
            start, keys = Start.of(invitation.tasks, parts), self.keyring.held
            sent = contribute(start, changes, invitation.settings, {}, keys, None)
            self.bench.say(name, Update(round=invitation.round, attachment=sent.update))
        return self.bench.step(Candidate)

    def run_round(self, votes, findings=(), **report):
        """Why anything was held back."""
        candidates = self.vote(self.invitations(), votes)
        self.bench.report(candidates, findings={PART: Finding(records=1), **dict(findings)}, **report)
        self.bench.step()
        return self.bench.all(Release)[-1].reason

    def usual(self):
        with self.bench.database.read() as connection:
            part = self.keyring.opened(content_of(connection, self.bench.current()), None).parts.get(PART)
        return part and (part.vector() >= USUAL_SHARE).tolist()


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    issue_keys(folder := tmp_path_factory.mktemp("keys"))
    return folder


@pytest.fixture(params=["robust", "encrypted"])
def fleet(request, bench, keys):
    return Fleet(bench, keys if request.param == "encrypted" else None)


def test_a_hostile_third_can_neither_vote_first_nor_outvote_nor_block_by_staying_away(fleet, routine):
    hostile = dict.fromkeys(HOSTILE, 1e5 * (1 - 2 * routine))
    assert "only 3 of 9 gateways voted" in fleet.run_round(hostile) and not fleet.usual()
    for votes in (
        dict.fromkeys(HONEST, routine) | hostile,
        dict.fromkeys(HONEST, routine),
        dict.fromkeys(HONEST[:4], routine) | hostile,
    ):
        assert fleet.run_round(votes) == ""
        assert fleet.usual() == routine.astype(bool).tolist()


def test_hostile_shadow_gateways_cannot_put_in_a_model_of_their_own(bench, keys, routine):
    fleet = Fleet(bench, keys)
    give_label(bench)
    untrained = starting_parts([TASK], None, {})[PART]
    theirs = Part("normal", {"sites": 9}, untrained.with_vector(1 - routine).weights)
    fleet.run_round(dict.fromkeys(HONEST, routine), attachment=fleet.keyring.sealed({PART: theirs}))
    assert fleet.usual() == routine.astype(bool).tolist()


def test_a_spoiled_sum_holds_back_only_the_lessons(bench, keys, routine):
    fleet = Fleet(bench, keys)
    spoiled = {give_label(bench): Finding(problem="the sum does not decrypt")}
    assert fleet.run_round(dict.fromkeys(HONEST, routine), spoiled) == "held back: the sum does not decrypt"
    assert fleet.usual() and "does not decrypt" in view(bench).reason


def test_gateways_that_upgrade_first_are_not_the_fleet(bench, routine):
    fleet = Fleet(bench, None)
    bench.wait(1)
    for name in HONEST:
        bench.beat(name, bundle_format=2)
    invitations = bench.step(Invitation)
    assert set(invitations) == set(HOSTILE)
    bench.report(fleet.vote(invitations, dict.fromkeys(HOSTILE, routine)))
    bench.step()
    assert "only 3 of 9" in bench.all(Release)[-1].reason and not fleet.usual()


def test_a_settled_model_is_trained_once_in_four_intervals_and_a_label_does_not_wait_for_it(bench, routine):
    fleet = Fleet(bench, None)
    for _ in range(4):
        assert fleet.run_round(dict.fromkeys(HONEST, routine)) == ""
    with bench.database.read() as connection:
        due = round_schedule(connection, bench.config, bench.now).next_round_at
    assert due == bench.now + 4 * bench.config.rounds.interval_seconds
    assert not fleet.invitations() and not fleet.invitations()

    give_label(bench)
    invitations = bench.step(Invitation)
    assert [task.kind for task in invitations["a"].tasks] == ["lesson"]
    bench.report(fleet.vote(invitations, {}))
    bench.wait(bench.config.rounds.interval_seconds)
    assert [task.kind for task in fleet.invitations()["a"].tasks] == ["lesson", "normal"]


def test_a_setting_that_a_fleet_has_no_use_for_is_named_at_the_start(bench, caplog):
    bench.step()
    assert "no effect" not in caplog.text
    bench.configure(rounds={"training": {"balance": "gan", "class_counts": [1, 2]}})
    bench.step()
    assert "rounds.training.balance has no effect" in caplog.text
    assert "rounds.training.class_counts has no effect" in caplog.text
