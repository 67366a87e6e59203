"""The tags of jets that have no embedding: a peak in the jet mass, times a tagger of the shapes."""

from itertools import combinations_with_replacement

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.pair_model import Tagger
from hepad.analysis.scan_model import Calibration
from hepad.core.types import Array
from hepad.multijet.covariates import calibrate_jets, read_jet_shapes
from hepad.multijet.dijet import compute_decay_terms, make_mass_grid, name_jet_kinds
from hepad.multijet.double_tags.hypotheses import Tag, make_tag_pairs
from hepad.multijet.resolution import compute_jet_resolution
from hepad.multijet.scan_model import compute_peak_term
from hepad.multijet.shapes import compute_shape_ranks
from hepad.multijet.taggers import compute_tags


def calibrate_shape_tags(channel: Channel) -> Calibration:
    """Return the quantiles of the shapes of the jets of `channel`."""
    return calibrate_jets(channel, 2)


def make_shape_tagger(channel: Channel, calibration: Calibration) -> Tagger:
    """Return the tags of the jets of `channel`, given the result of `calibrate_shape_tags`."""
    mass, shapes = read_jet_shapes(channel, 2)
    ranks = compute_shape_ranks(shapes.reshape(mass.size, -1), mass.ravel(), calibration)
    kinds = name_jet_kinds(calibration["is_known"])
    terms = compute_decay_terms(compute_tags(ranks, mass.ravel()), ranks)[:, list(kinds)]
    terms = terms.T.reshape(len(kinds), 1, *mass.shape)
    max_mass = float(calibration["max_mass"][0])
    grid = make_mass_grid(max_mass)

    def compute_scores(indices: Array) -> Array:
        peaks = compute_peak_terms(mass[indices], grid)
        return (terms[:, :, indices] + peaks).reshape(-1, len(indices), 2)

    tags = [Tag(kind, peak_mass) for kind in kinds.values() for peak_mass in grid]
    any_kind, *decays = kinds.values()
    pairs = make_tag_pairs(tags, [(any_kind, any_kind), *combinations_with_replacement(decays, 2)], np.inf)
    return Tagger([tag.describe() for tag in tags], pairs, compute_scores)


def compute_peak_terms(jet_mass: Array, grid: list[float]) -> Array:
    """Return (peak, event, jet): the log-density of `jet_mass` around each of the masses `grid`."""
    peaks = np.array(grid, np.float32)[:, None, None]
    return compute_peak_term((jet_mass - peaks) / compute_jet_resolution(peaks))
