"""The integrated luminosity, and its division among the eras."""

from typing import NamedTuple

import numpy as np

from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.analysis.eras import select_era

_PLATEAU_QUANTILE = 0.8  # of an era's masses, above which its trigger is taken to be efficient


class Luminosity(NamedTuple):
    """What the settings say of the luminosity, in 1/fb."""

    total: float | None
    by_era: dict[str, float]  # empty unless it is given for each era

    @property
    def era_fractions(self) -> dict[str, float]:
        return {era: value / sum(self.by_era.values()) for era, value in self.by_era.items()}


def estimate_era_fractions(dataset: Dataset, analysis: Analysis) -> dict[str, float]:
    """Return each era's fraction of those events of `dataset` whose mass is above every era's turn-on."""
    column = analysis.variables[0].column
    masses = {era: select_era(dataset, era).read_column(column) for era in analysis.eras}
    threshold = max(np.nanquantile(mass, _PLATEAU_QUANTILE) for mass in masses.values())
    counts = {era: max(int((mass >= threshold).sum()), 1) for era, mass in masses.items()}
    return {era: count / sum(counts.values()) for era, count in counts.items()}
