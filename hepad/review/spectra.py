"""Background models of the spectra that a limit or a confirmation is taken from."""

from contextlib import suppress

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.errors import Unsupported
from hepad.core.types import Array
from hepad.search.binning import MIN_EVENTS, find_open_bins
from hepad.search.inclusive import fit_inclusive_spectrum
from hepad.search.settings import SearchSettings
from hepad.stats.checks import MAX_GOODNESS_OF_FIT, Check, compute_pulls, convert_chi2_to_z
from hepad.stats.likelihood import BinnedLikelihood, fit_model
from hepad.stats.spectrum import Spectrum, fit_flat_cut, fit_polynomial

GOODNESS_OF_FIT = "goodness of fit with a free signal"
_MIN_WIDTH = 1e-4  # of a peak, over its mass
_SIDEBAND_WIDTHS = 10  # on each side of a peak
_PEAK_WIDTHS = 2  # on each side of a peak, which the fitted range must hold
_MAX_LOG_REACH = 0.7
_BINS_PER_WIDTH = 1.5
_MIN_BINS = 12


def fit_uncut_spectrum(channel: Channel, settings: SearchSettings, mass: float, width: float) -> Spectrum:
    """Return the spectrum of `channel` that a peak at `mass`, of the relative `width`, is tested in.

    The background is the dijet function if that covers the peak and fits; otherwise a local polynomial.
    """
    channel.require_events(MIN_EVENTS)
    variable, width = channel.variable, max(width, _MIN_WIDTH)
    low, high = mass * np.exp(_PEAK_WIDTHS * width * np.array([-1, 1]))
    if variable.collision_energy:
        with suppress(Unsupported):
            spectrum = exclude_masks(fit_inclusive_spectrum(channel, settings), channel)
            peak = np.exp(
                -0.5 * (np.log(spectrum.edges[1:] * spectrum.edges[:-1] / mass**2) / 2 / width) ** 2
            )
            is_covered = spectrum.edges[0] <= low and high <= spectrum.edges[-1]
            if is_covered and check_fit(BinnedLikelihood.from_spectrum(spectrum), peak).passed:
                return spectrum
    turn_on = float(np.quantile(channel.mass, variable.turn_on_fraction))
    lowest, highest = settings.range or (turn_on, max(channel.mass.max(), high))
    reach = np.exp(min(_SIDEBAND_WIDTHS * width, _MAX_LOG_REACH))
    if not lowest < mass < highest:
        raise Unsupported(f"its mass, {mass:.4g}, is outside the search range, {lowest:.4g} to {highest:.4g}")
    start, stop = max(mass / reach, lowest), min(mass * reach, highest)
    edges = np.geomspace(
        start, stop, max(round(_BINS_PER_WIDTH * np.log(stop / start) / width), _MIN_BINS) + 1
    )
    return fit_polynomial(edges, np.histogram(channel.mass, edges)[0], ~find_open_bins(edges, variable.masks))


def fit_cut_spectrum(channel: Channel, is_passing: Array, edges: Array) -> Spectrum:
    """Return the spectrum of the events of `channel` where `is_passing` holds, a cut that is flat in mass."""
    observed, uncut = (np.histogram(mass, edges)[0] for mass in (channel.mass[is_passing], channel.mass))
    return exclude_masks(fit_flat_cut(edges, observed, uncut), channel)


def exclude_masks(spectrum: Spectrum, channel: Channel) -> Spectrum:
    """Return `spectrum` without the bins that touch a masked interval of `channel`."""
    return spectrum.exclude_bins(~find_open_bins(spectrum.edges, channel.variable.masks))


def check_fit(model: BinnedLikelihood, signal: Array) -> Check:
    """Return the significance of the chi-square of `model` plus a fitted multiple of `signal`."""
    fit = fit_model(model, signal) if signal[model.included].any() else fit_model(model)
    mean = fit.background + fit.events * signal
    is_tested = model.included & ((mean > 0.1) | (model.observed > 0))
    chi2 = float(np.sum(compute_pulls(model.observed, mean)[is_tested] ** 2))
    degrees_of_freedom = max(int(is_tested.sum()) - len(model.free) - 1, 1)
    advice = "the limit is not reliable; leave other peaks out with --mask, or narrow the range"
    return Check(GOODNESS_OF_FIT, convert_chi2_to_z(chi2, degrees_of_freedom), MAX_GOODNESS_OF_FIT, advice)
