"""The frozen answers, their robustness and exports, and the one rule that takes the masterkey."""

from hepad.unblinding.robustness import VARIATIONS

BLIND = f"{WORK}/{{dataset}}/blind.json"


def list_masterkey(wildcards):
    dataset = DATASETS[wildcards.dataset]
    if dataset.masterkey:
        return [str(dataset.masterkey)]
    return [f"{WORK}/{wildcards.dataset}/simulated.masterkey"] if dataset.simulate else []


rule answer:
    input:
        files=lambda wildcards: list_sample_files(wildcards.dataset, "events"),
        **EVENTS,
        hunt=HUNT,
    output:
        blind=BLIND,
    log:
        f"{LOGS}/{{dataset}}/answer.log",
    params:
        settings=pass_event_settings(*HUNT_KEYS, dataset=[*HUNT_DATASET_KEYS, "luminosity", "efficiency"]),
        files=pass_files,
    resources:
        **get_resources(mb=4000, minutes=30),
    conda:
        ENV
    message:
        "Freezing the answers"
    shell:
        format_step("unblinding:freeze_answers")


rule vary:
    input:
        **EVENTS,
        images=list_images,
        hunt=HUNT,
    output:
        rerun=f"{WORK}/{{dataset}}/reruns/{{variation}}.json",
    log:
        f"{LOGS}/{{dataset}}/vary_{{variation}}.log",
    params:
        settings=pass_event_settings(*HUNT_KEYS, dataset=["frozen"], fingerprint=compute_frozen_fingerprint),
        files=pass_files,
    resources:
        **get_resources(mb=4000, minutes=240, gpu=True, holds_input=True),
    conda:
        ENV
    message:
        "Repeating the hunt: {wildcards.variation}"
    shell:
        format_step("unblinding:run_variation")


rule export:
    input:
        blind=BLIND,
    output:
        histograms=f"{RESULTS}/{{dataset}}_histograms.root",
        workspace=f"{RESULTS}/{{dataset}}_workspace.json",
        hepdata=f"{RESULTS}/{{dataset}}_hepdata.zip",
    log:
        f"{LOGS}/{{dataset}}/export.log",
    params:
        settings=pass_settings(),
        files=pass_files,
    resources:
        **get_resources(mb=2000, minutes=15),
    conda:
        ENV
    shell:
        format_step("unblinding:write_exports")


rule unblinding:
    input:
        blind=BLIND,
        exports=rules.export.output,
        reruns=expand(rules.vary.output.rerun, variation=VARIATIONS, allow_missing=True),
        **EVENTS,
        labels=LABELS,
        masterkey=list_masterkey,
    output:
        pdf=report(f"{RESULTS}/{{dataset}}_unblinding.pdf", "../report/unblinding.rst", category="Unblinding"),
        summary=f"{RESULTS}/{{dataset}}_unblinding.json",
    log:
        f"{LOGS}/{{dataset}}/unblinding.log",
    params:
        settings=pass_event_settings(
            dataset=["true_masses", "simulate", "masterkey", "labelled"],
            fingerprint=lambda wildcards: compute_input_fingerprint(list_masterkey(wildcards)),
        ),
        files=pass_files,
    resources:
        **get_resources(mb=2000, minutes=15),
    conda:
        ENV
    message:
        "Writing the unblinding report"
    shell:
        format_step("unblinding:open_key")


rule summary:
    input:
        blind=expand(BLIND, dataset=CONFIG.summary or CONFIG.datasets or ("bb1", "bb2", "bb3")),
    output:
        pdf=report(f"{RESULTS}/summary.pdf", "../report/summary.rst", category="Summary"),
    log:
        f"{LOGS}/summary.log",
    params:
        settings=pass_settings(),
        files=pass_files,
    resources:
        **get_resources(mb=2000, minutes=15),
    conda:
        ENV
    shell:
        format_step("unblinding:write_summary")
