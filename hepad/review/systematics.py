"""The nuisance parameters of a signal in one selection."""

from collections.abc import Iterator

import numpy as np

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.review.candidates import Candidate
from hepad.review.settings import UncertaintySettings, WeightColumns
from hepad.review.signals import EraSamples, SignalSample, clip_negative_bins
from hepad.stats.upper_limits.likelihood import SignalModel

_MIN_RATE_ERROR = 1e-6
_MAX_WEIGHT_FACTOR = 2.0  # on a sample's total; beyond it, a column cannot be a relative weight

type Shapes = dict[str, tuple[Array, Array]]


def build_signal_model(
    candidate: Candidate, samples: EraSamples, uncertainties: UncertaintySettings, width: float, seed: int
) -> SignalModel:
    """Return the signal of `samples` in `candidate`, with every uncertainty. `width` is relative."""
    era, sample = candidate.channel.region.era, samples.measured
    counts = candidate.count_signal(sample)
    rates = {
        "luminosity": uncertainties.luminosity,
        "tagging": uncertainties.tagging if candidate.compute_mask else 0.0,
        "signal_statistics": _compute_efficiency_error(candidate, sample),
    }
    rates |= {name: source.get_rate(era) for name, source in uncertainties.sources.items()}
    shapes = _vary_energy(candidate, sample, counts, uncertainties, width, seed)
    shapes |= _vary_samples(candidate, samples, counts)
    for name, source in uncertainties.sources.items():
        if source.weights:
            down, up = map(candidate.count_signal, _vary_weights(sample, name, source.weights))
            shapes[name] = down, up
    return SignalModel(
        counts,
        {uncertainties.get_parameter_name(name, era): pair for name, pair in shapes.items()},
        {
            uncertainties.get_parameter_name(name, era): error
            for name, error in rates.items()
            if error > _MIN_RATE_ERROR
        },
    )


def _compute_efficiency_error(candidate: Candidate, sample: SignalSample) -> float:
    """Return the relative binomial error of a weighted efficiency. Untriggered events are failures too."""
    _, weights, is_passing = candidate.select_events(sample)
    efficiency = weights[is_passing].sum()
    squares = np.sum((sample.events.read_weights() / sample.input_count) ** 2)
    squares *= sample.input_count / len(sample.events)
    share = sample.era_fraction
    passing_variance = max(1 - 2 * efficiency / share, -1) * np.sum(weights[is_passing] ** 2)
    return float(np.sqrt(max(passing_variance + efficiency**2 * squares, 0)) / efficiency)


def _vary_energy(
    candidate: Candidate,
    sample: SignalSample,
    counts: Array,
    uncertainties: UncertaintySettings,
    width: float,
    seed: int,
) -> Shapes:
    """Return the signal's counts after each shift and smearing, with the selection applied again."""
    shapes = {}
    if scale := uncertainties.energy_scale:
        down, up = (candidate.count_signal(sample.scale_energy(shift)) for shift in (-scale, scale))
        shapes["energy_scale"] = down, up
    if error := uncertainties.energy_resolution:
        smearing = width * np.sqrt((1 + error) ** 2 - 1)
        # Mirrored noise cancels most of its own fluctuation. A sample cannot be made narrower.
        smeared = (sample.scale_energy(0, sign * smearing, seed) for sign in (-1, 1))
        wider = np.mean([candidate.count_signal(varied) for varied in smeared], axis=0)
        shapes["energy_resolution"] = np.maximum(2 * counts - wider, 0), wider
    return shapes


def _vary_samples(candidate: Candidate, samples: EraSamples, counts: Array) -> Shapes:
    """Return `counts` plus the change from the whole nominal sample to each varied one.

    A varied sample often holds the same events, whose fluctuations cancel only between whole samples.
    """
    if not samples.variations:
        return {}
    offset = counts - candidate.count_signal(samples.whole)
    shapes = {}
    for name, pair in samples.variations.items():
        down, up = (clip_negative_bins(offset + candidate.count_signal(varied)) for varied in pair)
        shapes[name] = down, up
    return shapes


def _vary_weights(sample: SignalSample, name: str, columns: WeightColumns) -> Iterator[SignalSample]:
    """Yield `sample` with the weights of the uncertainty `name` at -1 and at 1 standard deviation."""
    events, files = sample.events, ", ".join(sample.events.provenance.files)
    nominal = events.read_exact_column(columns.nominal) if columns.nominal else np.ones(len(events))
    for column in (columns.down, columns.up):
        factors = np.divide(
            events.read_exact_column(column), nominal, np.ones(len(events)), where=nominal != 0
        )
        if not np.isfinite(factors).all():
            raise InputError(f"{files}: a weight of the uncertainty {name} is not finite")
        mean = np.average(factors, weights=np.abs(events.read_weights()))
        if not 1 / _MAX_WEIGHT_FACTOR < mean < _MAX_WEIGHT_FACTOR:
            raise InputError(
                f"{files}: {column} changes the total weight by a factor {mean:.3g}; if it replaces another "
                f"weight, name that in `uncertainties.sources.{name}.weights.nominal`"
            )
        yield sample.scale_weights(factors)
