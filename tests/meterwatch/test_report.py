import re
from html.parser import HTMLParser

import pytest

from feature_extractor.errors import InputError
from federation.protocol.asset import Asset, Relation
from federation.protocol.incident import Step
from lab.composed.grid_life import GridLife
from lab.composed.grid_site import DAY, GridSite, text
from lab.composed.quiet_intrusions import meter_logs_in
from meterwatch.report.page import MOST_INCIDENTS, Replay, write_report
from tests.incidents import HOSTILE, incident
from tests.meterwatch.test_replay import run


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names, self.links = set(), []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.names.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]


def test_a_report_tells_the_incident_and_draws_the_site_with_nothing_from_elsewhere(tmp_path):
    site, capture = GridSite("report"), tmp_path / "days.pcap"
    meter = text(meter_logs_in(site, site.start + 1.2 * DAY))
    with capture.open("wb") as file:
        GridLife(site).write(file, 2)
    run("replay", capture, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert re.search(rf"<h3>\d+\. {re.escape(meter)} .*SSH", page)
    assert 'class="link marked"' in page and text(site.head_end) in page
    assert {link[0] for link in Tags(page).links} == {"#"}
    with pytest.raises(InputError, match="is a capture"):
        run("replay", capture, "--report", capture)


def test_text_from_packets_and_file_names_stays_text(tmp_path):
    steps = [Step(0, HOSTILE, HOSTILE, HOSTILE, "low", HOSTILE)] * 2
    told = incident(summary=HOSTILE, kind=HOSTILE, meters=[HOSTILE], evidence={HOSTILE: 1}, steps=steps)
    host = Asset(HOSTILE, "10.0.0.1", "meter", 0, 1, identification=HOSTILE)
    relation = Relation("10.0.0.1", "meter", HOSTILE, HOSTILE, "meter", "meter", 0, 1)
    write_report(Replay([HOSTILE + "\udcff"], "", [HOSTILE], [told], [host], [relation]), tmp_path / "page")
    page = (tmp_path / "page").read_text()
    assert "{{7*7}}" in page and Tags(page).names.isdisjoint({"script", "img"})


def test_of_too_many_incidents_the_most_severe_are_shown(tmp_path):
    many = [incident(severity="low") for _ in range(MOST_INCIDENTS)]
    worst = incident(severity="critical", summary="the one that matters")
    write_report(Replay(["a"], "", [], [*many, worst], [], []), tmp_path / "page")
    page = (tmp_path / "page").read_text()
    assert "the one that matters" in page and page.count("<article") == MOST_INCIDENTS


def test_an_empty_capture_has_a_report_too(tmp_path):
    write_report(Replay(["a"], "0 packets read", [], [], [], []), tmp_path / "page")
    assert "No incidents" in (tmp_path / "page").read_text()
