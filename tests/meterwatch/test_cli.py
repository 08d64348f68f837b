import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from feature_extractor.compiled.jit import ensure_compiled
from meterwatch.demo.traffic import write_capture


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    ensure_compiled()
    folder = tmp_path_factory.mktemp("captures")
    write_capture("harbour", folder / "scan.pcap", time.time())
    (folder / "-dashed.pcap").symlink_to("scan.pcap")
    return folder


def run(folder, *words, python=(), stdout=subprocess.PIPE):
    command = [sys.executable, *python, "-m", "meterwatch", *words]
    return subprocess.run(command, cwd=folder, stdout=stdout, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("command", ["replay", "extract"])
def test_reading_a_capture_loads_no_library_of_the_services(folder, command):
    done = run(folder, command, "scan.pcap", python=("-X", "importtime"))
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "numpy" in loaded
    assert not loaded & {"typer", "pydantic", "rich", "cryptography", "jinja2", "numba", "onnxruntime"}


def test_options_may_stand_between_captures_and_a_name_may_begin_with_a_dash(folder):
    between = run(folder, "extract", "scan.pcap", "--format", "JSONL", "scan.pcap")
    dashed = run(folder, "extract", "--format=jsonl", "--", "-dashed.pcap", "scan.pcap")
    assert between.stdout.startswith("{")
    assert between.stdout == dashed.stdout


def test_a_wrong_option_fails_and_is_named(folder):
    done = run(folder, "replay", "scan.pcap", "--jso")
    assert done.returncode == 2 and "--jso" in done.stderr.splitlines()[-1]


def test_output_that_cannot_be_written_is_a_failure(folder):
    with Path("/dev/full").open("w") as full:
        done = run(folder, "replay", "scan.pcap", stdout=full)
    assert done.returncode and "meterwatch: No space left on device" in done.stderr


def test_a_reader_that_leaves_early_causes_no_complaint(folder):
    reader, writer = os.pipe()
    os.close(reader)
    done = run(folder, "extract", "scan.pcap", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")
