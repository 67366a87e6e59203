"""How the tests of a hunt combine into one verdict, corrected for the look-elsewhere effect."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any

from hepad.analysis.variable import Variable
from hepad.search.combination.era_excess import combine_eras, is_confined_to_first_era
from hepad.search.methods import get_trials_weight
from hepad.search.results import NO_EXCESS, ChannelResult, MethodResult, SelectionResult
from hepad.stats.bumphunter import summarise_bump
from hepad.stats.significance import PValue, Verdict, apply_sidak_correction, compute_log_gamma_tail

_COMBINED_WEIGHT = 0.5  # the trials weight of the channels' combination
_SINGLE_ERA_SHARE = 0.2  # of a test's error rate; the rest is for a signal that all eras share
_JET_MASS_KEYS = ("heavy_jet_mass", "light_jet_mass")
_JET_MASS_TOLERANCE = 0.2  # relative
_APPEARANCE_KEYS = ("variable", "channel", "method", "selection", "mass", "window", "global_z")


@dataclass(frozen=True)
class Finding:
    """One test, with a p-value that is corrected for the trials of all those it was compared with."""

    method: str
    channel: str
    variable: Variable
    test: SelectionResult
    global_p: PValue
    combined: bool = False  # with an overlapping excess in the other channels, or with the other eras
    appearances: tuple[Finding, ...] = ()  # of the same excess, in other channels

    @property
    def verdict(self) -> Verdict:
        """The verdict of `global_p`, or "invalid" if a check of `test` failed."""
        return "invalid" if self.test.failures else self.global_p.verdict

    @property
    def is_claim(self) -> bool:
        """Whether the verdict is "discovery" or "evidence"."""
        return self.verdict in ("discovery", "evidence")

    @property
    def is_confined_to_era(self) -> bool:
        """Whether this is a claim that the other eras contradict."""
        return self.is_claim and bool(self.test.eras) and is_confined_to_first_era(self.test.eras)

    def summary(self) -> dict[str, Any]:
        """Return the keys that `result.json` has for the hunt and for each method."""
        return {
            "verdict": self.verdict,
            "reason": "; ".join(map(str, self.test.failures)) or None,
            "method": self.method,
            "channel": self.channel,
            "variable": self.variable.column,
            "combined": self.combined,
            "selection": self.test.selection,
            "masses": self.test.masses,
            "mass": self.test.peak_mass,
            "has_peak": self.test.has_peak,
            **summarise_bump(self.test.hunt, self.global_p),
            "checks": [check.summarise_check() for check in self.test.checks],
            "exclusions": [{"interval": list(e.interval), "reason": e.reason} for e in self.test.exclusions],
            "sculpting_test": self.test.sculpting_test and self.test.sculpting_test.summarise_test(),
            "eras": list(map(asdict, self.test.eras)),
            "only_in_era": self.test.eras[0].era if self.is_confined_to_era else None,
            "appearances": [
                {key: summary[key] for key in _APPEARANCE_KEYS}
                for summary in map(Finding.summary, self.appearances)
            ],
        }


@dataclass(frozen=True)
class _Candidate:
    """A finding whose p-value is not yet corrected, and the fraction of the error rate that is its own."""

    finding: Finding
    trial: SelectionResult  # one spectrum or scan, which may hold several separate excesses
    share: float  # the shares of all trials sum to 1

    def apply_trials_factor(self) -> Finding:
        """Return the finding with its p-value corrected for the trials factor 1 / `share`."""
        return replace(self.finding, global_p=correct_for_trials(self.finding.global_p, 1 / self.share))


def correct_for_trials(p_value: PValue, trials_factor: float) -> PValue:
    """Return `p_value` with Sidak's correction, which is conservative for tests that share events."""
    if trials_factor <= 1:
        return p_value
    return apply_sidak_correction([p_value, NO_EXCESS], [1, trials_factor - 1])[1]


def count_quantities(results: Iterable[MethodResult]) -> int:
    """Return the number of different main quantities that `results` tested."""
    variables = [channel.variable for result in results for channel in result.channels]
    return len({variable.quantity if variable.role == "main" else "" for variable in variables})


def combine_channels(result: MethodResult) -> Finding:
    """Return a method's leading test: `invalid` if the most significant fails and no other has evidence.

    Among several quantities, a spectrum that fails its checks counts as a trial and invalidates no other.
    """
    candidates = _list_method_candidates(result)
    leading = _select_leading(candidates)
    if count_quantities([result]) > 1 and not leading.test.failures:
        return leading
    most_significant = _find_most_significant(candidate.finding for candidate in candidates)
    return most_significant if most_significant.test.failures and not leading.is_claim else leading


def combine_methods(results: Sequence[MethodResult]) -> Finding:
    """Return the hunt's leading test. An invalid method claims nothing, but counts as a trial.

    If such a method has the only sizeable excess, `none` would hide it, so the hunt is invalid too.
    """
    findings = [combine_channels(result) for result in results if result.channels]
    valid_methods = {finding.method for finding in findings if not finding.test.failures}
    candidates = [entry for entry in _list_candidates(results) if entry.finding.method in valid_methods]
    leading = _select_leading(candidates) if candidates else findings[0]
    if count_quantities(results) > 1 and candidates:
        return leading
    most_significant = _find_most_significant(findings)
    is_unexplained = most_significant.test.failures and most_significant.test.hunt.global_p.verdict != "none"
    return most_significant if is_unexplained and not leading.is_claim else leading


def list_excesses(
    results: Sequence[MethodResult], explains: Callable[[Finding, Finding], bool] | None = None
) -> list[Finding]:
    """Return every separate valid excess from 3 sigma global, the most significant first.

    Where several methods, cuts or channels see one excess, it is listed once, with the other channels as its
    appearances. `explains` says whether its first argument causes the second, which is in another quantity.
    """

    def is_same_excess(first: _Candidate, second: _Candidate) -> bool:
        if first.trial is second.trial:
            return first.finding.test is second.finding.test
        if explains is not None and (first.finding.test.is_spread or second.finding.test.is_spread):
            findings = first.finding, second.finding
            return _have_same_jet_masses(*findings) or explains(*findings) or explains(*reversed(findings))
        return _have_same_window(first.finding, second.finding)

    def belongs_to(group: list[_Candidate], claim: _Candidate) -> bool:
        quantity = claim.finding.variable.quantity
        if same_quantity := [entry for entry in group if entry.finding.variable.quantity == quantity]:
            return is_same_excess(same_quantity[0], claim)
        return explains is not None and explains(group[0].finding, claim.finding)

    corrected = [replace(entry, finding=entry.apply_trials_factor()) for entry in _list_candidates(results)]
    claims = [entry for entry in corrected if entry.finding.is_claim]
    groups: list[list[_Candidate]] = []
    for claim in sorted(claims, key=lambda entry: entry.finding.global_p.log_p):
        if group := next((group for group in groups if belongs_to(group, claim)), None):
            group.append(claim)
        else:
            groups.append([claim])
    return [_attach_appearances([entry.finding for entry in group]) for group in groups]


def list_known_excesses(results: Sequence[MethodResult]) -> list[Finding]:
    """Return the most significant excess for each Standard Model process that `results` name.

    Its p-value is corrected for the tests of its own trial alone.
    """
    findings = [
        Finding(result.method, channel.channel, channel.variable, test, test.hunt.global_p)
        for result in results
        for channel in result.channels
        for trial in channel.tests
        for test in trial.known
    ]
    by_process: dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda finding: finding.global_p.log_p):
        by_process.setdefault(finding.test.known_process, finding)
    return list(by_process.values())


def _attach_appearances(findings: Sequence[Finding]) -> Finding:
    """Return the first of the sorted `findings`, with the first in each other channel as its appearances."""
    by_channel: dict[str, Finding] = {}
    for finding in findings:
        by_channel.setdefault(finding.channel, finding)
    leading, *others = by_channel.values()
    return replace(leading, appearances=tuple(others))


def _list_candidates(results: Sequence[MethodResult]) -> list[_Candidate]:
    """Return the candidates of a hunt, in which each method that ran has the share of its trials weight."""
    completed = [result for result in results if result.channels]
    total_weight = sum(get_trials_weight(result.method) for result in completed)
    return [
        replace(candidate, share=candidate.share * get_trials_weight(result.method) / total_weight)
        for result in completed
        for candidate in _list_method_candidates(result)
    ]


def _list_method_candidates(result: MethodResult) -> list[_Candidate]:
    """Return the candidates of each channel, and a combination of each era's disjoint regions."""
    by_channel = [list(_iterate_channel_candidates(result.method, channel)) for channel in result.channels]
    by_quantity = defaultdict(list)
    for channel, candidates in zip(result.channels, by_channel, strict=True):
        if channel.variable.quantity not in result.overlapping_quantities:
            by_quantity[channel.variable.quantity, channel.era].append(candidates)
    combinations = [[_apply_fisher_combination(group)] for group in by_quantity.values() if len(group) > 1]
    weights = [*result.channel_weights[: len(by_channel)], *[_COMBINED_WEIGHT] * len(combinations)]
    total_weight = sum(weights)
    return [
        replace(candidate, share=candidate.share * weight / total_weight)
        for candidates, weight in zip([*by_channel, *combinations], weights, strict=True)
        for candidate in candidates
    ]


def _iterate_channel_candidates(method: str, result: ChannelResult) -> Iterator[_Candidate]:
    for trial in result.tests:
        for test in (trial, *trial.further):
            finding = Finding(method, result.channel, result.variable, test, test.validated_p_value)
            share = trial.trials_weight / sum(other.trials_weight for other in result.tests)
            if len(test.eras) > 1 and not test.failures:
                shared = replace(finding, global_p=combine_eras(finding.global_p, test.eras), combined=True)
                yield _Candidate(shared, trial, share * (1 - _SINGLE_ERA_SHARE))
                share *= _SINGLE_ERA_SHARE
            yield _Candidate(finding, trial, share)


def _apply_fisher_combination(channels: Sequence[Sequence[_Candidate]]) -> _Candidate:
    """Combine the p-values of `channels` that share no event, if their best windows overlap."""
    findings = [_select_leading(candidates) for candidates in channels]
    best = min(findings, key=lambda finding: finding.global_p.log_p)
    lows, highs = zip(*(finding.test.hunt.bump.window for finding in findings), strict=True)
    if max(lows) >= min(highs) or any(finding.test.failures for finding in findings):
        combined = replace(best, global_p=NO_EXCESS)
    else:
        p_values = [finding.global_p for finding in findings]
        log_p = compute_log_gamma_tail(len(p_values), -sum(p.log_p for p in p_values))
        error = sum(p.relative_error**2 for p in p_values) ** 0.5
        p_value = PValue(log_p, error, any(p.is_bound for p in p_values))
        combined = replace(best, global_p=p_value, combined=True)
    trial = next(entry.trial for entry in chain(*channels) if entry.finding.test is best.test)
    return _Candidate(combined, trial, 1.0)


def _select_leading(candidates: Iterable[_Candidate]) -> Finding:
    """Return the finding with the smallest corrected p-value; of equal ones, the most significant valid."""
    findings = (candidate.apply_trials_factor() for candidate in candidates)
    return min(
        findings,
        key=lambda finding: (
            finding.global_p.log_p,
            bool(finding.test.failures),
            finding.test.validated_p_value.log_p,
        ),
    )


def _find_most_significant(findings: Iterable[Finding]) -> Finding:
    """Return the finding whose test is the most significant, whether or not its checks pass."""
    return min(findings, key=lambda finding: finding.test.hunt.global_p.log_p)


def _have_same_jet_masses(first: Finding, second: Finding) -> bool:
    """Return whether `first` and `second` both measure the two jet masses, and these agree."""
    pairs = [(first.test.masses.get(name), second.test.masses.get(name)) for name in _JET_MASS_KEYS]
    return all(a and b and math.isclose(a, b, rel_tol=_JET_MASS_TOLERANCE) for a, b in pairs)


def _have_same_window(first: Finding, second: Finding) -> bool:
    """Return whether the windows overlap, or are apart by less than half the width of the narrower."""
    a, b = first.test.hunt.bump.window, second.test.hunt.bump.window
    return max(a.low, b.low) - min(a.high, b.high) < min(a.high - a.low, b.high - b.low) / 2
