"""A signal over a background model as a pyhf workspace."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from hepad.core.types import Array
from hepad.stats.bumphunter import Bump
from hepad.stats.glm import orthonormalise_basis
from hepad.stats.hypotheses import Hypotheses
from hepad.stats.likelihood import BinnedLikelihood, SignalModel, estimate_error, estimate_limit, fit_model
from hepad.stats.sidebands import fit_around_window
from hepad.stats.spectrum import Spectrum, select_bins

POI = "signal"
# HistFactory constrains every shape parameter, so a free one gets a constraint that is many errors wide.
_MIN_CONSTRAINT_WIDTH = 8.0
_FREE_CENTRE = 2.0  # of such a parameter: pyhf's interpolation is exactly exponential only beyond 1
_MAX_SLOPE = 30.0  # reached only in bins that expect next to nothing
_MAX_SHAPE_PULL = 3.0  # the extrapolation of a signal's shape turns negative far beyond 1


class Workspace(NamedTuple):
    """The JSON content, and the number of signal events at a signal strength of 1."""

    content: dict[str, Any]
    unit_events: float


def build_workspace(background: BinnedLikelihood, signal: SignalModel, name: str) -> Workspace:
    """Return the workspace of the included bins. A strength of 1 is near the expected limit.

    The measurement's name is `name`, followed by the number of events at that strength.
    """
    fit = fit_model(background, signal.counts)
    background, included = replace(background, expected=fit.centre), background.included
    unit_events = float(f"{max(estimate_limit(background, signal.counts), fit.events / 3):.2g}")
    signal_sample = _make_signal_sample(signal.scale_counts(unit_events), included)

    error = estimate_error(background, signal.counts, unit_events)
    fixed_background = replace(background, free=background.free[:0], constrained=background.constrained[:0])
    inflation = error / estimate_error(fixed_background, signal.counts, unit_events)
    constraint_width = max(_MIN_CONSTRAINT_WIDTH, inflation * max(6, 2 * fit.events / error))
    directions = orthonormalise_basis(np.ascontiguousarray(background.free, float), background.expected)[0]
    free = (constraint_width * directions[:, included]).clip(-_MAX_SLOPE, _MAX_SLOPE)
    slopes = {f"background_{index}": row for index, row in enumerate(free)}
    constraint = {"auxdata": [_FREE_CENTRE], "inits": [_FREE_CENTRE], "bounds": [[1, 2 * _FREE_CENTRE - 1]]}
    parameters: list[dict[str, Any]] = [
        {"name": key, **constraint} for key, row in slopes.items() if row.any()
    ]
    slopes |= {f"background_shape_{index}": row[included] for index, row in enumerate(background.constrained)}
    rates = background.expected[included] * np.exp(-_FREE_CENTRE * free.sum(axis=0))

    parameters.append({"name": POI, "bounds": [[0, 100]], "inits": [1]})
    parameters += [{"name": key, "bounds": [[-_MAX_SHAPE_PULL, _MAX_SHAPE_PULL]]} for key in signal.shapes]
    content = {
        "channels": [
            {"name": "spectrum", "samples": [signal_sample, *_make_background_samples(rates, slopes)]}
        ],
        "observations": [{"name": "spectrum", "data": background.observed[included].tolist()}],
        "measurements": [
            {
                "name": f"{name}; a strength of 1 is {unit_events:g} events",
                "config": {"poi": POI, "parameters": parameters},
            }
        ],
        "version": "1.0.0",
    }
    return Workspace(content, unit_events)


def convert_bins_to_channels(content: dict[str, Any]) -> dict[str, Any]:
    """Return the `content` of a `Workspace` as the same likelihood with a channel for each bin.

    pyhf evaluates every sample in every bin, so this form's cost is linear in the bins and not quadratic.
    """
    signal, *backgrounds = content["channels"][0]["samples"]

    def slice_sample(sample: dict[str, Any], name: str, index: int) -> dict[str, Any]:
        modifiers = [
            modifier | {"data": {key: [values[index]] for key, values in modifier["data"].items()}}
            if modifier["type"] == "histosys"
            else modifier
            for modifier in sample["modifiers"]
        ]
        return {"name": name, "data": [sample["data"][index]], "modifiers": modifiers}

    channels, observations = [], []
    for index, background in enumerate(backgrounds):
        samples = [slice_sample(signal, "signal", index), slice_sample(background, "background", index)]
        channels.append({"name": f"bin_{index}", "samples": samples})
        observations.append({"name": f"bin_{index}", "data": [content["observations"][0]["data"][index]]})
    return content | {"channels": channels, "observations": observations}


def build_bump_workspace(spectrum: Spectrum, bump: Bump, name: str) -> Workspace:
    """Return the workspace of the test that gave `bump` in `spectrum`.

    Its signal raises the background in the window alone if the test took the fit to all bins. If it took
    the side bands, the signal is a fitted Gaussian peak.
    """
    is_local = not spectrum.terms  # a background from local fits has no parameters of its own
    spectrum = fit_around_window(spectrum, bump.window) if is_local else spectrum
    profile = select_bins(spectrum.edges, [bump.window])
    if spectrum.terms > 1 and not np.isclose(spectrum.expected @ profile, bump.expected):
        low, high = np.flatnonzero(profile)[[0, -1]].tolist()
        if peak := Hypotheses(spectrum, 1, 2 * int(profile.sum())).find_peak((low, high + 1)):
            spectrum = spectrum if is_local else spectrum.limit_terms(peak.terms + 1)
            profile = np.diff(special.ndtr((np.arange(len(spectrum.edges)) - peak.centre) / peak.width))
    background = BinnedLikelihood.from_spectrum(spectrum)
    counts = background.expected * profile / (background.expected @ profile)
    if is_local:
        background = _recover_order(spectrum, counts, bump.local.z)
    return build_workspace(background, SignalModel(counts), name)


def _recover_order(spectrum: Spectrum, signal: Array, significance: float) -> BinnedLikelihood:
    """Return the order of `spectrum` at which `signal` has the nearest `significance`.

    The local model chooses the order of each window's test, and a result does not store it.
    """

    def compute_distance(model: BinnedLikelihood) -> float:
        gain = fit_model(model).deviance - fit_model(model, signal).deviance
        return abs(max(gain, 0) ** 0.5 - significance)

    orders = range(spectrum.min_terms, len(spectrum.basis) + 1)
    spectra = (replace(spectrum.limit_terms(terms), min_terms=terms) for terms in orders)
    return min(map(BinnedLikelihood.from_spectrum, spectra), key=compute_distance)


def _make_signal_sample(signal: SignalModel, included: Array) -> dict[str, Any]:
    modifiers: list[dict[str, Any]] = [{"name": POI, "type": "normfactor", "data": None}]
    modifiers += [_make_rate_modifier(name, 1 + error) for name, error in signal.rates.items()]
    counts = signal.counts[included]
    for name, variations in signal.shapes.items():
        totals = [max(varied[included].sum() / counts.sum(), 0.01) for varied in variations]
        down, up = (
            (varied[included] / total).tolist() for varied, total in zip(variations, totals, strict=True)
        )
        modifiers.append({"name": name, "type": "normsys", "data": {"lo": totals[0], "hi": totals[1]}})
        modifiers.append({"name": name, "type": "histosys", "data": {"lo_data": down, "hi_data": up}})
    return {"name": "signal", "data": counts.tolist(), "modifiers": modifiers}


def _make_background_samples(rates: Array, slopes: dict[str, Array]) -> list[dict[str, Any]]:
    """Only a whole sample can be scaled exponentially, so each bin of the background is a sample."""
    return [
        {
            "name": f"background_bin_{index}",
            "data": np.where(np.arange(len(rates)) == index, rates, 0).tolist(),
            "modifiers": [
                _make_rate_modifier(name, np.exp(row[index])) for name, row in slopes.items() if row[index]
            ],
        }
        for index in range(len(rates))
    ]


def _make_rate_modifier(name: str, factor: float) -> dict[str, Any]:
    return {"name": name, "type": "normsys", "data": {"hi": float(factor), "lo": float(1 / factor)}}
