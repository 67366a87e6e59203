"""`hepad simulate`."""

from pathlib import Path

import click

from hepad.cli import options
from hepad.core.errors import InputError


@click.command()
@click.argument("processes", nargs=-1, required=True)
@options.output
@options.seed
@options.cores
def simulate(processes: tuple[str, ...], output: Path, seed: int, cores: int) -> None:
    """Simulate raw events in the LHC Olympics format, and write their masterkey beside them.

    Each of PROCESSES is KIND:EVENTS[:MASS[:DAUGHTERS[:PRONGS]]], with masses in GeV:

    \b
        qcd:20000
        xy:300:3823:732,378      xy:300:3500:500,100:3,3
        xy:300:3500:400,150:gluons,taus    (prongs: 2 to 6, gluons, taus, photons)
        kk_dijet:120:4200        kk_trijet:200:4200:2217
        quark_boson:300:3500:80  top_pair:300:3500      dark_shower:300:3500
        gluon_pair:300:3500      tau_pair:300:4500      photon_pair:300:3500
        card:300:FILE            (a Pythia command file)
    """
    from hepad.simulation.box import simulate_box
    from hepad.simulation.processes import Process

    if output.is_dir():
        raise InputError(f"{output}: the output is a directory; name an HDF5 file")
    parsed = [Process.parse(text) for text in processes]
    simulate_box(parsed, output, output.with_suffix(".masterkey"), seed, cores)
    click.echo(f"wrote {sum(process.events for process in parsed):,} simulated events to {output}")
