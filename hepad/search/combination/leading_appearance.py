"""Which appearance of an excess reports it: the one whose variable measures the particle's mass."""

from collections.abc import Callable
from dataclasses import replace

from hepad.search.verdict import Finding


def select_leading_appearance(excess: Finding, contains: Callable[[Finding, Finding], bool]) -> Finding:
    """Return `excess`, led by the appearance with the same verdict that describes it best.

    `contains` says whether the window of its first argument holds the excess of the second.
    """
    findings = [replace(excess, appearances=()), *excess.appearances]
    leading = findings[0]
    for finding in findings[1:]:
        if finding.verdict == leading.verdict and _is_more_complete(finding, leading, contains):
            leading = finding
    return replace(leading, appearances=tuple(finding for finding in findings if finding is not leading))


def _is_more_complete(first: Finding, second: Finding, contains: Callable[[Finding, Finding], bool]) -> bool:
    """Return whether `second` sees only a part of the decay that `first` sees."""
    roles = first.variable.role, second.variable.role
    if first.test.peak_mass is None:
        return False
    if roles[1] == "daughter":
        return roles[0] != "daughter"
    if roles[1] != "main" or roles[0] == "main":
        return False
    partial_mass = second.test.peak_mass
    if partial_mass is None:
        return contains(first, second)
    return (
        roles[0] == "extended" and partial_mass < first.test.hunt.bump.window.low and contains(first, second)
    )
