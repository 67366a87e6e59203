"""Random background spectra with the artefacts of real data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from hepad.core.types import Array, Interval
from hepad.studies.sampling import compute_ua2_density, draw_log_uniform

_POINTS_PER_BIN = 16


class _Distortion(NamedTuple):
    factor: Array  # of the density, as (bin, point)
    affected: Interval  # the positions, in bins, at which it changes the shape


@dataclass(frozen=True)
class ArtefactSpectrum:
    """The expected counts of a background of one of `FAMILIES`."""

    family: str
    edges: Array
    expected: Array
    is_affected: Array  # true for each bin in which an artefact changes the shape


def _draw_turn_on(position: Array, mass: Array, rng: np.random.Generator) -> _Distortion:
    width = draw_log_uniform(0.5, max(len(position) / 15, 1), rng)
    first_efficiency = 1 - draw_log_uniform(0.005, 0.5, rng)
    if rng.random() < 0.5:
        efficiency = special.expit(special.logit(first_efficiency) + (position - 0.5) / (0.6 * width))
    else:
        efficiency = special.ndtr(special.ndtri(first_efficiency) + (position - 0.5) / width)
    return _Distortion(efficiency, Interval(0, float(position[efficiency < 0.999].max(initial=1))))


def _draw_gap(position: Array, mass: Array, rng: np.random.Generator) -> _Distortion:
    width = rng.uniform(1, max(len(position) / 6, 1.5))
    start = rng.uniform(1, len(position) - 1 - width)
    gap = (
        Interval(start, start + width) if rng.random() < 0.5 else Interval(round(start), round(start + width))
    )
    efficiency = 0.0 if rng.random() < 0.7 else rng.uniform(0.1, 0.8)
    return _Distortion(np.where(gap.contains(position), efficiency, 1), gap)


def _draw_step(
    position: Array, mass: Array, rng: np.random.Generator, up_fraction: float = 0.8
) -> _Distortion:
    centre = rng.uniform(0.15, 0.7) * len(position)
    ratio = draw_log_uniform(1.1, 50, rng)
    width = 1e-6 if rng.random() < 0.5 else rng.uniform(0.002, 0.02) * len(position)
    side = 1 if rng.random() < up_fraction else -1  # a prescale removes the lower side
    efficiency = 1 / ratio + (1 - 1 / ratio) * special.ndtr(side * (position - centre) / width)
    return _Distortion(efficiency, Interval(centre - 3 * width, centre + 3 * width))


def _draw_kink(position: Array, mass: Array, rng: np.random.Generator) -> _Distortion:
    centre = rng.uniform(0.15, 0.7) * len(position)
    index_change = rng.choice([-1, 1]) * draw_log_uniform(0.3, 4, rng)
    ratio = mass / np.interp(centre, position.ravel(), mass.ravel())
    return _Distortion(np.maximum(ratio, 1) ** index_change, Interval(centre, centre))


def _draw_shoulder(position: Array, mass: Array, rng: np.random.Generator) -> _Distortion:
    """The kinematic end point of one component: the spectrum falls throughout."""
    centre = rng.uniform(0.2, 0.7) * len(position)
    width = rng.uniform(0.02, 0.06) * len(position)
    factor = 1 + draw_log_uniform(0.1, 5, rng) * special.expit((centre - position) / width)
    return _Distortion(factor, Interval(centre - 2 * width, centre + 2 * width))


def _draw_ramp(position: Array, mass: Array, rng: np.random.Generator) -> _Distortion:
    """An efficiency that rises linearly from the first bin to a plateau."""
    end = rng.uniform(0.1, 0.35) * len(position)
    return _Distortion(np.interp(position, [0, end], [rng.uniform(0.2, 0.9), 1]), Interval(0, end))


def _draw_dip(position: Array, mass: Array, rng: np.random.Generator) -> _Distortion:
    """A veto with a Gaussian resolution."""
    centre = rng.uniform(0.2, 0.8) * len(position)
    width = rng.uniform(0.5, max(len(position) / 40, 1))
    factor = 1 - rng.uniform(0.1, 0.9) * np.exp(-0.5 * ((position - centre) / width) ** 2)
    return _Distortion(factor, Interval(centre - 2 * width, centre + 2 * width))


def _draw_slow_turn_on(position: Array, mass: Array, rng: np.random.Generator) -> _Distortion:
    """An efficiency that approaches its plateau as a power of the distance."""
    width = draw_log_uniform(0.5, max(len(position) / 15, 1), rng)
    loss = rng.uniform(0.1, 0.9) / (1 + (position / width) ** 2)
    return _Distortion(1 - loss, Interval(0, 4 * width))


def _draw_turn_off(position: Array, mass: Array, rng: np.random.Generator) -> _Distortion:
    """An acceptance that ends near the highest mass."""
    centre = rng.uniform(0.8, 0.98) * len(position)
    width = rng.uniform(0.01, 0.05) * len(position)
    return _Distortion(special.ndtr((centre - position) / width), Interval(centre - 3 * width, len(position)))


def _draw_component(position: Array, mass: Array, rng: np.random.Generator) -> _Distortion:
    """A second process with a harder spectrum, which overtakes the first."""
    crossing = np.interp(rng.uniform(0.3, 0.8) * len(position), position.ravel(), mass.ravel())
    return _Distortion(1 + (mass / crossing) ** rng.uniform(1, 4), Interval(0, 0))


def _draw_dead_bin(position: Array, mass: Array, rng: np.random.Generator) -> _Distortion:
    index = int(rng.integers(1, len(position) - 1))
    return _Distortion(np.floor(position) != index, Interval(index, index + 1))


def _draw_underflow(position: Array, mass: Array, rng: np.random.Generator) -> _Distortion:
    return _Distortion(np.where(position < 1, draw_log_uniform(1.1, 20, rng), 1), Interval(0, 1))


def _draw_joint(position: Array, mass: Array, rng: np.random.Generator) -> _Distortion:
    """Two samples that are joined at one mass, with slightly different normalisations and slopes."""
    centre = rng.uniform(0.2, 0.7) * len(position)
    ratio = mass / np.interp(centre, position.ravel(), mass.ravel())
    upper = rng.uniform(0.7, 1.4) * ratio ** rng.uniform(-1, 1)
    return _Distortion(np.where(position > centre, upper, 1), Interval(centre, centre))


def _draw_drift(position: Array, mass: Array, rng: np.random.Generator) -> _Distortion:
    """An efficiency that varies by a few percent, in up to one and a half periods."""
    phase = 2 * np.pi * (rng.uniform(0.5, 1.5) * position / len(position) + rng.random())
    return _Distortion(1 + rng.uniform(0.005, 0.05) * np.sin(phase), Interval(0, 0))


_Generator = Callable[[Array, Array, np.random.Generator], _Distortion]
_BASIC: dict[str, tuple[_Generator, ...]] = {
    "turn-on": (_draw_turn_on,),
    "overflow": (),
    "gap": (_draw_gap,),
    "step": (_draw_step,),
    "kink": (_draw_kink,),
}
_FURTHER: dict[str, tuple[_Generator, ...]] = {
    "shoulder": (_draw_shoulder,),
    "ramp": (_draw_ramp,),
    "dip": (_draw_dip,),
}
# No prior of the fit was chosen on these, but its turn-off was added after a first run of them.
_HELD_OUT: dict[str, tuple[_Generator, ...]] = {
    "slow turn-on": (_draw_slow_turn_on,),
    "turn-off": (_draw_turn_off,),
    "turn-on and turn-off": (_draw_turn_on, _draw_turn_off),
    "second component": (_draw_component,),
    "dead bins": (_draw_dead_bin, _draw_dead_bin),
    "underflow": (_draw_underflow,),
    "joined samples": (_draw_joint,),
    "drift": (_draw_drift,),
    "drift and a step": (_draw_drift, _draw_step),
    "two prescales": (partial(_draw_step, up_fraction=1),) * 2,  # a step up and one down would be a peak
}
_GENERATORS = _BASIC | _FURTHER | _HELD_OUT
BESIDE = "peak beside an artefact"
PAIR = "two artefacts"
FAMILIES = (*_BASIC, *_FURTHER, PAIR, BESIDE, *_HELD_OUT)


def make_artefact_spectrum(family: str, rng: np.random.Generator) -> ArtefactSpectrum:
    """Return a random falling spectrum of a `family` of `FAMILIES`, with 6 to 200 bins and 1e2 to 1e8 events.

    Without its artefacts, its shape is that of `compute_ua2_density`.
    """
    bin_count = round(draw_log_uniform(6, 200, rng))
    low = draw_log_uniform(100, 3000, rng)
    make_edges = np.geomspace if rng.random() < 0.5 else np.linspace
    edges = make_edges(low, low * rng.uniform(1.6, 4), bin_count + 1)
    shape = low, rng.uniform(1, 4), rng.uniform(0, 2), rng.uniform(0, 0.2)
    position = np.arange(bin_count)[:, None] + (np.arange(_POINTS_PER_BIN) + 0.5) / _POINTS_PER_BIN
    mass = np.interp(position, np.arange(bin_count + 1), edges)
    names = [family]
    if family in (PAIR, BESIDE):
        names = rng.choice(list(_BASIC), 2 if family == PAIR else 1, replace=False).tolist()
    distortions = [draw(position, mass, rng) for name in names for draw in _GENERATORS[name]]
    density = compute_ua2_density(mass, *shape) * np.prod([entry.factor for entry in distortions], axis=0)
    expected = density.mean(axis=1) * np.diff(edges)
    bins = np.arange(bin_count)
    is_affected = np.zeros(bin_count, bool)
    for _, affected in distortions:
        is_affected |= (bins + 1 > affected.low) & (bins < affected.high)
    if "overflow" in names:
        overflow_masses = np.geomspace(edges[-1], 10 * edges[-1], 2000)
        expected[-1] += np.trapezoid(compute_ua2_density(overflow_masses, *shape), overflow_masses)
        is_affected[-1] = True
    expected *= draw_log_uniform(1e2, 1e8, rng) / expected.sum()
    return ArtefactSpectrum(family, edges, expected, is_affected)
