"""The windows of a scan, in one or two dimensions, and the compiled search for the best of them.

A window's sum is four look-ups in a summed-area table. A 1D spectrum is a table with one row.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from hepad.core.errors import InputError, Unsupported
from hepad.core.kernel import inline_kernel, kernel, pack_index, to_bits
from hepad.core.types import Array
from hepad.stats.fitting.model import BackgroundModel
from hepad.stats.sampling.glm import LinearModel, orthonormalise_basis, refit_model
from hepad.stats.sampling.tails import compute_log_poisson_tail, compute_normal_z
from hepad.stats.settings import BumpSettings
from hepad.stats.spectrum import Spectrum

MAX_WINDOWS = 500_000
_MIN_WINDOW_SIGMAS = 1.9
_INDEX_BITS = (1 << 19) - 1
_CACHE_SIZE = 1 << 14


class Windows(NamedTuple):
    bounds: Array  # (window, dimension, [first bin, one past the last]); 1D has a leading dummy dimension
    corners: Array  # (4, window): the indices at which the table is read
    columns: int
    excess: bool
    sidebands: bool
    sideband_error: bool


def make_windows(spectrum: Spectrum, settings: BumpSettings) -> Windows:
    """Return the windows of `settings` in `spectrum`. None contains an excluded bin."""
    if settings.sidebands and len(spectrum.model.free_rows):
        raise InputError("side bands apply to a known background; a fitted one is already normalised")
    filled = np.nonzero(spectrum.model.is_fitted.reshape(spectrum.shape))
    spans = [list_spans(int(bins.min()), int(bins.max()) + 1, settings) for bins in filled]
    if spectrum.model.masked is not None:
        (all_spans,), excluded_count = spans, np.r_[0, spectrum.model.masked.cumsum()].tolist()
        spans = [[(low, high) for low, high in all_spans if excluded_count[low] == excluded_count[high]]]
    count = math.prod(map(len, spans))
    if not 0 < count <= MAX_WINDOWS:
        raise (InputError if count else Unsupported)(
            f"these widths give {count} windows in this spectrum; a scan takes 1 to {MAX_WINDOWS}"
        )
    bounds = np.array(list(product(*[[(0, 1)], *spans][-2:])))
    (top, bottom), (left, right), stride = bounds[:, 0].T, bounds[:, 1].T, spectrum.shape[-1] + 1
    corners = np.stack([row * stride + column for row in (bottom, top) for column in (right, left)])
    options = settings.mode == "excess", settings.sidebands, settings.sideband_error
    return Windows(bounds, corners.astype(np.uint32), stride - 1, *options)


def list_spans(first: int, last: int, settings: BumpSettings) -> list[tuple[int, int]]:
    """Return (first bin, one past the last) of each window of `settings` from bin `first` up to `last`."""
    widest = settings.width_max or max(settings.width_min, min(50, (last - first) // 2))
    first, last = first + settings.sideband_width, last - settings.sideband_width
    spans = []
    for width in range(settings.width_min, min(widest, last - first) + 1, settings.width_step):
        step = settings.scan_step
        stride = max(1, width // 2) if step == "half" else width if step == "full" else step
        spans += [(low, low + width) for low in range(first, last - width + 1, stride)]
    return spans


def select_fitted_spans(model: BackgroundModel, settings: BumpSettings, resolution: float | None) -> Array:
    """Return the windows of `settings` in the included bins of `model`, as rows of `list_spans`.

    With a `resolution`, sigma over mass, they are at least two sigma wide. Unless `settings` give the widest,
    the widths are a quarter apart, and the positions a quarter of the width.
    """
    spans = np.array(list_spans(0, model.bin_count, settings), int).reshape(-1, 2)
    widths = spans[:, 1] - spans[:, 0]
    is_kept = np.diff(np.cumulative_sum(~model.is_fitted, include_initial=True)[spans])[:, 0] == 0
    if resolution and len(spans):
        low, high = model.edges[spans].T
        is_kept &= (high - low >= _MIN_WINDOW_SIGMAS * resolution * np.abs(high + low) / 2) | (
            widths == widths.max()
        )
    if settings.width_max is None and settings.scan_step == settings.width_step == 1:
        thinned = [settings.width_min]
        while thinned[-1] < model.bin_count:
            thinned.append(math.ceil(1.25 * thinned[-1]))
        is_kept &= np.isin(widths, thinned) & (spans[:, 0] % np.maximum(widths // 4, 1) == 0)
    return spans[is_kept]


@inline_kernel
def _sum_windows_into(values: Array, windows: Windows, table: Array, sums: Array) -> None:
    columns, corners = windows.columns, windows.corners
    for row in range(len(values) // columns):
        running = 0.0
        for column in range(columns):
            running += values[row * columns + column]
            above = row * (columns + 1) + column + 1
            table[above + columns + 1] = table[above] + running
    one_row = len(values) == columns
    for w in range(len(sums)):
        sums[w] = table[corners[0, w]] - table[corners[1, w]]
        if not one_row:
            sums[w] -= table[corners[2, w]] - table[corners[3, w]]


@kernel
def _make_table(bins: int, windows: Windows) -> Array:
    return np.zeros((bins // windows.columns + 1) * (windows.columns + 1))


@kernel
def sum_windows(values: Array, windows: Windows) -> Array:
    """Return the sum of `values` in each of `windows`."""
    sums = np.empty(len(windows.bounds))
    _sum_windows_into(values, windows, _make_table(len(values), windows), sums)
    return sums


@kernel
def compute_window_moments(
    basis: Array, mean: Array, variance: Array, windows: Windows
) -> tuple[Array, Array]:
    """Return each window's sum of `mean`, and the variance of its residual after a fit of `basis`."""
    residual_variance = sum_windows(variance, windows)
    for row in orthonormalise_basis(basis, variance)[0]:
        for i in range(len(row)):
            row[i] *= variance[i]
        projection = sum_windows(row, windows)
        for w in range(len(residual_variance)):
            residual_variance[w] -= projection[w] ** 2
    return sum_windows(mean, windows), residual_variance


@inline_kernel
def _compute_equivalent_test(
    count: float, mean: float, residual_variance: float, totals: tuple, windows: Windows
) -> tuple:
    """(count, mean) of the Poisson test that a window amounts to.

    It has the window's excess and variance. With a known background that is the window itself. With a
    fitted one its tail is a little heavier than the true one, so local p-values are conservative.
    """
    if windows.sidebands and windows.sideband_error:  # the window's fraction of the total count is binomial
        fraction = mean / totals[1]
        mean, residual_variance = totals[0] * fraction, totals[0] * fraction * (1 - fraction)
    elif windows.sidebands:
        outside = totals[1] - mean
        return count, mean * (totals[0] - count) / outside if outside > 1e-9 * mean else 0.0
    return max(count - mean + residual_variance, 0.0), residual_variance


@kernel
def compute_window_log_p(
    count: float, mean: float, residual_variance: float, totals: tuple, windows: Windows
) -> float:
    """Return ln(local p) of `count` at `mean`. `totals` are the whole spectrum's count and expectation."""
    count, mean = _compute_equivalent_test(count, mean, residual_variance, totals, windows)
    if mean < 1e-12 or (count <= mean if windows.excess else count >= mean):
        return 0.0
    return compute_log_poisson_tail(count, mean, windows.excess)


@kernel
def compute_local_log_p(counts: Array, model: LinearModel, windows: Windows) -> Array:
    """Return ln(local p) of each of `windows`, after a fit of `model` to `counts`."""
    mean, variance = refit_model(model, counts)
    expected, residual_variance = compute_window_moments(model.basis, mean, variance, windows)
    log_p, totals = sum_windows(counts, windows), (counts.sum(), mean.sum())
    for w in range(len(log_p)):
        log_p[w] = compute_window_log_p(log_p[w], expected[w], residual_variance[w], totals, windows)
    return log_p


@inline_kernel
def _find_argmax(values: Array) -> int:
    """The index of the largest positive value; arbitrary if there is none."""
    best = 0
    for w in range(len(values)):
        best = max(best, to_bits(pack_index(values[w], w, _INDEX_BITS)))
    return best & _INDEX_BITS


@kernel
def scan_toys(toys: Array, model: LinearModel, windows: Windows) -> tuple[Array, Array]:
    """Refit and scan each row of `toys`. Returns the lowest ln p of each, and its window.

    Pearson's residual is at least the exact significance (times sqrt 2 for a deficit), so the exact
    tail is needed only where the residual beats the best significance so far.
    """
    size, direction = len(windows.bounds), 1.0 if windows.excess else -math.sqrt(2)
    lowest, best_windows = np.zeros(len(toys)), np.zeros(len(toys), np.int64)
    table, counts, upper_bounds = _make_table(toys.shape[1], windows), np.empty(size), np.empty(size)
    expected, residual_variance, scale, total = np.empty(size), np.empty(size), np.empty(size), 0.0
    is_known = len(model.basis) == 0 and not windows.sidebands
    # Rows of (key, ln p, z): with a known background, the same counts recur in many toys.
    cache = np.full((_CACHE_SIZE if is_known else 1, 3), -1.0)
    for toy in range(len(toys)):
        if toy == 0 or len(model.basis):
            mean, variance = refit_model(model, toys[toy])
            expected, residual_variance = compute_window_moments(model.basis, mean, variance, windows)
            total = mean.sum()
            for w in range(size):
                scale[w] = direction / math.sqrt(max(residual_variance[w], 1e-12))
        _sum_windows_into(toys[toy], windows, table, counts)
        totals = (table[-1], total)
        for w in range(size):
            upper_bounds[w] = (counts[w] - expected[w]) * scale[w]
        if windows.sidebands:
            for w in range(size):
                count, scaled = _compute_equivalent_test(
                    counts[w], expected[w], residual_variance[w], totals, windows
                )
                upper_bounds[w] = direction * (count - scaled) / math.sqrt(max(scaled, 1e-12))
        best_z = 0.0
        while True:
            w = _find_argmax(upper_bounds)
            if upper_bounds[w] <= best_z:
                break
            upper_bounds[w], key = 0.0, np.int64(counts[w]) * size + w
            slot = key & (len(cache) - 1)
            if not is_known or cache[slot, 0] != key:
                log_p = compute_window_log_p(counts[w], expected[w], residual_variance[w], totals, windows)
                cache[slot, 0], cache[slot, 1], cache[slot, 2] = key, log_p, compute_normal_z(log_p)
            if cache[slot, 1] < lowest[toy]:
                lowest[toy], best_windows[toy], best_z = cache[slot, 1], w, max(cache[slot, 2], 0.0)
    return lowest, best_windows
