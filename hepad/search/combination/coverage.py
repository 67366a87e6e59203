"""Which of a hunt's spectra were tested, and why the others were not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hepad.search.results import MethodResult
from hepad.search.verdict import Finding, combine_channels

_SPECTRUM_KEYS = ("variable", "channel", "method", "verdict", "window", "local_z", "global_p", "global_z")


@dataclass(frozen=True)
class UntestedSpectrum:
    """A channel that no method could run on, or in which the background model of `method` fails a check."""

    channel: str
    method: str
    reason: str
    has_failed_check: bool


def list_channel_findings(results: Sequence[MethodResult]) -> list[Finding]:
    """Return the leading test of each method in each channel, corrected for its own trials alone."""
    return [
        combine_channels(replace(result, channels=(channel,)))
        for result in results
        for channel in result.channels
    ]


def summarise_spectrum(finding: Finding) -> dict[str, Any]:
    """Return the entry of `spectra`, in `result.json`, for one of `list_channel_findings`."""
    summary = finding.summary()
    return {key: summary[key] for key in _SPECTRUM_KEYS}


def list_untested_spectra(results: Sequence[MethodResult]) -> list[UntestedSpectrum]:
    """Return the spectra of `results` whose checks fail, and then those that no method could run on."""
    findings = list_channel_findings(results)
    untested = [
        UntestedSpectrum(finding.channel, finding.method, str(finding.test.failures[0]), True)
        for finding in findings
        if finding.test.failures
    ]
    listed = {finding.channel for finding in findings}
    for result in results:
        # A method that cuts may be left out of a whole region, whose name starts those of its channels.
        regions = set() if result.method == "inclusive" else {name.partition(".")[0] for name in listed}
        for name, reason in result.left_out.items():
            if name not in listed and name not in regions:
                untested.append(UntestedSpectrum(name, result.method, reason, False))
                listed.add(name)
    return untested
