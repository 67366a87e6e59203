"""`hepad validate`, `hepad limits` and `hepad confirm`."""

from pathlib import Path
from typing import Any

import click

from hepad.cli import options
from hepad.cli.analysis import files_argument, hunt_files_argument, select_given_options
from hepad.cli.hunt_options import SectionedCommand, add_hunt_options
from hepad.report.text import format_verdict

_directory = click.argument("directory", type=options.PATH)
_signals = click.option(
    "--signal", "signals", multiple=True, type=options.INPUT, help="A simulated signal sample; may repeat."
)
_luminosity = click.option("--luminosity", type=float, help="In 1/fb, for limits on cross sections.")


@click.command("validate", cls=SectionedCommand)
@hunt_files_argument
@options.output
@_signals
@_luminosity
@add_hunt_options
def validate_files(output: Path, config: Path | None, cores: int, **values: Any) -> None:
    """Check a hunt, and give its expected sensitivity, without showing any excess. Writes validation.pdf."""
    from hepad.config import merge_settings
    from hepad.review_api import validate

    options.skip_numba_extensions()
    settings = merge_settings(config, select_given_options(values))
    record = validate(settings.pop("files", None), output=output, threads=cores, **settings)
    for name, check in record.failures:
        click.echo(f"{name}: {check}")
    click.echo(f"{len(record.all_checks) - len(record.failures)} of {len(record.all_checks)} checks pass")
    _print_limits(record.summary())


@click.command("limits")
@_directory
@click.argument("further_signals", nargs=-1, type=options.INPUT, metavar="[FILE]...")
@_signals
@_luminosity
@click.option(
    "--config",
    type=options.PATH,
    help="A YAML file with `signals`, `uncertainties`, luminosities or `input`.",
)
@options.cores
def set_limits(
    directory: Path, further_signals: tuple[str, ...], config: Path | None, cores: int, **values: Any
) -> None:
    """Set limits on each signal FILE in the data of the hunt in DIRECTORY. Writes limits.pdf and limits.json.

    --signal takes one or several files.
    """
    from hepad.config import merge_settings, parse_single_dataset
    from hepad.review_api import LIMIT_KEYS, limits

    options.skip_numba_extensions()
    values = merge_settings(
        config, select_given_options(values | {"signals": (*values["signals"], *further_signals)})
    )
    signals = parse_single_dataset(None, values)[1].signals
    settings = {key: values[key] for key in LIMIT_KEYS if key in values}
    _print_limits(limits(directory, signals or None, output=directory, threads=cores, **settings).summary())


@click.command("confirm")
@_directory
@files_argument
@options.output
@options.cores
def confirm_excess(directory: Path, files: tuple[str, ...], output: Path, cores: int) -> None:
    """Test the leading selection and window of the hunt in DIRECTORY once, on the independent FILES."""
    from hepad.review_api import confirm

    options.skip_numba_extensions()
    summary = confirm(directory, files, output=output, threads=cores).summary()
    for note in summary["notes"]:
        click.echo(f"note: {note}", err=True)
    click.echo(format_verdict(summary))


def _print_limits(summary: dict[str, Any]) -> None:
    for name, entry in summary["signals"].items():
        values = (
            f"{key.replace('_', ' ')} {entry[key]:.1f}"
            for key in ("observed", "expected", "inclusive_expected")
            if entry.get(key)
        )
        failure = (
            "" if all(check["passed"] for check in entry["checks"]) else "; not reliable: the fit is poor"
        )
        click.echo(f"{name}: 95% CLs limits in events: {', '.join(values)}{failure}")
    for exclusion in summary.get("exclusions", ()):
        ranges = " and ".join(f"{low:.4g} to {high:.4g}" for low, high in exclusion["observed"])
        click.echo(
            f"{exclusion['model'] or ', '.join(exclusion['signals'])}: excluded masses: {ranges or 'none'}"
        )
    for name, reason in summary["left_out"].items():
        click.echo(f"{name}: no limit: {reason}")
