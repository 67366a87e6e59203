"""The Pythia commands of each process."""

import re
from collections.abc import Callable
from pathlib import Path

from hepad.simulation.processes import Decay, Process

_W_PRIME, _FIRST, _SECOND = 34, 5100100, 5100200  # Pythia's W', made to decay to two new scalars
_KK_GLUON, _RADION, _EXCITED_QUARK, _DARK_Z = 5100021, 5100040, 4000002, 4900023
_TOP, _Z, _W, _HIGGS, _Z_PRIME = 6, 23, 24, 25, 32
_DARK_QUARK, _DARK_MESONS, _DARK_MATTER = 4900101, (4900111, 4900113, 4900211, 4900213), 51
_TOP_MASS, _W_MASS = 173.0, 80.4
_PRODUCTS: dict[Decay, str] = {2: "1 -1", 3: "2 1 1", "gluons": "21 21", "taus": "15 -15", "photons": "22 22"}
_PRODUCTS |= {"muons": "13 -13"}
_CASCADES: dict[Decay, tuple[Decay, Decay]] = {4: (2, 2), 5: (2, 3), 6: (3, 3), 8: (4, 4)}
# Radiation can lift a softer scatter over the 1.2 TeV trigger.
_MIN_SCATTER_PT = "PhaseSpace:pTHatMin = 1080"
_BLOCK_COMMENT = re.compile(r"^\s*/\*.*?\*/", re.DOTALL | re.MULTILINE)


def build_pythia_commands(process: Process) -> list[str]:
    """Return the lines of Pythia configuration that define `process`."""
    if process.card:
        return _read_card(process.card)
    if process.mass is None:
        return ["HardQCD:all = on", _MIN_SCATTER_PT]
    resonance, build_commands = _SIGNALS[process.kind]
    return [*build_commands(process), *_set_mass(resonance, process.mass, process.width)]


def get_first_daughter_id(process: Process) -> int | None:
    """Return the |PDG id| of the particle of `process.daughters[0]`, if the two jets of `process` differ."""
    return {"xy": _Z if process.polarised else _FIRST, "quark_boson": _W}.get(process.kind)


def _read_card(path: Path) -> list[str]:
    return _BLOCK_COMMENT.sub("", path.read_text("utf-8-sig", errors="replace")).splitlines()


def _build_daughter_pair(process: Process) -> list[str]:
    lines = ["NewGaugeBoson:ffbar2Wprime = on"]
    if process.polarised:
        lines += ["Wprime:coup2WZ = 1", *_restrict_decays(_W_PRIME, f"{_Z}")]
        for boson, mass in zip((_Z, _W), process.daughters, strict=True):
            lines += [*_set_mass(boson, mass), *_restrict_decays(boson, "1 2 3")]
        return lines
    # Both daughters are neutral. Pythia accepts that, and no jet feature depends on the total charge.
    for particle, mass, decay in zip((_FIRST, _SECOND), process.daughters, process.prongs, strict=True):
        lines += _define_daughter(particle, mass, decay, process.cascade)
    return [*lines, f"{_W_PRIME}:oneChannel = 1 1 101 {_FIRST} {_SECOND}"]


def _build_three_bosons(process: Process) -> list[str]:
    intermediate_mass, boson_mass = process.daughters
    return [
        "NewGaugeBoson:ffbar2Wprime = on",
        *_define_particle(_SECOND, boson_mass, _PRODUCTS[2]),
        *_define_particle(_FIRST, intermediate_mass, f"{_SECOND} {_SECOND}"),
        f"{_W_PRIME}:oneChannel = 1 1 101 {_FIRST} {_SECOND}",
    ]


def _build_pair_production(process: Process) -> list[str]:
    """QCD production of two heavy tops, which decay to a quark and a hadronic W."""
    return ["Top:gg2ttbar = on", "Top:qqbar2ttbar = on", _MIN_SCATTER_PT, *_restrict_decays(_W, "1 2 3")]


def _build_kk_gluon(process: Process) -> list[str]:
    lines = ["ExtraDimensionsG*:qqbar2KKgluon* = on", "ExtraDimensionsG*:KKintMode = 2"]
    if process.kind == "kk_dijet":
        return [*lines, f"{_KK_GLUON}:oneChannel = 1 1 101 1 -1"]
    return [
        *lines,
        *_define_particle(_RADION, process.daughters[0], "21 21"),
        f"{_KK_GLUON}:oneChannel = 1 1e-4 101 1 -1",  # the cross section is computed from quark decays
        f"{_KK_GLUON}:addChannel = 1 1 101 {_RADION} 21",
    ]


def _build_excited_quark(process: Process) -> list[str]:
    return [
        "ExcitedFermion:ug2uStar = on",
        f"ExcitedFermion:Lambda = {process.mass}",
        *_restrict_decays(_EXCITED_QUARK, f"{_W}"),
        *_set_mass(_W, process.daughters[0]),
        *_restrict_decays(_W, "1 2 3"),
    ]


def _build_boson_pair(process: Process) -> list[str]:
    products = "21 21" if process.kind == "gluon_pair" else "22 22"
    return ["HiggsSM:gg2H = on", f"{_HIGGS}:onMode = off", f"{_HIGGS}:addChannel = 1 1 100 {products}"]


def _build_fermion_pair(process: Process) -> list[str]:
    lines = ["NewGaugeBoson:ffbar2gmZZprime = on", "Zprime:gmZmode = 3"]
    if process.kind == "tau_pair":
        return [*lines, *_restrict_decays(_Z_PRIME, "15")]
    (top_mass,) = process.daughters or (_TOP_MASS,)
    return [
        *lines,
        *_restrict_decays(_Z_PRIME, f"{_TOP}"),
        *_set_mass(_TOP, top_mass),
        *_set_mass(_W, _W_MASS * top_mass / _TOP_MASS),
        *_restrict_decays(_W, "1 2 3"),
    ]


def _build_dark_shower(process: Process) -> list[str]:
    """A hidden valley (arXiv:1006.2911), whose mesons decay promptly to quarks or else are invisible."""
    meson_mass, invisible = process.dark_meson_mass, process.invisible_fraction
    scale = meson_mass / 2
    valley = {"ffbar2Zv": "on", "Ngauge": 2, "nFlav": 2, "FSR": "on", "fragment": "on", "spinFv": 0}
    valley |= {"alphaOrder": 1, "setLambda": "on", "Lambda": scale, "pTminFSR": 1.1 * scale}
    lines = [f"HiddenValley:{key} = {value}" for key, value in valley.items()]
    lines += [f"{_DARK_QUARK}:m0 = {scale}", f"{_DARK_MATTER}:m0 = {0.4 * meson_mass}"]
    lines += [f"{_DARK_MATTER}:isResonance = off", f"{_DARK_Z}:oneChannel = 1 0.01 102 1 -1"]
    lines += [f"{_DARK_Z}:addChannel = 1 0.99 102 {_DARK_QUARK} -{_DARK_QUARK}"]
    for meson in _DARK_MESONS:
        lines += [f"{meson}:m0 = {meson_mass}", f"{meson}:oneChannel = 1 {1 - invisible} 91 1 -1"]
        lines += [f"{meson}:addChannel = 1 {invisible} 0 {_DARK_MATTER} -{_DARK_MATTER}"]
    return lines


_SIGNALS: dict[str, tuple[int, Callable[[Process], list[str]]]] = {
    "xy": (_W_PRIME, _build_daughter_pair),
    "kk_dijet": (_KK_GLUON, _build_kk_gluon),
    "kk_trijet": (_KK_GLUON, _build_kk_gluon),
    "quark_boson": (_EXCITED_QUARK, _build_excited_quark),
    "gluon_pair": (_HIGGS, _build_boson_pair),
    "photon_pair": (_HIGGS, _build_boson_pair),
    "top_pair": (_Z_PRIME, _build_fermion_pair),
    "tau_pair": (_Z_PRIME, _build_fermion_pair),
    "dark_shower": (_DARK_Z, _build_dark_shower),
    "four_jets": (_W_PRIME, _build_daughter_pair),
    "three_bosons": (_W_PRIME, _build_three_bosons),
    "pair_production": (_TOP, _build_pair_production),
}


def _set_mass(particle: int, mass: float, relative_width: float = 0.0) -> list[str]:
    half_range = min(0.02 + 2 * relative_width, 0.5)
    values = {"m0": mass, "mMin": (1 - half_range) * mass, "mMax": (1 + half_range) * mass}
    values |= {"mWidth": max(relative_width * mass, 0.05)}
    return [
        f"{particle}:doForceWidth = on",
        *(f"{particle}:{key} = {value}" for key, value in values.items()),
    ]


def _restrict_decays(particle: int, products: str) -> list[str]:
    return [f"{particle}:onMode = off", f"{particle}:onIfAny = {products}"]


def _define_particle(particle: int, mass: float, products: str) -> list[str]:
    return [
        f"{particle}:all = state{particle} void 1 0 0 {mass} 0.05 {0.98 * mass} {1.02 * mass} 0",
        f"{particle}:isResonance = on",  # Pythia would not shower the decay of a state below 20 GeV
        f"{particle}:oneChannel = 1 1 101 {products}",
    ]


def _define_daughter(
    particle: int, mass: float, decay: Decay, cascade: tuple[float, float], id_step: int = 1
) -> list[str]:
    """Return the commands of `particle`. The ids of its two intermediate states are `id_step` apart."""
    if decay in _PRODUCTS:
        return _define_particle(particle, mass, _PRODUCTS[decay])
    lines = []
    states = (particle + id_step, particle + 2 * id_step)
    for state, inner_decay, fraction in zip(states, _CASCADES[decay], cascade, strict=True):
        lines += _define_daughter(state, fraction * mass, inner_decay, cascade, 10 * id_step)
    return [*lines, *_define_particle(particle, mass, " ".join(map(str, states)))]
