"""The options of `hepad bumphunt`, and the search in one binned spectrum with them."""

from dataclasses import dataclass
from typing import Any

from hepad.core.types import Interval
from hepad.data.spectrum_file import SpectrumFile
from hepad.stats.result import SpectrumSearch
from hepad.stats.search import search_counts, search_spectrum
from hepad.stats.settings import BumpSettings
from hepad.stats.spectrum import known_background


@dataclass(frozen=True)
class SpectrumOptions:
    """See `hepad.bumphunt`."""

    bump: BumpSettings
    energy: float | None
    resolution: float | None
    masks: tuple[Interval, ...]
    seed: int

    def search_bins(self, spectrum: SpectrumFile, threads: int = 1) -> SpectrumSearch:
        """Search `spectrum` against its known background, or else a fitted one."""
        common: dict[str, Any] = {"masks": self.masks, "seed": self.seed, "threads": threads}
        if spectrum.expected is not None:
            known = known_background(spectrum.edges, spectrum.observed, spectrum.expected)
            return search_spectrum(known, self.bump, **common)
        return search_counts(
            spectrum.edges,
            spectrum.observed,
            self.bump,
            energy=self.energy,
            resolution=self.resolution,
            **common,
        )
