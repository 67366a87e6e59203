"""Steps of the performance, calibration and sensitivity studies, and of the benchmark of signals."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hepad.analysis.channel import split_channels
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.core.errors import InputError
from hepad.core.files import load_record, save_json, save_record, to_dict
from hepad.data.labels import read_labels
from hepad.data.reading import count_events
from hepad.loading import define_analysis, extract_dataset, open_dataset, read_table_origin
from hepad.search.hunt import format_label
from hepad.search.methods import get_method, resolve_methods
from hepad.steps import Job
from hepad.studies import summaries
from hepad.studies.artefacts import ArtefactTrial, run_artefact_trial, summarise_artefact_trials
from hepad.studies.hunts import Trial, Trials, run_injected_hunt, run_null_hunt
from hepad.studies.nulls import Nulls, simulate_null_spectra
from hepad.studies.performance import Performance, evaluate_scorer
from hepad.studies.settings import BATCHES
from hepad.studies.signals import SignalBenchmark, benchmark_signal

if TYPE_CHECKING:
    from hepad.report.document import Block


@dataclass(frozen=True)
class _ArtefactTrials:
    """The flawed spectra of one job."""

    trials: list[ArtefactTrial]


def run_scorer_study(job: Job) -> None:
    """Write one scorer's performance on the labelled events."""
    dataset, analysis = job.load_events()
    labels = read_labels(job.input["labels"], read_table_origin(job.input["features"]).read)
    if labels is None:
        raise InputError(f"{job.title}: the performance study needs a label for every event")
    files = job.input["files"]
    numbers = dataset.table.read_column("event")
    file_indices = np.searchsorted(
        np.cumsum([count_events(path, job.dataset.input, job.dataset.column_request) for path in files[:-1]]),
        numbers,
        "right",
    )
    titles = [path.stem for path in files] if len({path.stem for path in files}) == len(files) else files
    names = np.array([f"signal of {title}" if len(files) > 1 else "signal" for title in titles])
    kinds = np.where(labels[numbers] > 0, names[file_indices], "")
    signal_fraction = job.config.studies.signal_share
    name = job.wildcards["method"]
    scorer = resolve_methods((), analysis.score_columns).get(name) or get_method(name)
    save_record(
        evaluate_scorer(scorer, dataset, analysis, kinds, signal_fraction, job.config),
        job.output["result"],
    )


def write_performance(job: Job) -> None:
    """Write the performance study's PDF and summary."""
    from hepad.report.performance import build_performance_report

    if not (studies := [load_record(Performance, path) for path in job.input["results"]]):
        raise InputError("config: methods: the performance study needs a score, or a scorer such as gan_ae")
    figures = {study.method: summaries.summarise_performance(study) for study in studies}
    _write_study(job, build_performance_report(studies), figures)


def run_null_spectra(job: Job) -> None:
    """Write the p-values of one batch of one background model's null spectra."""
    batch = int(job.wildcards["part"])
    channel = next(split_channels(*job.load_events()))
    count = job.config.studies.spectra // BATCHES
    save_record(
        simulate_null_spectra(job.wildcards["model"], count, channel, job.config, batch), job.output["result"]
    )


def run_artefact_spectra(job: Job) -> None:
    """Write the verdicts on one batch of spectra with artefacts."""
    batch = int(job.wildcards["part"])
    count = job.config.studies.spectra // BATCHES
    trials = [run_artefact_trial(batch * count + index, job.config.seed) for index in range(count)]
    save_record(_ArtefactTrials(trials), job.output["result"])


def run_null_hunts(job: Job) -> None:
    """Write the outcomes of one batch of hunts, each in a disjoint part of the events."""
    dataset, analysis = job.load_events()
    study = job.config.studies
    parts = range(int(job.wildcards["part"]), study.parts, BATCHES)
    trials = [
        run_null_hunt(dataset, analysis, part, study.parts, job.config, study.extra_methods) for part in parts
    ]
    save_record(Trials(trials), job.output["result"])


def write_calibration(job: Job) -> None:
    """Write the calibration study's PDF and summary."""
    from hepad.report.calibration import build_calibration_report

    trials = _load_trials(job)
    nulls = summaries.join_batches([load_record(Nulls, path) for path in job.input["spectra"]])
    artefact_trials = [
        trial for path in job.input["artefacts"] for trial in load_record(_ArtefactTrials, path).trials
    ]
    figures = {
        "hunts": {
            method: summaries.summarise_null_hunts(trials, method)
            for method in summaries.list_methods(trials)
        },
        "spectra": {record.model: summaries.summarise_null_spectra(record) for record in nulls},
        "flaws": summarise_artefact_trials(artefact_trials) if artefact_trials else {},
    }
    _write_study(job, build_calibration_report(trials, nulls, artefact_trials), figures)


def run_injection(job: Job) -> None:
    """Write the outcome of one hunt in the background with signal injected."""
    count = int(job.wildcards["events"])
    repeat = int(job.wildcards["part"])
    (background, analysis) = job.load_events()
    signal = open_dataset(job.input["signal"])
    analysis = _restrict_to_common_columns(job, background, signal, analysis)
    trial = run_injected_hunt(
        background, signal, analysis, count, repeat, job.config, job.config.studies.extra_methods
    )
    truth = job.config.datasets[job.wildcards["dataset"]].get_known_masses() | {"signal_events": count}
    save_record(Trials([replace(trial, signal=job.wildcards["dataset"], truth=truth)]), job.output["result"])


def write_sensitivity(job: Job) -> None:
    """Write the sensitivity study's PDF and summary."""
    from hepad.report.sensitivity import build_sensitivity_report

    if not (trials := _load_trials(job)):
        raise InputError("config: studies.signals: the sensitivity study needs a signal to inject")
    figures: dict[str, Any] = {
        "global_z": summaries.collect_significances(trials),
        "pulls": summaries.collect_pulls(trials),
    }
    _write_study(job, build_sensitivity_report(trials), figures | {"trials": list(map(to_dict, trials))})


def run_signal_benchmark(job: Job) -> None:
    """Write the events that each method needs of one signal of the benchmark."""
    from hepad.simulation.generator import generate_features

    name = job.wildcards["signal"]
    study = job.config.studies
    source = study.benchmark[name]
    (background, analysis) = job.load_events()
    events = (
        source
        if isinstance(source, Path)
        else generate_features(source, np.random.default_rng(job.config.seed), job.dataset.jets)
    )
    signal = extract_dataset([events], job.dataset, job.threads)
    methods = (*job.config.methods, *study.extra_methods)
    settings = job.config.model_copy(update={"methods": methods})
    analysis = _restrict_to_common_columns(job, background, signal, analysis)
    save_record(
        benchmark_signal(name, background, signal, analysis, settings, study.injections), job.output["result"]
    )


def write_signals(job: Job) -> None:
    """Write the PDF and the summary of the benchmark of signals."""
    from hepad.report.signals import build_signals_report

    benchmarks = [load_record(SignalBenchmark, path) for path in job.input["results"]]
    figures = {entry.signal: summaries.summarise_benchmark(entry) for entry in benchmarks}
    _write_study(job, build_signals_report(benchmarks), {"signals": figures})


def _restrict_to_common_columns(
    job: Job, background: Dataset, signal: Dataset, analysis: Analysis
) -> Analysis:
    """Return `analysis` for the columns that `background`, its reference sample and `signal` all have."""
    tables = (signal.table, (background.reference or background).table)
    columns = [name for name in background.table.names if all(name in table.names for table in tables)]
    shared = define_analysis(columns, background.provenance.identifiers, job.config, job.dataset)
    return replace(shared, selection=analysis.selection)


def _load_trials(job: Job) -> list[Trial]:
    return [trial for path in job.input["trials"] for trial in load_record(Trials, path).trials]


def _write_study(job: Job, blocks: Iterator[Block], figures: dict[str, Any]) -> None:
    from hepad.report.document import write_pdf

    simulated = read_table_origin(job.input["features"]).simulated
    write_pdf(blocks, job.output["pdf"], format_label(job.title, simulated))
    save_json(figures | {"simulated": simulated}, job.output["summary"])
