"""The settings of the studies."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt, StringConstraints

from hepad.core.settings import Settings
from hepad.search.settings import MethodName
from hepad.simulation.processes import Process

BACKGROUND_MODELS = (
    "dijet_function",
    "smooth_function",
    "flat_cut",
    "sidebands",
    "reference_sample",
    "weighted_reference",
    "smooth_model",
)
BATCHES = (
    4  # jobs among which the null hunts, the spectra with artefacts, or one model's null spectra are divided
)
SignalName = Annotated[str, StringConstraints(pattern=r"^\w[\w.+-]*$")]  # it is part of file names
_BENCHMARK_SIGNALS: dict[str, Process | Path] = {
    "two_prongs": Process.parse("xy:4000:3500:500,100"),
    "heavy_daughters": Process.parse("xy:4000:4500:900,400"),
    "light_daughters": Process.parse("xy:4000:3500:55,40"),
    "three_prongs": Process.parse("xy:4000:3500:500,100:3,3"),
    "four_prongs": Process.parse("xy:4000:4000:400,200:4,4"),
    "six_prongs": Process.parse("xy:4000:4000:500,400:6,6"),
    "gluon_daughters": Process.parse("xy:4000:3500:400,150:gluons,gluons"),
    "tau_daughters": Process.parse("xy:4000:4200:300,150:taus,taus"),
    "top_pair": Process.parse("top_pair:4000:3500"),
    "quark_boson": Process.parse("quark_boson:4000:3500:300"),
    "dark_shower": Process.parse("dark_shower:4000:3500"),
    "quark_pair": Process.parse("kk_dijet:4000:4200"),
    "trijet": Process.parse("kk_trijet:4000:4200:2217"),
    "wide_resonance": Process(kind="xy", events=4000, mass=3800, daughters=(500, 100), width=0.15),
    "eight_prongs": Process.parse("xy:4000:4300:550,550:8,8"),
    "quarks_and_muons": Process.parse("xy:4000:4000:300,150:2,muons"),
    "quarks_and_taus": Process.parse("xy:4000:3600:350,150:2,taus"),
    "four_jets": Process.parse("four_jets:4000:4400:1500,1100"),
    "three_bosons": Process.parse("three_bosons:4000:4200:1700,200"),
    "pair_production": Process.parse("pair_production:4000:330"),
    "semivisible": Process(kind="dark_shower", events=4000, mass=4200, invisible_fraction=0.3),
}


class StudySettings(Settings):
    """The calibration and sensitivity studies treat their data set as pure background."""

    extra_methods: tuple[MethodName, ...] = ()
    """Methods to study besides those of the hunt."""
    spectra: int = Field(2000, ge=0, multiple_of=BATCHES)
    """Calibration: spectra for each background model, and with artefacts; a multiple of 4, or 0."""
    parts: int = Field(40, ge=2)
    """Calibration: disjoint parts of the data set, each hunted from scratch."""
    signals: dict[str, Annotated[tuple[PositiveInt, ...], Field(min_length=1)]] = Field(default_factory=dict)
    """Sensitivity: by name, data sets that hold only signal, each with the numbers of events to inject."""
    benchmark: dict[SignalName, Process | Path] = Field(default_factory=_BENCHMARK_SIGNALS.copy, min_length=1)
    """The benchmark of signals: by name, a process to simulate or a file of events; by default 21 kinds."""
    injections: PositiveInt = 5
    """How often to inject each number of events, or each signal of the benchmark, with other seeds."""
    signal_share: float = Field(0.002, gt=0, lt=1)
    """Performance: S/B in the sample that the models train on. The other signal events are held out."""
