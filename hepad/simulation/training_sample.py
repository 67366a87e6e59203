"""Labelled events to train the jet network on. Each block has a random process, shower and detector."""

from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.events import Particles
from hepad.jets.kinds import KINDS, MASS_RANGE, LabelledJets
from hepad.jets.settings import DEFAULT_RADIUS
from hepad.jets.substructure import JET_FEATURES, cluster_events
from hepad.simulation.detector import Calorimeter, Detector, simulate_detector
from hepad.simulation.processes import MIN_TOP_MASS, Decay, Process
from hepad.simulation.pythia import generate_batches

_BLOCK_EVENTS, _QCD_BLOCK_EVENTS = 200, 600  # starting Pythia takes as long as 200 signal events
_PROCESS_WEIGHTS = {"qcd": 16, "xy": 60, "polarised": 7, "quark_boson": 2, "top_pair": 4, "kk_dijet": 2}
_PROCESS_WEIGHTS |= {"gluon_pair": 3, "dark_shower": 4, "tau_pair": 1, "photon_pair": 1}
_DECAYS: dict[Decay, tuple[str, int]] = {  # the kind of jet, and its weight among the daughters of xy
    2: ("two quarks", 7),
    3: ("three quarks", 5),
    4: ("four quarks", 4),
    5: ("five or six quarks", 1),
    6: ("five or six quarks", 2),
    "gluons": ("two gluons", 3),
    "taus": ("two taus", 2),
    "photons": ("two photons", 1),
}
_JET_KINDS = {
    "qcd": "QCD",
    "kk_dijet": "quark",
    "quark_boson": "quark",
    "gluon_pair": "gluon",
    "top_pair": "top",
}
_JET_KINDS |= {"dark_shower": "dark shower", "tau_pair": "tau or photon", "photon_pair": "tau or photon"}
_TUNE_RANGES = {
    "TimeShower:alphaSvalue": (0.115, 0.145),
    "SpaceShower:alphaSvalue": (0.11, 0.15),
    "TimeShower:pTmin": (0.45, 0.9),
    "StringZ:aLund": (0.3, 0.9),
    "StringZ:bLund": (0.7, 1.2),
}
_MIN_JET_PT, _MIN_ALIGNMENT = 600.0, 0.7  # GeV, and the cosine of the azimuth between a jet and its source
_HARD_QCD_SPECTRUM = ("PhaseSpace:bias2Selection = on", "PhaseSpace:bias2SelectionPow = 6")


class LabelledEvents(NamedTuple):
    """One block. The first of `kinds` and of `masses` is that of the jet towards `daughter_phi`."""

    particles: Particles
    daughter_phi: Array  # NaN where the two are the same
    kinds: tuple[int, int]  # indices into KINDS
    masses: tuple[float, float]  # 0 for a kind that has none


def simulate_training_jets(
    block_count: int, seed: int, cores: int, without: Collection[str] = ()
) -> LabelledJets:
    """Return the jets of `block_count` blocks, other than those of the kinds `without`.

    They depend on `seed`, and not on the number of `cores`.
    """
    if unknown := set(without) - set(KINDS[1:]):
        raise InputError(f"no kind of jet {min(unknown)!r}: choose from {', '.join(KINDS[1:])}")
    generators = [np.random.default_rng([seed, index]) for index in range(block_count)]
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        blocks = list(tqdm(pool.map(_simulate_jets, generators), "simulating", block_count, disable=None))
    jets = LabelledJets(*map(np.concatenate, zip(*blocks, strict=True)))
    is_kept = ~np.isin(jets.kind, [KINDS.index(kind) for kind in without])
    return LabelledJets(*(values[is_kept] for values in jets))


def _simulate_jets(rng: np.random.Generator) -> LabelledJets:
    return label_jets(simulate_block(rng))


def label_jets(events: LabelledEvents) -> LabelledJets:
    """Return those of the two leading jets of `events` that are hard and lie along their source."""
    jets = cluster_events(events.particles, DEFAULT_RADIUS, 2, network_jets=2)
    pt, phi = (jets.features[..., JET_FEATURES.index(name)] for name in ("pt", "phi"))
    alignment = np.nan_to_num(np.cos(phi - events.daughter_phi[:, None]), nan=1)
    is_kept = (pt > _MIN_JET_PT) & (np.abs(alignment) > _MIN_ALIGNMENT)
    source = (alignment[is_kept] < 0).astype(int)
    kind, mass = np.array(events.kinds, np.int8)[source], np.array(events.masses, np.float32)[source]
    return LabelledJets(jets.network_inputs[is_kept], pt[is_kept].astype(np.float32), kind, mass)


def simulate_block(rng: np.random.Generator) -> LabelledEvents:
    """Return the events of a process, shower and detector that are drawn from `rng`."""
    process = _draw_process(rng)
    tune = [f"{name} = {rng.uniform(*limits)}" for name, limits in _TUNE_RANGES.items()]
    tune += _HARD_QCD_SPECTRUM if process.kind == "qcd" else ()
    batch = next(generate_batches(process, process.events, rng, tune))
    particles = simulate_detector(batch.final_state, _draw_detector(rng), rng)
    if process.kind == "xy":
        names, masses = [_DECAYS[decay][0] for decay in process.prongs], process.daughters
    elif process.kind == "quark_boson":
        names, masses = ["two quarks", "quark"], (*process.daughters, 0.0)
    else:
        names, masses = [_JET_KINDS[process.kind]] * 2, (process.daughters or (0.0,)) * 2
    return LabelledEvents(
        particles, batch.daughter_phi, (KINDS.index(names[0]), KINDS.index(names[1])), (masses[0], masses[1])
    )


def _choose[Key](weights: dict[Key, int], rng: np.random.Generator) -> Key:
    return list(weights)[rng.choice(len(weights), p=np.array([*weights.values()]) / sum(weights.values()))]


def _draw_process(rng: np.random.Generator) -> Process:
    kind, mass = _choose(_PROCESS_WEIGHTS, rng), rng.uniform(2700, 5800)
    if kind == "qcd":
        return Process(kind="qcd", events=_QCD_BLOCK_EVENTS)

    def draw_mass(lowest: float = MASS_RANGE[0]) -> float:
        """Between uniform in the mass and in its logarithm, up to where few decays stay within a jet."""
        return float(rng.uniform(lowest**0.25, min(MASS_RANGE[1], 0.3 * mass) ** 0.25) ** 4)

    values: dict[str, Any] = {"kind": kind, "events": _BLOCK_EVENTS, "mass": mass}
    if kind == "xy":
        prongs = [_choose({decay: weight for decay, (_, weight) in _DECAYS.items()}, rng) for _ in range(2)]
        daughters = [draw_mass(50 if decay in (4, 5, 6) else MASS_RANGE[0]) for decay in prongs]
        values |= {"daughters": daughters, "prongs": prongs, "cascade": rng.uniform(0.12, 0.47, 2).tolist()}
    elif kind == "polarised":
        values |= {"kind": "xy", "polarised": True, "daughters": (draw_mass(), draw_mass())}
    elif kind in ("quark_boson", "top_pair"):
        values |= {"daughters": [draw_mass(MIN_TOP_MASS) if kind == "top_pair" else draw_mass()]}
    elif kind == "dark_shower":
        values |= {"dark_meson_mass": 3 * 20 ** rng.random(), "invisible_fraction": 0.6 * rng.random() ** 2}
    return Process.validate_config(values)


def _draw_detector(rng: np.random.Generator) -> Detector:
    return Detector(
        track_efficiency=rng.uniform(0.85, 0.99),
        soft_track_efficiency=rng.uniform(0.3, 0.9),
        track_resolution=rng.uniform(0.02, 0.09),
        max_track_resolution=rng.uniform(0.08, 0.22),
        electromagnetic=Calorimeter(int(rng.uniform(200, 420)), 0.11, 0.01, rng.uniform(0.4, 1.5)),
        hadronic=Calorimeter(int(rng.uniform(60, 100)), rng.uniform(0.8, 1.6), 0.05, rng.uniform(1.5, 8)),
        diffuse_tracks=rng.uniform(0, 100) * (rng.random() < 0.25),
    )
