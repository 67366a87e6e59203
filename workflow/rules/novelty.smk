"""The image benchmark: results/{image_set}_novelty.pdf."""

from hepad.embeddings import cifar
from hepad.embeddings.catalogue import BACKBONES

CIFAR_ARCHIVE = CONFIG.data_folder / Path(cifar.URL).name
IMAGE_WORK = f"{WORK}/images/{{image_set}}"
IMAGE_LOGS = f"{LOGS}/images/{{image_set}}"
IMAGE_ROWS = CONFIG.novelty.group_rows_by_network()


wildcard_constraints:
    image_set=make_pattern(CONFIG.novelty.image_sets),
    network=make_pattern(IMAGE_ROWS),


def compute_image_fingerprint(wildcards):
    """Return a hash of the names, sizes and modification times of the image set's files."""
    from hepad.embeddings.images import find_images

    source = CONFIG.novelty.image_sets[wildcards.image_set].source
    if source and source.resolve().is_relative_to(Path(WORK, "images").resolve()):
        sys.exit(f"Error: {source}: Snakemake deletes the outputs in {WORK}/images; move the images elsewhere")
    try:
        paths = find_images(source) if source else []
    except InputError:  # an archive; or an error, which the step will report
        paths = [source]
    entries = [(path, (status := path.stat()).st_size, status.st_mtime_ns) for path in paths if path.is_file()]
    return hashlib.sha256(str(entries).encode()).hexdigest()


def get_novelty_settings(wildcards):
    """Return the settings of this image set, and of this network's rows."""
    network, image_set = wildcards.get("network"), {"image_sets": {wildcards.image_set}}
    keys = dict.fromkeys(CONFIG.novelty.get_dependent_keys(network), True) if network else {}
    rows = {"rows": IMAGE_ROWS[network]} if network else {}
    return CONFIG.novelty.model_dump(mode="json", include=image_set | keys) | rows


def get_weights_input(network, weights_directory):
    """Return the input that makes `download_weights` run first; none if `network` needs no download."""
    if network not in BACKBONES or weights_directory:
        return []
    return [f"{WORK}/weights/{network}-{BACKBONES[network].revision}.txt"]


# Snakemake deletes a job's output before it reruns it, so an existing archive must be no rule's output.
if not CIFAR_ARCHIVE.exists():

    rule download_cifar:
        output:
            archive=str(CIFAR_ARCHIVE),
        log:
            f"{LOGS}/download_cifar10.log",
        params:
            settings=pass_settings(),
            files=pass_files,
        localrule: True
        conda:
            ENV
        message:
            "Downloading CIFAR-10"
        shell:
            format_step("novelty:download_cifar")


rule download_weights:
    output:
        location=f"{WORK}/weights/{{network}}-{{revision}}.txt",
    log:
        f"{LOGS}/download_{{network}}-{{revision}}.log",
    wildcard_constraints:
        network=make_pattern(BACKBONES),
    params:
        settings=pass_settings(),
        files=pass_files,
    localrule: True
    conda:
        ENV
    message:
        "Downloading the weights of {wildcards.network}"
    shell:
        format_step("novelty:download_backbone")


rule prepare_images:
    input:
        archive=lambda w: [] if CONFIG.novelty.image_sets[w.image_set].source else [str(CIFAR_ARCHIVE)],
    output:
        listing=f"{IMAGE_WORK}/index.json",
        unpacked=directory(f"{IMAGE_WORK}/unpacked"),
    log:
        f"{IMAGE_LOGS}/prepare.log",
    params:
        settings=pass_settings("seed", "data_folder", novelty=get_novelty_settings, fingerprint=compute_image_fingerprint),
        files=pass_files,
    resources:
        **get_resources(mb=1000, minutes=60),
    conda:
        ENV
    shell:
        format_step("novelty:prepare_images")


rule evaluate_images:
    input:
        listing=f"{IMAGE_WORK}/index.json",
        unpacked=f"{IMAGE_WORK}/unpacked",
        weights=lambda w: get_weights_input(w.network, CONFIG.novelty.embedding.weights_folder),
    output:
        result=f"{IMAGE_WORK}/trials/{{network}}.json",
    log:
        f"{IMAGE_LOGS}/evaluate_{{network}}.log",
    params:
        settings=pass_settings("seed", novelty=get_novelty_settings),
        files=pass_files,
    threads: 4
    resources:
        **get_resources(mb=12000, minutes=480, gpu=True),
    conda:
        ENV
    shell:
        format_step("novelty:evaluate_images")


rule novelty_report:
    input:
        results=expand(rules.evaluate_images.output.result, network=IMAGE_ROWS, allow_missing=True),
    output:
        pdf=report(f"{RESULTS}/{{image_set}}_novelty.pdf", "../report/novelty.rst", category="Images"),
    log:
        f"{IMAGE_LOGS}/report.log",
    params:
        settings=pass_settings(),
        files=pass_files,
    resources:
        **get_resources(mb=2000, minutes=15),
    conda:
        ENV
    shell:
        format_step("novelty:write_report")
