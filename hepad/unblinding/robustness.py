"""The leading method, run again with other seeds, bins and cuts, and on each half of the events."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from hepad.core.types import Interval
from hepad.stats.significance import PValue, Verdict

if TYPE_CHECKING:  # the workflow reads VARIATIONS, and must start quickly
    from hepad.analysis.dataset import Dataset
    from hepad.analysis.definitions import Analysis
    from hepad.analysis.variable import Variable
    from hepad.search.settings import HuntSettings

VARIATIONS = {
    "seed_1": "seed + 1",
    "seed_2": "seed + 2",
    "bins_and_cuts": "wider bins, other percentiles",
    "first_half": "the first half of the events",
    "second_half": "the second half of the events",
}
_BIN_SCALE, _PERCENTILES = 1.4, (95, 99.5)


@dataclass(frozen=True)
class Rerun:
    """The leading test of one method under one variation."""

    variation: str
    method: str
    verdict: Verdict | None = None  # None if the method cannot run
    global_p: PValue | None = None  # of this method alone
    local_p: PValue | None = None
    window: Interval | None = None
    reason: str | None = None  # why the method cannot run, or is invalid


def rerun_method(
    variation: str, method: str, dataset: Dataset, analysis: Analysis, settings: HuntSettings
) -> Rerun:
    """Return the result of the hunt's `method` under `variation`, which is a key of `VARIATIONS`."""
    from hepad.search.execution import run_method
    from hepad.search.methods import resolve_methods
    from hepad.search.verdict import combine_channels

    if variation == "bins_and_cuts":
        update = {"bin_width": _BIN_SCALE * settings.search.bin_width, "percentiles": _PERCENTILES}
        settings = settings.model_copy(update={"search": settings.search.model_copy(update=update)})
        analysis = analysis.map_variables(_scale_resolution)
    elif variation.endswith("half"):
        middle = len(dataset) // 2
        dataset = dataset.take(slice(middle) if variation == "first_half" else slice(middle, None))
    else:
        settings = settings.model_copy(update={"seed": settings.seed + int(variation.removeprefix("seed_"))})
    methods = resolve_methods(settings.methods, analysis.score_columns)
    result = run_method(methods[method], dataset, analysis, settings)
    if not result.channels:
        return Rerun(VARIATIONS[variation], method, reason=next(iter(result.left_out.values())))
    finding = combine_channels(result)
    bump = finding.test.hunt.bump
    reason = finding.summary()["reason"]
    return Rerun(
        VARIATIONS[variation], method, finding.verdict, finding.global_p, bump.local, bump.window, reason
    )


def _scale_resolution(variable: Variable) -> Variable:
    """Return `variable` with wider bins, if its resolution sets their width."""
    return replace(variable, resolution=variable.resolution and _BIN_SCALE * variable.resolution)
