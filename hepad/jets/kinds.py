"""The kinds of jet that the jet network tells apart."""

from typing import NamedTuple

from hepad.core.types import Array

PLAIN_KINDS = ("QCD", "quark", "gluon", "dark shower", "tau or photon")
# The decays of a daughter particle, whose mass the network estimates too, with their prong counts.
DECAY_PRONGS = {
    "two quarks": 2,
    "two gluons": 2,
    "three quarks": 3,
    "top": 3,
    "four quarks": 4,
    "five or six quarks": 5,
    "two taus": 2,
    "two photons": 2,
}
KINDS = (*PLAIN_KINDS, *DECAY_PRONGS)
MASS_RANGE = (20.0, 1200.0)  # of a daughter, in GeV
MIN_SCALE = 0.5  # GeV; added to each mass and kT that the network takes, so that its logarithm exists
# Where the data's ratios are matched to those of the simulated QCD. A signal lies beyond the last.
TAIL_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995)


class LabelledJets(NamedTuple):
    """Simulated jets to train on."""

    inputs: Array  # (jet, input), from `subjets.py`
    pt: Array
    kind: Array  # an index into KINDS
    daughter_mass: Array  # 0 for a kind that has none
