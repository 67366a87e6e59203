"""Steps from a finished hunt to the unblinding report. Only `open_key` reads any truth."""

from dataclasses import replace
from pathlib import Path

from hepad.core.checksums import compute_sha256
from hepad.core.errors import InputError
from hepad.core.files import load_record, save_json, save_record, to_dict
from hepad.loading import read_table_origin
from hepad.steps import Job
from hepad.unblinding.robustness import Rerun, rerun_method


def freeze_answers(job: Job) -> None:
    """Write the blind record: the answers or limits, with the checksums of the analysis."""
    from hepad.measurement.interface import MeasurableFinalState
    from hepad.measurement.record import Display
    from hepad.unblinding.answers import compute_blind_measurements
    from hepad.unblinding.checksums import compute_checksums
    from hepad.unblinding.record import BlindResult

    context = job.load_hunt().restrict_to_claim()
    hunt = context.hunt
    dataset = context.dataset
    settings = job.dataset
    radius = read_table_origin(job.input["features"]).radius or settings.jets.radius
    findings = compute_blind_measurements(hunt, dataset, context.analysis, job.config.search, radius)
    displays: tuple[Display, ...] = ()
    if findings.measurement and isinstance(final_state := context.analysis.final_state, MeasurableFinalState):
        rows = findings.measurement.examples
        displays = final_state.load_displays(dataset, rows, job.input["files"], settings.input)
        displays = tuple(replace(display, radius=radius) for display in displays)
    checksums = compute_checksums(dataset, hunt.settings, settings.list_frozen_models())
    events_per_fb = settings.luminosity and settings.efficiency and settings.luminosity * settings.efficiency
    save_record(BlindResult(hunt, findings, displays, checksums, events_per_fb), job.output["blind"])


def run_variation(job: Job) -> None:
    """Write the result of the leading method under one variation."""
    context = job.load_hunt().restrict_to_claim()
    method = context.hunt.finding.method
    rerun = rerun_method(job.wildcards["variation"], method, context.dataset, context.analysis, job.config)
    save_record(rerun, job.output["rerun"])


def write_exports(job: Job) -> None:
    """Write the histograms, the pyhf workspace and the HEPData record of the blind result of `job`."""
    from hepad.unblinding.exports import write_hepdata, write_histograms, write_workspace
    from hepad.unblinding.record import BlindResult

    blind = load_record(BlindResult, job.input["blind"][0])
    write_histograms(blind, job.output["histograms"])
    write_workspace(blind, job.output["workspace"])
    write_hepdata(blind, job.output["hepdata"])


def open_key(job: Job) -> None:
    """Write the unblinding's PDF and JSON. If there is a masterkey or labels, log that they were read."""
    from hepad.data.labels import read_labels
    from hepad.data.masterkey import read_masterkey
    from hepad.report.document import write_pdf
    from hepad.report.unblinding import build_unblinding_report
    from hepad.unblinding.openings import list_changes, log_opening, read_openings
    from hepad.unblinding.record import BlindResult
    from hepad.unblinding.truth import compare_with_truth

    blind = load_record(BlindResult, job.input["blind"][0])
    keys = job.input["masterkey"]
    truth = None
    reruns = [load_record(Rerun, path) for path in job.input["reruns"]]
    name = job.wildcards["dataset"]
    log = _get_log_path(job, name)
    event_count = read_table_origin(job.input["features"]).read
    labels = read_masterkey(keys[0], event_count) if keys else None
    if (
        not keys
        and job.dataset.labelled
        and (labels := read_labels(job.input["labels"], event_count)) is None
    ):
        raise InputError(f"{blind.hunt.title}: not every event has a label")
    if labels is not None:
        log_opening(log, keys or job.input["labels"], blind.seal, blind.answer)
        truth = compare_with_truth(blind, *job.load_events(), labels, job.dataset.get_known_masses())
    openings = read_openings(log)
    write_pdf(build_unblinding_report(blind, reruns, truth, openings), job.output["pdf"], blind.hunt.label)
    summary = blind.summarise_findings() | {
        "robustness": list(map(to_dict, reruns)),
        "truth": truth.summarise_comparison() if truth else None,
        "openings": len(openings),
        "changed_after_opening": list_changes(openings, blind.seal),
        "file_checksums": {
            path.name.removeprefix(f"{name}_"): compute_sha256(path)
            for path in (job.output["pdf"], *job.input["exports"])
        },
    }
    save_json(summary, job.output["summary"])


def write_summary(job: Job) -> None:
    """Write the PDF with a row for each data set."""
    from hepad.report.document import write_pdf
    from hepad.report.unblinding import build_summary_report
    from hepad.unblinding.openings import list_changes, read_openings
    from hepad.unblinding.record import BlindResult

    entries = []
    for path in job.input["blind"]:
        blind = load_record(BlindResult, path)
        openings = read_openings(_get_log_path(job, path.parent.name))
        entries.append((blind, bool(list_changes(openings, blind.seal))))
    write_pdf(build_summary_report(entries), job.output["pdf"])


def _get_log_path(job: Job, dataset: str) -> Path:
    """The log of openings is no rule's output, since Snakemake deletes those before it reruns a job."""
    return job.output["pdf"].with_name(f"{dataset}_openings.jsonl")
