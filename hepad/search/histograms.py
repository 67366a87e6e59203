"""One search in many histograms, with a p-value that is corrected for all of them."""

from collections.abc import Mapping

from joblib import Parallel, delayed
from tqdm.auto import tqdm

from hepad.analysis.variable import Variable
from hepad.core.errors import InputError
from hepad.data.spectrum_file import SpectrumFile
from hepad.search.findings import combine_results
from hepad.search.hunt import Hunt, read_versions
from hepad.search.results import ChannelResult, MethodResult, SelectionResult
from hepad.search.spectrum_options import SpectrumOptions
from hepad.stats.result import SpectrumSearch

_MIN_SPECTRA_PER_PROCESS = 10  # fewer take less time than a process takes to start


def search_histograms(
    spectra: Mapping[str, SpectrumFile | InputError],
    options: SpectrumOptions,
    process_count: int,
    source: str = "",
) -> Hunt:
    """Return the record of a search in each of `spectra`, which were read from `source`.

    An entry that is an error, or cannot be searched, is left out with the reason. Histograms do not show
    which events they share, so each is a separate quantity, and none are combined.
    """
    process_count = max(1, min(process_count, len(spectra) // _MIN_SPECTRA_PER_PROCESS))
    jobs = (delayed(_search_histogram)(spectrum, options) for spectrum in spectra.values())
    outcomes = Parallel(process_count, return_as="generator")(jobs)
    progress = tqdm(outcomes, total=len(spectra), unit=" spectra", leave=False, disable=None)
    channels = []
    left_out = {}
    for name, outcome in zip(spectra, progress, strict=True):
        if isinstance(outcome, str):
            left_out[name] = outcome
        else:
            variable = Variable(name, resolution=options.resolution, masks=options.masks, quantity=name)
            channels.append(
                ChannelResult(name, (SelectionResult.from_search("no cut", outcome),), variable=variable)
            )
    if not channels:
        name, reason = next(iter(left_out.items()))
        raise InputError(f"none of the {len(spectra)} histograms can be searched; {name}: {reason}")
    results = (MethodResult("inclusive", tuple(channels), left_out, (1.0,) * len(channels)),)
    search_settings = {"collision_energy": options.energy, "bump": options.bump.model_dump(mode="json")}
    return Hunt(
        title=source or "histograms",
        simulated=False,
        files=[source] if source else [],
        cut_flow={},
        settings={"seed": options.seed, "resolution": options.resolution, "search": search_settings},
        versions=read_versions(),
        results=results,
        findings=combine_results(results),
    )


def _search_histogram(spectrum: SpectrumFile | InputError, options: SpectrumOptions) -> SpectrumSearch | str:
    """Return the search in `spectrum`, or the reason that there is none."""
    if isinstance(spectrum, InputError):
        return str(spectrum)
    try:
        return options.search_bins(spectrum)
    except InputError as error:
        return str(error)
