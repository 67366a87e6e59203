"""How the tests of a hunt combine into one verdict, corrected for the look-elsewhere effect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hepad.analysis.variable import Variable
from hepad.search.methods import get_trials_weight
from hepad.search.results import NO_EXCESS, ChannelResult, MethodResult, SelectionResult
from hepad.stats.bumphunter import summarise_bump
from hepad.stats.significance import PValue, Verdict, apply_sidak_correction, compute_log_gamma_tail

_COMBINED_WEIGHT = 0.5  # the trials weight of the channels' combination


@dataclass(frozen=True)
class Finding:
    """One test, with a p-value that is corrected for the trials of all those it was compared with."""

    method: str
    channel: str
    variable: Variable
    test: SelectionResult
    global_p: PValue
    combined: bool = False  # with an overlapping excess in the other channels

    @property
    def verdict(self) -> Verdict:
        """The verdict of `global_p`, or "invalid" if a check of `test` failed."""
        return "invalid" if self.test.failures else self.global_p.verdict

    @property
    def is_claim(self) -> bool:
        """Whether the verdict is "discovery" or "evidence"."""
        return self.verdict in ("discovery", "evidence")

    def summary(self) -> dict[str, Any]:
        """Return the keys that `result.json` has for the hunt and for each method."""
        return {
            "verdict": self.verdict,
            "reason": "; ".join(map(str, self.test.failures)) or None,
            "method": self.method,
            "channel": self.channel,
            "combined": self.combined,
            "selection": self.test.selection,
            "masses": self.test.masses,
            "mass": self.test.peak_mass,
            **summarise_bump(self.test.hunt, self.global_p),
            "checks": [check.summarise_check() for check in self.test.checks],
            "exclusions": [{"interval": list(e.interval), "reason": e.reason} for e in self.test.exclusions],
        }


def combine_channels(result: MethodResult) -> Finding:
    """Return a method's leading test: `invalid` if the most significant fails and no other has evidence."""
    findings = [_combine_tests(result.method, channel) for channel in result.channels]
    weights = list(result.channel_weights[: len(findings)])
    if len(findings) > 1:
        findings, weights = [*findings, _apply_fisher_combination(findings)], [*weights, _COMBINED_WEIGHT]
    leading = _select_leading(findings, weights)
    candidates = (
        Finding(result.method, channel.channel, channel.variable, test, NO_EXCESS)
        for channel in result.channels
        for test in channel.iterate_results()
    )
    most_significant = min(candidates, key=lambda finding: finding.test.hunt.global_p.log_p)
    return most_significant if most_significant.test.failures and not leading.is_claim else leading


def combine_methods(results: Sequence[MethodResult]) -> Finding:
    """Return the hunt's leading test. An invalid method claims nothing, but counts as a trial.

    If such a method has the only sizeable excess, `none` would hide it, so the hunt is invalid too.
    """
    findings = [combine_channels(result) for result in results if result.channels]
    leading = _select_leading(findings, [get_trials_weight(finding.method) for finding in findings])
    most_significant = min(findings, key=lambda finding: finding.test.hunt.global_p.log_p)
    is_unexplained = most_significant.test.failures and most_significant.test.hunt.global_p.verdict != "none"
    return most_significant if is_unexplained and not leading.is_claim else leading


def list_excesses(results: Sequence[MethodResult]) -> list[Finding]:
    """Return every separate valid excess from 3 sigma global, the most significant first.

    Where several methods, cuts or channels see one excess, it is listed once.
    """
    completed, leading = [result for result in results if result.channels], combine_methods(results)
    total_weight, candidates = sum(get_trials_weight(result.method) for result in completed), []
    for result in completed:
        weights = result.channel_weights[: len(result.channels)]
        channel_total = sum(weights) + _COMBINED_WEIGHT * (len(weights) > 1)
        for channel, weight in zip(result.channels, weights, strict=True):
            trials = (
                len(channel.tests) * channel_total / weight * total_weight / get_trials_weight(result.method)
            )
            for trial in channel.tests:
                for test in (trial, *trial.further):
                    p_value = _correct_for_trials(test.validated_p_value, trials)
                    finding = Finding(result.method, channel.channel, channel.variable, test, p_value)
                    candidates.append((leading if test is leading.test else finding, trial))
    listed: list[tuple[Finding, SelectionResult]] = []
    for finding, trial in sorted(candidates, key=lambda pair: pair[0].global_p.log_p):
        others = (other for other, other_trial in listed if other_trial is not trial)
        if finding.is_claim and not any(_is_same_excess(finding, other) for other in others):
            listed.append((finding, trial))
    return [finding for finding, _ in listed]


def _correct_for_trials(p_value: PValue, trials: float) -> PValue:
    return apply_sidak_correction([p_value, NO_EXCESS], [1, trials - 1])[1] if trials > 1 else p_value


def _is_same_excess(first: Finding, second: Finding) -> bool:
    """Return whether the windows overlap, or are apart by less than half the width of the narrower."""
    a, b = first.test.hunt.bump.window, second.test.hunt.bump.window
    return max(a.low, b.low) - min(a.high, b.high) < min(a.high - a.low, b.high - b.low) / 2


def _select_leading(findings: Sequence[Finding], weights: Sequence[float]) -> Finding:
    index, corrected = apply_sidak_correction([finding.global_p for finding in findings], weights)
    valid = [finding for finding in findings if not finding.test.failures]
    return replace(
        valid[0] if valid and findings[index].test.failures else findings[index], global_p=corrected
    )


def _combine_tests(method: str, result: ChannelResult) -> Finding:
    tests = [min((test, *test.further), key=lambda t: t.validated_p_value.log_p) for test in result.tests]
    findings = [
        Finding(method, result.channel, result.variable, test, test.validated_p_value) for test in tests
    ]
    return _select_leading(findings, [1.0] * len(findings))


def _apply_fisher_combination(findings: Sequence[Finding]) -> Finding:
    """Combine the p-values of independent channels, if their best windows overlap."""
    best = min(findings, key=lambda finding: finding.global_p.log_p)
    lows, highs = zip(*(finding.test.hunt.bump.window for finding in findings), strict=True)
    if max(lows) >= min(highs) or any(finding.test.failures for finding in findings):
        return replace(best, global_p=NO_EXCESS)
    p_values = [finding.global_p for finding in findings]
    log_p = compute_log_gamma_tail(len(p_values), -sum(p.log_p for p in p_values))
    error = sum(p.relative_error**2 for p in p_values) ** 0.5
    return replace(best, global_p=PValue(log_p, error, any(p.is_bound for p in p_values)), combined=True)
