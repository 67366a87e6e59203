"""One era's excess as the other eras see it, and its p-value with a signal that they share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from scipy import special

from hepad.stats.significance import PValue

_MIN_SEEN_Z = 2.0  # of the other eras together, to see an excess or to contradict it


@dataclass(frozen=True)
class EraExcess:
    """The count in one era, for the selection and the window of some test."""

    era: str
    observed: int
    expected: float
    local_z: float  # negative for a deficit


def combine_eras(global_p: PValue, eras: Sequence[EraExcess]) -> PValue:
    """Return the p-value of a test in the first of `eras`, where it has `global_p`, together with the others.

    The first era chose the selection and the window, and `global_p` is corrected for that. The others are
    independent of the choice, so their local significances need no correction.
    """
    first = replace(eras[0], local_z=-float(special.ndtri_exp(global_p.log_p)))
    return replace(global_p, log_p=float(special.log_ndtr(-sum_significances([first, *eras[1:]]))))


def sum_significances(eras: Sequence[EraExcess]) -> float:
    """Return Stouffer's sum for `eras`, with the weights that suit equal ratios of signal to background."""
    total = sum(era.expected for era in eras)
    return sum(math.sqrt(era.expected / total) * era.local_z for era in eras)


def is_seen_in_other_eras(eras: Sequence[EraExcess]) -> bool:
    """Return whether all but the first of `eras` together have an excess too."""
    return sum_significances(eras[1:]) >= _MIN_SEEN_Z


def is_confined_to_first_era(eras: Sequence[EraExcess]) -> bool:
    """Return whether the others of `eras` lack the first's excess, although they are sensitive to it."""
    first, *others = eras
    if not others or is_seen_in_other_eras(eras):
        return False
    sensitivity = math.sqrt(sum(era.expected for era in others) / first.expected)
    shortfall = sensitivity * first.local_z - sum_significances(others)
    return shortfall / math.hypot(1, sensitivity) >= _MIN_SEEN_Z
