"""Downloads, simulation, and features."""

from hepad.data.catalogue import REMOTE_FILES


EXTRACTION_KEYS = ("input", "jets", "simulated", "mass", "objects", "features", "decorrelate", "select", "scores", "era", "eras")


def list_sample_files(name, sample):
    dataset = DATASETS[name]
    if sample == "events" and dataset.simulate:
        return [f"{WORK}/{name}/simulated.h5"]
    return declare_inputs(dataset.files if sample == "events" else dataset.reference)


def list_input_files(wildcards):
    return list_sample_files(wildcards.dataset, wildcards.sample)


def list_era_files(wildcards):
    eras = DATASETS[wildcards.dataset].eras.values()
    return {f"era_{index}": declare_inputs(era.files) for index, era in enumerate(eras)}


def compute_sample_fingerprint(wildcards):
    return compute_input_fingerprint(list_input_files(wildcards))


def compute_card_fingerprint(wildcards):
    return compute_input_fingerprint(process.card for process in DATASETS[wildcards.dataset].simulate if process.card)


# Snakemake deletes a job's output before it reruns it, so a file that is already there must be no rule's output.
rule download:
    output:
        file=f"{CONFIG.data_folder}/{{name}}",
    log:
        f"{LOGS}/download_{{name}}.log",
    wildcard_constraints:
        name=make_pattern(name for name in REMOTE_FILES if not (CONFIG.data_folder / name).exists()),
    params:
        settings=pass_settings("source", "checksums"),
        files=pass_files,
    localrule: True
    conda:
        ENV
    message:
        "Downloading {wildcards.name}"
    shell:
        format_step("data:download_file")


rule simulate:
    output:
        events=f"{WORK}/{{dataset}}/simulated.h5",
        masterkey=f"{WORK}/{{dataset}}/simulated.masterkey",
    log:
        f"{LOGS}/{{dataset}}/simulate.log",
    params:
        settings=pass_settings(dataset=["simulate", "simulation_seed", "labelled"], fingerprint=compute_card_fingerprint),
        files=pass_files,
    threads: 16
    resources:
        **get_resources(mb=9000, minutes=240),
    conda:
        ENV
    message:
        "Simulating {wildcards.dataset}"
    shell:
        format_step("data:simulate_dataset")


rule features:
    input:
        unpack(list_era_files),
        files=list_input_files,
    output:
        features=f"{WORK}/{{dataset}}/{{sample}}/{{part}}.parquet",
        labels=f"{WORK}/{{dataset}}/{{sample}}/{{part}}.labels.parquet",
    log:
        f"{LOGS}/{{dataset}}/features_{{sample}}_{{part}}.log",
    params:
        settings=pass_settings("scatter", dataset=EXTRACTION_KEYS, fingerprint=compute_sample_fingerprint),
        files=pass_files,
    threads: max(1, 8 // CONFIG.scatter)
    resources:
        **get_resources(mb=1500, minutes=30),
    conda:
        ENV
    message:
        "Reading the {wildcards.sample} of {wildcards.dataset}"
    shell:
        format_step("data:extract_part")


use rule features as jet_images with:
    output:
        images=f"{WORK}/{{dataset}}/{{sample}}/{{part}}.images.safetensors",
    log:
        f"{LOGS}/{{dataset}}/images_{{sample}}_{{part}}.log",
    resources:
        **get_resources(mb=4000, minutes=30),
    message:
        "Drawing the jet images of {wildcards.dataset}"
