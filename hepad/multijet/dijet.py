"""The signal hypotheses of the dijet channel.

Each is a rough likelihood ratio against QCD: peaks in the jet masses, times the substructure taggers, times
an angular term. The grids are set by the detector's resolution, not by any signal.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, product

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.scan_model import Hypothesis, LogRatios, ModelCapacity
from hepad.core.types import Array
from hepad.multijet.covariates import JetCovariates
from hepad.multijet.resolution import compute_jet_resolution
from hepad.multijet.scan_model import (
    GRID_STEP,
    PEAK_HALF_WIDTH,
    JetScanModel,
    compute_angular_term,
    compute_peak_term,
)
from hepad.multijet.shapes import SHAPES

# A hypothesis's `options` are the prong counts of the heavy and the light jet, and `position` their masses.
_ANY, _QUARK, _PRONGS = 0, 1, (2, 3, 4)
_PRONG_SHAPES = {2: "tau21", 3: "tau32", 4: "tau43"}  # the shape that counts each number of prongs
_MIN_JET_MASS = 65.0
# Chosen on 40 simulated signals with masses from a continuum. The taggers have not seen the data's
# background, so their ratios are scaled down.
_TAG_WEIGHT = 0.7
_SYMMETRY_WEIGHT = 0.3
BALANCE_WEIGHT = 4.0


class DijetModel(JetScanModel):
    """Two jet masses with any prongs, one jet mass, two quark jets, or any central jets."""

    jet_count = 2
    capacity = ModelCapacity()  # jet masses sculpt a spectrum strongly

    def compute_typical_masses(self, channel: Channel, hypothesis: Hypothesis) -> dict[str, float]:
        jet_masses = channel.events.read_columns(["jet1_mass", "jet2_mass"]).to_numpy(np.float64)
        light, heavy = np.median(np.sort(jet_masses, axis=1), axis=0).tolist()
        return {"heavy_jet_mass": heavy, "light_jet_mass": light}

    def _list_jet_hypotheses(self, covariates: JetCovariates, control: bool) -> list[Hypothesis]:
        """With `control`, each pair of peaks prefers the events that look least like any signal."""
        heavy_mass = covariates.jet_mass[:, 0]
        grid = make_mass_grid(np.quantile(heavy_mass, 1 - 5 / len(heavy_mass)))
        names = name_jet_kinds(~np.isnan(covariates.ranks[0, 0]))
        decays = [count for count in _PRONGS if count in names]

        def make_hypothesis(family: str, indices: tuple[int, ...], prongs: tuple[int, ...]) -> Hypothesis:
            masses = tuple(grid[index] for index in indices)
            jets = (f"{mass:.0f} GeV ({names[n]})" for mass, n in zip(masses, prongs, strict=True))
            return Hypothesis(" + ".join(jets), family, prongs, masses, indices)

        pairs = [(heavy, light) for heavy in range(len(grid)) for light in range(heavy + 1)]
        if control:
            return [make_hypothesis("control", pair, (_ANY, _ANY)) for pair in pairs]
        kinds = [(_ANY, _ANY), *product(decays, decays)]
        central = [Hypothesis("central jets", "no_peak", (_ANY, _ANY))]
        return [
            *(central if covariates.threshold_mass is not None else []),
            Hypothesis("two quark-like jets", "no_peak", (_QUARK, _QUARK)),
            *(
                make_hypothesis("one_peak", (index,), (count,))
                for index in range(len(grid))
                for count in decays or [_ANY]
            ),
            *(make_hypothesis("two_peaks", pair, prongs) for pair in pairs for prongs in kinds),
        ]

    def _compute_jet_log_ratios(
        self, covariates: JetCovariates, hypotheses: Sequence[Hypothesis]
    ) -> Iterator[LogRatios]:
        angular = compute_angular_term(covariates)
        tags = compute_decay_terms(covariates.tags, covariates.ranks)
        common = angular + compute_balance_term(covariates)
        for family, group in groupby(hypotheses, lambda hypothesis: hypothesis.family):
            if family == "no_peak":
                for hypothesis in group:
                    ratios = angular + covariates.tags[..., hypothesis.options[0]].sum(axis=1)
                    yield LogRatios(np.arange(len(ratios)), ratios)
            elif family == "one_peak":
                yield from _compute_one_peak(covariates.jet_mass, tags, common, group)
            else:
                used_tags = -tags[..., 1:].max(axis=2, keepdims=True) if family == "control" else tags
                yield from _compute_two_peaks(covariates.jet_mass, used_tags, common, group)


def compute_balance_term(covariates: JetCovariates) -> Array:
    """Return a log-likelihood ratio that favours equal pT, since a decay radiates less than QCD does."""
    return BALANCE_WEIGHT * np.log(covariates.pt_balance[:, 0], dtype=np.float32)


def compute_decay_terms(tags: Array, ranks: Array) -> Array:
    """Return the log-likelihood ratio of each prong count, for jets with these `tags` and shape `ranks`.

    A daughter that is wholly inside its jet has even prongs.
    """
    symmetry = np.nan_to_num(ranks[..., SHAPES.index("symmetry"), None]).clip(-3, 3)
    terms = _TAG_WEIGHT * tags
    terms[..., _PRONGS[0] :] += _SYMMETRY_WEIGHT * symmetry
    return terms


def name_jet_kinds(is_known: Array) -> dict[int, str]:
    """Return the name of each tagger by its prong count, where `is_known` marks the measured `SHAPES`.

    A tagger is named after its prongs only if the table has the tau ratio that counts them.
    """
    known = [shape for shape, is_measured in zip(SHAPES, is_known, strict=True) if is_measured]
    names = {_ANY: "any"}
    for number, (count, shape) in enumerate(_PRONG_SHAPES.items() if known else (), 1):
        names[count] = f"{count}-prong" if shape in known else f"tagger {number}"
    return names


def make_mass_grid(max_mass: float) -> list[float]:
    """Return the jet masses of the peaks, of which the last is the first above `max_mass`."""
    grid = [_MIN_JET_MASS]
    while grid[-1] < max_mass:
        grid.append(grid[-1] + GRID_STEP * float(compute_jet_resolution(grid[-1])))
    return grid


def _find_candidates(jet_mass: Array, peak_mass: float) -> tuple[Array, Array]:
    """Return the indices of the jets near `peak_mass`, and their peak terms."""
    resolution = compute_jet_resolution(peak_mass)
    indices = np.flatnonzero(np.abs(jet_mass - peak_mass) < PEAK_HALF_WIDTH * resolution)
    return indices, compute_peak_term((jet_mass[indices] - peak_mass) / resolution)


def _compute_one_peak(
    jet_mass: Array, tags: Array, common: Array, hypotheses: Iterator[Hypothesis]
) -> Iterator[LogRatios]:
    for mass, group in groupby(hypotheses, lambda hypothesis: hypothesis.position[0]):
        distance = (jet_mass - mass) / compute_jet_resolution(mass)
        is_near = np.abs(distance) < PEAK_HALF_WIDTH
        indices = np.flatnonzero(is_near[:, 0] | is_near[:, 1])
        peak = compute_peak_term(distance[indices]) + common[indices, None]
        for hypothesis in group:
            yield LogRatios(indices, np.maximum(*(peak + tags[indices, :, hypothesis.options[0]]).T))


def _compute_two_peaks(
    jet_mass: Array, tags: Array, common: Array, hypotheses: Iterator[Hypothesis]
) -> Iterator[LogRatios]:
    for heavy, same_heavy in groupby(hypotheses, lambda hypothesis: hypothesis.position[0]):
        band, heavy_peak = _find_candidates(jet_mass[:, 0], heavy)
        light_mass = jet_mass[band, 1]
        band_tags = tags[band].transpose(1, 2, 0).copy()
        band_ratios = common[band] + heavy_peak
        for light, group in groupby(same_heavy, lambda hypothesis: hypothesis.position[1]):
            near, light_peak = _find_candidates(light_mass, light)
            indices = band[near]
            peaks = band_ratios[near] + light_peak
            near_tags = band_tags[..., near]
            for hypothesis in group:
                heavy_prongs, light_prongs = hypothesis.options
                yield LogRatios(indices, peaks + near_tags[0, heavy_prongs] + near_tags[1, light_prongs])
