"""`meterwatch extract` and the Python API, as users call them."""

import gzip
import io
import json
import subprocess
import sys

import pandas
import pytest

from feature_extractor.columns import KDD_COLUMNS
from feature_extractor.extraction import read_batches, read_frame
from tests.feature_extractor.traces import Talk, exchange, merged, pcap, udp

EXTRACT = [sys.executable, "-m", "meterwatch", "extract"]
TRACE = merged(
    exchange(port=80),
    exchange(at=0.5, client="2001:db8::1", server="2001:db8:ffff:ffff:ffff:ffff:ffff:2"),
    Talk(at=1, port=23).play(">S <RA").packets,
    [udp(1.5, "255.0.100.9", port=53)],
)


def run(*arguments, **options):
    return subprocess.run([*EXTRACT, *arguments], capture_output=True, timeout=600, **options)


def test_the_three_formats_and_the_api_hold_the_same_values(save, shared_data, tmp_path):
    for path in (save(TRACE), shared_data / "captures/attack/westermo/right.pcap"):
        expected = read_frame(path).astype(dict.fromkeys(("protocol_type", "service", "flag"), "str"))
        table = pandas.read_csv(io.BytesIO(run(path).stdout))
        lines = pandas.DataFrame(map(json.loads, run(path, "--format", "jsonl").stdout.splitlines()))
        assert run(path, "--format", "kdd", "-o", tmp_path / "kdd").stdout == b""
        kdd = pandas.read_csv(tmp_path / "kdd", names=KDD_COLUMNS)
        assert table.equals(lines) and table[list(KDD_COLUMNS)].equals(kdd) and len(KDD_COLUMNS) == 41
        everything = list(table)
        pandas.testing.assert_frame_equal(
            table.sort_values(everything, ignore_index=True),
            expected.sort_values(everything, ignore_index=True),
            check_exact=True,
        )


def test_standard_input_cut_off_gives_rows_a_warning_and_totals():
    result = run("-", input=gzip.compress(pcap(TRACE)[:-3]))
    rows = result.stdout.decode().splitlines()
    assert result.returncode == 0 and len(rows) == 4
    assert rows[1].startswith("1700000000.000000,10.0.0.1,40000,10.0.0.2,80,5,3,0,tcp,http,SF,5,7,0,")
    warning, totals = result.stderr.decode().splitlines()[-2:]
    assert warning.startswith("meterwatch: warning: standard input is cut off in its last record")
    assert totals == "18 packets read = 18 used + 0 skipped; 3 connections"


def test_bad_input_is_one_line_and_nothing_is_lost(save, tmp_path):
    capture, output = save(TRACE), save(b"earlier rows", "out.csv")
    (tmp_path / "empty").mkdir()
    for arguments, words in (
        ([tmp_path / "absent", "-o", output], "absent: no such file"),
        ([tmp_path / "empty", "-o", output], "holds no pcap"),
        ([save(TRACE, link_type=220), "-o", output], "link type 220"),
        (["-", "-o", output], "standard input: not a pcap"),
        ([capture, "-o", capture], "is a capture"),
        ([capture, "-o", tmp_path / "absent/out.csv"], "No such file"),
        ([capture, "-o", "/dev/full"], "No space left"),
    ):
        result = run(*arguments, input=b"some text")
        (line,) = result.stderr.decode().splitlines()
        assert result.returncode and not result.stdout and words in line
    assert output.read_bytes() == b"earlier rows" and capture.read_bytes() == pcap(TRACE)


def test_a_closed_pipe_ends_it_quietly(shared_data):
    command = [*EXTRACT, shared_data / "captures/attack/westermo/right.pcap"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.stdout.readline().startswith(b"ts,src_ip,")
        child.stdout.close()
        assert child.stderr.read() == b""


def test_the_api_warns_of_damage_and_gives_an_empty_frame_for_an_empty_capture(save):
    with pytest.warns(UserWarning, match="cut off"):
        (batch,) = read_batches(str(save(pcap(TRACE)[:-3])))
    assert batch.column("src_bytes").tolist() == [5, 5, 0]
    assert read_frame(save([])).shape == (0, 48)
