"""The measurement of a dijet or trijet excess: its masses, its yield and the substructure of its jets."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from hepad.core.types import Array
from hepad.measurement.record import Answer, Measurement, SubtractedHistogram
from hepad.measurement.variations import VARIATIONS, FitOptions, compute_variations, select_parity
from hepad.multijet.decays import Decay
from hepad.multijet.limitations import apply_limitations, list_limitations
from hepad.multijet.peak_fit import JetPeak
from hepad.multijet.response import apply_response_correction
from hepad.multijet.shapes import SHAPES
from hepad.stats.estimates import Estimate, compute_weighted_mean, format_estimate

_JETS = {"heavy": 0, "light": -1}
_HISTOGRAM_SHAPES = ("tau21", "tau32", "multiplicity")
_HISTOGRAM_BINS = 12
_EXAMPLE_COUNT = 4
_ANGULAR_VARIATIONS = VARIATIONS | {"tighter angular cut": FitOptions(is_tightened=True)}
_AXIS_LABELS = {
    "daughters": ("$m_{jj}$ [GeV]", "Heavy jet mass [GeV]", "Light jet mass [GeV]"),
    "pair": ("$m_{jjj}$ [GeV]", "Jet pair mass / $m_{jjj}$"),
    "plain": ("$m_{jj}$ [GeV]",),
}


def measure_decays(
    decays: Sequence[Decay], radius: float, selection: str | None, *, with_variations: bool = True
) -> tuple[Measurement, list[str]]:
    """Return the measurement of `decays`, and a note on each condition outside the validated range.

    The jets have this `radius`, and the events passed the user's `selection`.
    """
    peaks = [decay.fit_peak(FitOptions()) for decay in decays]
    decay = decays[0]
    peak = peaks[0]
    answer = _combine_decays(decays, peaks)
    # The last decay is to two jets, whose channel has every event.
    limitations = list_limitations(peak, answer["signal_events"], decays[-1].channel, radius, selection)
    answer = apply_limitations(answer, limitations)
    if peak.kind != "daughters":  # these are no particle's masses
        for name, jet in _JETS.items():
            answer[f"{name}_jet_mass"] = compute_weighted_mean(
                decay.covariates.jet_mass[:, jet], peak.weights
            )

    def fit_answer(options: FitOptions, parity: int | None) -> Answer:
        varied = [decay.fit_peak(options, select_parity(decay.channel.rows, parity)) for decay in decays]
        return apply_limitations(_combine_decays(decays, varied), limitations)

    has_angles = decay.covariates.threshold_mass is not None
    variations = _ANGULAR_VARIATIONS if has_angles else VARIATIONS
    measurement = Measurement(
        channel=decay.channel.name,
        kind=peak.kind,
        answer=answer,
        fitted=peak.events,
        is_calibrated=not limitations,
        projections=peak.projections,
        variations=compute_variations(fit_answer, variations) if with_variations else {},
        examples=_select_examples(decay, peak.weights) if has_angles else decay.channel.rows[:0],
        prongs=decay.prongs,
        looks=tuple(_fill_shape_histograms(decay, peak.weights)),
        axis_labels=_AXIS_LABELS[peak.kind],
        explanation=tuple(_explain_answers(peak, decay)),
    )
    return measurement, list(map(str, limitations))


def _explain_answers(peak: JetPeak, decay: Decay) -> Iterator[str]:
    yield f"The fit finds {format_estimate(peak.events)} events in the {decay.channel.name} peak."
    if decay.has_top_jets:
        yield "The jets are like those of tops, so it takes the jet network's tag and masses."
    yield "The answers are corrected for the jet response and the efficiency, both from simulation."
    yield "So the signal events are those that pass the trigger, before any other selection."
    if peak.kind == "pair":
        yield "The signal events include any that decay to two jets."
    if peak.kind != "daughters":
        yield "The jets show no daughter particles, so their masses are only the means in the excess."


def _combine_decays(decays: Sequence[Decay], peaks: Sequence[JetPeak]) -> Answer:
    """Return the corrected masses of the first decay, and the corrected yield of all."""
    answers = [
        apply_response_correction(peak, decay.prongs, has_top_jets=decay.has_top_jets)
        for decay, peak in zip(decays, peaks, strict=True)
    ]
    counts, errors = zip(*(answer["signal_events"] for answer in answers), strict=True)
    return answers[0] | {"signal_events": Estimate(sum(counts), float(np.linalg.norm(errors)))}


def _select_examples(decay: Decay, weights: Array) -> Array:
    """Return the table rows of the events at the peak that are most central and most like its prongs."""
    indices = np.flatnonzero(weights > 0)
    tags = sum(decay.covariates.tags[indices, jet, prongs] for jet, prongs in enumerate(decay.prongs))
    scores = tags - decay.covariates.rapidity_separation[indices]
    return decay.channel.rows[indices[np.argsort(-scores)[:_EXAMPLE_COUNT]]]


def _fill_shape_histograms(decay: Decay, weights: Array) -> Iterator[SubtractedHistogram]:
    indices = np.flatnonzero(weights)
    weights = weights[indices]
    for (name, jet), shape in product(_JETS.items(), _HISTOGRAM_SHAPES):
        values = decay.covariates.shapes[indices, jet, SHAPES.index(shape)]
        if values.size and np.isfinite(values).all() and np.ptp(values) > 0:
            low, high = np.quantile(values, [0.002, 0.998])
            edges = np.linspace(low, high, _HISTOGRAM_BINS + 1)
            if (values == np.rint(values)).all():  # each bin must hold equally many integers
                step = max(np.ceil((high - low) / _HISTOGRAM_BINS), 1)
                edges = np.arange(np.floor(low) - 0.5, high + step, step)
            excess, variance, background = (
                np.histogram(values, edges, weights=entries)[0]
                for entries in (weights, weights**2, -weights.clip(max=0))
            )
            yield SubtractedHistogram(name, shape, edges, excess, np.sqrt(variance), background)
