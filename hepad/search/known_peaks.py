"""The peaks of Standard Model particles in a spectrum of jet masses, which are no claim."""

from dataclasses import replace

from hepad.analysis.definitions import Region
from hepad.search.results import NO_EXCESS, SelectionResult


def separate_known_peaks(trial: SelectionResult, region: Region) -> SelectionResult:
    """Return `trial` with the excesses that `region` can name moved to `known`.

    If it has no other, its p-value is 1.
    """
    if region.name_known_peak is None:
        return trial
    known = []
    retained = []
    for test in (replace(trial, further=()), *trial.further):
        is_significant = test.validated_p_value.verdict != "none"
        if is_significant and (process := region.name_known_peak(test.masses)):
            known.append(replace(test, known_process=process))
        else:
            retained.append(test)
    retained = retained or [replace(trial, hunt=replace(trial.hunt, global_p=NO_EXCESS), peak_mass=None)]
    return replace(retained[0], further=tuple(retained[1:]), known=tuple(known))
