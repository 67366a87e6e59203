"""The limit on one signal, with the spectra that it comes from."""

from dataclasses import dataclass
from typing import Any

from hepad.analysis.variable import Variable
from hepad.review.settings import SignalSettings
from hepad.stats.checks import Check
from hepad.stats.upper_limits.likelihood import BinnedLikelihood, SignalModel, SpectrumModel
from hepad.stats.upper_limits.limits import UpperLimit
from hepad.stats.upper_limits.workspace import Workspace, build_joint_workspace


@dataclass(frozen=True)
class SelectedSpectrum:
    """The spectrum that one era contributes to a signal's limit."""

    era: str  # empty in a hunt without eras
    mass: float  # the median of the signal's reconstructed one
    variable: Variable
    method: str
    channel: str
    selection: str  # in words
    efficiency: float  # the fraction of the signal of all eras that is selected, within the fitted bins
    background: BinnedLikelihood
    background_name: str
    signal: SignalModel
    check: Check

    @property
    def model(self) -> SpectrumModel:
        return SpectrumModel(self.background, self.signal)

    @property
    def absorbed_fraction(self) -> float:
        """The fraction of the selected signal that the background model follows."""
        return max(1 - float(self.signal.counts.sum()) / self.efficiency, 0.0)

    @property
    def rate_errors(self) -> dict[str, float]:
        """The relative change of the selected signal at one standard deviation of each nuisance parameter."""
        total = self.signal.counts.sum()
        return self.signal.rates | {
            name: float(max(abs(varied.sum() / total - 1) for varied in variations))
            for name, variations in self.signal.shapes.items()
        }

    def summarise_selection(self) -> dict[str, Any]:
        """Return the keys of `limits.json` that describe this spectrum."""
        return {
            "mass": self.mass,
            "method": self.method,
            "channel": self.channel,
            "selection": self.selection,
            "background": self.background_name,
            "efficiency": self.efficiency,
            "absorbed_fraction": self.absorbed_fraction,
            "rate_errors": self.rate_errors,
        }


@dataclass(frozen=True)
class SignalLimit:
    """95% CLs limits on the events of one signal in the input, before any selection."""

    name: str
    settings: SignalSettings
    spectra: tuple[SelectedSpectrum, ...]  # of each era that selects the signal
    limit: UpperLimit
    inclusive_expected: float | None  # None if the uncut spectrum gives no limit
    effects: dict[str, float]  # the relative rise of the expected limit by each uncertainty, and by all

    @property
    def leading(self) -> SelectedSpectrum:
        """The spectrum with the most signal."""
        return max(self.spectra, key=lambda spectrum: spectrum.efficiency)

    @property
    def mass(self) -> float:
        """The generated mass, or else the median of the reconstructed one."""
        return self.settings.mass or self.leading.mass

    @property
    def efficiency(self) -> float:
        """The selected fraction of the signal."""
        return sum(spectrum.efficiency for spectrum in self.spectra)

    @property
    def check(self) -> Check:
        """The worst goodness of fit."""
        return max((spectrum.check for spectrum in self.spectra), key=lambda check: check.value)

    def build_workspace(self) -> Workspace:
        """Return the pyhf workspace of the selected spectra."""
        models = {spectrum.era or "spectrum": spectrum.model for spectrum in self.spectra}
        return build_joint_workspace(models, self.name)

    def summarise_limit(self, luminosity: float | None) -> dict[str, Any]:
        """Return the signal's entry in `limits.json`; without the observed limit if it is blind."""

        def list_limits(scale: float) -> dict[str, Any]:
            observed, inclusive = self.limit.observed, self.inclusive_expected
            return ({} if observed is None else {"observed": scale * observed}) | {
                "expected": scale * float(self.limit.expected[2]),
                "expected_band": (scale * self.limit.expected).tolist(),
                "inclusive_expected": inclusive and scale * inclusive,
            }

        return {
            **list_limits(1.0),
            "cross_section_fb": list_limits(1 / luminosity) if luminosity else None,
            **self.leading.summarise_selection(),
            "efficiency": self.efficiency,
            "eras": {entry.era: entry.summarise_selection() for entry in self.spectra if entry.era},
            "generated_mass": self.settings.mass,
            "daughter_masses": self.settings.daughter_masses,
            "theory_cross_section_fb": self.settings.cross_section,
            "uncertainty_effects": self.effects,
            "calculator": self.limit.calculator,
            "checks": [spectrum.check.summarise_check() for spectrum in self.spectra],
        }
