"""`train` and `evaluate`."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from feature_extractor.errors import InputError
from meterwatch.cli import app_for
from models.bundle import Bundle
from tests.models.synthetic import write_kdd_folder, write_unsw_folder


def run(*arguments):
    return CliRunner().invoke(app_for(arguments[0]), list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_kdd_folder(folder / "nsl-kdd")
    write_unsw_folder(folder / "unsw-nb15")
    return folder


@pytest.fixture(scope="module")
def trained(data):
    result = run(
        "train",
        "--data",
        data,
        "--seed",
        7,
        "--epochs",
        2,
        "--widths",
        "16x8",
        "-o",
        data / "model",
        "--json",
    )
    return data / "model", json.loads(result.stdout)


def test_evaluate_finds_the_rows_that_training_held_out(data, trained):
    model, scores = trained
    assert Bundle.load(model).architecture.widths == (16, 8)
    result = run("evaluate", model, "--data", data, "--json")
    assert json.loads(result.stdout) == scores
    assert "seed 7" in result.stderr and "may have seen" not in result.stderr
    assert "may have seen" in run("evaluate", model, "--data", data, "--seed", 1).stderr


def test_evaluate_scores_all_of_one_file(data, trained):
    result = run("evaluate", trained[0], "--data", data / "nsl-kdd" / "KDDTest+.txt")
    assert result.stderr.startswith("200 rows")
    assert "u2r" in result.stdout and "accuracy" in result.stdout


def test_training_continues_from_a_bundle(data, trained):
    model, scores = trained
    result = run("train", "--data", data, "--from", model, "-o", data / "further", "--json")
    assert json.loads(result.stdout)["accuracy"] > max(scores["accuracy"], 0.95)


def test_train_and_evaluate_on_labelled_captures(shared_data, tmp_path):
    shutil.copy(shared_data / "captures/attack/sanders/synscan.pcapng", tmp_path)
    shutil.copy(shared_data / "captures/benign/id2t/reference_1998.pcap", tmp_path)
    (tmp_path / "manifest.csv").write_text(
        "path,label,attacker\nsynscan.pcapng,probe,172.16.0.8\nreference_1998.pcap,normal,\n"
    )
    run("train", "--captures", tmp_path, "-o", tmp_path / "model")
    bundle = Bundle.load(tmp_path / "model")
    assert (bundle.schema.name, bundle.architecture.name) == ("live", "lean")
    report = json.loads(run("evaluate", tmp_path / "model", "--captures", tmp_path, "--json").stdout)
    assert report["class"]["probe"]["right_class"] == 1 and not report["false_incidents"]


def test_mismatches_are_named(data, trained):
    model = trained[0]
    for arguments, complaint in [
        (["evaluate", model, "--dataset", "unsw-nb15"], "needs duration, which unsw-nb15 rows lack"),
        (["evaluate"], "give it --captures"),
        (["evaluate", data / "nsl-kdd" / "KDDTest+.txt"], "not a Meterwatch model bundle"),
        (["train", "--from", model, "--model", "dnn"], "keeps the bundle's network"),
        (["train", "--captures", data, "--split", "official"], "--split applies to a data set"),
        (["train", "--exclude-network", "lab"], "needs --captures"),
        (["train", "-o", data], "is a folder"),
    ]:
        with pytest.raises(InputError, match=complaint):
            run(*arguments, "--data", data)
