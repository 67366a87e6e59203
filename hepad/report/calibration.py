"""The report of the calibration study."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np
from scipy import stats

from hepad.report.document import Block, Heading, Paragraph, Plot, Table
from hepad.report.figures import GREY, MARKERS, create_figure, escape_math
from hepad.studies.artefacts import MIN_BINS_FOR_PEAK, PEAK_Z, ArtefactTrial, summarise_artefact_trials
from hepad.studies.hunts import Trial
from hepad.studies.nulls import LEVELS, Nulls
from hepad.studies.summaries import (
    list_methods,
    list_valid_p_values,
    summarise_null_hunts,
    summarise_null_spectra,
)

_MIN_P_VALUE = 0.005  # on the axis


def build_calibration_report(
    trials: Sequence[Trial], spectra: Sequence[Nulls], artefact_trials: Sequence[ArtefactTrial]
) -> Iterator[Block]:
    """Yield the false-alarm rates of the null hunts `trials`, and of spectra with and without artefacts."""
    yield Heading("Calibration of the p-values", 1)
    yield from _build_hunts_section(trials)
    if spectra:
        yield from _build_spectra_section(spectra)
    if artefact_trials:
        yield from _build_artefacts_section(artefact_trials)


def _build_hunts_section(trials: Sequence[Trial]) -> Iterator[Block]:
    yield Heading(f"{len(trials)} whole hunts on pure background")
    yield Paragraph(
        f"Each hunt is on {trials[0].events:,} different events, and repeats all training. The last two "
        "columns are Kolmogorov-Smirnov p-values: for the global p-values being uniform, and for their not "
        "being too small."
    )
    methods = list_methods(trials)
    rows = []
    for method in methods:
        values = summarise_null_hunts(trials, method).values()
        rows.append((method, *(f"{value:.3g}" if isinstance(value, float) else value for value in values)))
    yield Table(("Method", "Hunts", "Invalid", "Claims", "Lowest p", "Uniform", "Not too small"), rows)
    yield _plot_uniformity({method: list_valid_p_values(trials, method) for method in methods}, "linear")


def _build_spectra_section(spectra: Sequence[Nulls]) -> Iterator[Block]:
    yield Heading("Simulated null spectra, refitted, for each background model")
    count = len(spectra[0].global_p)
    errors = [100 * np.sqrt(level * (1 - level) / count) for level in (0.05, 0.01)]
    yield Paragraph(
        f"{count:,} spectra a model. The false-alarm rates of the global p-value should be 5 ± "
        f"{errors[0]:.1f}% and 1 ± {errors[1]:.1f}%. The local columns give the rate of windows at or below "
        "a p-value, over that p-value: at most 1."
    )
    rows = []
    for nulls in spectra:
        rates = summarise_null_spectra(nulls)
        global_rates = (f"{rates[f'fired_at_{level}_percent']:.1%}" for level in (5, 1))
        local_rates = zip(rates["local_rate_over_level"], rates["local_rate_error"], strict=True)
        rows.append(
            (nulls.model, *global_rates, *(f"{rate:.2f} ± {error:.2f}" for rate, error in local_rates))
        )
    yield Table(("Model", "At 5%", "At 1%", *(f"Local {level:g}" for level in LEVELS)), rows)
    yield _plot_uniformity({nulls.model: nulls.global_p.tolist() for nulls in spectra}, "log")


def _build_artefacts_section(trials: Sequence[ArtefactTrial]) -> Iterator[Block]:
    yield Heading("Simulated spectra with the artefacts of real data")
    yield Paragraph(
        "Each spectrum has artefacts and no signal, so none should be a discovery, and "
        f"{stats.norm.sf(3):.2%} may be evidence. Those with {MIN_BINS_FOR_PEAK} bins or more are drawn "
        f"again with a peak of {PEAK_Z:g} sigma, which should be discovered."
    )
    summary = summarise_artefact_trials(trials)
    header = [key.replace("_", " ").capitalize() for key in summary["all"]]
    yield Table(
        ("Artefact", *header),
        [(artefact, *counts.values()) for artefact, counts in summary.items()],
        [index for index, counts in enumerate(summary.values()) if counts["discovery"]],
    )


def _plot_uniformity(p_values: dict[str, list[float]], scale: str) -> Plot:
    figure, (axes,) = create_figure(panel_height=2.8, right=2.2, top=0.08)
    count = max(1, *map(len, p_values.values()))
    levels = np.geomspace(_MIN_P_VALUE, 1, 200)
    low, high = np.array(stats.binom.interval(0.95, count, levels)) / count
    axes.fill_between(levels, low, high, color=GREY, alpha=0.3, linewidth=0, label="Uniform, 95% band")
    for index, ((name, values), marker) in enumerate(zip(p_values.items(), cycle(MARKERS))):
        fractions = np.searchsorted(np.sort(values), levels * (1 + 1e-9)) / max(len(values), 1)
        axes.plot(levels, fractions, marker=marker, markevery=(index / 80, 0.1), label=escape_math(name))
    axes.set(xlabel="Global p-value", ylabel="Fraction at or below it", xscale=scale, yscale=scale)
    axes.set_xlim(_MIN_P_VALUE, 1)
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1))
    return Plot(figure, "The cumulative distribution of the global p-values. Below the band is conservative.")
