"""The results of a search in one spectrum."""

from dataclasses import dataclass
from typing import Any

from hepad.core.types import Interval
from hepad.stats.bumphunter import BumpHunt, summarise_bump
from hepad.stats.checks import Check
from hepad.stats.significance import Verdict


@dataclass(frozen=True)
class Exclusion:
    """Bins that are masked, or in which the fit has an artefact."""

    interval: Interval
    reason: str

    def __str__(self) -> str:
        return f"{self.interval.low:g} to {self.interval.high:g} ({self.reason})"


@dataclass(frozen=True)
class SpectrumTest:
    """One excess, with a global p-value for the whole spectrum and the checks of its background."""

    hunt: BumpHunt
    checks: tuple[Check, ...]
    mass: float | None  # of the fitted peak; None below 3 sigma global

    @property
    def verdict(self) -> Verdict:
        """The verdict of the global p-value, or "invalid" if a check failed."""
        return self.hunt.global_p.verdict if all(check.passed for check in self.checks) else "invalid"

    def summarise_excess(self) -> dict[str, Any]:
        """Return the verdict, its reason, the mass and the entries of `summarise_bump`."""
        return {
            "verdict": self.verdict,
            "reason": "; ".join(str(check) for check in self.checks if not check.passed) or None,
            "mass": self.mass,
            **summarise_bump(self.hunt, self.hunt.global_p),
        }


@dataclass(frozen=True)
class SpectrumSearch:
    """The leading test, then each further separate excess from 3 sigma; and the masks and artefacts."""

    tests: tuple[SpectrumTest, ...]
    exclusions: tuple[Exclusion, ...]

    @property
    def hunt(self) -> BumpHunt:
        """That of the leading test."""
        return self.tests[0].hunt

    @property
    def checks(self) -> tuple[Check, ...]:
        """Those of the leading test."""
        return self.tests[0].checks

    def summary(self) -> dict[str, Any]:
        """Return the content of the JSON file of `hepad bumphunt`."""
        return {
            **self.tests[0].summarise_excess(),
            "parameters": self.hunt.spectrum.model.parameter_count,
            "excesses": [test.summarise_excess() for test in self.tests if test.hunt.global_p.z >= 3],
            "checks": [check.summarise_check() for check in self.checks],
            "exclusions": [{"interval": list(e.interval), "reason": e.reason} for e in self.exclusions],
        }
