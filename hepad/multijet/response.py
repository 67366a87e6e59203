"""The correction for the jet response and the efficiency, by regression on fits of simulated signals.

`response.csv` has a row for each of those signals, from `hepad retrain response`. An answer's error adds
that of the fit, the scatter of similar signals about the regression, and an allowance for another detector.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from hepad.core.types import Array
from hepad.multijet.peak_fit import JetPeak
from hepad.stats.estimates import Estimate

QUANTITIES = ("events", "mass", "first", "second")  # the table's names for the yield, mass and inner axes
TOP_KIND = "tops"  # the table's kind for a fit of top-like jets

_TABLE = Path(__file__).with_name("response.csv")
_DETECTOR_ERRORS = {"mass": 0.008, "first": 0.012, "second": 0.012, "events": 0.05}  # relative
_JET_MASS_OFFSET = 2.5  # GeV: about the difference between Delphes and hepad's detector, for a light jet
_MAX_YIELD_ERROR = 0.3  # relative: a fit with a larger one is left out of the regression
_SIMILARITY_WIDTH = 0.3  # in the correction, as a fraction of its range over all signals


def apply_response_correction(
    peak: JetPeak, prongs: tuple[int, ...], *, has_top_jets: bool = False
) -> dict[str, Estimate]:
    """Return, by name, the particle masses and the number of triggered signal events that give `peak`.

    `prongs` are those of the heavy and the light jet, or empty if they are unknown. `has_top_jets` says
    that the fit was of `use_top_masses`.
    """
    fitted = dict(zip(QUANTITIES, (peak.events, peak.mass, *peak.inner), strict=False))
    fits = pd.DataFrame({name: estimate.value for name, estimate in fitted.items()} | {"polarised": [0, 1]})
    may_be_polarised = peak.kind == "daughters" and prongs[:1] in ((), (2,))
    polarised = _compute_polarisation_probability(fits, peak.symmetry) if may_be_polarised else 0.0
    corrected = {}
    for name, estimate in fitted.items():
        factor, scatter = _compute_correction(TOP_KIND if has_top_jets else peak.kind, name, fits, polarised)
        if peak.kind == "daughters" and name in ("first", "second"):
            scatter = float(np.hypot(scatter, _JET_MASS_OFFSET / estimate.value))
        corrected[name] = estimate.add_relative_error(scatter).scale_by(factor)
    answer = {"mass": corrected["mass"], "signal_events": corrected["events"]}
    if peak.kind == "pair":
        mass = corrected["mass"]
        intermediate = corrected["first"].scale_by(mass.value).add_relative_error(mass.error / mass.value)
        return answer | ({"intermediate_mass": intermediate} if peak.is_significant else {})
    jets = sorted((corrected[name] for name in ("first", "second") if name in corrected), reverse=True)
    return answer | dict(zip(("heavy_jet_mass", "light_jet_mass"), jets, strict=False))


@cache
def load_response_table(kind: str) -> pd.DataFrame:
    """Return the rows of `response.csv` whose fit was of this `kind` and measured the yield."""
    table = pd.read_csv(_TABLE)
    return table[(table["kind"] == kind) & (table["events_error"] < _MAX_YIELD_ERROR * table["events"])]


def _compute_terms(kind: str, name: str, fits: pd.DataFrame) -> Array:
    """Return the terms in which ln(truth / fit) of the quantity `name`, or else the symmetry, is linear."""
    terms = [np.ones(len(fits))]
    if kind == "daughters" and name in ("events", "symmetry"):
        # A daughter's prongs open by about 4 m / M, and leave the jet as that nears its radius.
        heavy, light = (np.minimum(fits[jet] / fits["mass"] / 0.2, 1.3) for jet in ("first", "second"))
        loss = heavy**4 + light**4 if name == "events" else heavy + light
        terms += [np.log(fits["mass"] / 4000), np.log(fits["second"] / 200), loss, loss**2, heavy**6]
        terms += [fits["polarised"], fits["polarised"] * np.minimum(loss, 1.5)]
    elif kind == "daughters" and name != "mass":  # radiation adds to the square of a jet's mass
        terms += [fits["mass"] / fits[name] / 40, (fits["mass"] / fits[name] / 40) ** 2]
    elif kind == TOP_KIND and name == "events":  # a faster top radiates more, and a slower one leaves its jet
        log_ratio = np.log(fits["first"] / fits["mass"])
        terms += [np.log(fits["mass"] / 4000), log_ratio, log_ratio**2]
    elif kind == TOP_KIND and name != "mass":
        terms += [fits["mass"] / fits[name] / 40]
    return np.column_stack(terms)


def _fit_coefficients(terms: Array, target: Array, errors: Array) -> Array:
    return np.linalg.lstsq(terms / errors[:, None], target / errors)[0]


def _compute_polarisation_probability(fits: pd.DataFrame, symmetry: Estimate) -> float:
    """Longitudinal bosons divide their momentum more evenly than scalars, so more stay within one jet."""
    if np.isnan(symmetry.value):  # a table without tau1 or pT
        return 0.5
    table = load_response_table("daughters")
    terms = _compute_terms("daughters", "symmetry", table)
    target = table["symmetry"].to_numpy()
    coefficients = _fit_coefficients(terms, target, (table["events_error"] / table["events"]).to_numpy())
    width = np.hypot(np.std(target - terms @ coefficients), symmetry.error)
    pulls = (_compute_terms("daughters", "symmetry", fits) @ coefficients - symmetry.value) / width
    return float(special.softmax(-(pulls**2) / 2)[1])


def _compute_correction(kind: str, name: str, fits: pd.DataFrame, polarised: float) -> tuple[float, float]:
    """Return truth / fit of the quantity `name` and its relative error, given the probability `polarised`."""
    table = load_response_table(kind)
    terms = _compute_terms(kind, name, table)
    target = np.log(table[f"{name}_truth"] / table[name]).to_numpy()
    fit_errors = (table[f"{name}_error"] / table[name]).to_numpy()
    errors = np.hypot(fit_errors, _DETECTOR_ERRORS[name])
    coefficients = _fit_coefficients(terms, target, errors)
    predicted = terms @ coefficients
    scalar, longitudinal = np.clip(
        _compute_terms(kind, name, fits) @ coefficients, predicted.min(), predicted.max()
    )
    centre = scalar + polarised * (longitudinal - scalar)
    weights = np.exp(-0.5 * ((predicted - centre) / (_SIMILARITY_WIDTH * np.ptp(predicted) + 1e-9)) ** 2)
    variance = max(np.average((target - predicted) ** 2 - fit_errors**2, weights=weights / errors), 0)
    variance += polarised * (1 - polarised) * (longitudinal - scalar) ** 2 + _DETECTOR_ERRORS[name] ** 2
    return float(np.exp(centre)), float(np.sqrt(variance))
