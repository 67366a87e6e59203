"""The limits' spectra and likelihoods, for other tools: pyhf, ROOT and HEPData."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from hepad.core.files import write_atomically
from hepad.data.exports import (
    BAND_NAMES,
    Axis,
    ExportTable,
    Histograms,
    Resource,
    list_values,
    make_mass_header,
    write_root,
    write_submission,
)
from hepad.review.exclusion import LimitSet
from hepad.review.limits import Limits
from hepad.stats.upper_limits.likelihood import fit_model


def write_limit_exports(limits: Limits, histograms: Path, hepdata: Path, workspace_directory: Path) -> None:
    """Write the ROOT file `histograms`, the archive `hepdata`, and a pyhf workspace for each signal."""
    spectra = list(_list_spectra(limits))
    write_root(spectra, histograms)
    resources = []
    for entry in limits.signals:
        content = json.dumps(entry.build_workspace().content)
        resources.append(Resource(f"workspace_{entry.name}", f"The pyhf workspace of {entry.name}", content))
        with write_atomically(workspace_directory / f"{entry.name}.json") as temporary_path:
            temporary_path.write_text(content)
    tables = [
        _make_limit_table(limits),
        _make_effect_table(limits),
        *_list_exclusion_tables(limits),
        *(spectrum.make_table() for spectrum in spectra),
    ]
    write_submission(tables, limits.hunt.label, limits.hunt.collision_energy, hepdata, resources)


def _list_spectra(limits: Limits) -> Iterator[Histograms]:
    for entry in limits.signals:
        for spectrum in entry.spectra:
            background, signal = spectrum.model
            counts = {
                "observed": background.observed * background.included,
                "expected": fit_model(background).background,
                "signal": signal.counts,
            }
            for source, (down, up) in signal.shapes.items():
                counts |= {f"signal_{source}_down": down, f"signal_{source}_up": up}
            description = (
                f"The {spectrum.channel} mass spectrum for the simulated signal {entry.name} "
                f"({spectrum.method}: {spectrum.selection}). The signal is that of one event in the input."
            )
            name = f"{entry.name}_{spectrum.era}" if spectrum.era else entry.name
            yield Histograms(name, description, spectrum.variable.unit, background.edges, counts)


def _list_mass_axes(limits: Limits) -> list[Axis]:
    """Return the masses that identify each signal."""
    signals = limits.signals
    header = make_mass_header(signals[0].leading.variable.unit)
    is_generated = all(entry.settings.mass for entry in signals)
    name = "Generated mass" if is_generated else "Median reconstructed mass"
    masses = (entry.mass if is_generated else entry.leading.mass for entry in signals)
    axes = [Axis(header | {"name": name}, list_values(masses))]
    if any(entry.settings.daughter_masses for entry in signals):
        pairs = [entry.settings.daughter_masses or (None, None) for entry in signals]
        for number, values in enumerate(zip(*pairs, strict=True), 1):
            axes.append(Axis(header | {"name": f"Mass of daughter {number}"}, list_values(values)))
    return axes


def _make_signal_table(
    limits: Limits, name: str, description: str, values: Mapping[str, Iterable[float]]
) -> ExportTable:
    """The names are no axis, on which HEPData would take one like `3500-500` for a malformed range."""
    columns = {"signal": list_values(entry.name for entry in limits.signals)}
    for title, column in values.items():
        columns[title] = list_values(None if np.isnan(value) else float(value) for value in column)
    return ExportTable(name, description, _list_mass_axes(limits), columns)


def _make_limit_table(limits: Limits) -> ExportTable:
    unit = "fb" if limits.luminosity else "events"
    points = LimitSet(limits.signals, limits.luminosity)
    values: dict[str, Iterable[float]] = {
        "median mass": (entry.leading.mass for entry in limits.signals),
        "efficiency": (entry.efficiency for entry in limits.signals),
        f"observed limit [{unit}]": points.observed,
    }
    for band, column in zip(BAND_NAMES, points.expected.T, strict=True):
        values[f"expected limit, {band} [{unit}]"] = column
    values[f"inclusive expected limit [{unit}]"] = points.inclusive
    if points.has_theory:
        values["theory cross section [fb]"] = points.theory
    description = "95% CLs limits on each simulated signal, before any selection."
    return _make_signal_table(limits, "limits", description, values)


def _make_effect_table(limits: Limits) -> ExportTable:
    values = {
        f"{name} [%]": [100 * entry.effects.get(name, 0) for entry in limits.signals]
        for name in limits.effect_names
    }
    description = "The rise of each simulated signal's expected limit by each systematic uncertainty."
    return _make_signal_table(limits, "uncertainties", description, values)


def _list_exclusion_tables(limits: Limits) -> Iterator[ExportTable]:
    header = make_mass_header(limits.signals[0].leading.variable.unit)
    for curve in limits.curves:
        rows = [(kind, ends) for kind, ranges in curve.find_excluded_ranges().items() for ends in ranges]
        if rows:
            axis = Axis(header, [{"low": low, "high": high} for _, (low, high) in rows])
            names = ", ".join(entry.name for entry in curve.signals)
            description = f"The masses that are excluded at 95% CL, from the simulated signals {names}."
            kinds = {"exclusion": list_values(kind for kind, _ in rows)}
            yield ExportTable("excluded_masses", description, [axis], kinds)
