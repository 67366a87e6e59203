"""A whole hunt: `run_hunt`, which the API, the workflow and the studies all call, and its record."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from typing import Any

from tqdm.auto import tqdm

from hepad import __version__
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.core.errors import InputError
from hepad.data.names import format_objects_hint
from hepad.search.combination.appearances import EventMatcher
from hepad.search.combination.coverage import list_channel_findings, list_untested_spectra, summarise_spectrum
from hepad.search.decorrelation.sculpting_record import SculptingTest
from hepad.search.execution import run_method, train_method
from hepad.search.findings import CombinedFindings, combine_results
from hepad.search.frozen import FrozenModels
from hepad.search.methods import Method, resolve_methods
from hepad.search.results import MethodResult
from hepad.search.settings import HuntSettings
from hepad.search.verdict import Finding, count_quantities, list_known_excesses

logger = logging.getLogger(__name__)

_KNOWN_KEYS = (
    "method",
    "channel",
    "selection",
    "masses",
    "observed",
    "expected",
    "expected_error",
    "local_z",
)
_PACKAGES = ("numpy", "scipy", "numba", "torch", "nflows", "lightgbm")


def read_versions() -> dict[str, str]:
    """Return the versions of hepad and of the packages that a result depends on."""
    return {"hepad": __version__} | {package: version(package) for package in _PACKAGES}


def format_label(title: str, simulated: bool) -> str:
    """Return the text that names the data on every page: `title`, and whether they are `simulated`."""
    return f"SIMULATED DATA: {title}" if simulated else title


@dataclass(frozen=True)
class Hunt:
    """The record from which a hunt's reports and `result.json` are made."""

    title: str
    simulated: bool
    files: list[str]
    cut_flow: dict[str, int]
    settings: dict[str, Any]
    versions: dict[str, str]
    results: tuple[MethodResult, ...]
    findings: CombinedFindings
    notes: tuple[str, ...] = ()  # what the preselection left out, and why
    ignored_columns: tuple[str, ...] = ()  # of the input
    mapping: tuple[tuple[str, str], ...] = ()  # each quantity, and the input's column for it

    @property
    def completed_results(self) -> list[MethodResult]:
        """Those of the methods that ran in some channel."""
        return [result for result in self.results if result.channels]

    @property
    def finding(self) -> Finding:
        """The leading test."""
        return self.findings.leading.resolve_finding(self.results)

    @property
    def method_findings(self) -> dict[str, Finding]:
        """The leading test of each method that ran, corrected for the trials of that method alone."""
        return {entry.method: entry.resolve_finding(self.results) for entry in self.findings.by_method}

    @property
    def excesses(self) -> list[Finding]:
        """Every separate excess from 3 sigma global, the most significant first."""
        return [entry.resolve_finding(self.results) for entry in self.findings.excesses]

    @property
    def known_excesses(self) -> list[Finding]:
        """The excesses that a Standard Model process explains, one for each. They are no claims."""
        return list_known_excesses(self.results)

    @property
    def label(self) -> str:
        """The text that names the data on every page."""
        return format_label(self.title, self.simulated)

    @property
    def collision_energy(self) -> float | None:
        """That of the settings, or else of the search variable; None if neither has one."""
        return self.settings["search"]["collision_energy"] or self.finding.variable.collision_energy

    @property
    def features(self) -> dict[str, list[str]]:
        """The columns that each method used, in any channel."""
        return {
            result.method: list(
                dict.fromkeys(name for channel in result.channels for name in channel.features)
            )
            for result in self.completed_results
        }

    @property
    def excluded_features(self) -> dict[str, str]:
        """The reason for each of the user's features that some channel could not use."""
        channels = (channel for result in self.results for channel in result.channels)
        return {name: reason for channel in channels for name, reason in channel.excluded_features.items()}

    @property
    def sculpted_peaks(self) -> list[tuple[str, SculptingTest]]:
        """Each method with the peaks that it found to be sculpted."""
        return [
            (result.method, peak)
            for result in self.results
            for channel in result.channels
            for test in channel.tests
            for peak in test.sculpted_peaks
        ]

    @property
    def strongest_sculpted_peaks(self) -> list[SculptingTest]:
        """The one of `sculpted_peaks` with the most significant dip, for each source."""
        ordered = sorted((peak for _, peak in self.sculpted_peaks), key=lambda peak: peak.dip_z)
        return list({peak.source: peak for peak in ordered}.values())

    def summary(self) -> dict[str, Any]:
        """Return the content of `result.json`."""
        return self.finding.summary() | {
            "excesses": [finding.summary() for finding in self.excesses],
            "known_processes": [_summarise_known_excess(finding) for finding in self.known_excesses],
            "methods": {method: finding.summary() for method, finding in self.method_findings.items()},
            "left_out": {result.method: result.left_out for result in self.results if result.left_out},
            "spectrum_count": len({entry.channel for result in self.results for entry in result.channels}),
            "variable_count": count_quantities(self.results),
            "spectra": [summarise_spectrum(finding) for finding in list_channel_findings(self.results)],
            "untested": [asdict(spectrum) for spectrum in list_untested_spectra(self.results)],
            "features": self.features,
            "excluded_features": self.excluded_features,
            "sculpted_peaks": [
                {"method": name} | peak.summarise_test() for name, peak in self.sculpted_peaks
            ],
            "ignored_columns": list(self.ignored_columns),
            "notes": [*self.notes, *map(str, self.strongest_sculpted_peaks)],
            "cut_flow": self.cut_flow,
            "title": self.title,
            "simulated": self.simulated,
        }


def _summarise_known_excess(finding: Finding) -> dict[str, Any]:
    summary = finding.summary()
    return {"compatible_with": finding.test.known_process} | {key: summary[key] for key in _KNOWN_KEYS}


@dataclass
class HuntCache:
    """What each method has produced. `run_hunt` computes only what is missing, and adds it."""

    results: dict[str, MethodResult] = field(default_factory=dict)
    models: dict[str, dict[str, FrozenModels]] = field(default_factory=dict)  # by method, then by region


def run_hunt(
    dataset: Dataset,
    analysis: Analysis,
    settings: HuntSettings,
    *,
    threads: int = 1,
    methods: Mapping[str, Method] | None = None,
    cache: HuntCache | None = None,
    description: dict[str, Any] | None = None,
) -> Hunt:
    """Run every method on the preselected `dataset`, and return the record.

    `methods` replaces those that `settings` and `analysis` name. `description` is the record of the settings,
    where there are more of them than `settings`.
    """
    methods = methods or resolve_methods(settings.methods, analysis.score_columns)
    cache = cache or HuntCache()
    pending = [method for name, method in methods.items() if name not in cache.results]
    with tqdm(pending, unit=" methods", leave=False, disable=None if pending else True) as progress:
        for method in progress:
            logger.info("running %s on %d events", method.name, len(dataset))
            progress.set_description(method.name)
            scores = None
            if method.trains_once:
                scores, cache.models[method.name] = train_method(method, dataset, analysis, settings)
            result = run_method(method, dataset, analysis, settings, threads=threads, scores=scores)
            cache.results[method.name] = result
    provenance = dataset.provenance
    results = tuple(cache.results[name] for name in methods)
    if not any(result.channels for result in results):
        reason = next(iter(results[0].left_out.values())) + format_objects_hint(provenance.ignored_columns)
        raise InputError(f"{', '.join(provenance.files) or provenance.title}: {reason}")
    return Hunt(
        title=provenance.title,
        simulated=provenance.simulated,
        files=list(provenance.files),
        cut_flow=dataset.cut_flow,
        settings=description or settings.model_dump(mode="json"),
        versions=read_versions(),
        results=results,
        findings=combine_results(results, EventMatcher(dataset, analysis)),
        notes=dataset.notes,
        ignored_columns=provenance.ignored_columns,
        mapping=provenance.mapping,
    )
