"""The broad maximum that objects' pT thresholds give their mass, which is no peak.

No fit of the spectrum alone can tell it from a wide resonance, so its position is taken from the thresholds.
"""

import math
from dataclasses import replace

import numpy as np

from hepad.analysis.channel import Channel
from hepad.search.results import NO_EXCESS, SelectionResult
from hepad.stats.bumphunter import BumpHunt
from hepad.stats.result import Exclusion

THRESHOLD_MAXIMUM = "the maximum that the objects' pT thresholds give"

_QUANTILE = 0.75  # of the spectrum, below which its maximum lies
_MAX_PEAK_WIDTH = 0.05  # sigma over mass; the spread of the objects' pT makes a maximum wider
_SIGMAS_PER_WINDOW = 3.5


def remove_threshold_maxima(trial: SelectionResult, channel: Channel) -> SelectionResult:
    """Return `trial` without the wide excesses that start below the threshold maximum of `channel`.

    If it has no other, its p-value is 1.
    """
    if (threshold_mass := channel.variable.threshold_mass) is None:
        return trial
    # The quantile alone would be a resonance's mass, if that dominates the spectrum.
    limit = min(threshold_mass, float(np.quantile(channel.mass, _QUANTILE)))
    retained = []
    exclusions = trial.exclusions
    for test in (trial, *trial.further):
        window = test.hunt.bump.window
        if window.low < limit and _measure_width(test.hunt) > _MAX_PEAK_WIDTH:
            exclusions += (Exclusion(window, THRESHOLD_MAXIMUM),)
        else:
            retained.append(test)
    retained = retained or [replace(trial, hunt=replace(trial.hunt, global_p=NO_EXCESS), peak_mass=None)]
    leading, *further = (replace(test, exclusions=exclusions, further=()) for test in retained)
    return replace(leading, further=tuple(further))


def _measure_width(hunt: BumpHunt) -> float:
    """Return sigma over mass of the excess of `hunt`: the larger of its window's and its fitted peak's."""
    low, high = hunt.bump.window
    bin_width = float(np.diff(np.log(hunt.spectrum.edges)).mean())
    fitted_width = hunt.peaks[0].width * bin_width if hunt.peaks else 0.0
    return max(math.log(high / low) / _SIGMAS_PER_WINDOW, fitted_width)
