"""The background of a scan's selection, and the fraction of a signal that its model does not absorb."""

from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from hepad.core.types import Array
from hepad.review.candidates import Candidate
from hepad.review.scan_choice import ScanChoice, bin_signal
from hepad.review.signals import SignalSample
from hepad.search.binning import BinnedEvents
from hepad.search.methods import METHODS
from hepad.search.scanning.ranking import draw_tie_breakers, get_scan_model
from hepad.search.selections import SelectionContext
from hepad.search.settings import HuntSettings
from hepad.stats.fitting.model import compute_polynomials
from hepad.stats.sampling.glm import orthonormalise_basis
from hepad.stats.upper_limits.likelihood import BinnedLikelihood, fit_model

_SHAPE_TERMS = 4  # as many as the smooth model's tilt has
_MAX_SHAPE_SHIFT = 0.5  # of ln(background) in the tails, where the polynomials grow without bound
_INJECTED_LIMITS = 2.5  # the injected signal, in expected limits: about 5 sigma


def make_scan_candidate(
    choice: ScanChoice, sample: SignalSample, settings: HuntSettings, shape_error: float
) -> Candidate:
    """Return the spectrum of `choice`, with the absorption of `sample` measured by injection."""
    segment, members = choice.segment, choice.members
    binned, shape = segment.binned, segment.model.compute_probabilities(members).sum(axis=0)
    observed = np.bincount(binned.bins[members], minlength=len(shape))
    candidate = Candidate(
        "scan",
        segment.channel,
        f"{choice.selection.hypothesis.description}, best {len(members)} events",
        _make_background(binned, observed, shape, shape_error),
        "smooth model",
        partial(choice.selection.compute_mask, context=SelectionContext(METHODS["scan"], settings)),
        binned.grid.has_overflow,
    )
    events = _INJECTED_LIMITS * candidate.estimate_limit(sample)
    return replace(candidate, recovered_fraction=_inject_signal(choice, sample, events, shape, shape_error))


def _make_background(
    binned: BinnedEvents, observed: Array, shape: Array, shape_error: float
) -> BinnedLikelihood:
    """Return `shape` with a free normalisation, and polynomial changes whose RMS is `shape_error`."""
    expected = np.maximum(shape.astype(float), 1e-9) * binned.grid.is_unmasked
    polynomials = compute_polynomials(binned.edges, 1 + _SHAPE_TERMS)
    changes = shape_error * orthonormalise_basis(polynomials, expected / expected.sum())[0][1:]
    constrained = changes.clip(-_MAX_SHAPE_SHIFT, _MAX_SHAPE_SHIFT)
    return BinnedLikelihood(binned.edges, observed, expected, polynomials[:1], constrained)


def _inject_signal(
    choice: ScanChoice, sample: SignalSample, events: float, shape: Array, shape_error: float
) -> float:
    """Add `events` input events of `sample` to the data, train further, and return the fraction found again.

    The fit is to `shape`, the background before the injection, plus the injected events in the selection.
    """
    segment, covered = choice.segment, bin_signal(choice.segment, sample)
    if covered is None or not np.isfinite(events):
        return 0.0
    (signal, weights, rows), binned = covered, segment.binned
    count = int(np.clip(events * weights.sum(), 10, len(binned.bins)))
    probabilities = np.maximum(weights, 0) / np.maximum(weights, 0).sum()
    has_repeats = count > int(np.count_nonzero(probabilities)) / 2
    drawn = np.random.default_rng(segment.seed).choice(len(rows), count, has_repeats, probabilities)
    injected, selection = signal.take(drawn), choice.selection
    ((indices, values),) = get_scan_model(segment.channel).compute_log_ratios(
        injected.covariates, [selection.hypothesis]
    )
    selected = indices[values + draw_tie_breakers(rows[drawn])[indices] >= selection.min_log_ratio]
    if not len(selected):
        return 0.0
    refitted = segment.model.refit_events(_join_events(binned, injected))
    after = refitted.compute_probabilities(np.r_[choice.members, len(binned.bins) + selected]).sum(axis=0)
    counts = np.bincount(injected.bins[selected], minlength=len(shape)).astype(float)
    return min(fit_model(_make_background(binned, shape + counts, after, shape_error), counts).events, 1.0)


def _join_events(first: BinnedEvents, second: BinnedEvents) -> BinnedEvents:
    def concatenate(a: Any, b: Any) -> Any:
        pairs = {field.name: (getattr(a, field.name), getattr(b, field.name)) for field in fields(a)}
        return replace(
            a, **{name: np.concatenate(pair) for name, pair in pairs.items() if pair[0] is not None}
        )

    names = ("indices", "bins", "threshold_bins")
    arrays = {name: np.r_[getattr(first, name), getattr(second, name)] for name in names}
    return replace(first, covariates=concatenate(first.covariates, second.covariates), **arrays)
