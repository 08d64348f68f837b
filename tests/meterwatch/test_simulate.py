import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from feature_extractor.errors import InputError
from meterwatch.cli import app_for
from models.bundle import Bundle
from tests.models.synthetic import write_kdd_folder


@pytest.fixture
def simulate(tmp_path):
    return ["simulate", "--data", str(write_kdd_folder(tmp_path)), "--clients", "4", "--rounds", "3"]


def test_the_seed_decides_the_result_whatever_the_workers(simulate, tmp_path):
    command = [
        sys.executable,
        "-m",
        "meterwatch",
        *simulate,
        "--json",
        "--workers",
        "2",
        "-o",
        tmp_path / "forked",
    ]
    forked = subprocess.run(command, capture_output=True, text=True, check=True)
    result = json.loads(forked.stdout)
    assert 0 < result["macro_f1"] <= 1 and 0 < result["accuracy"] <= 1 and result["upload_bytes"] <= 30_000
    assert list(result["recall"]) == ["normal", "dos", "probe", "r2l", "u2r"]
    assert "round 3/3" in forked.stderr

    def digest(seed):
        CliRunner().invoke(
            app_for("simulate"), [*simulate, "--workers", "1", "--seed", seed, "-o", str(tmp_path / seed)]
        )
        return Bundle.load(tmp_path / seed).digest

    assert Bundle.load(tmp_path / "forked").digest == digest("0") != digest("1")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--clients", "0"], "--clients: Input should be greater"),
        (["--clients", "999"], "cannot be dealt to 999 clients"),
        (["--attackers", "4"], "none of the 4 clients honest"),
        (["--widths", "64xwide"], "--widths: Input should be a valid integer"),
        (["--learning-rate", "nan"], "--learning-rate: "),
        (["--data", "/nowhere"], "no such file or folder"),
        (["--dataset", "unsw-nb15"], "columns and no header"),
        (["-o", "/nowhere/model"], "folder is missing"),
    ],
)
def test_bad_input_is_one_line(simulate, options, complaint):
    with pytest.raises(InputError, match=complaint):
        CliRunner().invoke(app_for("simulate"), [*simulate, *options], catch_exceptions=False)
