"""Background models of the spectra that a limit or a confirmation is taken from."""

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.types import Array
from hepad.stats.checks import MAX_GOODNESS_OF_FIT, Check
from hepad.stats.goodness import GoodnessOfFit, compute_pulls
from hepad.stats.spectrum import Spectrum, make_flat_cut_spectrum, select_bins
from hepad.stats.upper_limits.likelihood import BinnedLikelihood, fit_model

GOODNESS_OF_FIT = "goodness of fit with a free signal"


def fit_cut_spectrum(channel: Channel, is_passing: Array, edges: Array) -> Spectrum:
    """Return the spectrum of the events of `channel` where `is_passing` holds, a cut that is flat in mass."""
    observed, uncut = (np.histogram(mass, edges)[0] for mass in (channel.mass[is_passing], channel.mass))
    return make_flat_cut_spectrum(edges, observed, uncut).mask_bins(
        select_bins(edges, channel.variable.masks)
    )


def check_fit(model: BinnedLikelihood, signal: Array) -> Check:
    """Return the significance of the chi-square of `model` plus a fitted multiple of `signal`."""
    fit = fit_model(model, signal) if signal[model.included].any() else fit_model(model)
    mean = fit.background + fit.events * signal
    is_tested = model.included & ((mean > 0.1) | (model.observed > 0))
    chi2 = float(np.sum(compute_pulls(model.observed, mean)[is_tested] ** 2))
    degrees_of_freedom = max(int(is_tested.sum()) - len(model.free) - 1, 1)
    advice = "the limit is not reliable; leave other peaks out with --mask, or narrow the range"
    return Check(GOODNESS_OF_FIT, GoodnessOfFit(chi2, degrees_of_freedom).z, MAX_GOODNESS_OF_FIT, advice)
