"""From features to the verdict."""

from hepad.preflight import check_columns, check_options

HUNT = f"{WORK}/{{dataset}}/record.json"
HUNT_KEYS = ("seed", "methods", "folds", "search", "models")
HUNT_DATASET_KEYS = ("title", "input", "jets", "reference", "frozen")


def list_images(wildcards):
    is_needed = any(ALL_METHODS[name].needs_images for name in list_methods(wildcards))
    return list_parts("events", "images.safetensors")(wildcards) if is_needed else []


def list_weights(wildcards):
    """Return the input that makes the submitting machine download the network of a method that embeds images."""
    if ALL_METHODS[wildcards.method].inputs != "embedded images":
        return []
    return get_weights_input("vgg16", CONFIG.get_model_settings(wildcards.method).weights_folder)


def list_method_results(wildcards):
    return [f"{WORK}/{wildcards.dataset}/{method}.result.json" for method in HUNT_METHODS[wildcards.dataset]]


def list_scores(wildcards):
    path = f"{WORK}/{wildcards.dataset}/{wildcards.method}.scores.safetensors"
    return [path] if ALL_METHODS[wildcards.method].trains_once else []


def compute_frozen_fingerprint(wildcards):
    return compute_input_fingerprint(DATASETS[wildcards.get("background") or wildcards.dataset].list_frozen_models())


def check_datasets(jobs):
    """Exit with one line if the settings or columns of a data set that `jobs` use cannot be hunted."""
    names = {job.wildcards.get("dataset") for job in jobs}.intersection(DATASETS)
    extracted = {job.wildcards.dataset for job in jobs if job.rule.name == "features"}
    for name in sorted(names):
        dataset = DATASETS[name]
        methods = [*HUNT_METHODS[name].values(), *map(ALL_METHODS.get, CONFIG.studies.extra_methods)]
        try:
            if dataset.frozen and dataset.frozen.resolve() == Path(f"{RESULTS}/{name}_models").resolve():
                raise InputError(f"frozen: {dataset.frozen} is an output of the same data set; copy it elsewhere")
            check_options(methods, has_frozen=bool(dataset.frozen), has_reference=bool(dataset.reference))
            if name in extracted and (dataset.mass or dataset.objects or dataset.column_request.columns):
                check_columns(CONFIG, dataset)
        except InputError as error:
            sys.exit(f"Error: {error}")


rule score:
    input:
        **EVENTS,
        images=list_images,
        weights=list_weights,
    output:
        scores=f"{WORK}/{{dataset}}/{{method}}.scores.safetensors",
        models=f"{RESULTS}/{{dataset}}_models/{{method}}.safetensors",
    log:
        f"{LOGS}/{{dataset}}/score_{{method}}.log",
    params:
        settings=pass_event_settings("seed", "folds", "models", dataset=["frozen"], fingerprint=compute_frozen_fingerprint),
        files=pass_files,
    priority: 1  # the longest jobs start first, so that no core is idle at the end
    resources:
        **get_resources(mb=3000, minutes=240, gpu=True, holds_input=True),
    conda:
        ENV
    message:
        "Training {wildcards.method}"
    shell:
        format_step("hunt:train_scorer")


rule test:
    input:
        **EVENTS,
        scores=list_scores,
    output:
        result=f"{WORK}/{{dataset}}/{{method}}.result.json",
    log:
        f"{LOGS}/{{dataset}}/test_{{method}}.log",
    params:
        settings=pass_event_settings("seed", "search"),
        files=pass_files,
    wildcard_constraints:
        method=make_pattern(name for name, method in ALL_METHODS.items() if not method.uses_smooth_model),
    resources:
        **get_resources(mb=2000, minutes=30, holds_input=True),
    conda:
        ENV
    message:
        "Testing {wildcards.method}"
    shell:
        format_step("hunt:run_search")


use rule test as scan with:
    params:
        settings=pass_event_settings("seed", "folds", "models", search=["range", "bin_width", "scan_toys"]),
        files=pass_files,
    wildcard_constraints:
        method=make_pattern(name for name, method in ALL_METHODS.items() if method.uses_smooth_model),
    priority: 2
    threads: lambda wildcards: max(1, min(4, (workflow.resource_settings.cores or 8) // 2))
    resources:
        **get_resources(mb=3500, minutes=240, holds_input=True),
    message:
        "Running {wildcards.method}"


rule combine:
    input:
        **EVENTS,
        results=list_method_results,
    output:
        hunt=HUNT,
    log:
        f"{LOGS}/{{dataset}}/combine.log",
    params:
        settings=pass_event_settings(*HUNT_KEYS, dataset=HUNT_DATASET_KEYS),
        files=pass_files,
    resources:
        **get_resources(mb=2000, minutes=15),
    conda:
        ENV
    message:
        "Combining the methods"
    shell:
        format_step("hunt:combine_results")


rule bumphunt:
    input:
        **EVENTS,
        hunt=HUNT,
    output:
        pdf=report(f"{RESULTS}/{{dataset}}_bumphunt.pdf", "../report/bumphunt.rst", category="Bump hunt"),
        summary=f"{RESULTS}/{{dataset}}_result.json",
        events=f"{RESULTS}/{{dataset}}_events.parquet",
    log:
        f"{LOGS}/{{dataset}}/bumphunt.log",
    params:
        settings=pass_event_settings(*HUNT_KEYS, dataset=HUNT_DATASET_KEYS),
        files=pass_files,
    resources:
        **get_resources(mb=2000, minutes=15),
    conda:
        ENV
    message:
        "Writing the report"
    shell:
        format_step("hunt:write_report")
