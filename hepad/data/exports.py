"""Histograms and tables as files for other tools: ROOT, and a HEPData submission."""

import zipfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import uproot
import yaml

from hepad.core.files import write_atomically
from hepad.core.types import Array

BAND_NAMES = ("-2 s.d.", "-1 s.d.", "median", "+1 s.d.", "+2 s.d.")  # of an expected limit


class ExportTable(NamedTuple):
    """One table of a HEPData submission, with a row for each entry of `rows`."""

    name: str
    description: str
    header: dict[str, str]  # of the independent variable
    rows: Sequence[dict[str, Any]]
    columns: Mapping[str, Sequence[dict[str, Any]]]


class Histograms(NamedTuple):
    """Event counts by name, in the same mass bins."""

    name: str
    description: str
    unit: str  # of the mass; empty if it is unknown
    edges: Array
    counts: dict[str, Array]

    def make_table(self) -> ExportTable:
        """Return the counts as a HEPData table."""
        bins = [{"low": low, "high": high} for low, high in pairwise(self.edges.tolist())]
        columns = {f"{name} events": list_values(values.tolist()) for name, values in self.counts.items()}
        return ExportTable(self.name, self.description, make_mass_header(self.unit), bins, columns)


def make_mass_header(unit: str) -> dict[str, str]:
    """Return the HEPData header of a mass in `unit`, which may be empty."""
    return {"name": "Mass"} | ({"units": unit} if unit else {})


def list_values(values: Iterable[float | str | None]) -> list[dict[str, Any]]:
    """Return `values` as the cells of a HEPData column; None is a missing value."""
    return [{"value": "-" if value is None else value} for value in values]


def write_root(spectra: Iterable[Histograms], path: Path) -> None:
    """Write a directory of histograms for each of `spectra` to the ROOT file `path`."""
    # Given a name, uproot would take parts of it for a protocol.
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w+b") as stream,
        uproot.recreate(stream) as file,
    ):
        for spectrum in spectra:
            for name, values in spectrum.counts.items():
                file[f"{spectrum.name}/{name}"] = values.astype(float), spectrum.edges


def write_submission(tables: Iterable[ExportTable], label: str, energy: float | None, path: Path) -> None:
    """Write `tables` to the HEPData archive `path`. `label` names the data, and `energy` is in GeV."""
    index: list[dict[str, Any]] = [{"comment": f"A model-agnostic search by hepad. {label}."}]
    keywords = [{"name": "cmenergies", "values": [energy]}] if energy else []
    with (
        write_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, description, header, rows, columns in tables:
            entry = {"name": name, "description": description, "data_file": f"{name}.yaml"}
            index.append(entry | {"keywords": keywords})
            content = {
                "independent_variables": [{"header": header, "values": list(rows)}],
                "dependent_variables": [
                    {"header": {"name": title}, "values": list(values)} for title, values in columns.items()
                ],
            }
            archive.writestr(f"{name}.yaml", yaml.safe_dump(content))
        archive.writestr("submission.yaml", yaml.safe_dump_all(index))
