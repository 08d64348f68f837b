"""Several cores give what one does, whichever files belong together."""

import tempfile
import threading
from functools import partial
from itertools import islice
from types import SimpleNamespace

import psutil
import pytest

from feature_extractor.capture.files import CaptureFiles
from feature_extractor.records.export import Exporter
from feature_extractor.sensor import Sensor
from meterwatch import cores, reading, side_by_side
from meterwatch.commands.extract import extract
from meterwatch.commands.replay import replay
from tests.feature_extractor.traces import Talk, pcap, udp


@pytest.fixture(autouse=True)
def small_captures_count(monkeypatch):
    monkeypatch.setattr(reading, "_LEAST_BYTES_EACH", 1)


@pytest.fixture
def table(tmp_path, capsys):
    def table(folder, workers, log="connections"):
        extract([folder], tmp_path / "rows", "csv", log, workers)
        said = [line for line in capsys.readouterr().err.splitlines() if not line.startswith("Reading")]
        return (tmp_path / "rows").read_text().splitlines(), said

    return table


def folder_of(tmp_path, *captures):
    (folder := tmp_path / "captures").mkdir()
    for number, packets in enumerate(captures):
        (folder / str(number)).write_bytes(packets if isinstance(packets, bytes) else pcap(packets))
    return folder


def day_at(site):
    return [udp(at, f"10.{site}.0.1", port=1000 + at) for at in range(site, 20)]


@pytest.mark.parametrize("log", ["connections", "operations", "assets"])
def test_real_captures_give_the_same_rows_in_the_same_order(shared_data, table, log):
    folder = shared_data / "captures/benign"
    assert len(CaptureFiles([folder]).likely_capture_starts(1)) > 10
    assert table(folder, 3, log) == table(folder, 1, log)


def test_replay_finds_the_same(shared_data, capsys):
    def incidents(workers):
        replay([shared_data / "captures/attack/sanders"], False, None, None, None, None, workers)
        return capsys.readouterr().out

    assert incidents(2) == incidents(1) != ""


def test_rotated_files_are_one_recording_even_if_they_seem_to_overlap(tmp_path, table, monkeypatch):
    talk = Talk(at=5).play(">S <SA >A >FA <FA >A").packets
    folder = folder_of(tmp_path, day_at(0), [*talk[:3]], talk[3:], day_at(6))
    monkeypatch.setattr(CaptureFiles, "_soon_overlaps", lambda *_: True)
    rows, said = table(folder, 2)
    assert (rows, said) == table(folder, 1)
    assert len([row for row in rows if ",tcp," in row]) == 1 and len(rows) == 1 + 20 + 1 + 14


def test_warnings_of_every_part_are_told(tmp_path, table):
    folder = folder_of(tmp_path, pcap(day_at(0), link_type=220), day_at(1), pcap(day_at(2))[:-3], b"notes")
    rows, said = table(folder, 4)
    assert len(rows) == 1 + 19 + 17 and len(said) == 4
    assert (rows, sorted(said)) == (table(folder, 1)[0], sorted(table(folder, 1)[1]))


@pytest.mark.parametrize("lack", ["no room", "a full disk", "nothing"])
def test_a_helper_that_has_finished_or_given_up_loses_no_row(tmp_path, table, monkeypatch, lack):
    def take_over_late(part, take_over=side_by_side._Part.take_over):
        if part.helper:
            part.helper.result()
        return take_over(part)

    folder = folder_of(tmp_path, *map(day_at, range(4)))
    monkeypatch.setattr(side_by_side._Part, "take_over", take_over_late)
    if lack == "no room":
        monkeypatch.setattr(side_by_side, "_room_for_text", lambda: 0)
    elif lack == "a full disk":
        monkeypatch.setattr(tempfile, "TemporaryFile", partial(open, "/dev/full", "w+b"))
    assert table(folder, 2) == table(folder, 1)


def test_helpers_end_with_the_reader(tmp_path):
    folder, threads = folder_of(tmp_path, *map(day_at, range(6))), set(threading.enumerate())
    with reading.Reading([folder], partial(Sensor, final_only=True), workers=3) as captures:
        texts = captures.texts(lambda batches: map(Exporter("csv").text, batches))
        assert list(islice(texts, 1)) and len(set(threading.enumerate()) - threads) > 1
    assert set(threading.enumerate()) <= threads


def test_a_gateway_that_is_short_of_memory_uses_one_core(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(4))
    for available, workers in (250e6, 1), (400e6, 2), (8e9, 4):
        monkeypatch.setattr(psutil, "virtual_memory", partial(SimpleNamespace, available=available))
        assert cores.affordable_workers(reading._MEMORY_OF_A_WORKER) == workers
