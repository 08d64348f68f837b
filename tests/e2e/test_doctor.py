from tests.e2e.conftest import meterwatch


def doctor(*arguments):
    done = meterwatch("doctor", *arguments)
    findings = {line[7:20].strip(): (line[:7].strip(), line[20:]) for line in done.stdout.splitlines()}
    assert findings, done.stderr
    assert done.returncode == any(level == "FAULT" for level, _ in findings.values())
    return findings


def faults(findings):
    return {subject: text for subject, (level, text) in findings.items() if level == "FAULT"}


def test_the_doctor_names_what_is_wrong_with_a_real_fleet(make_fleet, tmp_path):
    fleet = make_fleet()
    assert faults(doctor("--config", fleet.config_path)).keys() == {"console", "enrolment", "broker"}
    fleet.start_broker()
    fleet.start_coordinator()
    fleet.enrol("east")
    assert faults(doctor("--config", fleet.config_path)) == {}

    config = tmp_path / "east.toml"
    config.write_text('state_dir = "east"\ncapture.interfaces = ["nowhere0"]')
    found = faults(doctor("--config", config))
    assert found.keys() == {"interface", "service"}
    assert "there is no nowhere0" in found["interface"]

    fleet.command("revoke", "east")
    fleet.wait_for(lambda: "revoked" in faults(doctor("--config", config)).get("broker", ""), "the refusal")
