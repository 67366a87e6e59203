"""`hepad hunt` in a directory: it agrees with Python, repairs its cache, and overwrites no other file."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import TEST_CONFIG, invoke_hepad, read_json, run_snakemake
from hunts import run_hunt
from hypothesis import given, settings
from hypothesis import strategies as st
from toy import make_toy_table

import hepad
from hepad.core.errors import InputError
from hepad.core.manifest import OutputManifest

OPTIONS = {"select": "jet1_eta < 1.5", "score": "tagger", "feature": "isolation", "resolution": 0.03}
METHODS = ("inclusive", "pae", "scan")
FILE_NAMES = [
    "box.labels.parquet",
    "box.parquet",
    "bumphunt.pdf",
    "events.parquet",
    "models/pae.safetensors",
    "notes.txt",
    "openings.jsonl",
    "result.json",
    "work/config.json",
    "work/results/hunt_result.json",
    "workspace.json",
]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The input, the output directory, and the command."""
    directory, table = tmp_path_factory.mktemp("hunt"), make_toy_table(3000, 150)
    noise = np.random.default_rng(0).normal(0, 1, (2, len(table)))
    table.assign(tagger=noise[0] + table["label"], isolation=noise[1], run=3).to_parquet(
        directory / "box.parquet"
    )
    command = ["hunt", directory / "box.parquet", "-o", directory / "out", "--config", TEST_CONFIG]
    command += [word for key, value in OPTIONS.items() for word in (f"--{key}", value)]
    command += [word for method in METHODS for word in ("--method", method)] + ["--mask", 5000, 5300]
    invoke_hepad(*command)
    return directory / "box.parquet", directory / "out", command


def test_the_workflow_and_python_agree(finished):
    path, directory, _ = finished
    result, stored = (
        run_hunt(path, *METHODS, mask=(5000, 5300), **OPTIONS),
        read_json(directory / "result.json"),
    )
    assert stored.pop("format_version") == 1
    assert list(stored["methods"]) == [*METHODS, "tagger"]
    assert stored["verdict"] == "discovery"
    assert result.summary() == stored == hepad.load_result(directory).summary()
    pd.testing.assert_frame_equal(pd.read_parquet(directory / "events.parquet"), result.events)
    reapplied = hepad.load_result(directory).apply_selection(path)
    assert list(reapplied["selected"]) == list(result.events["selected"])


def test_damaged_cached_files_are_rebuilt(finished):
    _, directory, command = finished
    expected, cache = (directory / "result.json").read_text(), directory / "work" / "results"
    (cache / "hunt_result.json").write_text("{")  # no job would read this one
    invoke_hepad(*command)
    assert (directory / "result.json").read_text() == expected
    (directory / "work" / "cache.json").unlink()  # as after a run that was killed
    (cache / "work" / "hunt" / "inclusive.result.json").write_text("{")
    invoke_hepad(*command)
    assert (directory / "result.json").read_text() == expected


@settings(max_examples=60)
@given(
    command=st.sampled_from(["hunt", "features", "bumphunt"]),
    input_name=st.sampled_from(["box.parquet", "events.parquet", "models/box.parquet"]),
    other_files=st.sets(st.sampled_from(FILE_NAMES), max_size=2),
    overwrites_input=st.booleans(),
)
def test_no_command_changes_an_input_or_another_file(
    finished, command, input_name, other_files, overwrites_input
):
    """Snakemake, which writes only below work/, is replaced by a copy of what it wrote in a real run."""

    def copy_results(output, *_):
        shutil.copytree(finished[1] / "work" / "results", output.work / "results", dirs_exist_ok=True)

    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        patch.setattr("hepad.runner.workflow._run_snakemake", copy_results)
        directory = Path(name)
        source = directory / ("spectrum.csv" if command == "bumphunt" else input_name)
        for path in (source, *(directory / name for name in other_files)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text('{"mine": true}')
        if command == "bumphunt":
            source.write_text(
                "low,high,observed,expected\n" + "".join(f"{n},{n + 1},9,9\n" for n in range(1, 12))
            )
        else:
            shutil.copy(finished[0], source)
        output = directory if command == "hunt" else source if overwrites_input else directory / "box.pq"
        before = read_files(directory)
        options = ["--method", "pae"] if command == "hunt" else []
        message = invoke_hepad(command, source, "-o", output, *options, ok=None)
        assert read_files(directory).items() >= before.items()
        assert "Error" not in message or "overwrite" in message


def test_a_failed_rerun_leaves_no_finished_hunt_to_load(finished, tmp_path):
    directory = shutil.copytree(finished[1], tmp_path / "out")
    make_toy_table(40).to_parquet(tmp_path / "few.parquet")
    arguments = tmp_path / "few.parquet", "-o", directory, "--method", "inclusive"
    assert "too few events" in invoke_hepad("hunt", *arguments, ok=False)
    with pytest.raises(InputError, match="no finished hunt"):
        hepad.load_result(directory)


@pytest.fixture
def rerun(finished, tmp_path, monkeypatch):
    """A copy of the finished directory, and a function that publishes a new `result.json` there."""
    directory = shutil.copytree(finished[1], tmp_path / "out")

    def run_command(changes, ok=True):
        (tmp_path / "summary.json").write_text(json.dumps(read_json(finished[1] / "result.json") | changes))
        monkeypatch.setattr(
            "hepad.runner.commands.make_targets", lambda *_: {"result.json": tmp_path / "summary.json"}
        )
        return invoke_hepad("hunt", finished[0], "-o", directory, "--method", "pae", ok=ok)

    return directory, run_command


def publish_text(directory, command, name, text):
    (directory.parent / "source").write_text(text)
    OutputManifest(directory, command).copy_files({name: directory.parent / "source"})


def test_the_limits_are_archived_only_if_the_result_changes(rerun):
    directory, run_command = rerun
    run_command({"title": "first"})
    publish_text(directory, "limits", "limits.pdf", "earlier")
    run_command({"title": "first"})
    assert (directory / "limits.pdf").exists()
    run_command({"title": "second"})
    assert [path.parent.name[:15] for path in directory.rglob("limits.*")] == ["outdated_limits"]


def test_an_outdated_unblinding_is_renamed_and_an_edited_one_is_kept(rerun):
    directory, run_command = rerun
    outdated = directory / "outdated_unblinding.pdf"
    for text in ("first", "second"):
        publish_text(directory, "unblind", "unblinding.pdf", text)
        run_command({"title": text})
        assert outdated.read_text() == text
        assert not list(directory.glob("unblinding.*"))
    outdated.write_text("annotated")
    publish_text(directory, "unblind", "unblinding.pdf", "third")
    assert "outdated_unblinding.pdf: hepad would overwrite" in run_command({"title": "third"}, ok=False)
    assert outdated.read_text() == "annotated"


def test_an_annotated_report_is_kept(rerun):
    directory, run_command = rerun
    (directory / "bumphunt.pdf").write_text("annotated")
    assert "bumphunt.pdf: hepad would overwrite" in run_command({}, ok=False)


def test_a_diverged_training_keeps_the_logs_and_the_finished_work(finished, tmp_path):
    (tmp_path / "config.yaml").write_text("models: {pae: {learning_rate: 1.0e+30}}")
    arguments = finished[0], "-o", tmp_path / "out", "--method", "pae", "--config", tmp_path / "config.yaml"
    assert invoke_hepad("hunt", *arguments, ok=False).startswith("Error: training diverged")
    assert {"0.parquet", "score_pae.log"} <= {path.name for path in (tmp_path / "out").rglob("*")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--mass", "m"], "no column m"),
        (["--select", "run >"], "malformed"),
        (["--score", "tag"], "no column tag"),
    ],
)
def test_a_bad_column_or_selection_is_one_line_before_any_job(finished, tmp_path, options, message):
    output = invoke_hepad("hunt", finished[0], "-o", tmp_path / "out", *options, ok=False)
    assert output.count("\n") == 1
    assert message in output
    assert not (tmp_path / "out").exists()


def test_the_workflow_rejects_a_missing_column_before_any_job(finished, tmp_path):
    config = {"datasets": {"box": {"files": [finished[0]], "mass": "m"}}}
    output = run_snakemake(tmp_path, config, "--cores", 1, "results/box_bumphunt.pdf", ok=False)
    assert "no column m" in output
    assert "Traceback" not in output
    assert not (tmp_path / "results" / "logs").exists()
