"""`hepad features`, `hepad hunt` and `hepad unblind`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from hepad.cli import hunt_options, options
from hepad.report.text import format_coverage, format_excesses

files_argument = click.argument("files", nargs=-1, required=True, type=options.INPUT)
# The eras of a config may name the files instead.
hunt_files_argument = click.argument("files", nargs=-1, type=options.INPUT)


@click.command("features", cls=hunt_options.SectionedCommand)
@files_argument
@options.output
@hunt_options.mass
@hunt_options.objects
@hunt_options.features
@hunt_options.config
@hunt_options.add_jet_options
@options.threads
def write_features(output: Path, config: Path | None, threads: int, **values: Any) -> None:
    """Cluster jets, and write a Parquet row for each event that passes the trigger."""
    from hepad.config import parse_single_dataset
    from hepad.jets.extraction import extract_features
    from hepad.loading import make_source

    options.skip_numba_extensions()
    options.require_distinct_output(output, [config] if config else [])
    _, dataset = parse_single_dataset(config, select_given_options(values))
    event_count = extract_features(make_source(dataset.files, dataset), output, threads, dataset.simulated)
    click.echo(f"wrote {event_count:,} events to {output}")


@click.command("hunt", cls=hunt_options.SectionedCommand)
@hunt_files_argument
@options.output
@hunt_options.add_hunt_options
def hunt_files(output: Path, config: Path | None, cores: int, **values: Any) -> None:
    """Search FILES for a new particle. Writes bumphunt.pdf, result.json and events.parquet to a directory.

    Raw events and jet tables need only -o. For any other table, name its mass column with --mass.
    """
    _start_fork_server()
    from hepad.config import parse_single_dataset
    from hepad.runner.commands import hunt_in_directory

    options.skip_numba_extensions()
    hunt_in_directory(
        *parse_single_dataset(config, select_given_options(values)), output, cores, _print_progress
    )
    summary = json.loads((output / "result.json").read_text())
    for note in (*summary["notes"], *map(" ".join, summary["excluded_features"].items())):
        click.echo(f"note: {note}", err=True)
    for method, reasons in summary["left_out"].items():
        if method not in summary["methods"]:
            click.echo(f"note: {method} is left out: {next(iter(reasons.values()))}", err=True)
    for exclusion in summary["exclusions"]:
        click.echo("note: from {interval[0]:g} to {interval[1]:g}: {reason}".format_map(exclusion), err=True)
    for line in format_coverage(summary):
        click.echo(line, err=True)
    click.echo("\n".join(format_excesses(summary)))


@click.command("unblind")
@click.argument("directory", type=options.PATH)
@click.option(
    "--masterkey", type=options.PATH, help="Each event's true class. Without it, only the blind part."
)
@click.option("--labels", is_flag=True, help="Take the labels in the input for the masterkey.")
@options.cores
def unblind_hunt(directory: Path, masterkey: Path | None, labels: bool, cores: int) -> None:
    """Freeze the answers of the hunt in DIRECTORY, then compare with the truth. Writes unblinding.pdf."""
    _start_fork_server()
    from hepad.runner.commands import unblind_directory
    from hepad.stats.estimates import Estimate, format_estimate

    unblind_directory(directory, masterkey, labels, cores, _print_progress)
    summary = json.loads((directory / "unblinding.json").read_text())
    if changes := summary["changed_after_opening"]:
        click.echo(f"NOT BLIND: the {' and '.join(changes)} changed after the key was first read", err=True)
    for note in summary["notes"]:
        click.echo(f"note: {note}", err=True)
    for name, answer in summary["answer"].items():
        text = "none" if answer["value"] is None else format_estimate(Estimate(**answer), "+-", grouping="")
        click.echo(f"{name}: {text}")


def select_given_options(values: dict[str, Any]) -> dict[str, Any]:
    """Return those of the options' `values` that were given."""
    return {key: value for key, value in values.items() if value not in (None, ())}


def _start_fork_server() -> None:
    """Start the server for the current command. Its imports then run in parallel with the command's own."""
    from hepad.runner.fork_server import provide_fork_server

    click.get_current_context().with_resource(provide_fork_server())


def _print_progress(message: str) -> None:
    if sys.stderr.isatty():
        click.echo(message, err=True)
