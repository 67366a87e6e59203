"""The blind validation of a hunt: its checks, closure and expected sensitivity, with no excess shown."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hepad.core.types import Array
from hepad.review.closure import NORMAL_QUANTILES, Closure, list_closures
from hepad.review.context import HuntContext
from hepad.review.cross_checks import CrossCheck, run_cross_checks
from hepad.review.limits import Limits, compute_limits
from hepad.review.luminosity import Luminosity
from hepad.review.segments import list_segments
from hepad.review.settings import UncertaintySettings
from hepad.review.signal_limit import SignalLimit
from hepad.review.signals import Signal
from hepad.search.hunt import Hunt
from hepad.stats.checks import ABSORPTION, GOODNESS_OF_FIT, SPURIOUS, Check
from hepad.stats.upper_limits.likelihood import compute_expected_significance, fit_model

# Any other check of a test exists only for an excess, so its presence would reveal one.
_BLIND_CHECKS = (GOODNESS_OF_FIT, SPURIOUS, ABSORPTION)
_MAX_SIGNIFICANCE = 8.0
_POINT_COUNT = 17


@dataclass(frozen=True)
class SignificanceCurve:
    """The median local significance of one signal against its events in the input."""

    events: Array
    significances: Array

    def interpolate_events(self, significance: float) -> float:
        """Return the input events at which the median local significance is `significance`."""
        return float(np.interp(significance, self.significances, self.events))


@dataclass(frozen=True)
class Validation:
    """The checks, closures and expected sensitivity of one data set."""

    hunt: Hunt  # for its provenance; it also holds the result, which must not be shown
    checks: tuple[tuple[str, Check], ...]  # each with the name of its test
    closures: tuple[Closure, ...]
    cross_checks: tuple[CrossCheck, ...]
    limits: Limits | None  # without observed ones
    curves: dict[str, SignificanceCurve]

    def __repr__(self) -> str:
        return (
            f"<Validation of {self.hunt.label}: {len(self.failures)} of {len(self.all_checks)} checks fail>"
        )

    @property
    def all_checks(self) -> list[tuple[str, Check]]:
        """The checks of the hunt, of the closures and of the limits' fits, each with its test's name."""
        closures = [(closure.name, check) for closure in self.closures for check in closure.checks]
        fits = (
            [(f"limit on {entry.name}", entry.check) for entry in self.limits.signals] if self.limits else []
        )
        return [*self.checks, *closures, *fits]

    @property
    def failures(self) -> list[tuple[str, Check]]:
        return [(name, check) for name, check in self.all_checks if not check.passed]

    def summary(self) -> dict[str, Any]:
        """Return the content of `validation.json`."""
        signals, luminosity = {}, self.limits.luminosity if self.limits else None
        for entry in self.limits.signals if self.limits else ():
            curve = self.curves[entry.name]
            signals[entry.name] = entry.summarise_limit(luminosity) | {
                "injected_events": curve.events.tolist(),
                "expected_significance": curve.significances.tolist(),
                **{f"events_for_{z}_sigma": curve.interpolate_events(z) for z in (3, 5)},
            }
        return {
            "passed": not self.failures,
            "checks": [{"test": name} | check.summarise_check() for name, check in self.all_checks],
            "closure": {
                closure.name: {
                    "normal_quantiles": NORMAL_QUANTILES.tolist(),
                    "pull_quantiles": closure.quantiles.tolist(),
                }
                for closure in self.closures
            },
            "signals": signals,
            "left_out": self.limits.left_out if self.limits else {},
            "cut_flow": self.hunt.cut_flow,
            "title": self.hunt.title,
            "simulated": self.hunt.simulated,
        }


def validate_hunt(
    hunted: HuntContext,
    signals: Mapping[str, Signal],
    uncertainties: UncertaintySettings,
    luminosity: Luminosity,
) -> Validation:
    """Return the validation of `hunted`, with the expected sensitivity to each of `signals`, by name."""
    segments, limits = list_segments(hunted), None
    if signals:
        limits = compute_limits(hunted, signals, uncertainties, luminosity, segments=segments, blind=True)
    return Validation(
        hunted.hunt,
        tuple(_list_blind_checks(hunted)),
        tuple(list_closures(hunted, segments)),
        tuple(run_cross_checks(hunted.hunt, list(hunted.channels.values()), hunted.settings.seed)),
        limits,
        {entry.name: _compute_curve(entry) for entry in (limits.signals if limits else ())},
    )


def _list_blind_checks(hunted: HuntContext) -> Iterator[tuple[str, Check]]:
    yield from (("all events", check) for check in hunted.dataset.checks)
    for result in hunted.hunt.completed_results:
        for channel in result.channels:
            tests = [test for test in channel.tests if not test.double_tag]
            for number, test in enumerate(tests, 1):
                # A scan's selection is named after its most significant test.
                suffix = f", {test.selection}" if channel.scores else f", part {number}" * (len(tests) > 1)
                name = f"{result.method}, {channel.channel}{suffix}"
                yield from ((name, check) for check in test.checks if check.name in _BLIND_CHECKS)


def _compute_curve(entry: SignalLimit) -> SignificanceCurve:
    models = [
        (replace(background, expected=fit_model(background, signal.counts).centre), signal.counts)
        for background, signal in (spectrum.model for spectrum in entry.spectra)
    ]

    def compute_significance(events: float) -> float:
        return math.hypot(*(compute_expected_significance(*model, events) for model in models))

    highest = float(entry.limit.expected[2])
    while compute_significance(highest) < _MAX_SIGNIFICANCE and highest < 1e3 * entry.limit.expected[2]:
        highest *= 1.2
    events = np.linspace(0, highest, _POINT_COUNT)
    return SignificanceCurve(events, np.array([compute_significance(count) for count in events]))
