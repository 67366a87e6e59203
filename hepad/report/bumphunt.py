"""The report of a hunt, `bumphunt.pdf`, section by section."""

from collections.abc import Iterator

from hepad.report.checks import build_checks_section
from hepad.report.document import Block, Paragraph
from hepad.report.events import build_selected_events_section
from hepad.report.methods import build_methods_section
from hepad.report.overview import build_untested_section, list_leading_channels
from hepad.report.provenance import build_provenance_section
from hepad.report.significance import build_significance_section
from hepad.report.verdict import build_verdict_section
from hepad.search.combination.restriction import restrict_hunt
from hepad.search.diagnostics import Diagnostics
from hepad.search.hunt import Hunt
from hepad.search.verdict import count_quantities


def build_hunt_report(hunt: Hunt, diagnostics: Diagnostics | None = None) -> Iterator[Block]:
    """Yield the report of `hunt`. With `diagnostics`, it shows the events of the leading excess too.

    Of a hunt in several quantities, only the leading few channels are shown in detail.
    """
    yield from build_verdict_section(hunt)
    detailed = hunt
    if count_quantities(hunt.results) > 1:
        yield from build_untested_section(hunt)
        detailed = restrict_hunt(hunt, list_leading_channels(hunt))
        yield Paragraph(
            "The following sections show only the leading spectrum of each of the few leading variables."
        )
    yield from build_significance_section(detailed)
    if diagnostics:
        yield from build_selected_events_section(hunt.finding, diagnostics)
    yield from build_checks_section(detailed)
    yield from build_methods_section(detailed)
    yield from build_provenance_section(hunt)
