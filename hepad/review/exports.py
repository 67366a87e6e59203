"""The limits' spectra and likelihoods, for other tools: pyhf, ROOT and HEPData."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from hepad.core.files import write_atomically
from hepad.data.exports import BAND_NAMES, ExportTable, Histograms, list_values, write_root, write_submission
from hepad.review.limits import Limits
from hepad.stats.likelihood import fit_model

_MAX_NAME_LENGTH = 50  # HEPData allows a table's name 64 characters


def write_limit_exports(limits: Limits, histograms: Path, hepdata: Path, workspace_directory: Path) -> None:
    """Write the ROOT file `histograms`, the archive `hepdata`, and a pyhf workspace for each signal."""
    spectra = list(_list_spectra(limits))
    write_root(spectra, histograms)
    tables = [_make_limit_table(limits), *(spectrum.make_table() for spectrum in spectra)]
    write_submission(tables, limits.hunt.label, limits.hunt.collision_energy, hepdata)
    for entry in limits.signals:
        with write_atomically(workspace_directory / f"{entry.name}.json") as temporary_path:
            temporary_path.write_text(json.dumps(entry.build_workspace().content))


def _list_spectra(limits: Limits) -> Iterator[Histograms]:
    names = ["limits"]
    for number, entry in enumerate(limits.signals, 1):
        name = re.sub(r"[^\w.+-]", "_", entry.name, flags=re.ASCII)[:_MAX_NAME_LENGTH]
        names.append(f"{name}_{number}" if name in (*names, "submission") else name)
        background = entry.background
        counts = {
            "observed": background.observed * background.included,
            "expected": fit_model(background).background,
            "signal": entry.signal.counts,
        }
        for source, (down, up) in entry.signal.shapes.items():
            counts |= {f"signal_{source}_down": down, f"signal_{source}_up": up}
        description = (
            f"The {entry.channel} mass spectrum for the simulated signal {entry.name} ({entry.method}: "
            f"{entry.selection}). The signal is that of one event in the input."
        )
        yield Histograms(names[-1], description, entry.variable.unit, background.edges, counts)


def _make_limit_table(limits: Limits) -> ExportTable:
    unit, scale = ("fb", 1 / limits.luminosity) if limits.luminosity else ("events", 1)
    values = {"observed limit": [entry.limit.observed for entry in limits.signals]}
    for index, band in enumerate(BAND_NAMES):
        values[f"expected limit, {band}"] = [float(entry.limit.expected[index]) for entry in limits.signals]
    values["inclusive expected limit"] = [entry.inclusive_expected for entry in limits.signals]
    columns = {
        "median mass": list_values(entry.mass for entry in limits.signals),
        "efficiency": list_values(entry.efficiency for entry in limits.signals),
    }
    for name, column in values.items():
        columns[f"{name} [{unit}]"] = list_values(value and scale * value for value in column)
    description = "95% CLs limits on each simulated signal, before any selection."
    names = list_values(entry.name for entry in limits.signals)
    return ExportTable("limits", description, {"name": "Signal"}, names, columns)
