"""What a hunt and its review need to know of the objects that the events hold."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hepad.analysis.variable import Variable
from hepad.core.types import Array


@dataclass(frozen=True)
class FinalState:
    """The final state of a table with only mass columns. A subclass adds the physics of its objects."""

    # Sigma over mass of a narrow resonance, where the user gives no resolution. None if it is unknown.
    core_resolution: ClassVar[float | None] = None
    peak_resolution: ClassVar[float | None] = None  # the same, with the peak's tails
    energy_scale_error: ClassVar[float] = 0.001  # the default of `uncertainties.energy_scale`

    def draw_energy_factors(
        self, variables: Sequence[Variable], row_count: int, smearing: float, rng: np.random.Generator
    ) -> dict[str, Array]:
        """Return a factor for each row of each column that is proportional to the energy scale.

        The logarithm of the factor on each of `variables` has the standard deviation `smearing`, and changes
        its sign with it.
        """
        factors = np.exp(smearing * rng.normal(size=row_count))
        return {variable.column: factors for variable in variables}

    def get_missing_column_advice(self, columns: Set[str]) -> str | None:
        """Return how a further sample can get `columns`, which it lacks; None if that is unknown."""
        return None
