"""`hepad features`, `hepad hunt` and `hepad unblind`."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hepad.cli import options
from hepad.report.text import format_coverage, format_excesses

files_argument = click.argument("files", nargs=-1, required=True, type=options.INPUT)
hunt_files_argument = click.argument(
    "files", nargs=-1, type=options.INPUT
)  # the eras of a config may have them
_config = click.option(
    "--config", type=options.PATH, help="A YAML file: the config's hunt settings, and those of one data set."
)
_trigger = click.option("--trigger-pt", type=float, help="An event needs a jet above this pT, in GeV (1200).")
_radius = click.option("--radius", type=float, help="The anti-kT radius (1.0), or that of a jet table.")
_groomed_mass = click.option(
    "--groomed-mass", metavar="FEATURE", help="The groomed mass of a jet table, such as msoftdrop."
)
_embedding = click.option(
    "--embedding/--no-embedding", default=None, help="Whether to compute each jet's embedding (yes)."
)
_mass = click.option(
    "--mass",
    multiple=True,
    metavar="[NAME=]EXPRESSION",
    help="Search this column of any table, or arithmetic on columns, not the jets' mass; may repeat.",
)
_objects = click.option(
    "--objects",
    is_flag=True,
    default=None,
    help="Search the masses of the leptons, photons, jets and missing momentum in the input.",
)
_features = click.option(
    "--feature",
    "features",
    multiple=True,
    metavar="COLUMN",
    help="A column or glob to select on; may repeat.",
)
_HUNT_OPTIONS = (
    _mass,
    _objects,
    _features,
    click.option("--select", metavar="EXPRESSION", help='Keep the events that pass, as in "Q1 != Q2".'),
    click.option(
        "--era", metavar="COLUMN", help="Fit a background for each value of this column, such as a year."
    ),
    click.option("--resolution", type=float, help="Sigma over mass of a narrow peak; it sets the bin width."),
    click.option(
        "--score",
        "scores",
        multiple=True,
        metavar="COLUMN",
        help="Add a method that cuts on this; may repeat.",
    ),
    click.option(
        "--mask",
        "masks",
        nargs=2,
        multiple=True,
        type=float,
        metavar="LOW HIGH",
        help="Leave these masses out.",
    ),
    click.option(
        "--method", "methods", multiple=True, help="Run this method rather than the default ones; may repeat."
    ),
    click.option(
        "--reference", multiple=True, type=options.INPUT, help="A background sample to compare with."
    ),
    click.option(
        "--frozen", type=options.PATH, help="Apply the models in this directory (DIR/models of another hunt)."
    ),
    click.option("--range", nargs=2, type=float, help="The masses to search; else found from the data."),
    click.option(
        "--simulated", is_flag=True, default=None, help="Say on every page that the events are simulated."
    ),
    click.option("--seed", type=int, help="Seeds everything random (0)."),
    _config,
    _trigger,
    _radius,
    _groomed_mass,
    _embedding,
    options.cores,
)


def add_hunt_options[Command: Callable[..., None]](command: Command) -> Command:
    """Return `command` with the options that define a hunt."""
    for option in reversed(_HUNT_OPTIONS):
        command = option(command)
    return command


@click.command("features")
@files_argument
@options.output
@_mass
@_objects
@_features
@_config
@_trigger
@_radius
@_groomed_mass
@_embedding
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


@click.command("hunt")
@hunt_files_argument
@options.output
@add_hunt_options
def hunt_files(output: Path, config: Path | None, cores: int, **values: Any) -> None:
    """Hunt for a resonance in raw events or a table. Writes bumphunt.pdf, result.json and events.parquet."""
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
