"""The systematic uncertainties of a limit."""

from pydantic import Field

from hepad.core.settings import Settings


class UncertaintySettings(Settings):
    """The nuisance parameters of `hepad limits`, each as a fraction at one standard deviation."""

    luminosity: float = Field(0.02, ge=0, le=0.5)
    """Of the integrated luminosity."""
    tagging: float = Field(0.15, ge=0, le=1)
    """Of a signal's efficiency in an anomaly selection. The inclusive limit has none."""
    energy_scale: float | None = Field(None, ge=0, le=0.1)
    """Of the jets' momenta and masses (0.01), or of a `mass` column (0.001)."""
    energy_resolution: float = Field(0.1, ge=0, le=0.5)
    """Of the width of the signal's peak. The jets' momenta and masses, or a `mass` column, are smeared."""
    background_shape: float = Field(0.05, ge=0, le=0.5)
    """Of each of four polynomial changes to the smooth model's shape. Every normalisation is free."""

    def get_energy_scale(self, default: float) -> float:
        """Return `energy_scale`, or else the final state's `default`."""
        return default if self.energy_scale is None else self.energy_scale
