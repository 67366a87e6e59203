"""The benchmark of signals: how many events of each kind a method needs for a discovery."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.search.settings import HuntSettings
from hepad.studies.hunts import measure_method_significance

_DISCOVERY_Z = 5.0
_EXPONENT = 0.72  # near 5 sigma global, the number of events grows about as this power of Z
_USABLE_Z = (3.0, 8.0)  # a hunt in this range starts the estimates
_FIRST_COUNT_FACTOR = 0.3  # times the root of the background's size


@dataclass(frozen=True)
class DiscoveryYield:
    """The signal events that give 5 sigma global."""

    estimates: list[float]  # one from each injection; none if `max_events` give under 3 sigma
    max_events: int

    @property
    def median(self) -> float | None:
        return float(np.median(self.estimates)) if self.estimates else None


@dataclass(frozen=True)
class SignalBenchmark:
    """The yields of one signal, by method."""

    signal: str
    background_events: int
    yields: dict[str, DiscoveryYield]

    def compute_gain(self, method: str) -> float | None:
        """Return the yield of `inclusive` over that of `method`; None if either is unknown."""
        inclusive, other = self.yields["inclusive"].median, self.yields[method].median
        return inclusive / other if inclusive and other else None


def benchmark_signal(
    name: str,
    background: Dataset,
    signal: Dataset,
    analysis: Analysis,
    settings: HuntSettings,
    injections: int,
) -> SignalBenchmark:
    """Return the yield of `signal` for `inclusive` and each of `settings.methods`, from `injections`."""
    first_count, yields = _FIRST_COUNT_FACTOR * len(background) ** 0.5, {}
    for method in dict.fromkeys(["inclusive", *settings.methods]):

        def measure_significance(count: int, repeat: int, method: str = method) -> float:
            return measure_method_significance(method, background, signal, analysis, count, repeat, settings)

        yields[method] = find_discovery_yield(measure_significance, first_count, len(signal), injections)
    return SignalBenchmark(name, len(background), yields)


def find_discovery_yield(
    measure_significance: Callable[[int, int], float], first_count: float, max_count: int, injections: int
) -> DiscoveryYield:
    """Return `injections` estimates of the count at which `measure_significance(count, repeat)` is 5.

    The count moves from `first_count` until a hunt is near 5 sigma, or lies between two that are on either
    side of it. That hunt and each later one is extrapolated to 5 sigma, and the next takes their median.
    """
    estimates: list[float] = []
    target, sides = first_count, set[bool]()
    for repeat in range(50):
        count = int(np.clip(round(target), 1, max_count))
        z = measure_significance(count, repeat)
        if count == max_count and z < _USABLE_Z[0] and not estimates:
            break
        target, is_bracketed = count * (_DISCOVERY_Z / np.clip(z, 2, 20)) ** _EXPONENT, len(sides) == 2
        sides.add(z > _DISCOVERY_Z)
        if estimates or is_bracketed or _USABLE_Z[0] <= z <= _USABLE_Z[1]:
            estimates.append(float(target))
            target = float(np.median(estimates))
        if len(estimates) == injections:
            break
    return DiscoveryYield(estimates, max_count)
