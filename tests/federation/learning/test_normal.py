"""The model of normal through rounds, on made-up exchanges."""

import numpy as np
import pytest

from edge_agent.learning.shadow import finding_on_normal
from feature_extractor.errors import InputError
from federation.learning.normal_fit import fit_site
from federation.learning.normal_rounds import combine_sites, regression
from models.normal.exchanges import KINDS, Activity, Party
from models.normal.model import NormalModel
from models.normal.shares import empty_weights
from models.normal.version1 import SHAPES_1
from models.normal.wording import checks_left_out, describe_changes
from models.parts import Part, flattened
from tests.models.exchanges import exchange


def upload(size=1.5, rhythm=0.0):
    return exchange(Party.DEVICE, Party.CONTROLLER, Activity.CONNECT, 443, size=size, rhythm=rhythm)


POLL = exchange(Party.CONTROLLER, Party.DEVICE, Activity.READ, -3, rhythm=2, volume=4)
SWITCH = exchange(Party.CONTROLLER, Party.DEVICE, Activity.SWITCH, -3)
PEER_LOGIN = exchange(Party.DEVICE, Party.DEVICE, Activity.LOGIN, 22)
ROUTINE = np.concatenate([POLL, upload()])


def after_rounds(honest, hostile=(), rounds=3, part=None):
    """`honest` has each site's exchanges, and `hostile` the vectors that the others send."""
    for _ in range(rounds):
        fitted = {site.tobytes(): site for site in honest}
        fitted = {key: fit_site(site, part) for key, site in fitted.items()}
        part = combine_sites(np.stack([*(fitted[site.tobytes()] for site in honest), *hostile]))
    return NormalModel.from_part(part)


@pytest.fixture(scope="module")
def reading_fleet():
    return after_rounds([ROUTINE] * 8)


def test_the_same_command_is_unusual_only_where_the_fleet_does_not_send_it(reading_fleet):
    switching_fleet = after_rounds([np.concatenate([ROUTINE, SWITCH])] * 8)
    assert reading_fleet.unusual(np.concatenate([ROUTINE, SWITCH])).tolist() == [False, False, True]
    assert not switching_fleet.unusual(SWITCH).any()
    assert describe_changes(reading_fleet, switching_fleet) == [
        "Now usual: head-ends and masters switch meters and outstations"
    ]


def test_size_and_rhythm_are_judged_with_room_to_vary(reading_fleet):
    uploads = np.concatenate([upload(size=2.4), upload(size=0), upload(size=6), upload(rhythm=4)])
    assert reading_fleet.unusual(uploads).tolist() == [False, False, True, True]


def test_housekeeping_is_reported_only_when_it_carries_a_tunnel(reading_fleet):
    amounts = {"rhythm": 1}, {"rhythm": 4}, {"volume": 4}
    names = [exchange(Party.DEVICE, Party.COMPUTER, Activity.HOUSEKEEPING, 53, **each) for each in amounts]
    assert reading_fleet.unusual(np.concatenate(names)).tolist() == [False, True, True]


def test_what_few_sites_do_may_be_as_large_as_its_activity_is_elsewhere(reading_fleet):
    calls_in = [
        exchange(Party.DEVICE, Party.CONTROLLER, Activity.READ, 4059, volume=level) for level in (4, 8)
    ]
    assert reading_fleet.unusual(np.concatenate(calls_in)).tolist() == [False, True]


def test_a_fleet_that_switches_in_any_protocol_knows_how_much():
    def switches(protocol, changes=0.5):
        return exchange(Party.CONTROLLER, Party.DEVICE, Activity.SWITCH, protocol, changes=changes)

    model = after_rounds([np.concatenate([ROUTINE, switches(protocol)]) for protocol in (-3, -4, -5)])
    assert model.unusual(np.concatenate([switches(-1), switches(-3, changes=2)])).tolist() == [False, True]


def test_only_a_computer_may_call_outside_in_passing(reading_fleet):
    callers = (Party.COMPUTER, False), (Party.COMPUTER, True), (Party.DEVICE, False)
    calls = [exchange(who, Party.OUTSIDE, Activity.CONNECT, 443, repeats=again) for who, again in callers]
    assert reading_fleet.unusual(np.concatenate(calls)).tolist() == [False, True, True]


def test_a_check_is_left_out_only_where_sites_differ(reading_fleet):
    own_services = [
        exchange(Party.COMPUTER, Party.COMPUTER, Activity.CONNECT, port) for port in (25, 80, 445)
    ]
    to_controller = exchange(Party.COMPUTER, Party.CONTROLLER, Activity.CONNECT, 445)
    tried = np.concatenate([*own_services, to_controller])
    unlike = after_rounds([np.concatenate([ROUTINE, service]) for service in own_services] * 2)
    assert reading_fleet.unusual(tried).all()
    assert unlike.unusual(tried).tolist() == [False] * 3 + [True]
    assert describe_changes(reading_fleet, unlike)[-1] == (
        "No longer judged: rare services, where servers and workstations connect to servers and workstations"
    )


def test_a_little_more_is_not_reported_where_each_site_has_it_somewhere():
    pings = [
        exchange(Party.COMPUTER, server, Activity.HOUSEKEEPING, 0, rhythm=0) for server in list(Party)[:3]
    ]
    sites = [np.concatenate([ROUTINE, *pings]) for _ in pings]
    for place, site in enumerate(sites):
        site["rhythm"][len(ROUTINE) + place] = 2.2
    unlike = after_rounds(sites * 2)
    assert not unlike.unusual(sites[0]).any()
    assert not after_rounds(sites * 2, rounds=2).unusual(sites[0]).any()
    assert unlike.unusual(upload(size=6)).all()


def test_only_the_serious_kinds_are_judged_until_the_other_checks_have_been_tried():
    untried = after_rounds([ROUTINE] * 3, rounds=1)
    assert untried.unusual(np.concatenate([upload(size=6), PEER_LOGIN])).tolist() == [False, True]


@pytest.mark.parametrize("weight", [-1e6, 0, 1, 1e6])
def test_a_hostile_third_makes_no_intrusion_normal_and_no_routine_unusual(weight):
    """Each weight acts alone, so an attacker who knows the defence can do no better than the extremes."""
    owned = np.concatenate([ROUTINE, PEER_LOGIN])
    hostile = [np.full_like(fit_site(ROUTINE, None), weight)] * 4
    model = after_rounds([ROUTINE] * 7 + [owned], hostile)
    backdoor = exchange(Party.CONTROLLER, Party.DEVICE, Activity.CONNECT, 4444)
    assert model.unusual(np.concatenate([PEER_LOGIN, SWITCH, upload(size=6), backdoor])).all()
    assert not model.unusual(ROUTINE).any()


def test_a_hostile_third_cannot_disarm_a_check_by_making_honest_sites_fail_it():
    mail = exchange(Party.COMPUTER, Party.COMPUTER, Activity.CONNECT, 25)
    hostile = empty_weights()
    hostile["fails"][:] = hostile["fails_more"][:] = 1
    model = after_rounds([np.concatenate([ROUTINE, mail])] * 5 + [ROUTINE] * 3, [flattened(hostile)] * 4)
    assert model.unusual(exchange(Party.COMPUTER, Party.CONTROLLER, Activity.CONNECT, 445)).all()


def test_what_most_sites_do_stays_usual_though_a_third_turns_hostile_and_goes_when_they_stop():
    sites, denial = [np.concatenate([ROUTINE, SWITCH])] * 5 + [ROUTINE] * 3, flattened(empty_weights())
    honest = after_rounds(sites, rounds=1).to_part()
    assert not after_rounds(sites, [denial] * 4, part=honest).unusual(SWITCH).any()
    assert after_rounds([ROUTINE] * 8, rounds=1, part=honest).unusual(SWITCH).all()


def test_a_candidate_that_forgets_the_fleets_work_is_stopped(reading_fleet):
    other = combine_sites(fit_site(PEER_LOGIN, None)[None])
    assert "2 of the 2 kinds" in regression(reading_fleet.to_part(), other)
    assert "in common" in regression(None, combine_sites(np.zeros((3, len(other.vector())))))
    assert regression(reading_fleet.to_part(), reading_fleet.to_part()) is None


def test_in_shadow_many_hosts_that_do_the_same_count_once(reading_fleet):
    finding = finding_on_normal(None, reading_fleet.to_part(), np.concatenate([ROUTINE, *[SWITCH] * 30]))
    assert (finding.flagged, finding.records) == (1, 3)


def test_a_model_of_another_shape_is_refused():
    with pytest.raises(InputError, match="another release"):
        NormalModel.from_part(Part("normal", {"sites": 3}, {"kinds": np.zeros(5, np.float32)}))


def test_a_model_of_the_first_format_judges_as_it_did():
    stored = {name: np.zeros(shape, np.float32) for name, shape in SHAPES_1.items()}
    polls, switches = (
        np.ravel_multi_index((Party.CONTROLLER, Party.DEVICE, activity), KINDS)
        for activity in (Activity.READ, Activity.SWITCH)
    )
    stored["kinds"][[polls, switches]] = stored["rhythms"][polls, :2] = stored["surprises"][0] = 1
    model = NormalModel.from_part(Part("normal", {"sites": 3}, stored))
    passed = [
        POLL,
        exchange(Party.COMPUTER, Party.DEVICE, Activity.READ, -3, rhythm=2),  # a second master
        exchange(Party.CONTROLLER, Party.DEVICE, Activity.SWITCH, -3, changes=4),
        exchange(Party.COMPUTER, Party.CONTROLLER, Activity.CONNECT, 445),
    ]
    hasty_poll = exchange(Party.CONTROLLER, Party.DEVICE, Activity.READ, -3, rhythm=5.1)
    assert not model.unusual(np.concatenate(passed)).any()
    assert model.unusual(np.concatenate([PEER_LOGIN, hasty_poll])).all()
    retrained = after_rounds([ROUTINE] * 3, rounds=1, part=Part("normal", {"sites": 3}, stored))
    assert "rare services" in checks_left_out(retrained)
