"""Limits against a signal's generated masses, and the masses at which they exclude its theory."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import batched, pairwise
from typing import Any

import numpy as np

from hepad.core.types import Array, Interval
from hepad.review.signal_limit import SignalLimit

_MIN_MAP_POINTS = 3


@dataclass(frozen=True)
class LimitSet:
    """The limits on some signals, in fb if the `luminosity` is known, and else in events."""

    signals: tuple[SignalLimit, ...]
    luminosity: float | None

    @property
    def observed(self) -> Array:
        """NaN where the limits are blind."""
        return np.array([entry.limit.observed for entry in self.signals], float) / (self.luminosity or 1)

    @property
    def expected(self) -> Array:
        """Indexed by (signal, band)."""
        return np.array([entry.limit.expected for entry in self.signals]) / (self.luminosity or 1)

    @property
    def inclusive(self) -> Array:
        """NaN where the uncut spectrum gives no limit."""
        return np.array([entry.inclusive_expected for entry in self.signals], float) / (self.luminosity or 1)

    @property
    def theory(self) -> Array:
        """NaN where a signal has no cross section."""
        return np.array([entry.settings.cross_section for entry in self.signals], float)

    @property
    def masses(self) -> Array:
        return np.array([entry.mass for entry in self.signals])

    @property
    def has_theory(self) -> bool:
        return bool(np.isfinite(self.theory).any())

    @property
    def has_observed(self) -> bool:
        return self.signals[0].limit.observed is not None


@dataclass(frozen=True)
class LimitCurve(LimitSet):
    """Signals that differ only in their generated mass, in rising order."""

    def find_excluded_ranges(self) -> dict[str, list[Interval]]:
        """Return the masses at which the theory is above the "observed" and the median "expected" limit.

        The logarithm of their ratio is interpolated linearly between neighbouring signals.
        """
        limits = {"observed": self.observed} if self.has_observed else {}
        limits["expected"] = self.expected[:, 2]
        return {
            kind: find_positive_ranges(self.masses, np.log(self.theory / values))
            for kind, values in limits.items()
        }

    def summarise_exclusion(self) -> dict[str, Any]:
        """Return the curve's entry of `exclusions` in `limits.json`."""
        return {
            "model": self.signals[0].settings.model,
            "daughter_masses": self.signals[0].settings.daughter_masses,
            "signals": [entry.name for entry in self.signals],
            **{kind: list(map(list, ranges)) for kind, ranges in self.find_excluded_ranges().items()},
        }


def find_positive_ranges(positions: Array, values: Array) -> list[Interval]:
    """Return where the line through the finite `values` at the rising `positions` is above 0."""
    is_known = np.isfinite(values)
    points = list(zip(positions[is_known].tolist(), values[is_known].tolist(), strict=True))
    ends = [position for position, value in points[:1] if value > 0]
    for (low, low_value), (high, high_value) in pairwise(points):
        if (low_value > 0) != (high_value > 0):
            ends.append(low + (high - low) * low_value / (low_value - high_value))
    ends += [position for position, value in points[-1:] if value > 0]
    return [Interval(*pair) for pair in batched(ends, 2, strict=True)]


def list_curves(signals: Iterable[SignalLimit], luminosity: float | None) -> list[LimitCurve]:
    """Return a curve for each model and pair of daughter masses whose generated masses all differ."""
    groups = defaultdict(list)
    for entry in sorted(signals, key=lambda entry: entry.mass):
        if entry.settings.mass:
            groups[entry.settings.model, entry.settings.daughter_masses].append(entry)
    curves = (LimitCurve(tuple(group), luminosity) for group in groups.values() if len(group) > 1)
    return [curve for curve in curves if np.diff(curve.masses).all()]


def list_maps(signals: Iterable[SignalLimit], luminosity: float | None) -> list[LimitSet]:
    """Return the signals of each model and generated mass that has several pairs of daughter masses."""
    groups = defaultdict(list)
    for entry in signals:
        if entry.settings.daughter_masses:
            groups[entry.settings.model, entry.settings.mass].append(entry)
    return [
        LimitSet(tuple(group), luminosity)
        for group in groups.values()
        if len({entry.settings.daughter_masses for entry in group}) == len(group) >= _MIN_MAP_POINTS
    ]
