"""The measurement of an excess in a further final state, from the events of its selection."""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial.legendre import legvander

from hepad.analysis.channel import Channel
from hepad.core.errors import Unsupported
from hepad.core.types import Array
from hepad.measurement.record import Answer, Measurement
from hepad.measurement.variations import VARIATIONS, FitOptions, compute_variations, select_parity
from hepad.multijet.inner_peak import INNER_MASS_ERROR, locate_inner_peak
from hepad.multijet.topologies.model import TopologyModel
from hepad.search.event_list import compute_selection_mask
from hepad.search.results import SelectionResult
from hepad.stats.estimates import Estimate, Projection, format_estimate
from hepad.stats.peaks import compute_peak_fractions, fit_peak

_HALF_RANGE = 0.35  # of the fit, in ln(mass)
_WIDTHS_PER_WINDOW = 4.0
_PRIORS = np.array([2.0, 0.3])  # of the peak's shift, in widths, and of ln(width)
_EXAMPLE_COUNT = 4
_VARIATIONS = {name: options for name, options in VARIATIONS.items() if options.extra_terms}


def measure_topology(
    channel: Channel, test: SelectionResult, *, with_variations: bool = True
) -> tuple[Measurement, list[str]]:
    """Return the masses of the excess of `test` in `channel`, and a note on each answer that is missing."""
    model = channel.region.scan_model
    assert isinstance(model, TopologyModel)
    selected = channel.take(compute_selection_mask(test, channel))

    def fit_answer(options: FitOptions, parity: int | None) -> Answer:
        events = selected.take(np.arange(len(selected))[select_parity(selected.rows, parity)])
        mass, _, projection = _fit_mass(events.mass, test, options)
        inner = _measure_inner_masses(model, events, _subtract_background(events.mass, test, projection))
        return model.combine_masses(mass.add_relative_error(model.mass_error), inner)

    _, signal_events, projection = _fit_mass(selected.mass, test, FitOptions())
    answer = fit_answer(FitOptions(), None)
    in_window = test.hunt.bump.window.contains(selected.mass)
    ranked_rows = selected.rows if test.rows is None else test.rows  # the most signal-like first
    measurement = Measurement(
        channel=channel.name,
        kind="selection",
        answer=answer,
        fitted=signal_events,
        is_calibrated=False,
        projections=(projection,),
        variations=compute_variations(fit_answer, _VARIATIONS) if with_variations else {},
        examples=ranked_rows[np.isin(ranked_rows, selected.rows[in_window])][:_EXAMPLE_COUNT],
        explanation=(
            f"The fit finds {format_estimate(signal_events)} signal events in the leading selection.",
            model.explanation,
        ),
    )
    return measurement, list(_list_notes(model, selected, answer, signal_events))


def _fit_mass(
    mass: Array, test: SelectionResult, options: FitOptions
) -> tuple[Estimate, Estimate, Projection]:
    """Return the position, yield and projection of the peak of `test`, among events of this `mass`."""
    window, spectrum = test.hunt.bump.window, test.hunt.spectrum
    centre = test.peak_mass or window.centre
    width = np.log(window.high / window.low) / _WIDTHS_PER_WINDOW
    log_edges = np.log(spectrum.edges / centre)
    is_near = np.abs(log_edges[1:] + log_edges[:-1]) / 2 < _HALF_RANGE
    bounds = slice(is_near.argmax(), is_near.argmax() + is_near.sum() + 1)
    counts = np.histogram(mass, spectrum.edges[bounds])[0]
    if not window.contains(mass).any():
        raise Unsupported("no selected event lies in its window")
    # The side bands' prediction has the selection's turn-on, and is free of the peak.
    template = (test.hunt.background or spectrum).expected[is_near] + 1e-3

    def compute_shape(parameters: Array) -> Array:
        return compute_peak_fractions(log_edges[bounds] / width, parameters[0], np.exp(parameters[1]))

    design = legvander(np.linspace(-1, 1, len(counts)), 1 + options.extra_terms)
    fit = fit_peak(counts, template, design, compute_shape, _PRIORS, options.extra_terms)
    peak_mass = float(centre * np.exp(width * fit.values[1]))
    return (
        Estimate(peak_mass, float(peak_mass * width * fit.errors[1])),
        Estimate(float(fit.values[0]), float(fit.errors[0])),
        Projection(spectrum.edges[bounds], counts, fit.background, fit.signal),
    )


def _subtract_background(mass: Array, test: SelectionResult, fit: Projection) -> Array:
    """Return 1 in the window of `test`, and outside it the weights that cancel the background of `fit`."""
    window = test.hunt.bump.window
    in_window = window.contains(mass)
    background = fit.background[window.contains((fit.edges[1:] + fit.edges[:-1]) / 2)].sum()
    return in_window - ~in_window * background / max(np.count_nonzero(~in_window), 1)


def _measure_inner_masses(model: TopologyModel, events: Channel, weights: Array) -> Answer:
    answer = {}
    for names, candidates in model.list_mass_candidates(events).items():
        for name, mass in zip(names, locate_inner_peak(candidates, weights), strict=False):
            answer[name] = mass.add_relative_error(INNER_MASS_ERROR)
    return answer


def _list_notes(model: TopologyModel, events: Channel, answer: Answer, fitted: Estimate) -> Iterator[str]:
    yield (
        "There is no yield, because the efficiency of this selection depends on the signal's model. The "
        f"{fitted.value:,.0f} fitted events are a lower bound; `hepad limits` measures the efficiency of a "
        "simulated signal."
    )
    yield (
        f"The masses are not corrected for the detector's response. The errors include an allowance of "
        f"{model.mass_error:.0%} for the peak's position, and {INNER_MASS_ERROR:.0%} for any other mass."
    )
    for names in model.list_mass_candidates(events):
        if names[0] not in answer:
            yield f"There is no {' or '.join(names).replace('_', ' ')}: the excess has no narrow peak in it."
