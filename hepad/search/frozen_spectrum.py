"""The spectrum of a scan's or a classifier's selection in events that played no part in choosing it."""

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.types import Array, Interval
from hepad.search.scanning.ranking import get_scan_model
from hepad.search.selections import CovariateFrame
from hepad.search.smooth_model.smooth import MIN_EVENTS, SmoothModel
from hepad.stats.spectrum import Spectrum, fit_fixed_shape, fit_spectrum

_EVENTS_PER_TERM = 30  # of the polynomial that multiplies the smooth model's shape
_MAX_SHAPE_TERMS = 2


class FrozenFrame:
    """The smooth model of the events of `channel`, in the covariates and bins of `frame`."""

    def __init__(self, channel: Channel, frame: CovariateFrame, seed: int) -> None:
        channel.require_events(MIN_EVENTS)
        self._binned = frame.bin_events(channel)
        self._model = SmoothModel(self._binned, get_scan_model(channel).capacity, seed)

    def fit_selection(self, is_passing: Array, window: Interval) -> Spectrum:
        """Return the spectrum of the channel's events where `is_passing` holds, for a test of `window`."""
        binned = self._binned
        members = np.flatnonzero(is_passing[binned.indices])
        # An empty selection has a normalisation of 0, whatever its shape.
        shape = self._model.compute_probabilities(members if len(members) else None).sum(axis=0)
        observed = np.bincount(binned.bins[members], minlength=len(shape))
        # A hunt favours the selections that the model describes worst, so their events correct its shape.
        # Only those in the side bands count, or a signal would loosen its own background.
        sideband_count = int(observed[~window.contains((binned.edges[1:] + binned.edges[:-1]) / 2)].sum())
        extra_count = min(sideband_count // _EVENTS_PER_TERM, _MAX_SHAPE_TERMS)
        model = fit_fixed_shape(binned.edges, observed, shape, "smooth model").model
        return fit_spectrum(model.add_polynomials(extra_count), observed)
