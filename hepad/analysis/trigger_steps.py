"""Steps in the spectra that shape the mass, such as a prescaled trigger leaves in the leading jet's pT."""

import logging
from dataclasses import replace

import numpy as np

from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.analysis.expression import join_conditions
from hepad.analysis.preselection import apply_cut
from hepad.core.types import Array
from hepad.stats.checks import Check
from hepad.stats.steps import Step, find_step

logger = logging.getLogger(__name__)

_PLATEAU_MARGIN = 1.04  # a step may be smeared by 2%
_MIN_EVENTS_ABOVE = 300  # with fewer, no method could run
_COMPARISON_WIDTH = 0.12  # in ln(value), on each side of a step
# The AUC of mass / value, just above against just below a step. A falling spectrum alone gives a little
# under one half, and a resonance that is large enough to make a step gives 0.43 or less.
_STEP_AUC, _MAX_RESONANCE_AUC, _MIN_RESONANCE_Z = 0.475, 0.445, 2.5


def exclude_trigger_steps(dataset: Dataset, analysis: Analysis) -> tuple[Dataset, Analysis]:
    """Return the events above every step in `analysis.trigger_columns`, and the analysis that selects them.

    If too few events lie above a step, all are kept, with a failed check that makes every test invalid.
    """
    for column, mass_column in analysis.trigger_columns:
        while step := find_step(values := dataset.read_exact_column(column)):
            if _is_resonance_edge(values, dataset.read_column(mass_column), step):
                break
            threshold = float(f"{_PLATEAU_MARGIN * step.position:.4g}")
            is_above = values > threshold
            cause = (
                f"{column} has a step of a factor {step.ratio:.1f} at {step.position:.4g}, as from a prescale"
            )
            if is_above.sum() < _MIN_EVENTS_ABOVE:
                advice = f"{cause}, and too few events lie above it; hunt the events of one trigger"
                check = Check(f"significance of a step in {column}", step.z, 0.0, advice)
                dataset = replace(dataset, checks=(*dataset.checks, check))
                break
            note = (
                f"{cause}, which would make a bump in the mass; the events below {threshold:g} are left out"
            )
            logger.warning("%s", note)
            name, reference = f"above the step in {column} ({threshold:g})", dataset.reference
            if reference is not None:
                reference = apply_cut(reference, name, reference.read_exact_column(column) > threshold)
            dataset = replace(
                apply_cut(dataset, name, is_above), reference=reference, notes=(*dataset.notes, note)
            )
            selection = join_conditions(analysis.selection, f"`{column}` > {threshold!r}")
            analysis = replace(analysis, selection=selection)
    return dataset, analysis


def _is_resonance_edge(values: Array, mass: Array, step: Step) -> bool:
    """Return whether `step` in `values` is the rise of a resonance's Jacobian peak.

    Across a trigger's step the mass scales with the value. A resonance's mass stays the same.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        distance, ratios = np.log(values / step.position), mass / values
    below = np.sort(ratios[(distance < 0) & (distance > -_COMPARISON_WIDTH)])
    above = ratios[(distance >= 0) & (distance < _COMPARISON_WIDTH)]
    if not (len(below) and len(above)):
        return False
    auc = below.searchsorted(above).mean() / len(below)
    error = np.sqrt((1 / len(below) + 1 / len(above)) / 12)
    return bool(auc < min(_MAX_RESONANCE_AUC, _STEP_AUC - _MIN_RESONANCE_Z * error))
