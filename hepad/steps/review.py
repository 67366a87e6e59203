"""Steps from a finished hunt to its limits and its validation."""

from hepad.analysis.dataset import Dataset
from hepad.core.errors import InputError
from hepad.core.files import save_json
from hepad.loading import extract_signals
from hepad.report.document import write_pdf
from hepad.review.context import HuntContext
from hepad.search.methods import resolve_methods
from hepad.steps import Job
from hepad.steps.hunt import load_hunt


def write_limits(job: Job) -> None:
    """Write the limits on the data set's signals, with their report and exports."""
    from hepad.report.limits import build_limits_report
    from hepad.review.exports import write_limit_exports
    from hepad.review.limits import compute_limits

    if not job.input["signals"]:
        raise InputError(f"config: datasets.{job.wildcards['dataset']}.signals: limits need a signal sample")
    limits = compute_limits(*_load_inputs(job), job.dataset.uncertainties, job.dataset.luminosity)
    write_pdf(build_limits_report(limits), job.output["pdf"], limits.hunt.label)
    write_limit_exports(limits, job.output["histograms"], job.output["hepdata"], job.output["workspaces"])
    save_json(limits.summary(), job.output["summary"])


def write_validation(job: Job) -> None:
    """Write the blind validation."""
    from hepad.report.validation import build_validation_report
    from hepad.review.validation import validate_hunt

    validation = validate_hunt(*_load_inputs(job), job.dataset.uncertainties, job.dataset.luminosity)
    write_pdf(build_validation_report(validation), job.output["pdf"], validation.hunt.label)
    save_json(validation.summary(), job.output["summary"])


def _load_inputs(job: Job) -> tuple[HuntContext, dict[str, Dataset]]:
    signals = extract_signals(job.input["signals"], job.dataset, job.threads)
    methods = resolve_methods(job.config.methods, job.dataset.scores)
    paths = job.input["models"]
    return HuntContext(*load_hunt(job), job.config, methods, paths[0].parent if paths else {}), signals
