"""The blind results, for other tools: ROOT, pyhf and HEPData."""

import json
from collections.abc import Iterator
from pathlib import Path

from hepad.core.files import write_atomically
from hepad.data.exports import (
    BAND_NAMES,
    Axis,
    ExportTable,
    Histograms,
    list_values,
    make_mass_header,
    write_root,
    write_submission,
)
from hepad.stats.upper_limits.bump_workspace import build_bump_workspace
from hepad.unblinding.record import BlindResult


def write_histograms(blind: BlindResult, path: Path) -> None:
    """Write each method's leading spectrum in each channel, and the peak's fit, to the ROOT file `path`."""
    write_root(_list_spectra(blind), path)


def write_workspace(blind: BlindResult, path: Path) -> None:
    """Write the pyhf workspace of the leading selection's spectrum, with the signal of its test."""
    finding = blind.hunt.finding
    hunt, name = finding.test.hunt, f"{finding.method}, {finding.channel}, {finding.test.selection}"
    content = build_bump_workspace(hunt, name).content
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content))


def write_hepdata(blind: BlindResult, path: Path) -> None:
    """Write the spectra, and the limits or the answers, to the HEPData archive `path`."""
    write_submission(_list_tables(blind), blind.hunt.label, blind.hunt.collision_energy, path)


def _list_spectra(blind: BlindResult) -> Iterator[Histograms]:
    unit = blind.hunt.finding.variable.unit
    for result in blind.hunt.completed_results:
        for channel in result.channels:
            hunt = channel.best.hunt
            counts = {"observed": hunt.spectrum.observed, "expected": hunt.spectrum.expected}
            counts |= {"sideband_fit": hunt.background.expected} if hunt.background else {}
            description = f"The {channel.channel} mass spectrum of {result.method}: {channel.best.selection}."
            yield Histograms(
                f"{result.method}_{channel.channel}", description, unit, hunt.spectrum.edges, counts
            )
    if (measurement := blind.findings.measurement) and measurement.projections:
        fit = measurement.projections[0]
        counts = {"observed": fit.observed, "background": fit.background, "signal": fit.signal}
        yield Histograms(
            "fit", "The signal-plus-background fit, projected on the mass.", unit, fit.edges, counts
        )


def _list_tables(blind: BlindResult) -> Iterator[ExportTable]:
    yield from (spectrum.make_table() for spectrum in _list_spectra(blind))
    unit, scale = ("fb", 1 / blind.events_per_fb) if blind.events_per_fb else ("events", 1)
    for entry in blind.findings.limits:
        if limits := entry.limits:
            columns = {f"observed limit [{unit}]": list_values(limit.observed * scale for limit in limits)}
            for index, band in enumerate(BAND_NAMES):
                values = (float(limit.expected[index]) * scale for limit in limits)
                columns[f"expected limit, {band} [{unit}]"] = list_values(values)
            description = (
                f"95% CLs limits on a Gaussian {entry.channel} peak of {entry.resolution:.1%} width."
            )
            header = make_mass_header(blind.hunt.finding.variable.unit)
            masses = list_values(limit.mass for limit in limits)
            yield ExportTable(f"limits_{entry.channel}", description, [Axis(header, masses)], columns)
    if measurement := blind.findings.measurement:
        results = [
            {"value": value, "errors": [{"symerror": error}]} for value, error in measurement.answer.values()
        ]
        description = "The masses in GeV, and the signal events before any selection."
        names = list_values(measurement.answer)
        yield ExportTable("answers", description, [Axis({"name": "Quantity"}, names)], {"Result": results})
