"""Which of a hunt's spectra were tested, and why the others were not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hepad.search.results import MethodResult
from hepad.search.verdict import Finding, combine_channels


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


def list_untested_spectra(results: Sequence[MethodResult]) -> list[UntestedSpectrum]:
    """Return the spectra of `results` whose checks fail, and then those that no method could run on."""
    findings = list_channel_findings(results)
    untested = [
        UntestedSpectrum(finding.channel, finding.method, str(finding.test.failures[0]), True)
        for finding in findings
        if finding.test.failures
    ]
    # A scorer that cannot train is left out of a whole region, whose name starts those of its channels.
    listed = {name for finding in findings for name in (finding.channel, finding.channel.partition(".")[0])}
    for result in results:
        for name, reason in result.left_out.items():
            if name not in listed:
                untested.append(UntestedSpectrum(name, result.method, reason, False))
                listed |= {name, name.partition(".")[0]}
    return untested
