"""The blind validation, and the limits on a data set's signals."""


def list_signals(wildcards):
    return declare_inputs(DATASETS[wildcards.dataset].signal_files)


def list_models(wildcards):
    methods = HUNT_METHODS[wildcards.dataset].values()
    return [f"{RESULTS}/{wildcards.dataset}_models/{method.name}.safetensors" for method in methods if method.trains_once]


rule validation:
    input:
        **EVENTS,
        hunt=HUNT,
        models=list_models,
        signals=list_signals,
    output:
        pdf=report(f"{RESULTS}/{{dataset}}_validation.pdf", "../report/validation.rst", category="Validation"),
        summary=f"{RESULTS}/{{dataset}}_validation.json",
    log:
        f"{LOGS}/{{dataset}}/validation.log",
    params:
        settings=pass_event_settings(
            *HUNT_KEYS,
            dataset=[*HUNT_DATASET_KEYS, "signals", "uncertainties", "luminosity"],
            fingerprint=lambda wildcards: compute_input_fingerprint(list_signals(wildcards)),
        ),
        files=pass_files,
    resources:
        **get_resources(mb=4000, minutes=120, gpu=True, holds_input=True),
    conda:
        ENV
    shell:
        format_step("review:write_{rule}")


use rule validation as limits with:
    output:
        pdf=report(f"{RESULTS}/{{dataset}}_limits.pdf", "../report/limits.rst", category="Limits"),
        summary=f"{RESULTS}/{{dataset}}_limits.json",
        histograms=f"{RESULTS}/{{dataset}}_limits.root",
        hepdata=f"{RESULTS}/{{dataset}}_limits_hepdata.zip",
        workspaces=directory(f"{RESULTS}/{{dataset}}_limits_workspaces"),
    log:
        f"{LOGS}/{{dataset}}/limits.log",
