"""The combined findings of a hunt in their stored form. They are computed once, and never on loading."""

from collections.abc import Sequence
from dataclasses import dataclass

from hepad.search.results import MethodResult
from hepad.search.verdict import Finding, combine_channels, combine_methods, list_excesses
from hepad.stats.significance import PValue


@dataclass(frozen=True)
class FindingReference:
    """A `Finding` whose test is given by its indices in a hunt's results."""

    method: str
    channel_index: int
    test_index: int  # in `ChannelResult.iterate_results`
    global_p: PValue
    combined: bool

    def resolve_finding(self, results: Sequence[MethodResult]) -> Finding:
        """Return the finding, with its test from `results`."""
        result = next(result for result in results if result.method == self.method)
        channel = result.channels[self.channel_index]
        test = list(channel.iterate_results())[self.test_index]
        return Finding(self.method, channel.channel, channel.variable, test, self.global_p, self.combined)


@dataclass(frozen=True)
class CombinedFindings:
    """The outcome of all corrections for trials."""

    leading: FindingReference
    by_method: tuple[FindingReference, ...]  # each is corrected for its method's trials alone
    excesses: tuple[FindingReference, ...]


def combine_results(results: Sequence[MethodResult]) -> CombinedFindings:
    """Return the findings of a hunt with `results`, of which at least one has a channel."""
    by_method = [combine_channels(result) for result in results if result.channels]
    return CombinedFindings(
        leading=_make_reference(combine_methods(results), results),
        by_method=tuple(_make_reference(finding, results) for finding in by_method),
        excesses=tuple(_make_reference(finding, results) for finding in list_excesses(results)),
    )


def _make_reference(finding: Finding, results: Sequence[MethodResult]) -> FindingReference:
    result = next(result for result in results if result.method == finding.method)
    return next(
        FindingReference(finding.method, channel_index, test_index, finding.global_p, finding.combined)
        for channel_index, channel in enumerate(result.channels)
        for test_index, test in enumerate(channel.iterate_results())
        if test is finding.test
    )
