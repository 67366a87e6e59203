"""The report of the limits, and the part of it that the blind validation shares."""

from collections.abc import Iterator
from itertools import batched

import numpy as np
from matplotlib.axes import Axes

from hepad.core.types import Interval
from hepad.report.document import Block, Heading, Paragraph, Plot, Table
from hepad.report.figures import BLUE, GREY, RED, add_lower_panel, create_figure, shorten_label
from hepad.report.formatting import append_unit, format_number
from hepad.report.limit_plots import draw_limit_curve, draw_limit_map, draw_signal_limits
from hepad.report.provenance import build_provenance_section
from hepad.report.spectra import format_axis_label, plot_counts
from hepad.report.ticks import set_log_count_axis
from hepad.review.exclusion import LimitCurve, LimitSet, list_maps
from hepad.review.limits import Limits
from hepad.review.settings import TOTAL_EFFECT
from hepad.review.signal_limit import SelectedSpectrum, SignalLimit
from hepad.stats.checks import MAX_GOODNESS_OF_FIT
from hepad.stats.goodness import compute_pulls
from hepad.stats.upper_limits.likelihood import fit_model

_TABLE_SIGNAL_COUNT = 5  # in each table of the uncertainties
_MAX_TITLE_LENGTH = 28
_MAX_LINEAR_RATIO = 10  # of a spectrum's highest count to its lowest
_SOURCES = {
    "luminosity": "Luminosity",
    "tagging": "Tagging",
    "energy_scale": "Energy scale",
    "energy_resolution": "Resolution",
    "signal_statistics": "Sample size",
    TOTAL_EFFECT: "All together",
}


def build_limits_report(limits: Limits) -> Iterator[Block]:
    """Yield the content of `limits.pdf`."""
    count = len(limits.signals)
    yield Heading(f"95% CLs limits on {count} simulated signal{'s' * (count > 1)}", 1)
    yield Paragraph(limits.hunt.label, "note")
    yield Paragraph(
        "Each limit is on the signal's events in the input, before any selection. It "
        "comes from the selection with the best expected sensitivity to that signal. The inclusive limit is "
        "the expected one without a selection."
    )
    for entry in limits.signals:
        if not entry.check.passed:
            yield Paragraph(f"{entry.name}: the {entry.check}.", "warning")
    if names := [
        entry.name for entry in limits.signals if (entry.limit.observed or 0) > entry.limit.expected[-1]
    ]:
        yield Paragraph(
            f"For {', '.join(names)}, the observed limit is above the 95% band, as it is for an excess. An "
            "excess raises the expected limit too, since that assumes a fit with no signal. The hunt's "
            "report has the significance, corrected for the look-elsewhere effect.",
            "note",
        )
    yield from build_limit_values_section(limits)
    yield from build_selections_section(limits)
    yield Heading("Selected spectra")
    yield Paragraph(
        "The data are the points. The background (solid) is that of the fit with a free signal, and the "
        "signal is drawn on top of it at its observed limit (dashed). The lower panels have each bin's "
        "significance over the background."
    )
    spectra = [(entry, spectrum) for entry in limits.signals for spectrum in entry.spectra]
    column_count = 2 if len(spectra) == 4 else min(len(spectra), 3)
    for row in batched(spectra, column_count, strict=False):
        figure, panels = create_figure(len(row), column_count, panel_height=2.9)
        for axes, (entry, spectrum) in zip(panels, row, strict=True):
            _plot_spectrum(axes, entry, spectrum)
        yield Plot(figure)
    yield from build_provenance_section(limits.hunt)


def build_limit_values_section(limits: Limits) -> Iterator[Block]:
    """Yield the figures and the table of `limits`, without the observed ones if they are blind."""
    has_observed = limits.signals[0].limit.observed is not None
    yield from _build_figures_section(limits)
    scales = {"events": 1.0} | ({"fb": 1 / limits.luminosity} if limits.luminosity else {})
    header = ["", "Signal", "Mass", "Unit", *["Observed"] * has_observed, "Expected", "68% band", "95% band"]
    rows = []
    for number, entry in enumerate(limits.signals, 1):
        for unit, scale in scales.items():
            band = [format_number(scale * value, 3) for value in entry.limit.expected]
            observed = [format_number(scale * entry.limit.observed, 3)] if entry.limit.observed else []
            inclusive = entry.inclusive_expected
            row = [str(number), entry.name, append_unit(format_number(entry.mass), entry.leading.variable)]
            row = [*(row if unit == "events" else [""] * 3), unit, *observed, band[2]]
            row += [f"{band[1]}\N{EN DASH}{band[3]}", f"{band[0]}\N{EN DASH}{band[4]}"]
            rows.append([*row, format_number(scale * inclusive, 3) if inclusive else ""])
    yield Table([*header, "Inclusive"], rows)
    if limits.luminosity:
        yield Paragraph(
            f"Cross sections are for {limits.luminosity:g}/fb, and the phase space of each signal's file.",
            "note",
        )
    if len(limits.era_fractions) > 1:
        shares = ", ".join(f"{era} {fraction:.1%}" for era, fraction in limits.era_fractions.items())
        if limits.are_fractions_estimated:
            advice = "are estimated from the events of high mass; set each era's luminosity for exact ones"
            yield Paragraph(f"The eras' shares of the signal ({shares}) {advice}.", "warning")
        else:
            yield Paragraph(f"The eras share the signal as they share the luminosity: {shares}.", "note")
    for name, reason in limits.left_out.items():
        yield Paragraph(f"{name} has no limit: {reason}.", "warning")


def build_selections_section(limits: Limits) -> Iterator[Block]:
    """Yield each signal's selection, efficiency and uncertainties."""
    yield Heading("Selections and efficiencies")
    yield Paragraph(
        "A third of a signal sample, at most, chooses the selection, and the rest measures its efficiency. "
        "The observed counts in a mass window play no part in the choice. The absorbed fraction is the part "
        "of the selected signal that the background model follows, and is subtracted; for a scan it comes "
        "from injecting the signal and training the model further. Limits are asymptotic, and approach those "
        "of exact counting where little background lies under the peak. Fit Z is the goodness of fit with "
        f"a free signal, in standard deviations, and must be at most {MAX_GOODNESS_OF_FIT:g}.",
    )
    spectra = [(entry, spectrum) for entry in limits.signals for spectrum in entry.spectra]
    yield Table(
        ("Signal", "Selection", "Background", "Efficiency", "Absorbed", "Fit Z", "Limit from"),
        [
            (
                _format_spectrum_name(entry, spectrum),
                f"{spectrum.method}, {spectrum.channel}: {spectrum.selection}",
                spectrum.background_name,
                f"{spectrum.efficiency / limits.era_fractions.get(spectrum.era, 1):.1%}",
                f"{spectrum.absorbed_fraction:.0%}",
                f"{spectrum.check.value:.1f}",
                "asymptotics" if entry.limit.calculator == "asymptotic" else "counting",
            )
            for entry, spectrum in spectra
        ],
        [index for index, (_, spectrum) in enumerate(spectra) if not spectrum.check.passed],
    )
    files = (f"{name} from {', '.join(paths)}" for name, paths in limits.signal_files.items())
    yield Paragraph(f"The simulated signals were read as follows: {'; '.join(files)}.", "note")
    yield from _build_uncertainties_section(limits)


def format_exclusion(curve: LimitCurve) -> str:
    """Return the masses that `curve` excludes, as text that follows a colon."""
    variable = curve.signals[0].leading.variable
    ranges = curve.find_excluded_ranges()

    def format_ranges(kind: str) -> str:
        texts = (f"from {format_number(low, 3)} to {format_number(high, 3)}" for low, high in ranges[kind])
        return f"masses {append_unit(' and '.join(texts), variable)} are" if ranges[kind] else "no mass is"

    text = f"{format_ranges('expected')} expected to be excluded at 95% CL."
    if "observed" in ranges:
        text = (
            f"{format_ranges('observed')} excluded at 95% CL, and {format_ranges('expected')} expected to be."
        )
    tested = curve.masses[np.isfinite(curve.theory)]
    if {tested[0], tested[-1]} & {end for intervals in ranges.values() for ends in intervals for end in ends}:
        text += f" Only the range {append_unit(f'{tested[0]:g} to {tested[-1]:g}', variable)} was tested."
    return text


def _format_model(entry: SignalLimit, *, with_mass: bool) -> str:
    """Return the model of `entry`, with its generated mass or else its daughters' masses."""
    settings, variable = entry.settings, entry.leading.variable
    name = settings.model or "The simulated signal"
    if with_mass and settings.mass:
        return f"{name}, at a mass of {append_unit(f'{settings.mass:g}', variable)}"
    if not with_mass and settings.daughter_masses:
        masses = " and ".join(f"{mass:g}" for mass in settings.daughter_masses)
        return f"{name}, with daughters of {append_unit(masses, variable)}"
    return name


def _format_spectrum_name(entry: SignalLimit, spectrum: SelectedSpectrum) -> str:
    return f"{entry.name}, {spectrum.era}" if spectrum.era else entry.name


def _build_figures_section(limits: Limits) -> Iterator[Block]:
    """Yield the curves and the maps of `limits`, and a figure of the signals that are in neither."""
    curves, maps = limits.curves, list_maps(limits.signals, limits.luminosity)
    for curve in curves:
        model = _format_model(curve.signals[0], with_mass=False)
        if curve.has_theory:
            yield Paragraph(f"{model}: {format_exclusion(curve)}")
        yield Plot(draw_limit_curve(curve), f"{model}: the limits against the generated mass.")
    for points in maps:
        caption = (
            f"{_format_model(points.signals[0], with_mass=True)}: the limits against the daughters' masses."
        )
        if points.has_theory:
            caption += " A frame marks each signal whose theory cross section is excluded."
        yield Plot(draw_limit_map(points), caption)
    drawn_names = {entry.name for points in (*curves, *maps) for entry in points.signals}
    numbered = {
        number: entry for number, entry in enumerate(limits.signals, 1) if entry.name not in drawn_names
    }
    if numbers := sorted(numbered, key=lambda number: numbered[number].mass):
        points = LimitSet(tuple(numbered[number] for number in numbers), limits.luminosity)
        yield Plot(
            draw_signal_limits(points, numbers, format_axis_label(points.signals[0].leading.variable)),
            "Limits against each signal's generated mass, or else its median reconstructed one, numbered as "
            "in the table. Boxes that would overlap are moved to the right.",
        )


def _build_uncertainties_section(limits: Limits) -> Iterator[Block]:
    settings = limits.uncertainties
    yield Heading("Systematic uncertainties")
    yield Paragraph(
        "Each cell has the rise of the expected limit by one uncertainty, when all others are present, and "
        "in brackets the largest change of the signal's yield at one standard deviation. The energy scale "
        f"({settings.energy_scale:.1%}) and the resolution ({settings.energy_resolution:.0%} of the peak's "
        "width) also change its shape. A fitted background's uncertainty is in every limit; the smooth model "
        f"has a free normalisation and four changes of shape, of {settings.background_shape:.0%} each.",
    )

    def format_cell(entry: SignalLimit, name: str) -> str:
        if name not in entry.effects:
            return ""
        changes = [
            spectrum.rate_errors.get(settings.get_parameter_name(name, spectrum.era), 0)
            for spectrum in entry.spectra
        ]
        effect = f"{entry.effects[name]:z.1%}"
        return effect if name == TOTAL_EFFECT else f"{effect} ({max(changes):.1%})"

    for entries in batched(limits.signals, _TABLE_SIGNAL_COUNT, strict=False):
        rows = [
            (_SOURCES.get(name, name), *(format_cell(entry, name) for entry in entries))
            for name in limits.effect_names
        ]
        yield Table(("Uncertainty", *(entry.name for entry in entries)), rows)
    if len(limits.era_fractions) > 1:
        names = [name for name, source in settings.sources.items() if not source.correlated]
        exception = f", except {', '.join(names)}" if names else ""
        yield Paragraph(f"The signal's uncertainties are correlated between the eras{exception}.", "note")


def _plot_spectrum(axes: Axes, entry: SignalLimit, spectrum: SelectedSpectrum) -> None:
    model, lower = spectrum.background, add_lower_panel(axes, 0.25)
    edges, observed = model.edges, model.observed * model.included
    background = fit_model(model, spectrum.signal.counts).background
    total = background + (entry.limit.observed or 0) * spectrum.signal.counts
    axes.stairs(total, edges, baseline=None, color=RED, linestyle="--")
    axes.stairs(background, edges, baseline=None, color=BLUE)
    plot_counts(axes, edges, observed)
    pulls = compute_pulls(observed, background) * model.included
    lower.stairs(pulls, edges, fill=True, color=GREY)
    filled = np.flatnonzero((observed > 0) | (total > 0.05))
    bottom, top = min(background[filled].min(), observed[filled].min()), max(observed.max(), total.max())
    if top < _MAX_LINEAR_RATIO * bottom:
        axes.set_ylim(bottom - 1.5 * bottom**0.5, top + 0.1 * (top - bottom) + 2 * top**0.5)
    else:
        bottom = max(0.05, bottom / 3)
        set_log_count_axis(axes, Interval(bottom, 1.5 * (top + 2 * top**0.5)))
    title = shorten_label(_format_spectrum_name(entry, spectrum), _MAX_TITLE_LENGTH)
    axes.set(ylabel="Events / bin", xlim=edges[[filled[0], filled[-1] + 1]], title=title)
    half_range = max(3.5, 1.15 * np.abs(pulls).max())
    lower.set(xlabel=format_axis_label(spectrum.variable), ylabel="Bin Z", ylim=(-half_range, half_range))
