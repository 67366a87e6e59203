"""The binned likelihood of a signal over a fitted background, which a pyhf workspace then states."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from hepad.core.types import Array
from hepad.stats.fitting.solver import Problem, compute_mean, solve_problem
from hepad.stats.fitting.terms import Term, compute_shapes
from hepad.stats.spectrum import Spectrum
from hepad.stats.upper_limits.poisson_fit import Minimum, PoissonModel, Variations

MIN_LIMIT = 3.0  # events: -ln(0.05), the exact CLs limit when none is observed
_MIN_EXPECTED = 1e-9
_MIN_RELEVANT_CHI2 = 0.01  # of a constrained parameter at one standard deviation
_MIN_OVERLAP = 0.3  # the cosine between a signal and a fitted peak that it may be: within 2.2 sigma
# The constraint on the RMS shift of ln(expected), which keeps a free parameter finite where no event does.
_FREE_SHIFT_WIDTH = 300.0
_MIN_SINGULAR_VALUE = 1e-9  # of the normalised free parameters; a smaller one is redundant
_MIN_RATE_FACTOR = 0.01
_START_ITERATIONS = 10


@dataclass(frozen=True)
class BinnedLikelihood:
    """Counts in mass bins, and a background whose logarithm is linear in its parameters."""

    edges: Array
    observed: Array
    expected: Array  # with every parameter at 0; zero in a bin that enters no fit
    free: Array  # (parameter, bin): shifts of ln(expected) that only the data constrain
    constrained: Array  # (parameter, bin): the shifts at one standard deviation of a Gaussian constraint

    @classmethod
    def from_spectrum(cls, spectrum: Spectrum, signal: Array | None = None) -> BinnedLikelihood:
        """Return the Poisson form of the model of `spectrum`, without the peaks that resemble `signal`."""
        model = spectrum.model
        if signal is not None:
            model = model.remove_terms(peak for peak in model.peaks if _is_similar(peak, signal))
        return cls.from_problem(spectrum, model.build_problem())

    @classmethod
    def from_problem(cls, spectrum: Spectrum, problem: Problem) -> BinnedLikelihood:
        """Return the Poisson form of `problem`, which is a likelihood of the counts of `spectrum`.

        The other outcomes of a binomial count, such as the events that fail a cut or those of a reference
        sample, fix each bin's background within their statistical error.
        """
        solution = solve_problem(problem, spectrum.counts)
        is_used = problem.weights > 0
        is_free = problem.precision < 1
        link = problem.offset + solution.coefficients[is_free] @ problem.rows[is_free]
        trials = problem.trials
        expected = compute_mean(link, trials)
        bin_variance = problem.bin_variance + (spectrum.model.dispersion - 1) / np.maximum(solution.mean, 1)
        if len(trials):
            failures = np.maximum(trials - spectrum.observed, 0.5)
            expected = failures * np.exp(link)
            bin_variance = bin_variance + 1 / failures
        constrained = np.vstack([problem.rows[~is_free], np.diag(np.sqrt(bin_variance))])
        is_relevant = constrained**2 @ (solution.mean * is_used) > _MIN_RELEVANT_CHI2
        expected = np.maximum(expected, _MIN_EXPECTED) * is_used
        return cls(
            spectrum.edges, spectrum.observed, expected, problem.rows[is_free], constrained[is_relevant]
        )

    @property
    def included(self) -> Array:
        """True for each bin that enters the likelihood."""
        return self.expected > 0


def _is_similar(peak: Term, signal: Array) -> bool:
    shape = compute_shapes(peak.kind, peak.position, peak.width, len(signal))
    return bool(shape @ signal > _MIN_OVERLAP * np.linalg.norm(shape) * np.linalg.norm(signal))


@dataclass(frozen=True)
class SignalModel:
    """The counts that one signal event adds to each bin, and their uncertainties by name."""

    counts: Array
    shapes: dict[str, tuple[Array, Array]] = field(default_factory=dict)  # `counts` at -1 and 1 sigma
    rates: dict[str, float] = field(default_factory=dict)  # relative and log-normal

    def scale_counts(self, factor: Array | float) -> SignalModel:
        """Return the model with every count times `factor`."""
        shapes = {name: (down * factor, up * factor) for name, (down, up) in self.shapes.items()}
        return replace(self, counts=self.counts * factor, shapes=shapes)

    def remove_uncertainties(self, names: Collection[str]) -> SignalModel:
        """Return the model without the nuisance parameters `names`."""
        shapes = {name: pair for name, pair in self.shapes.items() if name not in names}
        rates = {name: error for name, error in self.rates.items() if name not in names}
        return SignalModel(self.counts, shapes, rates)

    def split_variations(self) -> dict[str, Variation]:
        """Return the effect of each nuisance parameter, split into the rate and the shape."""
        variations = {
            name: Variation((1 / (1 + error), 1 + error), None) for name, error in self.rates.items()
        }
        for name, (down, up) in self.shapes.items():
            low, high = (max(varied.sum() / self.counts.sum(), _MIN_RATE_FACTOR) for varied in (down, up))
            variations[name] = Variation((low, high), (down / low, up / high))
        return variations


class Variation(NamedTuple):
    """The effect of one nuisance parameter on a signal, at -1 and 1 standard deviations."""

    factors: tuple[float, float]  # on the total
    shapes: tuple[Array, Array] | None  # the counts, normalised to the nominal total


class SpectrumModel(NamedTuple):
    """One of the independent spectra of a joint likelihood, such as that of one era.

    The spectra share the signal's strength, and those of its nuisance parameters that have the same name.
    """

    background: BinnedLikelihood
    signal: SignalModel

    def select_signal(self) -> SignalModel:
        """Return the signal in the included bins alone; without uncertainties if it has no event there."""
        included = self.background.included
        counts = self.signal.counts[included]
        if not counts.any():
            return SignalModel(counts)
        shapes = {name: (down[included], up[included]) for name, (down, up) in self.signal.shapes.items()}
        return SignalModel(counts, shapes, self.signal.rates)


class Fit(NamedTuple):
    """The maximum of the likelihood, with the signal's uncertainties left out."""

    events: float  # of the signal; never negative
    background: Array
    centre: Array  # the background with only the free parameters at their fitted values
    deviance: float


def join_spectra(spectra: Sequence[SpectrumModel]) -> PoissonModel:
    """Return the model of the included bins of all `spectra`. Its strength is the number of signal events."""
    backgrounds = [spectrum.background for spectrum in spectra]
    signals = [spectrum.select_signal() for spectrum in spectra]
    directions, precisions = zip(*map(_list_directions, backgrounds), strict=True)
    names = list(dict.fromkeys(name for signal in signals for name in (*signal.rates, *signal.shapes)))
    changes = np.concatenate([_tabulate_changes(signal, names) for signal in signals], axis=-1)
    rate, shape = (Variations((up - down) / 2, (up + down) / 2) for down, up in changes)
    precision = np.concatenate([*precisions, np.ones(len(names))])
    return PoissonModel(
        observed=np.concatenate([model.observed[model.included] for model in backgrounds], dtype=float),
        background=np.concatenate([model.expected[model.included] for model in backgrounds], dtype=float),
        directions=linalg.block_diag(*directions),
        signal=np.concatenate([signal.counts for signal in signals], dtype=float),
        rate=rate,
        shape=shape,
        precisions=precision,
        centres=np.zeros(len(precision)),
    )


def fit_strength(model: PoissonModel) -> tuple[Minimum, Minimum]:
    """Return the fit of `model` without a signal, and that with a free strength that is not negative."""
    null = model.fit_parameters(model.centres, 0.0)
    if not model.signal.any():
        return null, null
    # An excess is first assigned to the signal, by expectation-maximisation steps. A flexible background that
    # has absorbed it may be a local minimum.
    strength = estimate_joint_limit(model)
    for _ in range(_START_ITERATIONS):
        fractions = strength * model.signal / (model.background + strength * model.signal)
        strength = max(model.observed @ fractions, 1) / model.signal.sum()
    best = model.fit_parameters(model.centres, strength, is_strength_free=True)
    return null, min(null, best, key=lambda minimum: minimum.deviance)


def fit_model(model: BinnedLikelihood, signal: Array | None = None) -> Fit:
    """Fit `model`, plus a multiple of the counts `signal` if given. Raises `Unsupported` if that fails."""
    joint = _add_signal(model, np.zeros(len(model.expected)) if signal is None else signal)
    best = fit_strength(joint)[1]
    background, centre = np.zeros((2, len(model.expected)))
    background[model.included] = joint.compute_background(best.parameters)
    is_free = np.arange(len(best.parameters)) < len(best.parameters) - len(model.constrained)
    centre[model.included] = joint.compute_background(best.parameters * is_free)
    return Fit(best.strength, background, centre, best.deviance)


def estimate_error(model: PoissonModel, strength: float = 0.0) -> float:
    """Return the error of the fitted strength, if the data held `strength`. The signal has no uncertainty."""
    scale = 1 / np.sqrt(model.background + strength * model.signal)
    constraints = np.diag(np.sqrt(model.precisions[: len(model.directions)]))
    design = np.hstack([model.directions * model.background * scale, constraints]).T
    target = np.r_[model.signal * scale, np.zeros(len(constraints))]
    # The last diagonal entry is the norm of the part of `target` that is orthogonal to `design`.
    return float(1 / abs(np.linalg.qr(np.c_[design, target], "r")[-1, -1]))


def estimate_limit(model: BinnedLikelihood, signal: Array) -> float:
    """Return roughly the median limit on the multiple of `signal`, without reading the observed counts."""
    return estimate_joint_limit(_add_signal(model, signal))


def estimate_joint_limit(model: PoissonModel) -> float:
    """Return roughly the median limit on the strength of `model`, without reading the observed counts."""
    strength = lowest = MIN_LIMIT / model.signal.sum()
    for _ in range(3):
        strength = max(1.96 * estimate_error(model, 2 * strength / 3), lowest)
    return float(strength)


def estimate_counting_limit(variance: Array) -> Array:
    """Return roughly the median limit of a counting experiment whose background has this `variance`."""
    return 1.3 + 1.96 * np.sqrt(variance + 0.75)


def compute_expected_significance(model: BinnedLikelihood, signal: Array, events: float) -> float:
    """Return the median local significance of `events` times `signal` (Asimov data, arXiv:1007.1727)."""
    asimov = replace(model, observed=model.expected + events * signal)
    return float(np.sqrt(max(fit_model(asimov).deviance, 0)))


def _add_signal(model: BinnedLikelihood, signal: Array) -> PoissonModel:
    return join_spectra([SpectrumModel(model, SignalModel(signal))])


def _list_directions(model: BinnedLikelihood) -> tuple[Array, Array]:
    """Return each parameter's shifts in the included bins, and the precision of its constraint.

    The free parameters are made orthonormal under the expected counts, and orthogonal without weights.
    Redundant ones are dropped.
    """
    free, constrained = model.free[:, model.included], model.constrained[:, model.included]
    weights = np.sqrt(model.expected[model.included])
    free = free / (np.linalg.norm(free * weights, axis=1, keepdims=True) + 1e-300)
    vectors, values, _ = np.linalg.svd(free * weights, full_matrices=False)
    is_independent = values > _MIN_SINGULAR_VALUE
    free = (vectors[:, is_independent] / values[is_independent]).T @ free
    free = np.linalg.svd(free, full_matrices=False).U.T @ free
    precisions = np.r_[np.mean(free**2, axis=1) / _FREE_SHIFT_WIDTH**2, np.ones(len(constrained))]
    return np.vstack([free, constrained]), precisions


def _tabulate_changes(signal: SignalModel, names: list[str]) -> Array:
    """Return the changes of `signal`, indexed by (ln(rate) or shape, down or up, entry of `names`, bin)."""
    changes = np.zeros((2, 2, len(names), len(signal.counts)))
    for name, variation in signal.split_variations().items():
        changes[0, :, names.index(name)] = np.log(variation.factors)[:, None]
        if variation.shapes:
            changes[1, :, names.index(name)] = np.array(variation.shapes) - signal.counts
    return changes
