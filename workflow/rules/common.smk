"""The validated config, and how a rule passes its files and settings to a step."""

import functools
import hashlib
import json
import re
import shlex
import sys
from contextlib import suppress

from snakemake_interface_executor_plugins.settings import DeploymentMethod

import hepad
from hepad.config import Config, SpectrumSettings
from hepad.core.checksums import compute_code_hash, compute_fingerprint
from hepad.core.errors import InputError
from hepad.core.files import write_atomically
from hepad.data.access import UnreadableFileError, fetch_fingerprint
from hepad.data.file_lists import LIST_PREFIX, expand_paths
from hepad.data.paths import RemotePath
from hepad.search.methods import METHODS, resolve_methods

try:
    CONFIG = Config.validate_config(config)
except InputError as error:
    sys.exit(f"Error: {error}")

DATASETS = CONFIG.resolve_datasets()
RESULTS, WORK, LOGS = "results", "results/work", "results/logs"
LISTS = f"{WORK}/.lists"
MAX_DECLARED_INPUTS = 50
MB_PER_MILLION_EVENTS = 1000  # of features, with a margin
ENV = os.path.realpath(f"{workflow.current_basedir}/../envs/hepad.yaml")
IN_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
CHECKOUT = shlex.quote(str(Path(hepad.__file__).parents[1]))
HEPAD = f"PYTHONPATH={CHECKOUT} python -m hepad" if IN_CONDA else f"{shlex.quote(sys.executable)} -m hepad"

# By data set, the methods of its hunt; and every method that a target can name.
HUNT_METHODS = {name: resolve_methods(CONFIG.methods, dataset.scores) for name, dataset in DATASETS.items()}
ALL_METHODS = METHODS | resolve_methods(CONFIG.studies.extra_methods)
for methods in HUNT_METHODS.values():
    ALL_METHODS |= methods


def make_pattern(names):
    """Return a pattern for exactly these `names`; one that nothing matches if there are none."""
    return "|".join(map(re.escape, names)) or "(?!)"


wildcard_constraints:
    dataset=make_pattern(DATASETS),
    background=make_pattern(DATASETS),
    method=make_pattern(ALL_METHODS),
    sample="events|reference",
    part=r"\d+",
    events=r"\d+",


def format_step(name):
    """Return the shell command of the step `name`, for a rule that has the params `settings` and `files`."""
    options = "--settings {params.settings:q} --files {params.files:q} --threads {threads} --log {log:q}"
    return "{HEPAD} step " + f"{name} {options}"


def get_resources(mb, minutes, gpu=False, holds_input=False):
    """Return a rule's resources, given for a million events, under the names that SLURM and HTCondor use."""

    def scale_with_input(wildcards, input):
        return round(mb * max(CONFIG.farm.scale, input.size_mb / MB_PER_MILLION_EVENTS))

    memory = scale_with_input if holds_input else round(mb * CONFIG.farm.scale)
    gpus = {"gpu": 1, "request_gpus": 1} if gpu and CONFIG.farm.gpu else {}
    runtime = round(minutes * CONFIG.farm.scale)
    # HTCondor's plugin ignores `runtime`. CERN's pool takes its time request from the attribute MaxRuntime.
    seconds = dict.fromkeys(["allowed_execute_duration", "classad_MaxRuntime"], 60 * runtime)
    return {"mem_mb": memory, "htcondor_request_mem_mb": memory, "runtime": runtime} | seconds | gpus


def list_methods(wildcards):
    """Return the names of the methods that a job runs."""
    return [wildcards.method] if wildcards.get("method") else CONFIG.methods + CONFIG.studies.extra_methods


def pass_settings(*keys, dataset=(), fingerprint=None, **sections):
    """Return the param that carries these `keys` of the config, and those of the `dataset`.

    A rule reruns when they, or the result of the function `fingerprint`, change. Each of `sections` names some
    keys of a section, or is a function that gives its values. Of `models` it holds only those that the job uses.
    """

    def to_json(wildcards):
        named = {section: set(names) for section, names in sections.items() if not callable(names)}
        computed = {section: values(wildcards) for section, values in sections.items() if callable(values)}
        included, plugins = dict.fromkeys(keys, True) | named, []
        if "models" in keys:
            included["models"] = set(list_methods(wildcards))
            plugins = [ALL_METHODS[name].version for name in list_methods(wildcards)]
        name = wildcards.get("background") or wildcards.get("dataset")
        # The eras' files are inputs, and their luminosities go with the data set's.
        excluded = {"eras": {"__all__": {"files"} if "luminosity" in dataset else {"files", "luminosity"}}}
        return json.dumps(
            {
                "config": CONFIG.model_dump(mode="json", include=included) | computed,
                "dataset": DATASETS[name].model_dump(mode="json", include=set(dataset), exclude=excluded) if dataset else {},
                "code": compute_code_hash() + "".join(plugins),
                "fingerprint": fingerprint(wildcards) if fingerprint else "",
            }
        )

    return to_json


def pass_event_settings(*keys, dataset=(), **arguments):
    """Return `pass_settings` with all that `Job.load_events` needs, for a rule that has the inputs EVENTS."""
    return pass_settings("channels", *keys, dataset=[*SpectrumSettings.model_fields, "eras", *dataset], **arguments)


def declare_inputs(paths):
    """Return the user's files `paths` as inputs of a rule: themselves, or else a list in the directory LISTS.

    Snakemake cannot check a URL, and hundreds of paths would not fit on a step's command line.
    """
    if len(paths) <= MAX_DECLARED_INPUTS and not any(isinstance(path, RemotePath) for path in paths):
        return list(map(str, paths))
    text = "".join(f"{path}\n" for path in paths)
    list_path = Path(LISTS, f"{hashlib.sha256(text.encode()).hexdigest()}.txt")
    if not list_path.exists():
        with write_atomically(list_path) as temporary_path:
            temporary_path.write_text(text)
    return [str(list_path)]


def mark_lists(names):
    """Return the inputs `names` of a rule as `expand_paths` takes them."""
    return [LIST_PREFIX + name if name.startswith(f"{LISTS}/") else name for name in map(str, names)]


def pass_files(wildcards, input, output):
    """Return the param that carries a job's files and wildcards."""
    inputs = {name: mark_lists([paths] if isinstance(paths, str) else paths) for name, paths in input.items()}
    return json.dumps({"input": inputs, "output": dict(output.items()), "wildcards": dict(wildcards.items())})


@functools.cache
def fetch_remote_fingerprints(paths):
    """Return the fingerprints of the remote files `paths`, or None if one is unreadable: its job will say so."""
    with suppress(UnreadableFileError):
        return list(map(fetch_fingerprint, paths))


def compute_input_fingerprint(names):
    """Return a hash of the user's files `names`. Snakemake alone would miss one that an older file replaced."""
    paths = [path for path in expand_paths(mark_lists(names)) if not str(path).startswith(f"{WORK}/")]
    remote_paths = tuple(path for path in paths if isinstance(path, RemotePath))
    fingerprints = [compute_fingerprint(path) for path in paths if path.is_file()]
    fingerprints += fetch_remote_fingerprints(remote_paths) or []
    return hashlib.sha256(str(fingerprints).encode()).hexdigest()


def list_parts(sample, suffix, wildcard="dataset"):
    """Return an input function for the parts of a sample's features, labels or images."""

    def list_paths(wildcards):
        name = wildcards[wildcard]
        exists = sample == "events" or DATASETS[name].reference
        return [f"{WORK}/{name}/{sample}/{part}.{suffix}" for part in range(CONFIG.scatter) if exists]

    return list_paths


FEATURES, LABELS = list_parts("events", "parquet"), list_parts("events", "labels.parquet")
EVENTS = {"features": FEATURES, "reference": list_parts("reference", "parquet")}
