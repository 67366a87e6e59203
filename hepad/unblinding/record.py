"""The record of the results and checksums that are frozen before a masterkey is read."""

from dataclasses import dataclass
from typing import Any

from hepad.core.files import to_dict
from hepad.measurement.record import Display
from hepad.search.hunt import Hunt
from hepad.unblinding.answers import BlindMeasurements
from hepad.unblinding.checksums import AnalysisChecksums

_ANSWER_NAMES = ("mass", "heavy_jet_mass", "light_jet_mass", "signal_events")
_FURTHER_ANSWER_NAMES = {
    "trijet": ("intermediate_mass",),
    "four_jets": ("intermediate_mass", "light_intermediate_mass"),
    "three_bosons": ("middle_jet_mass", "intermediate_mass"),
}


@dataclass(frozen=True)
class BlindResult:
    """The stored blind part of an unblinding. The field names are JSON keys."""

    hunt: Hunt
    findings: BlindMeasurements
    displays: tuple[Display, ...]
    seal: AnalysisChecksums
    events_per_fb: float | None  # luminosity times efficiency

    @property
    def answer(self) -> dict[str, dict[str, float | None]]:
        """The value and error of each answer, which are None for one that was not measured."""
        measured = self.findings.measurement.answer if self.findings.measurement else {}
        names = list(_ANSWER_NAMES)
        for channel, further_names in _FURTHER_ANSWER_NAMES.items():
            if self.hunt.finding.channel.startswith(channel):  # an era's name may follow
                names += further_names
        nulls = {name: dict.fromkeys(("value", "error")) for name in names}
        return nulls | {name: estimate._asdict() for name, estimate in measured.items()}

    def summarise_findings(self) -> dict[str, Any]:
        """Return the keys of `unblinding.json` that do not depend on the truth."""
        measurement = self.findings.measurement
        records = self.findings.limits
        summary = self.hunt.summary()
        return summary | {
            "answer": self.answer,
            "fitted_events": measurement.fitted._asdict() if measurement else None,
            "is_calibrated": measurement.is_calibrated if measurement else None,
            "prongs": measurement.prongs if measurement else (),
            "limits": {entry.channel: list(map(to_dict, entry.limits)) for entry in records if entry.limits},
            "limit_resolution": records[0].resolution if records else None,
            "events_per_fb": self.events_per_fb,
            "notes": [*summary["notes"], *self.findings.notes],
            "hashes": self.seal.by_part,
        }
