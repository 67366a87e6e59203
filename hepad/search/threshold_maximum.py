"""The broad maximum that objects' pT thresholds give their mass, which is no peak.

No fit of the spectrum alone can tell it from a wide resonance, so its position is taken from the thresholds.
"""

from dataclasses import replace

import numpy as np

from hepad.analysis.channel import Channel
from hepad.search.results import NO_EXCESS, SelectionResult
from hepad.stats.result import Exclusion

THRESHOLD_MAXIMUM = "the maximum that the objects' pT thresholds give"

_MAX_WINDOW_RATIO = 1.2  # of the ends of a window; the spread of the objects' pT makes a maximum wider


def remove_threshold_maxima(trial: SelectionResult, channel: Channel) -> SelectionResult:
    """Return `trial` without the wide excesses that start below the threshold maximum of `channel`.

    If it has no other, its p-value is 1.
    """
    if (threshold_mass := channel.variable.threshold_mass) is None:
        return trial
    # The median alone would be a resonance's mass, if that dominates the spectrum.
    limit = min(threshold_mass, float(np.median(channel.mass)))
    retained = []
    exclusions = trial.exclusions
    for test in (trial, *trial.further):
        window = test.hunt.bump.window
        if window.low < limit and window.high > _MAX_WINDOW_RATIO * window.low:
            exclusions += (Exclusion(window, THRESHOLD_MAXIMUM),)
        else:
            retained.append(test)
    retained = retained or [replace(trial, hunt=replace(trial.hunt, global_p=NO_EXCESS), peak_mass=None)]
    leading, *further = (replace(test, exclusions=exclusions, further=()) for test in retained)
    return replace(leading, further=tuple(further))
