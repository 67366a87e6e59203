"""Steps from features to the verdict."""

from hepad.core.checksums import compute_sha256
from hepad.core.files import load_record, save_json, save_record
from hepad.jets.network import WEIGHTS
from hepad.search.event_list import list_events, save_events
from hepad.search.execution import run_method, train_method
from hepad.search.frozen import save_frozen
from hepad.search.hunt import HuntCache, run_hunt
from hepad.search.methods import get_method, resolve_methods
from hepad.search.results import MethodResult
from hepad.search.scores import load_scores, save_scores
from hepad.steps import Job


def train_scorer(job: Job) -> None:
    """Write one method's scores and models."""
    scores, models = train_method(get_method(job.wildcards["method"]), *job.load_events(), job.config)
    save_scores(scores, job.output["scores"])
    save_frozen(models, job.output["models"], compute_sha256(WEIGHTS))


def run_search(job: Job) -> None:
    """Write one method's result."""
    name = job.wildcards["method"]
    method = resolve_methods((), job.dataset.scores).get(name) or get_method(name)
    scores = load_scores(job.input["scores"][0]) if method.trains_once else None
    result = run_method(method, *job.load_events(), job.config, threads=job.threads, scores=scores)
    save_record(result, job.output["result"])


def combine_results(job: Job) -> None:
    """Write the record of the hunt, whose findings every later step takes unchanged."""
    results = [load_record(MethodResult, path) for path in job.input["results"]]
    cache = HuntCache({result.method: result for result in results})
    description = job.dataset.describe_hunt(job.config)
    hunt = run_hunt(*job.load_events(), job.config, cache=cache, description=description)
    save_record(hunt, job.output["hunt"])


def write_report(job: Job) -> None:
    """Write the hunt's PDF, its summary and its event list."""
    from hepad.report.bumphunt import build_hunt_report
    from hepad.report.document import write_pdf
    from hepad.search.diagnostics import compute_diagnostics

    context = job.load_hunt()
    hunt = context.hunt
    diagnostics = compute_diagnostics(hunt, context.dataset, context.analysis)
    write_pdf(build_hunt_report(hunt, diagnostics), job.output["pdf"], hunt.label)
    save_events(list_events(hunt, context.dataset, context.analysis), job.output["events"])
    save_json(hunt.summary(), job.output["summary"])
