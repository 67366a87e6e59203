"""The report of a hunt, `bumphunt.pdf`, section by section."""

from collections.abc import Iterator

from hepad.report.checks import describe_checks
from hepad.report.document import Block
from hepad.report.events import describe_selected_events
from hepad.report.methods import describe_methods
from hepad.report.provenance import describe_provenance
from hepad.report.significance import describe_significance
from hepad.report.verdict import describe_verdict
from hepad.search.diagnostics import Diagnostics
from hepad.search.hunt import Hunt


def describe_hunt(hunt: Hunt, diagnostics: Diagnostics | None = None) -> Iterator[Block]:
    """Yield the report of `hunt`. With `diagnostics`, it shows the events of the leading excess too."""
    yield from describe_verdict(hunt)
    yield from describe_significance(hunt)
    if diagnostics:
        yield from describe_selected_events(hunt.finding, diagnostics)
    yield from describe_checks(hunt)
    yield from describe_methods(hunt)
    yield from describe_provenance(hunt)
