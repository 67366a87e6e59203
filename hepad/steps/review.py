"""Steps from a finished hunt to its limits and its validation."""

from hepad.core.errors import InputError
from hepad.outputs import Destination, write_limit_outputs, write_validation_outputs
from hepad.signal_loading import extract_signals, get_luminosity
from hepad.steps import Job


def write_limits(job: Job) -> None:
    """Write the limits on the data set's signals, with their report and exports."""
    from hepad.review.limits import compute_limits

    if not job.input["signals"]:
        raise InputError(f"config: datasets.{job.wildcards['dataset']}.signals: limits need a signal sample")
    signals = extract_signals(job.dataset, job.threads)
    limits = compute_limits(job.load_hunt(), signals, job.dataset.uncertainties, get_luminosity(job.dataset))
    write_limit_outputs(limits, _get_destination(job))


def write_validation(job: Job) -> None:
    """Write the blind validation."""
    from hepad.review.validation import validate_hunt

    signals = extract_signals(job.dataset, job.threads)
    validation = validate_hunt(
        job.load_hunt(), signals, job.dataset.uncertainties, get_luminosity(job.dataset)
    )
    write_validation_outputs(validation, _get_destination(job))


def _get_destination(job: Job) -> Destination:
    return Destination(job.output["pdf"].parent, f"{job.wildcards['dataset']}_")
