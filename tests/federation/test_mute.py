from edge_agent.detection.metering.rules import Rules
from edge_agent.detection.settings import MeteringSettings
from federation.mute import KINDS_OF


def test_planned_work_covers_every_change_that_the_detector_reports_and_no_sign_of_attack():
    rules = Rules(MeteringSettings())
    changes = [rule for pair in rules.changes.values() for rule in pair if rule]
    changes += [rules.mass_disconnect, rules.hidden_wave, rules.hidden_firmware, rules.unknown_client]
    assert {kind for kinds in KINDS_OF.values() for kind in kinds} == {rule.kind for rule in changes}
