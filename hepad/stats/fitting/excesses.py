"""The significance of each excess over a fitted background."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from hepad.core.types import Array
from hepad.stats.fitting.model import BackgroundModel
from hepad.stats.fitting.moves import apply_moves
from hepad.stats.fitting.prediction import BackgroundFit, compute_peak_link, predict_bins
from hepad.stats.fitting.revision import fit_flanks, fit_without
from hepad.stats.fitting.solver import compute_mean
from hepad.stats.fitting.structure import Candidate, StructureSearch, get_score
from hepad.stats.fitting.terms import ARTEFACTS, WIDTHS, Term, compute_cost
from hepad.stats.significance import compute_count_significance

_NARROW_FRACTION = 1 / 40  # of the bins: the width up to which a peak is narrow
_ARTEFACT_MARGIN = 4.0  # the score by which an artefact's prior trails a peak's
# A selection's efficiency steps where one process turns on, and a flat cut bends that into a wide peak.
_FLAT_CUT_WIDTH_FACTOR = 3.5
_ARTEFACT_SLOPE = 3.5
_FEW_SPARE_BINS = 20.0  # with fewer, a peak imitates other shapes ever more easily, and loses credit
_DECISIVE_DEFICIT = 70.0  # beyond this, an alternative's weight falls steeply
_MAX_REPLACED_TERMS = 2
_MAX_VALLEY, _MIN_VALLEY_Z = 0.75, 5.0
_MIN_Z = 0.1
_MIN_COMPARED_Z = 3.0  # local; below this, no model can give a claim


@dataclass(frozen=True)
class WindowTest:
    """The count in one window, against the background that the other bins predict."""

    inside: Array  # true for each bin of the window
    background: BackgroundFit  # its error includes the choice of the model
    z: float  # local, and positive in the direction of the search


def group_peaks(best: Candidate) -> list[tuple[Term, ...]]:
    """Return the peaks of `best` by excess, the highest term of each first.

    Two are separate if a valley lies between them: the fitted signal falls by a quarter of the lower one's
    height, or the fitted count falls by more than chance allows.
    """
    heights = np.expm1(
        np.minimum(np.abs(compute_peak_link(best.model, best.solution, best.model.peaks)), 100)
    )
    groups: list[tuple[Term, ...]] = []
    previous = 0
    tops = {peak: _find_top(peak, heights) for peak in best.model.peaks}
    for peak, index in sorted(tops.items(), key=lambda entry: entry[1]):
        between = slice(previous, index + 1)
        if groups and not _has_valley(heights[between], best.solution.mean[between]):
            groups[-1] += (peak,)
            previous += int(heights[between].argmax())
        else:
            groups.append((peak,))
            previous = index
    return [tuple(sorted(group, key=lambda peak: -abs(peak.amplitude))) for group in groups]


def _find_top(peak: Term, heights: Array) -> int:
    """The bin of the highest of `heights` within one width of `peak`."""
    low = max(int(peak.position - peak.width), 0)
    return low + int(heights[low : int(peak.position + peak.width) + 1].argmax())


def _has_valley(heights: Array, counts: Array) -> bool:
    valley = int(heights.argmin())
    if heights[valley] <= _MAX_VALLEY * min(heights[0], heights[-1]):
        return True
    lower_count = min(counts[0], counts[-1])
    return bool(lower_count - counts[valley] > _MIN_VALLEY_Z * math.sqrt(lower_count + counts[valley]))


def locate_peak(best: Candidate, peak: Term) -> float:
    """Return the mass of the core of the events that the term `peak` of `best` adds."""
    model = best.model
    link = best.solution.link - compute_peak_link(model, best.solution, [peak])
    signal = np.abs(best.solution.mean - compute_mean(link, model.trials))
    # A power narrows a Gaussian to about a bin, and keeps its mean. It takes a skewed peak to its maximum.
    weights = (signal / (signal.max() + 1e-300)) ** max(peak.width, 1) + 1e-300
    return float(np.average((model.edges[1:] + model.edges[:-1]) / 2, weights=weights))


def list_tail_spans(model: BackgroundModel) -> Array:
    """Return the windows that reach the last fitted bin of `model`, and hold no other kind of bin."""
    high = int(np.flatnonzero(model.is_fitted)[-1]) + 1
    first = int(np.flatnonzero(~model.is_fitted[:high]).max(initial=0)) + 1
    return np.array([(low, high) for low in range(first, high - 1)], int).reshape(-1, 2)


def select_window(
    search: StructureSearch, best: Candidate, peaks: Sequence[Term], spans: Array
) -> Array | None:
    """Return the bins of the one of `spans` in which `peaks` are most significant, if any holds them."""
    model, solution = best.model, best.solution
    peak_link = compute_peak_link(model, solution, peaks)
    top = peaks[0].position
    if peaks[0].kind == "tail":
        spans = list_tail_spans(model)
    else:
        spans = spans[(spans[:, 0] <= top) & (top <= spans[:, 1])]
    if not len(spans):
        return None
    expected = compute_mean(solution.link - peak_link, model.trials) * model.included
    rows = solution.problem.rows.copy()
    rows[[len(rows) - len(model.terms) + model.terms.index(peak) for peak in peaks]] = 0
    bins = np.arange(model.bin_count)
    is_inside = (bins >= spans[:, :1]) & (bins < spans[:, 1:])
    variance = np.sum((is_inside @ (solution.whiten_rows(rows) * expected).T) ** 2, axis=1)
    variance += is_inside @ (expected**2 * model.remove_terms(peaks).compute_bin_variance())
    floor = is_inside @ compute_floor(model)
    z = compute_count_significance(
        is_inside @ search.counts, is_inside @ expected + floor, np.sqrt(variance + floor**2)
    )
    return is_inside[np.argmax(search.peak_sign * z)]


def evaluate_window(
    search: StructureSearch, best: Candidate, peaks: Sequence[Term], inside: Array
) -> WindowTest:
    """Test the bins where `inside` is true, whose excess the `peaks` of `best` describe.

    If a model without `peaks` comes closer to the data than the counts suggest, the error of the background
    grows until they give only the significance over that model.
    """
    background = predict_bins(best.model, search.counts, inside, peaks, best.solution.link)
    floor = compute_floor(best.model) * inside
    background = replace(background, expected=background.expected + floor)
    observed = search.counts @ inside
    expected, fit_error = background.integrate_bins(inside)

    def compute_z(model_error: float) -> float:
        error = math.hypot(fit_error, model_error)
        return search.peak_sign * float(compute_count_significance(observed, expected, error))

    model_error = float(floor.sum())
    if compute_z(model_error) > _MIN_COMPARED_Z:
        max_z = max(_compare_alternatives(search, best, peaks, inside), _MIN_Z)
        if compute_z(model_error) > max_z:
            upper = abs(observed - expected)
            while compute_z(upper) > max_z:
                upper *= 2
            model_error = optimize.brentq(
                lambda error: compute_z(error) - max_z, model_error, upper, rtol=1e-9
            )
    return WindowTest(inside, background.add_window_error(inside, model_error), compute_z(model_error))


def compute_floor(model: BackgroundModel) -> Array:
    """Return one event, spread over the bins: no side band can rule out so rare a process, or an outlier.

    It is zero if the background's shape is given, and in a bin with no trials.
    """
    floor = np.full(model.bin_count, 0.0 if model.has_fixed_shape else 1 / model.bin_count)
    return floor * (model.trials > 0) if len(model.trials) else floor


def _compare_alternatives(
    search: StructureSearch, best: Candidate, peaks: Sequence[Term], inside: Array
) -> float:
    """The local significance of `peaks` over the best model without them.

    One alternative only chooses its flexibility again. The others may add one artefact, since two steps
    would imitate any peak. An artefact that fits as well as the peak prevents a claim, but it loses weight
    faster than its likelihood falls: few spectra have one that can be confused with a peak.
    """
    cost = compute_cost("peak", best.model.bin_count)
    has_peak = bool(peaks)
    if not has_peak:
        best = _add_peak(search, best, inside)
        peaks = best.model.terms[-1:]
    kinds = [kind for kind in ARTEFACTS if kind != "kink" or peaks[0].kind != "tail"]  # which has its shape
    smooth = fit_without(search, best, peaks, 0)
    alternatives = [fit_without(search, best, peaks, min(len(peaks), 2), kinds)]
    alternatives += fit_flanks(search, best, peaks)
    # The fit without the peaks has refined the artefacts further, which may suit the peaks too.
    restored = replace(smooth.model, terms=(*smooth.model.terms, *peaks), flexibility=best.model.flexibility)
    fits = search.try_models([restored], best, search.tune_model)
    peak_score = min(map(get_score, [best, *fits]))
    others = [term for term in best.model.terms if term not in peaks and term.kind in WIDTHS]
    if 0 < len(others) <= _MAX_REPLACED_TERMS:
        alternatives.append(fit_without(search, best, [*peaks, *others], len(others) + 1, kinds))
    # A window with no fitted peak keeps its significance up to that at which a peak would have been fitted.
    margins = [_sharpen_deficit(max(smooth.score - peak_score, -math.inf if has_peak else 0))]
    # The wider a peak, the more shapes it can imitate.
    relative_width = peaks[0].width / max(_NARROW_FRACTION * best.model.bin_count, 1)
    width_factor = _FLAT_CUT_WIDTH_FACTOR if best.model.may_hold_turn_on else 1
    margin = _ARTEFACT_MARGIN * (1 + width_factor * math.log(max(relative_width, 1)))
    for alternative in alternatives:
        if alternative.score < smooth.score - 1:
            margins.append(_sharpen_deficit(_ARTEFACT_SLOPE * (alternative.score - peak_score - margin)))
    overfit = (_FEW_SPARE_BINS / max(best.model.spare_bin_count, 1)) ** 2.5
    return math.sqrt(max(min(margins) + cost - overfit, 0))


def _sharpen_deficit(deficit: float) -> float:
    """A flexible model follows a strong peak at a cost that grows only logarithmically, and so caps Z."""
    return deficit * max(deficit / _DECISIVE_DEFICIT, 1) ** 3


def _add_peak(search: StructureSearch, best: Candidate, inside: Array) -> Candidate:
    bins = np.flatnonzero(inside)
    peak = Term("peak", bins.mean() + 0.5, max(len(bins) / 3, 0.5), shape_error=0)
    model = apply_moves(replace(best.model, terms=(*best.model.terms, peak)), [-1], np.zeros((1, 2)))
    fit = search.tune_model(model, best.solution.link)
    return search.refine_terms(fit, [len(best.model.terms)])
