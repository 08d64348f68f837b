import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from coordinator.incidents.alert_logs import MAX_LABELS, Span, read_alert_log
from coordinator.store.tables.labels import LabelRow
from feature_extractor.errors import InputError
from meterwatch.cli import app_for
from meterwatch.demo.fleet import write_toml

NOON = 1_780_315_200  # 2026-06-01 12:00 UTC
SCAN = Span(NOON - 600, NOON + 60 + 600, "10.0.0.9", "probe")
NOTICES = (
    "#separator \\x09\n#path\tnotice\n#fields\tts\tuid\tid.orig_h\tnote\tmsg\tsrc\n"
    f"{NOON}.25\t-\t-\tScan::Port_Scan\t10.0.0.9 scanned 15 ports\t10.0.0.9\n"
    f"{NOON}.50\t-\t-\tCaptureLoss::Too_Much_Loss\tlost 12%\t-\n#close\t2026-06-01-13-00-00\n"
)


def alert(category="Detection of a Network Scan", at="14:00:00.250000+0200", **fields):
    ends = {"src_ip": "10.0.0.9", "dest_ip": "10.0.0.1"}
    event = {"timestamp": f"2026-06-01T{at}", "event_type": "alert", "alert": {"category": category}}
    return json.dumps(event | ends | fields) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="log", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_alert_log(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        alert(),
        '{"event_type": "flow", "src_ip": "10.0.0.3"}\n\n' + alert() * 3,
        alert(src_ip="10.0.0.1", dest_ip="10.0.0.9", direction="to_client"),
        alert(src_ip="10.0.0.1", flow={"src_ip": "10.0.0.9"}),
        "Alerts of Monday\n" + alert("DETECTION OF A\u00a0NETWORK SCAN. ", event_type="Alert"),
        NOTICES,
        "".join('"' + line.replace("\t", '"\t"') + '"\n' for line in NOTICES.splitlines()),
        NOTICES.replace(f"{NOON}.25\t-\t-\tScan::Port_Scan", f'{NOON}.25\t"-"\t"-"\t"Scan::Port_Scan"'),
        json.dumps({"ts": NOON * 1000 + 250, "note": "Scan::Port_Scan", "src": "10.0.0.9"}),
        "\ufeff" + NOTICES.replace("\n", "\r\n"),
        json.dumps({"ts": NOON + 1.5, "note": "Scan::Address_Scan", "src": "10.0.0.9"}),
        json.dumps({"ts": "2026-06-01T12:00:01.500000Z", "note": "Scan::Port_Scan", "id.orig_h": "10.0.0.9"}),
    ],
)
def test_each_form_gives_the_host_that_began_it(read, text):
    assert read(text).spans == read(gzip.compress(text.encode()), "log.gz").spans == [SCAN]


def test_alerts_that_lie_close_together_make_one_label(read):
    spans = read("".join(alert(at=f"{at}:00Z") for at in ("12:15", "12:00", "15:00"))).spans
    assert [(span.start - NOON, span.end - NOON) for span in spans] == [(-600, 1560), (10_200, 11_460)]


def test_kinds_without_a_class_are_counted_unless_one_is_given(read):
    text = alert("A Network Trojan was detected") * 2
    assert (read(text).spans, read(text).skipped) == ([], {"A Network Trojan was detected": 2})
    assert read(text, other_class="r2l").spans == [SCAN._replace(traffic_class="r2l")]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "neither Suricata"),
        ("ts,note\n1,Scan::Port_Scan", "neither Suricata"),
        ("#fields\tts\tuid\n", "line 1: not a notice log"),
        (alert() + alert()[:40], "line 2: not one whole JSON"),
        (alert(at="12:00:00"), "line 1: .* no offset"),
        (alert(src_ip="gateway"), "line 1: 'gateway'"),
        (NOTICES.replace(f"{NOON}.25", f"{NOON}250"), "line 4: .* not in epoch seconds"),
        (NOTICES.replace("\t-\t-\tScan", "\tScan"), "line 4: 4 fields"),
        (NOTICES.replace(f"{NOON}.25", "#DIV/0!"), "line 4: '#DIV/0!' is neither"),
        (f"[\n{alert()}]", "a JSON array"),
        (alert().encode("utf-16"), "not UTF-8"),
        (
            "".join(alert(src_ip=f"10.0.{n // 250}.{n % 250}") for n in range(MAX_LABELS + 1)),
            "more than 1,000",
        ),
    ],
    ids=lambda value: value if len(value) < 40 else "log",
)
def test_a_bad_log_is_refused_with_its_cause(read, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(text)


VALUES = st.none() | st.floats() | st.integers() | st.text(max_size=8) | st.lists(st.integers(), max_size=1)


@given(
    st.dictionaries(st.sampled_from(["timestamp", "src_ip", "flow", "alert", "note", "ts", "src"]), VALUES)
)
def test_any_values_give_labels_or_a_refusal(tmp_path_factory, fields):
    (path := tmp_path_factory.getbasetemp() / "any.json").write_text(alert(**fields))
    try:
        assert len(read_alert_log(path, "dos").spans) <= 1
    except InputError as error:
        assert "line 1" in str(error)


def test_importing_a_log_twice_gives_its_labels_once(bench, tmp_path):
    bench.join("north")
    settings = {"state_dir": str(bench.config.state_dir), "database_url": bench.config.database}
    (log := tmp_path / "notice.log").write_text(NOTICES)
    command = [
        "coordinator",
        "import-labels",
        str(log),
        "--config",
        str(write_toml(tmp_path / "c.toml", settings)),
    ]

    def run(gateway):
        return CliRunner().invoke(
            app_for("coordinator"), [*command, "--gateway", gateway], catch_exceptions=False
        )

    assert run("north").stdout == "probe  2026-06-01 11:50 to 2026-06-01 12:11 UTC  10.0.0.9\n"
    assert "it had 1 already" in run("north").stderr
    assert [(row.agent_id, row.address, row.start) for row in bench.all(LabelRow)] == [
        ("north", "10.0.0.9", SCAN.start)
    ]
    with pytest.raises(InputError, match="no gateway named 'south'"):
        run("south")
