"""Files that release 0.1.0 (commit 4f4c91c) wrote for toy events: a feature table, a model and a hunt."""

import json
import shutil
from pathlib import Path

import pytest
from commands import read_json, run_tool
from hunts import run_hunt

import hepad
from hepad.core.errors import InputError
from hepad.core.files import load_record
from hepad.search.results import MethodResult
from hepad.search.verdict import combine_channels
from hepad.unblinding.record import BlindResult

STORED = Path(__file__).with_name("format_1")
RESULT = read_json(STORED / "hunt" / "result.json")


@pytest.mark.parametrize("method", RESULT["methods"])
def test_a_stored_record_gives_its_summary(method):
    summary = combine_channels(
        load_record(MethodResult, STORED / "records" / f"{method}.result.json")
    ).summary()
    assert {key: summary[key] for key in RESULT["methods"][method]} == RESULT["methods"][method]


def test_a_stored_hunt_gives_its_verdict_and_a_report(tmp_path):
    hunt = load_record(BlindResult, STORED / "records" / "blind.json").hunt
    assert hunt.summary()["log_global_p"] == RESULT["log_global_p"]
    hepad.write_report(hunt, tmp_path / "report.pdf")
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")


def test_the_stored_model_scores_the_stored_table_as_it_did():
    result = run_hunt(STORED / "box.parquet", "gan_ae", frozen=STORED / "hunt" / "models")
    stored = load_record(MethodResult, STORED / "records" / "gan_ae.result.json").channels[0]
    # Folds of equal size share their ranks, and the order of such a tie depends on the processor.
    ranking = list(result.results[0].channels[0].ranking)
    assert all(abs(ranking.index(row) - rank) <= 1 for rank, row in enumerate(stored.ranking[:20]))


def test_a_stored_hunt_is_unblinded_and_keeps_its_log(tmp_path):
    directory = shutil.copytree(STORED / "hunt", tmp_path / "hunt")
    config = read_json(directory / "work" / "hunt.json") | {"methods": ["scan"]}
    config["datasets"]["hunt"]["files"] = [str(STORED / "box.parquet")]
    for name in ("hunt.json", "config.json"):
        (directory / "work" / name).write_text(json.dumps(config))
    run_tool("hepad", "unblind", directory, "--masterkey", STORED / "key.txt")
    # Only the settings and the summary were kept, so the unblinding had to repeat the hunt.
    assert read_json(directory / "result.json") == RESULT
    with pytest.raises(InputError, match="are lost"):
        hepad.load_result(directory)
    before, after = (read_json(path / "unblinding.json") for path in (STORED / "hunt", directory))
    assert (after["window"], after["observed"], after["openings"]) == (
        before["window"],
        before["observed"],
        2,
    )
    assert after["answer"]["mass"]["value"] == pytest.approx(before["answer"]["mass"]["value"], rel=0.01)
    assert (
        (directory / "openings.jsonl")
        .read_text()
        .startswith((STORED / "hunt" / "openings.jsonl").read_text())
    )
