"""Numbers and verdicts as the reports print them."""

import math
from decimal import MIN_EMIN, Context, Decimal

from hepad.analysis.variable import Variable
from hepad.core.types import Interval
from hepad.search.hunt import Hunt
from hepad.search.results import SelectionResult
from hepad.search.verdict import Finding
from hepad.stats.bumphunter import BumpHunt, summarise_bump
from hepad.stats.result import Exclusion
from hepad.stats.significance import PValue

MASS_NAMES = {
    "mass": "resonance mass",
    "heavy_jet_mass": "heavy jet mass",
    "middle_jet_mass": "middle jet mass",
    "light_jet_mass": "light jet mass",
    "intermediate_mass": "intermediate mass",
    "light_intermediate_mass": "light intermediate mass",
}
_HEADLINES = {
    "discovery": "Discovery",
    "evidence": "Evidence",
    "none": "No significant excess",
    "invalid": "Invalid: the background model fails its checks",
}


def format_significance(p_value: PValue) -> str:
    """Return `p_value` in standard deviations. An upper bound on p is a lower bound on the significance."""
    bound = "≥\N{NO-BREAK SPACE}" if p_value.is_bound and p_value.z > 0 else ""
    return f"{bound}{p_value.z:.1f}\N{GREEK SMALL LETTER SIGMA}"


def format_probability(p_value: PValue) -> str:
    """Return the value of `p_value` with two significant digits, however small it is."""
    exact = Decimal(p_value.log_p).exp(Context(Emin=MIN_EMIN))  # a float would underflow
    return f"{p_value.p:.2g}" if p_value.p > 1e-4 else f"{exact:.1e}"


def format_p_value(p_value: PValue) -> str:
    """Return `p_value` as "p = 0.012", or as "p ≤ 1.0e-400" if it is a bound."""
    return f"p {'≤' if p_value.is_bound else '='} {format_probability(p_value)}"


def format_number(value: float, digits: int = 4) -> str:
    """Return `value` with `digits` significant digits, or with all those before the decimal point."""
    if not value or not math.isfinite(value):
        return f"{value:g}"
    exponent = math.floor(math.log10(abs(value)))
    return f"{value:.{max(digits - 1 - exponent, 0)}f}" if -5 < exponent < 9 else f"{value:.{digits - 1}e}"


def format_window(window: Interval) -> str:
    """Return the ends of `window`, with four significant digits or as many as distinguish them."""
    return "\N{EN DASH}".join(format_number(end, _count_digits(window)) for end in window)


def append_unit(text: str, variable: Variable) -> str:
    """Return the value `text` followed by the unit of `variable`, if that is known."""
    return f"{text}\N{NO-BREAK SPACE}{variable.unit}" if variable.unit else text


def format_headline(finding: Finding) -> str:
    """Return the title of a report whose leading test is `finding`."""
    text = _HEADLINES[finding.verdict]
    if finding.is_claim:
        window = append_unit(format_window(finding.test.hunt.bump.window), finding.variable)
        return f"{text}: {format_significance(finding.global_p)} global at {window}"
    return text if finding.verdict == "invalid" else f"{text}: global {format_p_value(finding.global_p)}"


def format_mass(mass: float, window: Interval, variable: Variable) -> str:
    """Return the `mass` of a peak in `window`, with the unit of `variable`."""
    return append_unit(format_number(mass, _count_digits(window)), variable)


def format_expected(hunt: BumpHunt) -> str:
    """Return the background in the best window of `hunt` as `result.json` has it, with any uncertainty."""
    summary = summarise_bump(hunt, hunt.global_p)
    expected, error = summary["expected"], summary["expected_error"]
    decimals = min(max(1 - math.floor(math.log10(error or min(expected, 1) or 1)), 0), 4)
    return f"{expected:,.{decimals}f}" + (
        f"\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{error:,.{decimals}f}" if error else ""
    )


def list_artefacts(test: SelectionResult) -> list[Exclusion]:
    """Return the artefacts in the spectrum of `test`."""
    return [exclusion for exclusion in test.exclusions if exclusion.reason != "masked"]


def format_exclusions(test: SelectionResult, variable: Variable) -> str:
    """Return each of `list_artefacts(test)` in the unit of `variable`, with its reason. It may be empty."""
    artefacts = list_artefacts(test)
    return "; ".join(
        f"{append_unit(format_window(artefact.interval), variable)} ({artefact.reason})"
        for artefact in artefacts
    )


def format_source(hunt: Hunt, method: str, channel: str) -> str:
    """Return `method`, followed by `channel` if `hunt` searched more than one."""
    channels = {entry.channel for result in hunt.results for entry in result.channels}
    return f"{method}, {channel}" if len(channels) > 1 else method


def _count_digits(window: Interval) -> int:
    """Return the significant digits that resolve a tenth of `window`, and at least four."""
    size, width = max(map(abs, window)), window.high - window.low
    return max(4, math.ceil(math.log10(size / width)) + 1) if 0 < width < math.inf else 4
