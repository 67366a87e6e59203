"""The combined findings of a hunt in their stored form. They are computed once, and never on loading."""

from collections.abc import Sequence
from dataclasses import dataclass

from hepad.search.combination.appearances import EventMatcher
from hepad.search.combination.leading_appearance import select_leading_appearance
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
    appearances: tuple[FindingReference, ...] = ()

    def resolve_finding(self, results: Sequence[MethodResult]) -> Finding:
        """Return the finding, with its test from `results`."""
        result = next(result for result in results if result.method == self.method)
        channel = result.channels[self.channel_index]
        test = list(channel.iterate_results())[self.test_index]
        appearances = tuple(entry.resolve_finding(results) for entry in self.appearances)
        return Finding(
            self.method, channel.channel, channel.variable, test, self.global_p, self.combined, appearances
        )


@dataclass(frozen=True)
class CombinedFindings:
    """The outcome of all corrections for trials."""

    leading: FindingReference
    by_method: tuple[FindingReference, ...]  # each is corrected for its method's trials alone
    excesses: tuple[FindingReference, ...]


def combine_results(results: Sequence[MethodResult], matcher: EventMatcher | None = None) -> CombinedFindings:
    """Return the findings of a hunt with `results`, of which at least one has a channel.

    Without a `matcher`, excesses in different quantities are separate.
    """
    leading = combine_methods(results)
    excesses = list_excesses(results, matcher.explains if matcher else None)
    for index, excess in enumerate(excesses):
        if matcher:
            excesses[index] = select_leading_appearance(excess, matcher.contains)
        if excess.test is leading.test:
            leading = excesses[index]
    by_method = [combine_channels(result) for result in results if result.channels]
    return CombinedFindings(
        leading=make_reference(leading, results),
        by_method=tuple(make_reference(finding, results) for finding in by_method),
        excesses=tuple(make_reference(finding, results) for finding in excesses),
    )


def make_reference(finding: Finding, results: Sequence[MethodResult]) -> FindingReference:
    """Return the stored form of `finding`, whose test is one of `results`."""
    appearances = tuple(make_reference(entry, results) for entry in finding.appearances)
    result = next(result for result in results if result.method == finding.method)
    return next(
        FindingReference(
            finding.method, channel_index, test_index, finding.global_p, finding.combined, appearances
        )
        for channel_index, channel in enumerate(result.channels)
        for test_index, test in enumerate(channel.iterate_results())
        if test is finding.test
    )
