"""Studies of the methods: performance on labelled events, calibration, sensitivity, and the benchmark of signals."""

from hepad.studies.settings import BACKGROUND_MODELS, BATCHES

STUDY = f"{WORK}/{{dataset}}/studies"
STUDY_LOGS = f"{LOGS}/{{dataset}}/studies"


def pass_study_settings(*keys, dataset=(), **sections):
    """Return `pass_event_settings` with the frozen models, for a rule that runs methods."""
    return pass_event_settings(*keys, dataset=["frozen", *dataset], fingerprint=compute_frozen_fingerprint, **sections)


def get_signal_settings(wildcards):
    """Return the `datasets` section with just the injected signal, whose true masses the step needs."""
    keys = {"files", "simulate", "true_masses"}
    return {wildcards.dataset: DATASETS[wildcards.dataset].model_dump(mode="json", include=keys)}


rule null_hunts:
    input:
        **EVENTS,
        images=list_images,
    output:
        result=f"{STUDY}/hunts_{{part}}.json",
    log:
        f"{STUDY_LOGS}/hunts_{{part}}.log",
    params:
        settings=pass_study_settings(*HUNT_KEYS, studies=["parts", "extra_methods"]),
        files=pass_files,
        step="studies:run_null_hunts",
    resources:
        **get_resources(mb=4000, minutes=480, gpu=True),
    conda:
        ENV
    shell:
        format_step("{params.step}")


use rule null_hunts as null_spectra with:
    input:
        **EVENTS,
    output:
        result=f"{STUDY}/spectra_{{model}}_{{part}}.json",
    log:
        f"{STUDY_LOGS}/spectra_{{model}}_{{part}}.log",
    params:
        settings=pass_event_settings("seed", "search", studies=["spectra"]),
        files=pass_files,
        step="studies:run_null_spectra",


rule artefact_spectra:
    output:
        result=f"{STUDY}/artefacts_{{part}}.json",
    log:
        f"{STUDY_LOGS}/artefacts_{{part}}.log",
    params:
        settings=pass_settings("seed", studies=["spectra"]),
        files=pass_files,
        step="studies:run_artefact_spectra",
    resources:
        **get_resources(mb=1000, minutes=120),
    conda:
        ENV
    shell:
        format_step("{params.step}")


# Here `dataset` is the signal. The settings are those of the background.
use rule null_hunts as injection with:
    input:
        features=list_parts("events", "parquet", "background"),
        reference=list_parts("reference", "parquet", "background"),
        signal=FEATURES,
    output:
        result=f"{WORK}/{{background}}/studies/{{dataset}}/{{events}}_{{part}}.json",
    log:
        f"{LOGS}/{{background}}/studies/{{dataset}}/{{events}}_{{part}}.log",
    params:
        settings=pass_study_settings(*HUNT_KEYS, studies=["extra_methods"], datasets=get_signal_settings),
        files=pass_files,
        step="studies:run_injection",


def get_benchmark_settings(wildcards):
    """Return the `studies` section with just the job's signal."""
    keys = {"extra_methods": True, "injections": True, "benchmark": {wildcards.signal}}
    return CONFIG.studies.model_dump(mode="json", include=keys)


def list_benchmark_files(wildcards):
    source = CONFIG.studies.benchmark[wildcards.signal]
    return [str(path) for path in [source if isinstance(source, Path) else source.card] if path]


use rule null_hunts as signal_benchmark with:
    input:
        **EVENTS,
        signal=list_benchmark_files,
    output:
        result=f"{STUDY}/signal_{{signal}}.json",
    log:
        f"{STUDY_LOGS}/signal_{{signal}}.log",
    wildcard_constraints:
        signal=make_pattern(CONFIG.studies.benchmark),
    params:
        settings=pass_study_settings(*HUNT_KEYS, dataset=["input", "jets"], studies=get_benchmark_settings),
        files=pass_files,
        step="studies:run_signal_benchmark",


use rule null_hunts as scorer_performance with:
    input:
        files=lambda wildcards: list_sample_files(wildcards.dataset, "events"),
        **EVENTS,
        labels=LABELS,
        images=list_images,
    output:
        result=f"{STUDY}/performance_{{method}}.json",
    log:
        f"{STUDY_LOGS}/performance_{{method}}.log",
    params:
        settings=pass_study_settings("seed", "folds", "search", "models", dataset=["input"], studies=["signal_share"]),
        files=pass_files,
        step="studies:run_scorer_study",


def list_study_results(wildcards):
    work, study = STUDY.format(dataset=wildcards.dataset), CONFIG.studies
    if wildcards.study == "performance":
        methods = resolve_methods(list_methods(wildcards), DATASETS[wildcards.dataset].scores).values()
        scorers = [method.name for method in methods if method.make_scorer or method.score_column]
        return {"results": [f"{work}/performance_{method}.json" for method in scorers]}
    if wildcards.study == "signals":
        return {"results": [f"{work}/signal_{name}.json" for name in study.benchmark]}
    if wildcards.study == "calibration":
        spectra = [f"{work}/spectra_{model}_{part}.json" for model in BACKGROUND_MODELS for part in range(BATCHES)]
        hunts = [f"{work}/hunts_{part}.json" for part in range(BATCHES)]
        artefacts = [f"{work}/artefacts_{part}.json" for part in range(BATCHES)]
        return {"trials": hunts, "spectra": spectra if study.spectra else [], "artefacts": artefacts if study.spectra else []}
    injections = [(signal, count) for signal, counts in study.signals.items() for count in counts]
    return {"trials": [f"{work}/{s}/{n}_{part}.json" for s, n in injections for part in range(study.injections)]}


rule study:
    input:
        unpack(list_study_results),
        features=FEATURES,
    output:
        pdf=report(f"{RESULTS}/{{dataset}}_{{study}}.pdf", "../report/study.rst", category="Studies"),
        summary=f"{RESULTS}/{{dataset}}_{{study}}.json",
    log:
        f"{STUDY_LOGS}/{{study}}.log",
    wildcard_constraints:
        study="performance|calibration|sensitivity|signals",
    params:
        settings=pass_settings(dataset=["title"]),
        files=pass_files,
    resources:
        **get_resources(mb=2000, minutes=15),
    conda:
        ENV
    shell:
        format_step("studies:write_{wildcards.study}")
