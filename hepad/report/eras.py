"""The leading excess in each era."""

from collections.abc import Iterator

from hepad.report.document import Block, Heading, Paragraph, Table
from hepad.report.formatting import format_number
from hepad.search.combination.era_excess import is_seen_in_other_eras
from hepad.search.verdict import Finding


def build_eras_section(finding: Finding) -> Iterator[Block]:
    """Yield the counts of `finding` in each era, and whether the eras agree; nothing without eras."""
    if not (eras := finding.test.eras):
        return
    yield Heading("The leading excess by era", 3)
    source = eras[0].era
    if len(eras) == 1:
        yield Paragraph(f"Only the era {source} has a valid background for this selection and window.")
        return
    text = f"The era {source} chose the selection and the window. Each era has its own background."
    if finding.is_confined_to_era:
        yield Paragraph(
            f"The excess is only in the era {source}. A new particle would also appear in the others, so "
            "look for a cause in that era's detector or trigger.",
            "warning",
        )
    elif finding.is_claim and is_seen_in_other_eras(eras):
        text += " The excess appears outside that era too."
    elif finding.is_claim:
        text += " Only that era shows the excess, but the others are too insensitive to contradict it."
    yield Paragraph(text)
    rows = [
        (
            era.era,
            f"{era.observed:,}",
            format_number(era.expected, 3),
            f"{era.local_z:z.1f}\N{GREEK SMALL LETTER SIGMA}",
        )
        for era in sorted(eras, key=lambda era: era.era)
    ]
    yield Table(("Era", "Observed", "Background", "Local"), rows)
