"""The files of each reviewed record. The Python API and the workflow's steps both write them here."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hepad.core.files import save_json
from hepad.report.document import write_pdf

if TYPE_CHECKING:  # each command imports only its own statistics
    from hepad.review.confirmation import Confirmation
    from hepad.review.limits import Limits
    from hepad.review.validation import Validation

# The first file of each command is its summary.
VALIDATION_FILES = ("validation.json", "validation.pdf")
CONFIRMATION_FILES = ("result.json", "bumphunt.pdf")
_LIMIT_FILES = ("limits.json", "limits.pdf", "limits.root", "limits_hepdata.zip")
_WORKSPACE_DIRECTORY = "limits_workspaces"


@dataclass(frozen=True)
class Destination:
    """A directory, and the prefix of each file name in it."""

    directory: Path
    prefix: str = ""

    def get_paths(self, names: Iterable[str]) -> list[Path]:
        """Return the path of each of the files `names`."""
        return [self.directory / f"{self.prefix}{name}" for name in names]


def list_limit_files(signal_names: Iterable[str]) -> list[str]:
    """Return the files that `write_limit_outputs` writes if each of `signal_names` has a limit."""
    return [*_LIMIT_FILES, *(f"{_WORKSPACE_DIRECTORY}/{name}.json" for name in signal_names)]


def write_limit_outputs(limits: Limits, destination: Destination) -> None:
    """Write the summary, the report and the exports of `limits`."""
    from hepad.report.limits import build_limits_report
    from hepad.review.exports import write_limit_exports

    summary, report, *exports = destination.get_paths([*_LIMIT_FILES, _WORKSPACE_DIRECTORY])
    write_pdf(build_limits_report(limits), report, limits.hunt.label)
    write_limit_exports(limits, *exports)
    save_json(limits.summary(), summary)


def write_validation_outputs(validation: Validation, destination: Destination) -> None:
    """Write the summary and the report of `validation`."""
    from hepad.report.validation import build_validation_report

    summary, report = destination.get_paths(VALIDATION_FILES)
    write_pdf(build_validation_report(validation), report, validation.hunt.label)
    save_json(validation.summary(), summary)


def write_confirmation_outputs(confirmation: Confirmation, destination: Destination) -> None:
    """Write the summary and the report of `confirmation`."""
    from hepad.report.confirmation import build_confirmation_report

    summary, report = destination.get_paths(CONFIRMATION_FILES)
    write_pdf(build_confirmation_report(confirmation), report, confirmation.label)
    save_json(confirmation.summary(), summary)
