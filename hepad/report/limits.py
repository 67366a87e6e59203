"""The report of the limits, and the part of it that the blind validation shares."""

from collections.abc import Iterator
from itertools import batched

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from hepad.core.types import Interval
from hepad.report.document import Block, Heading, Paragraph, Plot, Table
from hepad.report.figures import BAND_COLOURS, BLUE, GREY, RED, add_lower_panel, create_figure, escape_math
from hepad.report.formatting import append_unit, format_number
from hepad.report.provenance import build_provenance_section
from hepad.report.spectra import format_axis_label, plot_counts
from hepad.report.ticks import set_log_count_axis
from hepad.review.limits import Limits, SignalLimit
from hepad.stats.checks import MAX_GOODNESS_OF_FIT, compute_pulls
from hepad.stats.likelihood import fit_model

_MIN_MASS_STEP = 1.03  # the ratio of neighbouring masses above which signals are joined by lines
_MAX_TITLE_LENGTH = 30
_MAX_LINEAR_RATIO = 10  # of a spectrum's highest count to its lowest
_SOURCES = {
    "luminosity": "Luminosity",
    "tagging": "Tagging",
    "energy_scale": "Energy scale",
    "energy_resolution": "Resolution",
    "signal_statistics": "Sample size",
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
    column_count = 2 if count == 4 else min(count, 3)
    for entries in batched(limits.signals, column_count, strict=False):
        figure, panels = create_figure(len(entries), column_count, panel_height=2.9)
        for axes, entry in zip(panels, entries, strict=True):
            _plot_spectrum(axes, entry)
        yield Plot(figure)
    yield from build_provenance_section(limits.hunt)


def build_limit_values_section(limits: Limits) -> Iterator[Block]:
    """Yield the figure and the table of `limits`, without the observed ones if they are blind."""
    has_observed = limits.signals[0].limit.observed is not None
    figure, (axes,) = create_figure(panel_height=3.3, left=0.65)
    _plot_limits(axes, limits)
    yield Plot(
        figure,
        "Limits against each signal's median reconstructed mass, numbered as in the table. Boxes that would "
        "overlap are moved to the right.",
    )
    scales = {"events": 1.0} | ({"fb": 1 / limits.luminosity} if limits.luminosity else {})
    header = ["", "Signal", "Mass", "Unit", *["Observed"] * has_observed, "Expected", "68% band", "95% band"]
    rows = []
    for number, entry in enumerate(limits.signals, 1):
        for unit, scale in scales.items():
            band = [format_number(scale * value, 3) for value in entry.limit.expected]
            observed = [format_number(scale * entry.limit.observed, 3)] if entry.limit.observed else []
            inclusive = entry.inclusive_expected
            row = [str(number), entry.name, append_unit(format_number(entry.mass), entry.variable)]
            row = [*(row if unit == "events" else [""] * 3), unit, *observed, band[2]]
            row += [f"{band[1]}\N{EN DASH}{band[3]}", f"{band[0]}\N{EN DASH}{band[4]}"]
            rows.append([*row, format_number(scale * inclusive, 3) if inclusive else ""])
    yield Table([*header, "Inclusive"], rows)
    if limits.luminosity:
        yield Paragraph(
            f"Cross sections are for {limits.luminosity:g}/fb, and the phase space of each signal's file.",
            "note",
        )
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
    yield Table(
        ("Signal", "Selection", "Background", "Efficiency", "Absorbed", "Fit Z", "Limit from"),
        [
            (
                entry.name,
                f"{entry.method}, {entry.channel}: {entry.selection}",
                entry.background_name,
                f"{entry.efficiency:.1%}",
                f"{entry.absorbed_fraction:.0%}",
                f"{entry.check.value:.1f}",
                "asymptotics" if entry.limit.calculator == "asymptotic" else "counting",
            )
            for entry in limits.signals
        ],
        [index for index, entry in enumerate(limits.signals) if not entry.check.passed],
    )
    files = (f"{name} from {', '.join(paths)}" for name, paths in limits.signal_files.items())
    yield Paragraph(f"The simulated signals were read as follows: {'; '.join(files)}.", "note")
    settings = limits.uncertainties
    yield Heading("Systematic uncertainties")
    yield Paragraph(
        "The change of each signal's yield at one standard deviation. The energy scale "
        f"({settings.energy_scale:.1%}) and the resolution ({settings.energy_resolution:.0%} of the peak's "
        "width) also change its shape. A fitted background's parameters are free; the smooth model has a "
        f"free normalisation and four changes of shape, of {settings.background_shape:.0%} each.",
    )
    yield Table(
        ("Signal", *_SOURCES.values()),
        [
            (entry.name, *(f"{entry.rate_errors.get(key, 0):.1%}" for key in _SOURCES))
            for entry in limits.signals
        ],
    )


def shorten_name(name: str) -> str:
    """Return a signal's `name` as a panel's title or a legend's entry."""
    return escape_math(name if len(name) <= _MAX_TITLE_LENGTH else f"{name[: _MAX_TITLE_LENGTH - 1]}…")


def _plot_limits(axes: Axes, limits: Limits) -> None:
    """Signals of rising, distinct masses are drawn as curves; any others as separate boxes."""
    entries, scale = limits.signals, 1 / (limits.luminosity or 1)
    order = np.argsort([entry.mass for entry in entries])
    mass = np.array([entry.mass for entry in entries])[order]
    band = scale * np.array([entry.limit.expected for entry in entries])[order]
    observed, inclusive = (
        scale * np.array(values, float)[order]
        for values in zip(
            *((entry.limit.observed, entry.inclusive_expected) for entry in entries), strict=True
        )
    )
    span = max(np.ptp(mass), 0.2 * mass[0])
    is_curve = len(mass) > 3 and bool(np.all(mass[1:] > _MIN_MASS_STEP * mass[:-1]))
    width = span / max(25, 2 * len(mass))
    for index in range(1, len(mass) * (not is_curve)):  # boxes at nearly the same mass lie side by side
        mass[index] = max(mass[index], mass[index - 1] + 1.15 * width)
    for step, (label, colour) in enumerate(BAND_COLOURS.items()):
        low, high = band[:, step], band[:, -1 - step]
        if is_curve:
            axes.fill_between(mass, low, high, color=colour, linewidth=0, label=label)
        else:
            axes.bar(mass, high - low, width, low, color=colour, label=label)
    if is_curve:
        axes.plot(mass, band[:, 2], "k--", label="Median expected")
    else:
        axes.hlines(band[:, 2], mass - width / 2, mass + width / 2, "k", "--", label="Median expected")
    line = "-" * is_curve
    if np.isfinite(observed).any():
        axes.plot(mass, observed, f"ko{line}", markersize=4.5, label="Observed")
    if np.any(np.isfinite(inclusive) & (inclusive != band[:, 2])):
        axes.plot(mass, inclusive, f"s{line}", color=RED, markersize=4.5, label="Inclusive, expected")
    for number, position, low in zip(order + 1, mass, np.fmin(band[:, 0], observed), strict=True):
        axes.annotate(str(number), (position, low), (0, -10), textcoords="offset points", ha="center")
    values = np.r_[band.ravel(), observed, inclusive]
    bottom, top = np.nanmin(values), np.nanmax(values)
    ratio = max(top / bottom, 10)
    centre, half_range = (mass[0] + mass[-1]) / 2, 0.6 * max(span, np.ptp(mass))
    axes.set(
        yscale="log",
        ylim=(bottom / ratio**0.12, top * ratio**0.3),
        xlim=(centre - half_range, centre + half_range),
        xlabel=format_axis_label(entries[0].variable),
        ylabel="95% CL limit on the " + ("cross section [fb]" if limits.luminosity else "signal events"),
    )
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 300 * bottom else (1,)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.legend(loc="upper center", ncols=3)


def _plot_spectrum(axes: Axes, entry: SignalLimit) -> None:
    model, lower = entry.background, add_lower_panel(axes, 0.25)
    edges, observed = model.edges, model.observed * model.included
    background = fit_model(model, entry.signal.counts).background
    total = background + (entry.limit.observed or 0) * entry.signal.counts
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
    axes.set(ylabel="Events / bin", xlim=edges[[filled[0], filled[-1] + 1]], title=shorten_name(entry.name))
    half_range = max(3.5, 1.15 * np.abs(pulls).max())
    lower.set(xlabel=format_axis_label(entry.variable), ylabel="Bin Z", ylim=(-half_range, half_range))
