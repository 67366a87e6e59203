"""Histograms and tables as files for other tools: ROOT, and a HEPData submission."""

import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import uproot
import yaml

from hepad.core.files import write_atomically
from hepad.core.types import Array

BAND_NAMES = ("-2 s.d.", "-1 s.d.", "median", "+1 s.d.", "+2 s.d.")  # of an expected limit
_MAX_NAME_LENGTH = 56  # HEPData allows 64 characters, which must also hold a number and an extension


class Axis(NamedTuple):
    """An independent variable of a HEPData table."""

    header: dict[str, str]
    values: Sequence[dict[str, Any]]


class Resource(NamedTuple):
    """A pyhf workspace that accompanies a HEPData submission."""

    name: str
    description: str
    content: str  # JSON


class ExportTable(NamedTuple):
    """One table of a HEPData submission."""

    name: str
    description: str
    axes: Sequence[Axis]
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
        return ExportTable(self.name, self.description, [Axis(make_mass_header(self.unit), bins)], columns)


def make_mass_header(unit: str) -> dict[str, str]:
    """Return the HEPData header of a mass in `unit`, which may be empty."""
    return {"name": "Mass"} | ({"units": unit} if unit else {})


def list_values(values: Iterable[float | str | None]) -> list[dict[str, Any]]:
    """Return `values` as the cells of a HEPData column; None is a missing value."""
    return [{"value": "-" if value is None else value} for value in values]


def make_unique_name(name: str, used_names: set[str]) -> str:
    """Return `name` as a short, portable one that is not in `used_names` in any case, and add it to those."""
    stem = re.sub(r"[^\w.+-]", "_", name, flags=re.ASCII)[:_MAX_NAME_LENGTH]
    candidates = chain([stem], (f"{stem}_{number}" for number in count(2)))
    unique = next(candidate for candidate in candidates if candidate.lower() not in used_names)
    used_names.add(unique.lower())
    return unique


def write_root(spectra: Iterable[Histograms], path: Path) -> None:
    """Write a directory of histograms for each of `spectra` to the ROOT file `path`."""
    used_names: set[str] = set()
    # Given a name, uproot would take parts of it for a protocol.
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w+b") as stream,
        uproot.recreate(stream) as file,
    ):
        for spectrum in spectra:
            directory = make_unique_name(spectrum.name, used_names)
            for name, values in spectrum.counts.items():
                file[f"{directory}/{name}"] = values.astype(float), spectrum.edges


def write_submission(
    tables: Iterable[ExportTable],
    label: str,
    energy: float | None,
    path: Path,
    resources: Iterable[Resource] = (),
) -> None:
    """Write `tables` to the HEPData archive `path`. `label` names the data, and `energy` is in GeV."""
    attachments: list[dict[str, str]] = []
    comment = f"A model-agnostic search by hepad. {label}."
    index: list[dict[str, Any]] = [{"comment": comment, "additional_resources": attachments}]
    used_names = {"submission"}
    keywords = [{"name": "cmenergies", "values": [energy]}] if energy else []
    with (
        write_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for resource in resources:
            location = f"{make_unique_name(resource.name, used_names)}.json"
            attachments.append(
                {"location": location, "description": resource.description, "type": "HistFactory"}
            )
            archive.writestr(location, resource.content)
        for table_name, description, axes, columns in tables:
            name = make_unique_name(table_name, used_names)
            entry = {"name": name, "description": description, "data_file": f"{name}.yaml"}
            index.append(entry | {"keywords": keywords})
            content = {
                "independent_variables": [
                    {"header": header, "values": list(values)} for header, values in axes
                ],
                "dependent_variables": [
                    {"header": {"name": title}, "values": list(values)} for title, values in columns.items()
                ],
            }
            archive.writestr(f"{name}.yaml", yaml.safe_dump(content))
        archive.writestr("submission.yaml", yaml.safe_dump_all(index))
