"""The final state of two or more jets."""

from collections.abc import Sequence, Set
from pathlib import Path

import numpy as np

from hepad.analysis.channel import select_channel
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.analysis.variable import Variable
from hepad.core.types import Array
from hepad.data.settings import InputSettings
from hepad.data.tables import UNGROOMED_MASS
from hepad.jets.embedding import NETWORK_COLUMNS
from hepad.jets.kinematics import SUBSETS
from hepad.jets.settings import DEFAULT_RADIUS
from hepad.measurement.interface import MeasurableFinalState
from hepad.measurement.record import Display, Measurement
from hepad.search.combination.restriction import restrict_to_leading
from hepad.search.hunt import Hunt

_JET_COUNT = 4
_ENERGY_FEATURES = ("pt", "mass", "energy", UNGROOMED_MASS)


class MultijetFinalState(MeasurableFinalState):
    """Jets. The fit and the displays are imported on use, since only an unblinding needs them."""

    core_resolution = 0.025
    peak_resolution = 0.045
    energy_scale_error = 0.01

    def draw_energy_factors(
        self, variables: Sequence[Variable], row_count: int, smearing: float, rng: np.random.Generator
    ) -> dict[str, Array]:
        """Scale each jet's four-momentum independently. A mass follows the mean of its jets' noise."""
        jets = np.exp(np.sqrt(2) * smearing * rng.normal(size=(_JET_COUNT, row_count)))
        factors = {
            f"jet{number}_{name}": jet for number, jet in enumerate(jets, 1) for name in _ENERGY_FEATURES
        }
        for name, numbers in SUBSETS.items():
            factors[name] = jets[np.array(numbers) - 1].prod(axis=0) ** (1 / len(numbers))
        return factors | dict.fromkeys(("mt", "mean_jet_mass", "missing_pt"), factors["mjj"])

    def get_missing_column_advice(self, columns: Set[str]) -> str | None:
        return "give raw events, or hunt with --no-embedding" if columns <= NETWORK_COLUMNS else None

    def measure_excess(
        self, hunt: Hunt, dataset: Dataset, analysis: Analysis, radius: float | None, *, with_variations: bool
    ) -> tuple[Measurement, list[str]]:
        from hepad.multijet.decays import find_decays
        from hepad.multijet.measurement import measure_decays
        from hepad.multijet.spread import measure_spread_excess
        from hepad.multijet.topologies.measurement import measure_topology

        region, variable = analysis.find_channel(hunt.finding.channel)
        if hunt.finding.test.is_spread:
            return measure_spread_excess(select_channel(dataset, region, variable), hunt.finding.test)
        if variable.role != "main":
            channel = select_channel(dataset, region, variable)
            return measure_topology(channel, hunt.finding.test, with_variations=with_variations)
        hunt, dataset, analysis = restrict_to_leading(hunt, dataset, analysis)
        decays = find_decays(dataset, analysis, hunt)
        measurement, notes = measure_decays(
            decays, radius or DEFAULT_RADIUS, analysis.selection, with_variations=with_variations
        )
        if radius is None:
            notes.append(
                f"The jets' radius is unknown, and the corrections are for a radius of {DEFAULT_RADIUS:g}. "
                "Declare it with --radius."
            )
        return measurement, notes

    def load_displays(
        self, dataset: Dataset, rows: Array, files: Sequence[Path], settings: InputSettings
    ) -> tuple[Display, ...]:
        from hepad.multijet.displays import load_displays

        return load_displays(dataset, rows, files, settings)
