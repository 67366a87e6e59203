import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from commands import TEST_CONFIG, invoke_hepad, read_json, read_pages, run_snakemake
from toy import make_toy_particles, make_toy_table, to_padded_rows

import hepad
from hepad.runner.directory import OutputDirectory


def test_help_imports_nothing_heavy():
    script = "import sys, hepad.cli; print({'numpy', 'torch', 'numba', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("columns", [3, 4])
def test_bumphunt_with_and_without_a_background(tmp_path, columns):
    edges = np.geomspace(2000, 6000, 41)
    expected = 30_000 * (edges[1:] / 2000) ** -7
    observed = np.random.default_rng(0).poisson(expected * (1 + 0.25 * (abs(edges[1:] - 3500) < 120)))
    table = pd.DataFrame({"low": edges[:-1], "high": edges[1:], "observed": observed, "expected": expected})
    table.iloc[:, :columns].to_csv(tmp_path / "in.csv", index=False)
    invoke_hepad("bumphunt", tmp_path / "in.csv", "-o", tmp_path / "out.json", "--width-max", 6)
    result = read_json(tmp_path / "out.json")
    assert result["window"][0] < 3500 < result["window"][1]
    assert result["local_z"] > result["global_z"] > 5
    assert result["global_p_error"] < 0.021 * result["global_p"]


def test_published_spectra_hold_no_bump(shared, tmp_path):
    for name in ("atlas_dijet_37fb.csv", "cms_dijet_137fb.csv"):
        invoke_hepad("bumphunt", shared / name, "-o", tmp_path / "out.json")
        assert read_json(tmp_path / "out.json")["verdict"] == "none"


def test_simulate_and_features(tmp_path):
    invoke_hepad("simulate", "qcd:10", "xy:30:4000:600,200:2,3", "-o", tmp_path / "box.h5", "--cores", 1)
    invoke_hepad("features", tmp_path / "box.h5", "-o", tmp_path / "box.parquet")
    assert pd.read_hdf(tmp_path / "box.h5").shape == (40, 2100)
    signal = pd.read_parquet(tmp_path / "box.parquet")[np.loadtxt(tmp_path / "box.masterkey") == 1]
    assert len(signal) == 30
    assert signal["mjj"].median() == pytest.approx(4000, rel=0.06)
    assert signal[["jet1_mass", "jet2_mass"]].max(axis=1).median() == pytest.approx(600, rel=0.08)


def test_too_few_events_are_one_line_and_the_logs_stay(tmp_path):
    make_toy_table(40).to_csv(tmp_path / "few.csv")
    output = invoke_hepad(
        "hunt", tmp_path / "few.csv", "-o", tmp_path / "out", "--method", "inclusive", ok=False
    )
    assert output.count("\n") == 1
    assert "few.csv: too few events: 40" in output
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["work"]
    assert list((tmp_path / "out").rglob("combine.log"))


def test_a_frozen_model_scores_a_new_box_and_shows_the_drift(tmp_path):
    make_toy_table(1500).to_parquet(tmp_path / "old.parquet")
    new = make_toy_table(1500, seed=1)
    new.assign(jet1_nconst=new["jet1_nconst"] + 25).to_parquet(tmp_path / "new.parquet")
    invoke_hepad("hunt", tmp_path / "old.parquet", "-o", tmp_path, "--method", "pae", "--config", TEST_CONFIG)
    hunt = hepad.hunt(tmp_path / "new.parquet", methods=["pae", "gan_ae"], frozen=tmp_path / "models")
    drift = dict(hunt.results[0].channels[0].scores.drift)
    assert drift.pop("jet1_nconst") > 0.5 > 0.1 > max(drift.values())
    assert "no frozen gan_ae" in hunt.results[1].left_out["dijet"]
    hepad.write_report(hunt, tmp_path / "new.pdf")
    assert any("drift most" in page for page in read_pages(tmp_path / "new.pdf"))


@pytest.mark.parametrize(
    ("options", "config", "expected"),
    [
        ([], "{}", True),
        (["--no-embedding"], "{jets: {embedding: true}}", False),
        ([], "{embedding: false}", False),
        (["--embedding"], "{jets: {embedding: false}}", True),
    ],
)
def test_the_embedding_option_overrides_the_config(tmp_path, monkeypatch, options, config, expected):
    monkeypatch.setattr("hepad.runner.commands.make_targets", lambda *_: {})
    (tmp_path / "config.yaml").write_text(config)
    make_toy_table(40).to_parquet(tmp_path / "box.parquet")
    arguments = tmp_path / "box.parquet", "-o", tmp_path, "--config", tmp_path / "config.yaml", *options
    assert "result.json" in invoke_hepad("hunt", *arguments, ok=False)  # since no workflow ran
    assert OutputDirectory(tmp_path).load_settings()[1].jets.embedding == expected


def test_a_changed_card_is_simulated_again(tmp_path):
    (card := tmp_path / "signal.cmnd").write_text("HardQCD:all = on\nPhaseSpace:pTHatMin = 1300\n")
    config = {"datasets": {"box": {"simulate": [{"kind": "card", "events": 1, "card": card}]}}}
    arguments = "--cores", 1, "results/work/box/simulated.h5"
    run_snakemake(tmp_path, config, *arguments)
    assert "Simulating box" not in run_snakemake(tmp_path, config, "--dry-run", *arguments)
    card.write_text(card.read_text().replace("1300", "1400"))
    assert "Simulating box" in run_snakemake(tmp_path, config, "--dry-run", *arguments)


def test_a_jet_image_hunt_runs_from_raw_events(tmp_path):
    np.save(tmp_path / "raw.npy", to_padded_rows(make_toy_particles(make_toy_table(1200))))
    models = {"image_pae": {"epochs": [2, 1]}}
    assert (
        hepad.hunt(tmp_path / "raw.npy", methods=["image_pae"], folds=2, models=models).finding.verdict
        == "none"
    )
