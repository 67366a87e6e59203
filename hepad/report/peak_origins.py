"""What each peak of a hunt may be: its selection, a known particle, or sculpting."""

from collections.abc import Iterator

from hepad.report.document import Block, Paragraph
from hepad.report.formatting import append_unit, format_mass, format_window
from hepad.report.known_particles import list_known_particles
from hepad.search.boxes.selection import BoxSelection
from hepad.search.decorrelation.sculpting_record import SculptingTest
from hepad.search.hunt import Hunt
from hepad.search.verdict import Finding


def build_peak_origins_section(hunt: Hunt) -> Iterator[Block]:
    """Yield a paragraph on each excess of `hunt`, and a warning for each source of sculpting."""
    identities = []
    for excess in hunt.excesses:
        particles = " or ".join(list_known_particles(excess))
        if excess.test.sculpting_test:
            yield Paragraph(
                " ".join(_explain_selected_peak(excess, particles, excess.test is hunt.finding.test))
            )
        elif particles:
            identities.append(f"{_format_position(excess)}, {particles}")
    if identities:
        yield Paragraph(f"Known particles have these masses: {'; '.join(identities)}.")
    for peak in hunt.strongest_sculpted_peaks:
        yield Paragraph(f"Sculpting: {peak}.", "warning")


def _explain_selected_peak(excess: Finding, particles: str, is_leading: bool) -> Iterator[str]:
    """The summary has already given the selection of the leading excess."""
    test = excess.test
    if not is_leading:
        source = "" if isinstance(test.definition, BoxSelection) else f"{excess.method}'s "
        yield f"The peak at {_format_position(excess)} is in the events with {source}{test.selection}."
    if particles:
        yield f"A peak at {_format_position(excess)} may be {particles}."
    if test.sculpting_test:
        yield _explain_sculpting_test(test.sculpting_test)


def _explain_sculpting_test(test: SculptingTest) -> str:
    if test.has_power:
        return "The rejected events have no matching dip, so it adds events, as a signal does."
    return (
        "The check for sculpting had no power: the uncut spectrum is not precise enough to tell whether the "
        "peak adds events or the selection moves them."
    )


def _format_position(excess: Finding) -> str:
    window, mass = excess.test.hunt.bump.window, excess.test.peak_mass
    if mass is None:
        return append_unit(format_window(window), excess.variable)
    return format_mass(mass, window, excess.variable)
