"""`hepad bumphunt`."""

from pathlib import Path
from typing import Any

import click

from hepad.cli import options
from hepad.core.errors import InputError
from hepad.report.text import format_coverage, format_excesses


@click.command()
@click.argument("spectrum")
@options.output
@click.option("--width-min", type=options.COUNT, help="The narrowest window, in bins (2).")
@click.option("--width-max", type=options.COUNT, help="The widest window (half the spectrum, up to 50).")
@click.option("--width-step", type=options.COUNT, help="The step between widths (1).")
@click.option("--scan-step", help="The step between positions: a number of bins (1), half or full.")
@click.option("--mode", type=click.Choice(["excess", "deficit"]), help="What to look for (an excess).")
@click.option("--sidebands", is_flag=True, help="Scale `expected` to the data outside each window.")
@click.option("--sideband-width", type=options.COUNT, help="Bins at each end that no window may enter.")
@click.option("--toys", type=options.COUNT, help="Use this many plain toys, not whatever gives 2% on p.")
@click.option("--energy", type=float, help="The collision energy, for fitting a background (13000).")
@click.option("--resolution", type=float, help="Sigma over mass, which sets the narrowest window.")
@click.option(
    "--mask",
    type=(float, float),
    multiple=True,
    metavar="LOW HIGH",
    help="Leave out an interval; repeatable.",
)
@click.option("--rebin", type=options.COUNT, default=1, help="Merge this many adjacent bins (1).")
@click.option("--report", type=options.PATH, help="Write a PDF of the search in FILE.root:GLOB here.")
@options.seed
@options.threads
def bumphunt(
    spectrum: str, output: Path, rebin: int, report: Path | None, threads: int, **values: Any
) -> None:
    """Find the most significant bump in a spectrum.

    SPECTRUM is a CSV file with the columns low, high, observed and, optionally, expected; or ROOT histograms,
    as FILE.root:DATA or FILE.root:DATA,BACKGROUND. Without a background, a smooth one is fitted.

    'FILE.root:GLOB' searches every histogram that matches, with one p-value that is corrected for all.
    """
    from hepad import spectrum_api
    from hepad.core.files import save_json
    from hepad.data.spectra import parse_source, read_spectrum

    options.skip_numba_extensions()
    # A ROOT source has the histograms' names after the path, which may itself contain a colon.
    paths = [Path(spectrum[:end]) for end, character in enumerate(spectrum + ":") if character == ":"]
    options.require_distinct_output(output, paths)
    arguments = {key: value for key, value in values.items() if value is not None}
    path, names = parse_source(spectrum)
    if path.suffix.lower() == ".root" and any(set(name) & set("*?[") for name in names):
        if len(names) > 1:
            raise InputError(f"{spectrum}: a glob takes no background; give mappings to hepad.bumphunt")
        if report:
            options.require_distinct_output(report, paths)
            options.require_writable_output(report)
        _search_histograms(path, names[0], output, report, rebin, threads, arguments)
        return
    if report:
        raise InputError("--report needs a glob of histograms, as in 'FILE.root:*'")
    table = read_spectrum(spectrum, rebin)
    try:
        search = spectrum_api.parse_options(**arguments).search_bins(table, threads)
    except InputError as error:
        raise InputError(f"{spectrum}: {error}") from None
    result = search.summary()
    for entry in (result, *result["excesses"]):
        entry["variable"] = table.name or "mass"
    save_json(result, output)
    click.echo("\n".join(format_excesses(result)))
    if search.hunt.goodness:
        click.echo(f"background: {result['background']}; {search.hunt.goodness}")
    for exclusion in search.exclusions:
        click.echo(f"{'left out' if exclusion.reason == 'masked' else 'artefact'}: {exclusion}")


def _search_histograms(
    path: Path,
    glob: str,
    output: Path,
    report: Path | None,
    rebin: int,
    threads: int,
    arguments: dict[str, Any],
) -> None:
    from hepad import api, spectrum_api
    from hepad.core.files import save_json
    from hepad.data.histograms import read_matching_histograms
    from hepad.search.histograms import search_histograms

    options.require_writable_output(output)
    spectrum_options = spectrum_api.parse_options(**arguments)
    spectra = read_matching_histograms(path, glob, rebin)
    hunt = search_histograms(spectra, spectrum_options, threads, f"{path}:{glob}")
    summary = hunt.summary()
    save_json(summary, output)
    if report:
        api.write_report(hunt, report)
    for line in format_coverage(summary):
        click.echo(line, err=True)
    click.echo("\n".join(format_excesses(summary)))
