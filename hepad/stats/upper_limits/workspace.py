"""A signal over a background model as a pyhf workspace.

pyhf scales only whole samples exponentially, so each bin is a channel with a signal and a background sample.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from hepad.core.types import Array
from hepad.stats.upper_limits.likelihood import (
    BinnedLikelihood,
    SignalModel,
    SpectrumModel,
    estimate_error,
    estimate_joint_limit,
    fit_strength,
    join_spectra,
)
from hepad.stats.upper_limits.poisson_fit import PoissonModel

POI = "signal"
# HistFactory constrains every shape parameter, so a free one gets a constraint that is many errors wide.
_MIN_CONSTRAINT_WIDTH = 8.0
_MAX_PULL = 4.0  # of a background parameter, in standard deviations of its constraint
_MAX_EXPONENT = 500.0  # of the product of a bin's factors; reached only in bins that expect next to nothing
_MIN_EFFECT = 1e-3  # in standard deviations of the counts; a weaker background parameter is left out
_MAX_SHAPE_PULL = 3.0  # the extrapolation of a signal's shape turns negative far beyond 1


class Workspace(NamedTuple):
    """The JSON content, and the number of signal events at a signal strength of 1."""

    content: dict[str, Any]
    unit_events: float


def build_workspace(background: BinnedLikelihood, signal: SignalModel, name: str) -> Workspace:
    """Return the workspace of the included bins of one spectrum; see `build_joint_workspace`."""
    return build_joint_workspace({"spectrum": SpectrumModel(background, signal)}, name)


def build_joint_workspace(spectra: Mapping[str, SpectrumModel], name: str) -> Workspace:
    """Return the workspace of `spectra`, whose keys begin the names of their channels.

    A strength of 1 is near the expected limit. The measurement's name is `name`, followed by the number of
    events at that strength.
    """
    nominal = [
        SpectrumModel(background, SignalModel(signal.counts)) for background, signal in spectra.values()
    ]
    joint = join_spectra(nominal)
    best = fit_strength(joint)[1]
    fitted = replace(joint, background=joint.compute_background(best.parameters))
    unit_events = float(f"{max(estimate_joint_limit(fitted), best.strength / 3):.2g}")
    error = estimate_error(fitted, unit_events)
    inflation = error / estimate_error(replace(fitted, directions=fitted.directions[:0]), unit_events)
    constraint_width = inflation * max(_MIN_CONSTRAINT_WIDTH, 2 * best.strength / error)

    channels: list[dict[str, Any]] = []
    observations: list[dict[str, Any]] = []
    parameters: list[dict[str, Any]] = [{"name": POI, "bounds": [[0, 100]], "inits": [1]}]
    offset = 0
    for (prefix, spectrum), nominal_spectrum in zip(spectra.items(), nominal, strict=True):
        model = join_spectra([nominal_spectrum])
        shifts = best.parameters[offset : offset + len(model.directions)]
        offset += len(shifts)
        backgrounds, constraints = _make_background(model, shifts, constraint_width, f"{prefix}_background")
        parameters += constraints
        signals = _list_signal_samples(spectrum.select_signal().scale_counts(unit_events))
        indices = np.flatnonzero(spectrum.background.included)
        for index, count, *samples in zip(indices, model.observed, signals, backgrounds, strict=True):
            channel = f"{prefix}_bin_{index:04}"
            channels.append({"name": channel, "samples": samples})
            observations.append({"name": channel, "data": [float(count)]})
    shapes = dict.fromkeys(key for spectrum in spectra.values() for key in spectrum.select_signal().shapes)
    parameters += [{"name": key, "bounds": [[-_MAX_SHAPE_PULL, _MAX_SHAPE_PULL]]} for key in shapes]
    measurement = {
        "name": f"{name}; a strength of 1 is {unit_events:g} events",
        "config": {"poi": POI, "parameters": parameters},
    }
    content = {"channels": channels, "observations": observations, "measurements": [measurement]}
    return Workspace(content | {"version": "1.0.0"}, unit_events)


def _list_signal_samples(signal: SignalModel) -> Iterator[dict[str, Any]]:
    """Yield the sample of `signal` in each bin."""
    variations = signal.split_variations()
    for index, count in enumerate(signal.counts.tolist()):
        modifiers: list[dict[str, Any]] = [{"name": POI, "type": "normfactor", "data": None}]
        for name, (factors, shapes) in variations.items():
            modifiers.append(_make_rate_modifier(name, *factors))
            if shapes:
                data = {"lo_data": [float(shapes[0][index])], "hi_data": [float(shapes[1][index])]}
                modifiers.append({"name": name, "type": "histosys", "data": data})
        yield {"name": "signal", "data": [count], "modifiers": modifiers}


def _make_background(
    model: PoissonModel, shifts: Array, constraint_width: float, prefix: str
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the background sample of each bin of `model`, and the settings of their parameters.

    The parameters start at the fitted `shifts`. They are rotated to be uncorrelated, and no constraint is
    more than `constraint_width` errors wide, so that a minimiser with numerical gradients converges.
    """
    background = model.compute_background(shifts)
    prior = np.diag(model.precisions)
    information = (model.directions * background) @ model.directions.T
    prior_fractions, vectors = linalg.eigh(prior, information + prior)
    is_effective = 1 - prior_fractions > _MIN_EFFECT**2
    widths = np.maximum(prior_fractions[is_effective], constraint_width**-2) ** -0.5
    rotation = (vectors[:, is_effective] * widths).T
    pulls = rotation @ prior @ shifts
    # pyhf's interpolation is exactly exponential only above 1, so that is each parameter's lower bound.
    starts = 1 + np.minimum(constraint_width / widths, _MAX_PULL)
    slopes = rotation @ model.directions
    slopes /= np.maximum(starts @ np.abs(slopes) / _MAX_EXPONENT, 1)
    names = [f"{prefix}_{index}" for index in range(len(slopes))]
    settings = [
        {"name": name, "auxdata": [start - pull], "inits": [start], "bounds": [[1, 2 * start - 1]]}
        for name, start, pull in zip(names, starts.tolist(), pulls.tolist(), strict=True)
    ]
    samples = []
    for rate, factors in zip(background * np.exp(-starts @ slopes), np.exp(slopes.T), strict=True):
        pairs = zip(names, factors, strict=True)
        modifiers = [_make_rate_modifier(name, 1 / factor, factor) for name, factor in pairs]
        samples.append({"name": "background", "data": [float(rate)], "modifiers": modifiers})
    return samples, settings


def _make_rate_modifier(name: str, low: float, high: float) -> dict[str, Any]:
    return {"name": name, "type": "normsys", "data": {"lo": float(low), "hi": float(high)}}
