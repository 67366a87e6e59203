"""BumpHunter (arXiv:1101.0390): the most significant window, and its global p-value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepad.core.errors import InputError
from hepad.core.types import Array, Interval
from hepad.stats.fitting.prediction import BackgroundFit
from hepad.stats.fitting.terms import Term
from hepad.stats.goodness import GoodnessOfFit
from hepad.stats.sampling.null import NullDistribution
from hepad.stats.sampling.toys import draw_counts
from hepad.stats.sampling.windows import Windows, compute_local_log_p, make_windows, sum_windows
from hepad.stats.settings import BumpSettings
from hepad.stats.significance import PValue, compute_log_gamma_tail, estimate_tail_probability
from hepad.stats.spectrum import Spectrum, select_bins

DEFAULTS = BumpSettings()
_ROUTE = "the tail of the window's count, and toys of the whole spectrum"


@dataclass(frozen=True)
class Bump:
    """The most significant window of one scan."""

    ranges: tuple[Interval, ...]  # one for each dimension
    observed: int
    expected: float
    local: PValue

    @property
    def window(self) -> Interval:
        """The interval of the bump on the first axis."""
        return self.ranges[0]


@dataclass(frozen=True)
class Histogram:
    edges: Array
    counts: Array


@dataclass(frozen=True)
class Tomography:
    """The local p-value of every window that deviates in the direction of the scan."""

    low: Array
    high: Array
    log_p: Array
    window_count: int = 0  # of all windows, in either direction; 0 if unknown


@dataclass(frozen=True)
class BumpHunt:
    spectrum: Spectrum
    bump: Bump
    global_p: PValue
    toy_statistics: Histogram
    tomography: Tomography
    background: BackgroundFit | None = None  # the fit without the excess windows
    route: str | None = None  # how the p-values were found, in words; None in a record of format version 1
    goodness: GoodnessOfFit | None = None
    peaks: tuple[Term, ...] = ()  # the terms of the spectrum's model that describe this excess

    @property
    def is_tail(self) -> bool:
        """Whether the excess grows towards high mass, and so has no peak."""
        return bool(self.peaks) and self.peaks[0].kind == "tail"


@dataclass(frozen=True)
class ChannelHunt:
    bumps: tuple[Bump, ...]
    window: Interval | None  # where all channels' bumps overlap
    statistic: float  # -ln of the product of their local p-values, or 0 if they do not overlap
    global_p: PValue
    toy_statistics: Histogram


@dataclass(frozen=True)
class Injection:
    """The global significance to expect from a signal."""

    events: Array
    z: Array  # (strength, [16th, 50th, 84th percentile])


def find_bump(spectrum: Spectrum, settings: BumpSettings = DEFAULTS) -> Bump:
    """Return the most significant of the windows of `settings` in `spectrum`."""
    return _scan_spectrum(spectrum, make_windows(spectrum, settings))[0]


def hunt_bump(
    spectrum: Spectrum, settings: BumpSettings = DEFAULTS, *, seed: int = 0, threads: int = 1
) -> BumpHunt:
    """Return the best window of `spectrum`, with the global p-value from toys that repeat its fit."""
    null = NullDistribution(spectrum, settings, seed, threads)
    bump, tomography = _scan_spectrum(spectrum, null.windows)
    null_statistics = null.draw_initial_statistics()
    return BumpHunt(
        spectrum,
        bump,
        null.compute_global_p(-bump.local.log_p, null_statistics),
        histogram_statistics(null_statistics),
        tomography,
        route=_ROUTE,
    )


def hunt_channels(
    spectra: Sequence[Spectrum], settings: BumpSettings = DEFAULTS, *, seed: int = 0, threads: int = 1
) -> ChannelHunt:
    """Return the combined bump of the independent 1D `spectra`, whose binnings may differ."""
    if not spectra or any(len(spectrum.axes) != 1 for spectrum in spectra):
        raise InputError("channels are one or more 1D spectra")
    nulls = [NullDistribution(spectrum, settings, seed, threads) for spectrum in spectra]

    def combine_scans(scans: Sequence[tuple[Array, Array]]) -> tuple[Array, Array, Array]:
        limits = [
            null.spectrum.edges[null.windows.bounds[w, 1]] for null, (_, w) in zip(nulls, scans, strict=True)
        ]
        low, high = np.max(limits, axis=0)[:, 0], np.min(limits, axis=0)[:, 1]
        statistics = np.array([statistic for statistic, _ in scans])
        return statistics.sum(axis=0) * ((low < high) & statistics.all(axis=0)), low, high

    statistic, low, high = (
        float(x[0]) for x in combine_scans([null.scan_counts(null.spectrum.counts) for null in nulls])
    )
    toys = settings.toys or round(40 / settings.precision**2)
    batches = nulls[0].batches.run_toys(
        lambda count, rng: combine_scans([null.scan_new_toys(count, rng) for null in nulls])[0], toys
    )
    null_statistics = np.concatenate(batches)
    global_p = estimate_tail_probability(null_statistics, statistic)
    if global_p.is_bound:  # each channel's statistic, less ln(its windows), is at most a unit exponential
        excess_statistic = statistic - sum(math.log(len(null.windows.bounds)) for null in nulls)
        global_p = PValue(
            min(global_p.log_p, compute_log_gamma_tail(len(nulls), excess_statistic)), is_bound=True
        )
    bumps = tuple(_scan_spectrum(null.spectrum, null.windows)[0] for null in nulls)
    return ChannelHunt(
        bumps,
        Interval(low, high) if statistic else None,
        statistic,
        global_p,
        histogram_statistics(null_statistics),
    )


def inject_signal(
    spectrum: Spectrum,
    shape: Array,
    events: Sequence[float],
    settings: BumpSettings = DEFAULTS,
    *,
    seed: int = 0,
    threads: int = 1,
) -> Injection:
    """Return the global significance of toys of `spectrum` with each number of `events` of a signal.

    The signal has the bin contents `shape`, and is subtracted in a scan for a deficit.
    """
    null, rng = NullDistribution(spectrum, settings, seed, threads), np.random.default_rng(seed)
    null_statistics, sign = null.draw_initial_statistics(), 1 if settings.mode == "excess" else -1
    z = []
    for count in events:
        mean = np.maximum(null.mean + sign * count * np.ravel(shape) / np.sum(shape), 0)
        statistics = null.scan_counts(
            draw_counts(np.tile(mean, (1000, 1)), spectrum.linear_model.trials, rng)
        )[0]
        z.append(
            [null.compute_global_p(t, null_statistics).z for t in np.percentile(statistics, [16, 50, 84])]
        )
    return Injection(np.asarray(events, float), np.array(z))


def summarise_bump(hunt: BumpHunt, global_p: PValue) -> dict[str, Any]:
    """Return the JSON entries of the best window of `hunt`, whose p-value after all trials is `global_p`.

    `expected` is that of the fit without the window, if `hunt` has one; `expected_error` is otherwise None.
    """
    bump, expected, error = hunt.bump, hunt.bump.expected, None
    if hunt.background:
        expected, error = hunt.background.integrate_bins(select_bins(hunt.spectrum.edges, [bump.window]))
    return {
        "window": list(bump.window),
        "observed": bump.observed,
        "expected": expected,
        "expected_error": error,
        "local_p": bump.local.p,
        "local_z": bump.local.z,
        "global_p": global_p.p,
        "global_p_error": global_p.p * global_p.relative_error,
        "global_z": global_p.z,
        "log_global_p": global_p.log_p,
        "is_bound": global_p.is_bound,
        "background": hunt.spectrum.background,
        "route": hunt.route,
        "is_tail": hunt.is_tail,
        "fit": hunt.goodness and hunt.goodness.summarise_fit(),
    }


def histogram_statistics(statistics: Array) -> Histogram:
    """Return the distribution of the toys' `statistics` in 40 bins."""
    counts, edges = np.histogram(statistics, 40, (0, max(statistics.max(), 1)))
    return Histogram(edges, counts)


def _scan_spectrum(spectrum: Spectrum, windows: Windows) -> tuple[Bump, Tomography]:
    counts = spectrum.counts
    log_p = compute_local_log_p(counts, spectrum.linear_model, windows)
    best, bounds = int(log_p.argmin()), windows.bounds[:, -len(spectrum.axes) :]
    observed, expected = (sum_windows(values, windows)[best] for values in (counts, spectrum.expected))
    if windows.sidebands and expected < spectrum.expected.sum():
        expected *= (counts.sum() - observed) / (spectrum.expected.sum() - expected)
    ranges = tuple(
        Interval(*edges[span].tolist()) for edges, span in zip(spectrum.axes, bounds[best], strict=True)
    )
    low, high = spectrum.edges[bounds[log_p < 0, 0]].T
    bump = Bump(ranges, int(observed), float(expected), PValue(float(log_p[best])))
    return bump, Tomography(low, high, log_p[log_p < 0], len(log_p))
