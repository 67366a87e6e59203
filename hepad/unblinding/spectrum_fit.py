"""The fit of one peak in a spectrum of any variable, at any scale.

The peak is a Gaussian core plus a skewed Student's t for its tails. The logarithm of the background is a
polynomial in ln(mass), whose degree the data choose.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from hepad.core.errors import Unsupported
from hepad.core.types import Array
from hepad.stats.estimates import Estimate, Projection
from hepad.stats.fitting.model import compute_polynomials
from hepad.stats.peaks import PeakFit, compute_peak_fractions, fit_peak

# The parameters: the position in initial widths, ln(width / initial width), the log-odds of the tails'
# fraction, ln(skew), and ln(width of the tails / that of the core).
_DEFAULT_PARAMETERS = np.array([0.0, 0.0, -1.5, 0.0, 0.3])
_DEFAULT_PRIORS = np.array([1.5, 0.4, 1.2, 0.4, 0.4])
_MAX_PARAMETERS = np.array([4.0, 2.0, 10.0, 0.8, 1.0])  # wider tails would imitate the background
_SIDEBAND_DISTANCE = 3.0  # in widths
_SHAPE_ERROR = 0.03  # relative, in each bin of a real peak
_MIN_OPEN_BINS = 10
_MIN_EVENTS = 5
_EVENTS_PER_TERM = 25  # in the side bands, for each term beyond a straight line
_TERM_PENALTY = 1.0  # in ln L: Akaike's criterion
_MIN_TERMS, _MAX_TERMS = 3, 5


@dataclass(frozen=True)
class PeakShape:
    """A peak near `mass` with a sigma near `width`, and Gaussian constraints on its parameters."""

    mass: float
    width: float
    parameters: tuple[float, ...] = tuple(_DEFAULT_PARAMETERS)
    errors: tuple[float, ...] = tuple(_DEFAULT_PRIORS)

    def compute_fractions(self, edges: Array, shifts: Array) -> Array:
        """Return each bin's fraction of the peak within `edges`, with `shifts` added to the parameters."""
        position, log_width, log_odds, log_skew, log_ratio = _limit_parameters(self.parameters + shifts)
        distances = ((edges - self.mass) / self.width - position) / np.exp(log_width)
        tails = compute_peak_fractions(distances, 0, np.exp(log_ratio), np.exp(log_skew))
        fractions = np.diff(special.ndtr(distances)) + np.exp(log_odds) * tails
        return fractions / fractions.sum()


@dataclass(frozen=True)
class SpectrumPeak:
    """A fitted peak. `shape` has the fitted parameters and their errors, for a fit to other events."""

    events: Estimate
    mass: Estimate
    width: float  # sigma of the core
    shape: PeakShape
    projection: Projection


def fit_spectrum_peak(
    edges: Array, counts: Array, is_unmasked: Array, shape: PeakShape, extra_terms: int = 0
) -> SpectrumPeak:
    """Return the fit of `shape` and a background to `counts`, in the bins where `is_unmasked` is true.

    `edges` are logarithmic. `extra_terms` raises the degree of the background. The errors are scaled by the
    goodness of fit where that is poor, and include the change from one more term of the background.
    """
    counts = counts * is_unmasked
    if is_unmasked.sum() < _MIN_OPEN_BINS or counts.sum() < _MIN_EVENTS:
        raise Unsupported("too few events or unmasked bins around the excess")
    centres = np.sqrt(edges[1:] * edges[:-1])
    in_sidebands = is_unmasked & (np.abs(centres - shape.mass) > _SIDEBAND_DISTANCE * shape.width)
    max_terms = min(2 + int(counts[in_sidebands].sum() / _EVENTS_PER_TERM), _MAX_TERMS)
    polynomials = compute_polynomials(edges, max_terms + extra_terms + 1).T
    weights = np.sqrt(counts + 0.5) * np.where(in_sidebands, 1, 1e-3 * is_unmasked)
    line = np.linalg.lstsq(polynomials[:, :2] * weights[:, None], np.log(counts + 0.5) * weights)[0]
    template = np.exp(polynomials[:, :2] @ line) * is_unmasked

    # `fit_peak` starts at a yield of sqrt(counts), from which a large peak converges slowly.
    yield_unit = max(np.sum(counts - template) / np.sqrt(counts.sum()), 1)

    def compute_unit_signal(shifts: Array) -> Array:
        return yield_unit * shape.compute_fractions(edges, shifts) * is_unmasked

    @cache
    def fit_terms(terms: int) -> PeakFit:
        priors = np.array(shape.errors)
        return fit_peak(counts, template, polynomials[:, :terms], compute_unit_signal, priors, terms)

    terms = min(_MIN_TERMS, max_terms)
    # Beneath a large peak, a further term could gain this much by correcting the peak's shape.
    signal, background = fit_terms(terms).signal, fit_terms(terms).background
    penalty = _TERM_PENALTY + np.sum((_SHAPE_ERROR * signal) ** 2 / (np.abs(signal) + background + 1e-9))
    while terms < max_terms and fit_terms(terms + 1).cost < fit_terms(terms).cost - penalty:
        terms += 1
    terms += extra_terms
    fit = fit_terms(terms)
    scale = _compute_error_scale(fit, counts, int(is_unmasked.sum()) - terms - 3)
    errors = np.hypot(scale * fit.errors, fit_terms(terms + 1).values - fit.values)
    parameters = shape.parameters + fit.values[1:]
    position, log_width, *_ = _limit_parameters(parameters)
    return SpectrumPeak(
        events=Estimate(float(fit.values[0]), float(errors[0])).scale_by(float(yield_unit)),
        mass=Estimate(float(shape.mass + position * shape.width), float(errors[1] * shape.width)),
        width=float(shape.width * np.exp(log_width)),
        shape=PeakShape(shape.mass, shape.width, tuple(parameters), tuple(fit.errors[1:])),
        projection=Projection(edges, counts, fit.background, fit.signal),
    )


def _limit_parameters(parameters: Array) -> Array:
    return _MAX_PARAMETERS * np.tanh(parameters / _MAX_PARAMETERS)


def _compute_error_scale(fit: PeakFit, counts: Array, degrees_of_freedom: int) -> float:
    """Return the root of the deviance per degree of freedom, or 1 if that is larger."""
    deviance = 2 * special.kl_div(counts, np.maximum(fit.signal + fit.background, 1e-9)).sum()
    return float(np.sqrt(max(deviance / max(degrees_of_freedom, 1), 1)))
