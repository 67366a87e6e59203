"""`hepad hunt` and `hepad unblind`, with special characters in the names of the directory and the file."""

import json
import zipfile
from typing import NamedTuple

import numpy as np
import pyhf
import pytest
import uproot
from commands import read_json, read_pages, run_tool
from hepdata_validator.full_submission_validator import FullSubmissionValidator
from toy import HEAVY, LIGHT, MASS, make_toy_particles, make_toy_table, to_padded_rows

TITLE = r"{x} at 5% of $\alpha$"
NAME = 'it\'s a $box_1$ "x"'


class FinishedHunt(NamedTuple):
    directory: object
    command: tuple  # without the options that choose the method
    labels: np.ndarray
    summary: dict  # of the unblinding without a key


def run_unblinding(directory, labels=None, ok=True):
    """Return the content of unblinding.json, or the command's output if it is expected to fail."""
    options = []
    if labels is not None:
        options = ["--masterkey", directory.parent / "key.txt"]
        np.savetxt(options[1], labels)
    output = run_tool("hepad", "unblind", directory, *options, ok=ok)
    return read_json(directory / "unblinding.json") if ok else output


@pytest.fixture(scope="module")
def hunt(tmp_path_factory):
    table, root = make_toy_table(3600, 200), tmp_path_factory.mktemp("unblinding")
    np.save(root / f"{NAME}.npy", to_padded_rows(make_toy_particles(table)))
    (root / "config.yaml").write_text(f"title: {json.dumps(TITLE)}")
    command = "hepad", "hunt", root / f"{NAME}.npy", "-o", root / NAME, "--config", root / "config.yaml"
    run_tool(*command, "--method", "scan", "--simulated")
    return FinishedHunt(root / NAME, command, table["label"].to_numpy(), run_unblinding(root / NAME))


def test_without_a_key_there_is_the_blind_part(hunt):
    assert hunt.summary["truth"] is None
    masses = [hunt.summary["answer"][name]["value"] for name in ("mass", "heavy_jet_mass", "light_jet_mass")]
    assert masses == pytest.approx([MASS, HEAVY, LIGHT], rel=0.08)
    for name in ("bumphunt.pdf", "unblinding.pdf"):
        assert all(f"SIMULATED DATA: {TITLE}" in page for page in read_pages(hunt.directory / name))
    assert "Circles are jets" in " ".join(read_pages(hunt.directory / "unblinding.pdf"))


def test_each_export_is_read_by_its_tool(hunt, tmp_path):
    with uproot.open(hunt.directory / "histograms.root") as file:
        counts, edges = file["scan_dijet/observed"].to_numpy()
    low, high = np.searchsorted(edges, hunt.summary["window"])
    assert counts[low:high].sum() == hunt.summary["observed"]
    workspace = pyhf.Workspace(read_json(hunt.directory / "workspace.json"))
    model = workspace.model()
    assert pyhf.infer.mle.fit(workspace.data(model), model)[model.config.poi_index] > 1
    zipfile.ZipFile(hunt.directory / "hepdata.zip").extractall(tmp_path)
    validator = FullSubmissionValidator()
    assert validator.validate(directory=str(tmp_path)), validator.get_messages()


@pytest.mark.parametrize("name", ["unblinding.pdf", "histograms.root", "openings.jsonl"])
def test_a_second_run_does_not_overwrite_a_file_of_the_user(hunt, tmp_path, name):
    path, backup = hunt.directory / name, tmp_path / name
    if path.exists():
        path.rename(backup)
    path.write_text("my notes")
    output, content = run_unblinding(hunt.directory, ok=False), path.read_text()
    path.unlink()
    if backup.exists():
        backup.rename(path)
    assert name in output
    assert content == "my notes"


def test_no_key_changes_an_answer_and_a_later_change_is_declared(hunt):
    directory, command, labels, blind = hunt
    assert "3,799 entries" in run_unblinding(directory, labels[1:], ok=False)
    true = run_unblinding(directory, labels)
    scrambled = run_unblinding(directory, np.roll(labels, 1) * (1 + np.arange(len(labels)) % 2))
    assert true["answer"] == scrambled["answer"] == blind["answer"]
    assert true["truth"]["signal_events"]["value"] == 200
    assert true["truth"]["methods"][0]["purity"] > 0.8 > scrambled["truth"]["methods"][0]["purity"]
    assert list(scrambled["truth"]["kinds"]) == ["1", "2"]
    assert (scrambled["openings"], scrambled["changed_after_opening"]) == (2, [])
    assert "NOT BLIND" not in read_pages(directory / "unblinding.pdf")[0]

    run_tool(*command, "--method", "inclusive", "--range", 4300, 6000)
    assert "NOT BLIND: the config changed" in run_tool("hepad", "unblind", directory)
    later, first_page = read_json(directory / "unblinding.json"), read_pages(directory / "unblinding.pdf")[0]
    assert "NOT BLIND: the config changed" in first_page
    assert "95% CLs limits" in first_page
    assert len((directory / "openings.jsonl").read_text().splitlines()) == 2
    assert later["verdict"] == "none"
    assert later["answer"]["mass"]["value"] is None
    assert all(limit["observed"] > 0 for limit in later["limits"]["dijet"])
