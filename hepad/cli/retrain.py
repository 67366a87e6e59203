"""`hepad retrain`: regenerates the files that hepad ships from its simulation."""

from pathlib import Path

import click

from hepad.cli import options


@click.group()
def retrain() -> None:
    """Regenerate the files that hepad derives from simulation."""


@retrain.command("network")
@options.output
@options.seed
@options.cores
@click.option(
    "--blocks", type=click.IntRange(1), default=2600, help="Simulated processes, of about 500 jets."
)
@click.option("--epochs", type=click.IntRange(1), default=16)
@click.option(
    "--without", multiple=True, metavar="KIND", help="A kind of jet to leave out, such as 'two taus'."
)
def retrain_network(
    output: Path, seed: int, cores: int, blocks: int, epochs: int, without: tuple[str, ...]
) -> None:
    """Write the jet network, hepad/jets/network.safetensors. It trains on a GPU if there is one."""
    from hepad.multijet.network_training import TrainingSettings, save_weights, train_network
    from hepad.simulation.training_sample import simulate_training_jets

    options.require_writable_output(output)
    jets = simulate_training_jets(blocks, seed, cores, without)
    save_weights(train_network(jets, TrainingSettings(epochs=epochs), seed), output)


@retrain.command("taggers")
@options.output
@options.seed
def retrain_taggers(output: Path, seed: int) -> None:
    """Write the scan's taggers, hepad/multijet/taggers.safetensors."""
    from hepad.multijet.taggers import train_taggers
    from hepad.simulation.labelled_jets import simulate_labelled_events

    options.require_writable_output(output)
    train_taggers(simulate_labelled_events(seed), output, seed)


@retrain.command("response")
@click.argument("background", type=options.PATH)
@options.output
@options.seed
def retrain_response(background: Path, output: Path, seed: int) -> None:
    """Write hepad/multijet/response.csv. BACKGROUND holds 250,000 simulated raw QCD events."""
    from hepad.api import features
    from hepad.core.files import write_atomically
    from hepad.studies.response import measure_response, simulate_signals

    options.require_writable_output(output)
    table = measure_response(features(background), simulate_signals(seed))
    with write_atomically(output) as temporary_path:
        table.to_csv(temporary_path, index=False, float_format="%.5g")
