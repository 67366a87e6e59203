"""One run of Snakemake in an output directory."""

import json
import logging
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import psutil

from hepad.core.cache import ensure_writable_cache
from hepad.core.errors import ErrorRecord
from hepad.core.files import load_record
from hepad.runner.directory import OutputDirectory

logger = logging.getLogger(__name__)

Progress = Callable[[str], None]  # takes the message of each job as it starts

_SNAKEFILE = Path(__file__).parents[1] / "workflow" / "main.smk"
_JOB_MESSAGE = re.compile(r"Job \d+: (.*)")


def make_targets(
    output: OutputDirectory,
    lock: int,
    config: dict[str, Any],
    names: Sequence[str],
    cores: int,
    progress: Progress,
    *,
    keep_hunt: bool = False,
) -> dict[str, Path]:
    """Have Snakemake make the files `names` from `config`, rebuilding damaged ones.

    Returns their paths by name, or raises the error of the first step that failed. Snakemake inherits the
    descriptor `lock`. With `keep_hunt`, no stored part of the hunt is computed again, even by changed code.
    """
    (output.work / "config.json").write_text(json.dumps(config))
    cache = (output.work / "results").resolve()
    rebuilt = set()
    while error := _run_snakemake(output, lock, names, cores, progress, keep_hunt):
        if not error.path or error.path in rebuilt or not error.path.resolve().is_relative_to(cache):
            raise error.to_exception()
        logger.warning("%s was damaged, and is rebuilt", error.path)
        rebuilt.add(error.path)
        error.path.unlink()
    output.record_cache()
    return {name: output.get_target(name) for name in names}


def _list_unblinding_rules(output: OutputDirectory) -> list[str]:
    """Return the rules that an unblinding may run. They extract features only if a table is missing."""
    rules = ["jet_images", "answer", "vary", "export", "unblinding"]
    samples = ["events", "reference"] if output.load_settings()[1].reference else ["events"]
    tables = [output.get_feature_table(sample) for sample in samples]
    tables.append(tables[0].with_suffix(".labels.parquet"))
    return rules if all(path.exists() for path in tables) else [*rules, "features"]


def _run_snakemake(
    output: OutputDirectory, lock: int, names: Sequence[str], cores: int, progress: Progress, keep_hunt: bool
) -> ErrorRecord | None:
    work = output.work
    log = output.work / "snakemake.log"
    for path in work.glob("results/logs/**/*.error.json"):
        path.unlink()
    ensure_writable_cache()
    targets = [str(output.get_target(name).relative_to(work)) for name in names]
    command = [sys.executable, "-m", "snakemake", *targets, "--snakefile", str(_SNAKEFILE)]
    command += ["--cores", str(cores), "--configfile", "config.json"]
    command += ["--resources", f"mem_mb={psutil.virtual_memory().total // 10**6}"]  # limits parallel jobs
    command += ["--rerun-incomplete", "--nolock", "--scheduler", "greedy"]
    if keep_hunt and output.record_path.exists():
        command += ["--allowed-rules", *_list_unblinding_rules(output)]
    elif keep_hunt:
        logger.warning("%s: the hunt's records are lost, so the unblinding is of a repeated hunt", work)
    options: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "pass_fds": [lock]}
    with log.open("w") as log_file, subprocess.Popen(command, cwd=work, text=True, **options) as process:
        for line in process.stdout or ():
            log_file.write(line)
            if message := _JOB_MESSAGE.match(line):
                progress(message[1])
    if not process.returncode:
        return None
    records = sorted(work.glob("results/logs/**/*.error.json"), key=lambda path: path.stat().st_mtime_ns)
    if not records:
        return ErrorRecord("system", f"the workflow stopped, perhaps for lack of memory: see {log}")
    return load_record(ErrorRecord, records[0])
