"""The conditions under which the response correction was validated, and the errors added outside them.

The added errors are allowances, which no simulation has measured.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hepad.analysis.channel import Channel
from hepad.jets.kinematics import get_kinematic_mass_feature
from hepad.jets.settings import DEFAULT_RADIUS, DEFAULT_TRIGGER_PT
from hepad.multijet.covariates import MAX_SEPARATION, calibrate_jets
from hepad.multijet.peak_fit import JetPeak
from hepad.multijet.response import QUANTITIES, load_response_table
from hepad.stats.estimates import Estimate

_MARGIN = 0.1  # relative, beyond the simulated masses
_TRIGGER_TOLERANCE = 0.05  # relative
_MAX_SIGNAL_FRACTION = 0.25


@dataclass(frozen=True)
class Limitation:
    """One condition that differs from those of the validation. Its errors are relative."""

    cause: str
    yield_error: float | None  # None if the efficiency is unknown
    mass_error: float = 0.0
    inner_mass_error: float = 0.0
    yield_factor: float = 1.0

    def __str__(self) -> str:
        errors = {"the yield": self.yield_error, "the mass": self.mass_error}
        errors["the masses inside the events"] = self.inner_mass_error
        added = ", ".join(f"{error:.0%} for {name}" for name, error in errors.items() if error)
        unknown = "; the efficiency is unknown, so there is no yield" if self.yield_error is None else ""
        return f"{self.cause}{unknown}. The errors include an allowance of {added}."


def list_limitations(
    peak: JetPeak, signal_events: Estimate, channel: Channel, radius: float, selection: str | None
) -> list[Limitation]:
    """Return how `peak` differs from the validated signals.

    `signal_events` is its corrected yield, among the events of `channel`. Those passed the user's
    `selection`, and have jets of this `radius`.
    """
    limitations = [*_check_masses(peak), *_check_trigger(peak.mass.value, channel)]
    if not math.isclose(radius, DEFAULT_RADIUS):
        cause = f"The jets have a radius of {radius:g}, and those of the simulation {DEFAULT_RADIUS:g}"
        limitations.append(Limitation(cause, None if peak.kind == "daughters" else 0.2, 0.02, 0.05))
    if get_kinematic_mass_feature(channel.events.table.names) != "mass":
        cause = "The jet masses are groomed, and those of the simulation are not"
        limitations.append(Limitation(cause, 0.2, inner_mass_error=0.05))
    if selection:
        cause = f"The yield counts the events that pass {selection}, which the simulation does not apply"
        limitations.append(Limitation(cause, 0.1))
    if signal_events.value - 2 * signal_events.error > _MAX_SIGNAL_FRACTION * len(channel):
        cause = f"More than {_MAX_SIGNAL_FRACTION:.0%} of the events are signal, beyond the validated range"
        limitations.append(Limitation(cause, 0.2, 0.01, 0.02))
    return limitations


def apply_limitations(answer: dict[str, Estimate], limitations: Sequence[Limitation]) -> dict[str, Estimate]:
    """Return `answer` with the errors of `limitations`, and without a yield if one leaves that unknown."""
    answer = dict(answer)
    for limitation in limitations:
        for name, estimate in list(answer.items()):
            if name != "signal_events":
                error = limitation.mass_error if name == "mass" else limitation.inner_mass_error
                answer[name] = estimate.add_relative_error(error)
            elif limitation.yield_error is None:
                del answer[name]
            else:
                answer[name] = estimate.scale_by(limitation.yield_factor).add_relative_error(
                    limitation.yield_error
                )
    return answer


def _check_masses(peak: JetPeak) -> Iterator[Limitation]:
    table = load_response_table(peak.kind)

    def is_simulated(value: float, column: str) -> bool:
        return (1 - _MARGIN) * table[column].min() < value < (1 + _MARGIN) * table[column].max()

    if not is_simulated(peak.mass.value, "mass"):
        low, high = table["mass_truth"].min() / 1000, table["mass_truth"].max() / 1000
        cause = f"The mass is outside the simulated range of {low:.1f} to {high:.1f} TeV"
        yield Limitation(cause, 0.3, 0.02, 0.03)
    max_ratio = (table["first"] / table["mass"]).max()
    if peak.kind == "daughters" and peak.inner[0].value > max_ratio * peak.mass.value:
        cause = f"A daughter has over {max_ratio:.0%} of the mass, and seldom fits in one jet"
        yield Limitation(cause, None, 0.02, 0.05)
    elif not all(map(is_simulated, (value for value, _ in peak.inner), QUANTITIES[2:], strict=False)):
        yield Limitation("A mass inside the events is outside the simulated range", 0.3, 0, 0.05)


def _check_trigger(mass: float, channel: Channel) -> Iterator[Limitation]:
    if "trigger_pt" in (calibration := calibrate_jets(channel, 2)):
        trigger_pt = float(calibration["trigger_pt"][0])
        if math.isclose(trigger_pt, DEFAULT_TRIGGER_PT, rel_tol=_TRIGGER_TOLERANCE):
            return
        acceptance = _compute_angular_acceptance(mass, trigger_pt)
        cause = (
            f"The leading jets start at {trigger_pt:.0f} GeV, and those of the simulation at "
            f"{DEFAULT_TRIGGER_PT:.0f} GeV; the yield counts the events that pass this trigger"
        )
    else:
        acceptance = 1.0
        cause = (
            "The table has no jet momenta, so the yield assumes the LHC Olympics' trigger and jets, and "
            "either polarisation of a daughter"
        )
    factor = _compute_angular_acceptance(mass, DEFAULT_TRIGGER_PT) / acceptance
    yield Limitation(cause, float(np.hypot(0.1, np.log(factor) / 2)), yield_factor=factor)


def _compute_angular_acceptance(mass: float, trigger_pt: float) -> float:
    """Return the fraction of triggered isotropic two-body decays that pass the fit's cut on rapidity."""
    max_cosine = math.tanh(MAX_SEPARATION / 2)
    return max_cosine / max(math.sqrt(max(1 - (2 * trigger_pt / mass) ** 2, 0)), max_cosine)
