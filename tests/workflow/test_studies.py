"""The performance, calibration and sensitivity studies."""

from dataclasses import replace

import numpy as np
import pytest
from commands import TEST_CONFIG, read_json, read_pages, run_snakemake
from hunts import SETTINGS
from toy import HEAVY, LIGHT, MASS, make_toy_dataset, make_toy_features, make_toy_table, prepare_events

from hepad.analysis.dataset import Dataset
from hepad.config import read_yaml
from hepad.report.calibration import build_calibration_report
from hepad.report.document import write_pdf
from hepad.report.performance import build_performance_report
from hepad.search.execution import train_method
from hepad.search.frozen import save_frozen
from hepad.search.methods import get_method
from hepad.studies.artefacts import ArtefactTrial
from hepad.studies.hunts import COMBINED_HUNT, measure_method_significance, run_injected_hunt, run_null_hunt
from hepad.studies.nulls import simulate_null_spectra
from hepad.studies.performance import evaluate_scorer
from hepad.studies.signals import find_discovery_yield


def test_the_workflow_runs_the_studies(tmp_path):
    tables = {"qcd": make_toy_table(5000), "peak": make_toy_table(0, 300), "rnd": make_toy_table(3000, 400)}
    datasets = {name: {"files": [tmp_path / f"{name}.parquet"], "simulated": True} for name in tables}
    for name, table in tables.items():
        table.to_parquet(datasets[name]["files"][0])
    (tmp_path / "other").mkdir()
    datasets["rnd"]["files"].append(tmp_path / "other" / "rnd.parquet")  # a second signal, of the same name
    make_toy_table(0, 100, seed=5).to_parquet(datasets["rnd"]["files"][1])
    datasets["peak"]["true_masses"] = {"mass": MASS, "heavy_jet_mass": HEAVY, "light_jet_mass": LIGHT}
    studies = {"parts": 2, "spectra": 0, "signals": {"peak": [200]}, "injections": 1}
    studies["benchmark"] = {"toy_peak": datasets["peak"]["files"][0]}
    config = read_yaml(TEST_CONFIG) | {"datasets": datasets, "methods": ["knn", "scan"], "studies": studies}
    names = "qcd_calibration", "qcd_sensitivity", "rnd_performance", "qcd_signals"
    run_snakemake(tmp_path, config, *(f"results/{name}.pdf" for name in names), "--cores", 2)

    calibration, sensitivity, performance, benchmark = (
        read_json(tmp_path / "results" / f"{name}.json") for name in names
    )
    assert [calibration["hunts"]["whole hunt"][key] for key in ("hunts", "claims")] == [2, 0]
    assert sensitivity["global_z"]["peak"]["whole hunt"]["200"][0] > 5
    assert abs(sensitivity["pulls"]["heavy_jet_mass"][0]) < 2.5
    yields = benchmark["signals"]["toy_peak"]
    assert 5 < yields["scan"]["events"] < 200
    assert yields["scan"]["events"] < (yields["inclusive"]["events"] or 300)
    assert "toy_peak" in read_pages(tmp_path / "results" / "qcd_signals.pdf")[0]
    signals = performance["knn"]["as configured"]["signals"]
    assert [signal["auc"] > 0.7 for signal in signals.values()] == [True, True]
    assert all(
        "SIMULATED" in page for name in names for page in read_pages(tmp_path / "results" / f"{name}.pdf")
    )


@pytest.mark.parametrize("true_yield", [8, 60, 900])
def test_the_discovery_yield_is_found_from_any_start(true_yield):
    def measure_significance(count, repeat):
        local_z = 6.7 * (count / true_yield) ** 0.8
        return max(local_z**2 - 19.9, 0) ** 0.5

    assert find_discovery_yield(measure_significance, 100, 4000, 3).median == pytest.approx(
        true_yield, rel=0.1
    )


def test_a_signal_that_is_never_found_has_no_yield():
    assert find_discovery_yield(lambda count, repeat: 1.0, 100, 4000, 3).median is None


def test_the_performance_study_tries_each_decorrelation(tmp_path):
    kinds = make_toy_table(1500, 100)["label"].map({0: "", 1: "signal"}).to_numpy(str)
    study = evaluate_scorer(
        get_method("gan_ae"),
        *make_toy_dataset(1500, 100),
        kinds,
        0.002,
        SETTINGS,
    )
    assert (study.background, study.injected) == (1500, 3)
    assert len({variant.curves["signal"].auc for variant in study.variants.values()}) == 5
    write_pdf(build_performance_report([study]), tmp_path / "study.pdf")
    assert "mass reweighting" in " ".join(read_pages(tmp_path / "study.pdf"))


def test_the_calibration_target_takes_artefacts_the_reference_and_frozen_models(tmp_path):
    for name in ("qcd", "simulation"):
        make_toy_table(100).to_parquet(tmp_path / f"{name}.parquet")
    (tmp_path / "trained_models").mkdir()
    (tmp_path / "trained_models" / "pae.safetensors").touch()
    dataset = {"files": ["qcd.parquet"], "reference": ["simulation.parquet"], "frozen": "trained_models"}
    plan = run_snakemake(tmp_path, {"datasets": {"qcd": dataset}}, "results/qcd_calibration.pdf", "-n", "-p")
    assert plan.count("step studies:run_artefact_spectra") == 4
    commands = [line for line in plan.splitlines() if "step studies:run_null_hunts" in line]
    assert len(commands) == 4
    assert all("trained_models" in line and "qcd/reference/0.parquet" in line for line in commands)


def test_null_and_injected_hunts_compare_with_the_reference_sample():
    settings = SETTINGS.model_copy(update={"methods": ("inclusive",)})
    with_peak, signal = make_toy_features(3000, 500), Dataset.from_frame(make_toy_features(0, 10, seed=2))
    verdicts = []
    for reference in (make_toy_features(12_000, seed=1), make_toy_features(12_000, 2000, seed=1)):
        dataset, analysis = prepare_events(with_peak, reference)
        null = run_null_hunt(dataset, analysis, 0, 1, settings, ())
        injected = run_injected_hunt(dataset, signal, analysis, 5, 0, settings, ())
        verdicts.append([trial.outcomes[COMBINED_HUNT].verdict for trial in (null, injected)])
    assert verdicts == [["discovery"] * 2, ["none"] * 2]


def test_an_injection_of_which_no_event_passes_the_selection_is_a_background_hunt():
    dataset, analysis = prepare_events(make_toy_features(3000), select="jet1_nconst > 0")
    signal = Dataset.from_frame(make_toy_features(0, 300).assign(jet1_nconst=np.arange(300) == 0))
    assert measure_method_significance("inclusive", dataset, signal, analysis, 3, 0, SETTINGS) < 3


def test_the_studies_apply_frozen_models_instead_of_training(tmp_path):
    settings = SETTINGS.model_copy(update={"methods": ("pae",)})
    dataset, analysis = make_toy_dataset(1200, 100)
    save_frozen(
        train_method(get_method("pae"), dataset, analysis, settings)[1], tmp_path / "pae.safetensors", ""
    )
    kinds = make_toy_table(1200, 100)["label"].map({0: "", 1: "signal"}).to_numpy(str)
    other_models = settings.models.model_copy(
        update={"pae": settings.models.pae.model_copy(update={"latent": 2})}
    )
    variations = settings, settings.model_copy(update={"models": other_models})

    frozen = replace(dataset, frozen=tmp_path)
    first, second = (run_null_hunt(frozen, analysis, 0, 1, varied, ()) for varied in variations)
    assert first == second != run_null_hunt(dataset, analysis, 0, 1, variations[1], ())
    studies = [
        evaluate_scorer(get_method("pae"), frozen, analysis, kinds, 0.002, varied) for varied in variations
    ]
    assert (
        len({variant.curves["signal"].auc for study in studies for variant in study.variants.values()}) == 1
    )


def test_the_calibration_report_counts_the_verdicts_on_spectra(tmp_path):
    dataset, analysis = make_toy_dataset(2000)
    trial = run_null_hunt(
        dataset, analysis, 0, 1, SETTINGS.model_copy(update={"methods": ("inclusive",)}), ()
    )
    nulls = simulate_null_spectra("sidebands", 4, None, SETTINGS, 0)
    artefact_trials = [
        ArtefactTrial("gap", 30, 1000, "dijet function", "none", 0.0, True),
        ArtefactTrial("gap", 10, 1000, "dijet function", "invalid", 0.0, None),
        ArtefactTrial("step", 30, 1000, "dijet function", "evidence", 3.1, False),
    ]
    write_pdf(build_calibration_report([trial], [nulls], artefact_trials), tmp_path / "calibration.pdf")
    text = " ".join(read_pages(tmp_path / "calibration.pdf"))
    assert "4 spectra a model" in text
    assert "gap 2 1 1 0 0 1 1 step 1 0 0 1 0 1 0 all 3 1 1 1 0 2 1" in text
