"""An overview of a scan's tests: their number, the runners-up, and the local p-values."""

from collections.abc import Sequence

import numpy as np

from hepad.analysis.scan_model import Hypothesis
from hepad.core.types import Array, Interval
from hepad.search.binning import BinnedEvents
from hepad.search.results import RunnerUp, ScanSurvey
from hepad.stats.bumphunter import Tomography
from hepad.stats.rankings import Selections
from hepad.stats.selection_scan import tabulate_local_log_p
from hepad.stats.significance import PValue

_RUNNER_UP_COUNT = 5
_CANDIDATE_COUNT = 3000
_MAX_SHARED_FRACTION = 0.3  # of the events in the smaller of two tests


def survey_scan(binned: BinnedEvents, selections: Selections, hypotheses: Sequence[Hypothesis]) -> ScanSurvey:
    """Return the overview of the tests of `selections`, which has a ranking for each of `hypotheses`."""
    log_p = tabulate_local_log_p(selections, binned.bins, len(binned.edges) - 1)
    ranking_log_p = np.zeros(len(hypotheses))
    np.minimum.at(ranking_log_p, selections.ranking, log_p.min(axis=1))
    grid: dict[tuple[float, ...], float] = {}
    for hypothesis, value in zip(hypotheses, ranking_log_p.tolist(), strict=True):
        if len(hypothesis.grid_index) == 2:
            grid[hypothesis.position] = min(value, grid.get(hypothesis.position, 0.0))
    return ScanSurvey(
        test_count=int(np.count_nonzero(selections.fraction)),
        runners_up=_list_runners_up(binned, selections, hypotheses, log_p),
        tomography=make_tomography(binned, log_p.min(axis=0)),
        grid_positions=np.array(list(grid)).reshape(-1, 2),
        grid_log_p=np.array(list(grid.values())),
    )


def make_tomography(binned: BinnedEvents, log_p: Array) -> Tomography:
    """Return those windows of `binned` that have an excess, given `log_p` for each."""
    low, high = binned.edges[binned.windows[log_p < 0]].T
    return Tomography(low, high, log_p[log_p < 0].astype(float))


def _list_runners_up(
    binned: BinnedEvents, selections: Selections, hypotheses: Sequence[Hypothesis], log_p: Array
) -> tuple[RunnerUp, ...]:
    tests: list[RunnerUp] = []
    listed: list[set[int]] = []
    for selection in np.argsort(log_p.min(axis=1) - selections.log_weight)[:_CANDIDATE_COUNT]:
        window, members = log_p[selection].argmin(), selections.get_members(selection)
        low, high = binned.windows[window]
        inside = set(members[(binned.bins[members] >= low) & (binned.bins[members] < high)].tolist())
        if any(
            len(inside & other) >= _MAX_SHARED_FRACTION * min(len(inside), len(other)) for other in listed
        ):
            continue
        listed.append(inside)
        tests.append(
            RunnerUp(
                f"{hypotheses[selections.ranking[selection]].description}, best {len(members)} events",
                Interval(*binned.edges[[low, high]].tolist()),
                len(inside),
                float(len(members) * selections.fraction[selection, window]),
                PValue(float(log_p[selection, window])),
            )
        )
        if len(tests) > _RUNNER_UP_COUNT:
            break
    return tuple(tests[1:])  # the first is the leading test
