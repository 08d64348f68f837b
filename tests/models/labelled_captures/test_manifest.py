"""Labelled captures, as users describe them."""

import pytest

from feature_extractor.errors import InputError
from lab.composed.wire import Session
from meterwatch.labelled_reading import capture_samples
from tests.detecting import START, host, new_wire


@pytest.fixture
def folder(tmp_path):
    """One normal connection, and a scan of 30 ports."""
    wire = new_wire()
    Session(wire, START, host("10.0.0.2"), host("10.0.0.1"), 443).open().close("fin")
    wire.label = "probe", "syn-scan"
    for port in range(30):
        Session(wire, START + port, host("10.0.0.66"), host("10.0.0.1"), 1 + port).refuse()
    wire.write(tmp_path / "day.pcap")
    wire.write_labels(tmp_path / "day.pcap")
    return tmp_path


def counts(folder, manifest):
    (folder / "manifest.csv").write_text(manifest)
    return capture_samples(folder).class_counts().tolist()


@pytest.mark.parametrize(
    ("manifest", "normal", "probes"),
    [
        ("path,label\nday.pcap,mixed\n", 1, 30),
        ("\ufeffOur captures\n\nPath;Label\r\nday.pcap;MIXED\r\n;\r\n", 1, 30),
        ("path,label\nday.pcap,benign\n", 31, 0),
        ("path,label,attacker\nday.pcap,probe,10.0.0.66\n", 0, 30),
        ("path,label,attacker_filter\nday.pcap,probe,ip.src == 10.0.0.66 && !(tcp.dstport==22)\n", 0, 29),
    ],
)
def test_labels(folder, manifest, normal, probes):
    assert counts(folder, manifest) == [normal, 0, probes, 0, 0]


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        ("path,label\nday.pcap,scan\n", "line 2: label 'scan' is not one of"),
        ("path,label\nnight.pcap,normal\n", "line 2: no capture at"),
        ("path,label,attacker\nday.pcap,probe,10.0.0\n", "line 2: '10.0.0' does not appear"),
        ("path,label,attacker\nday.pcap,probe,10.9.9.9\n", "the labels match no connection"),
        ("path,label,attacker_filter\nday.pcap,probe,__import__('os')\n", "cannot use the filter"),
    ],
)
def test_faults_are_named(folder, manifest, complaint):
    with pytest.raises(InputError, match=complaint):
        counts(folder, manifest)


def test_a_name_with_an_accent_is_found_as_macos_writes_it(folder):
    (folder / "day.pcap").rename(folder / "s\u00fcd.pcap")
    assert sum(counts(folder, "path,label\nsu\u0308d.pcap,normal\n")) == 31


def test_a_connection_takes_the_label_nearest_in_time(folder):
    labels = folder / "day.pcap.labels.csv"
    header, *rows = labels.read_text().splitlines()
    (normal,) = [row for row in rows if "probe" not in row]
    ts, ends = float(normal.split(",")[0]), ",".join(normal.split(",")[1:6])
    others = [f"{ts + seconds},{ends},dos,flood" for seconds in (5, -1, 2, -7)]
    labels.write_text("\n".join([header, *others[:2], normal, *others[2:]]))
    assert counts(folder, "path,label\nday.pcap,mixed\n") == [1, 0, 0, 0, 0]
