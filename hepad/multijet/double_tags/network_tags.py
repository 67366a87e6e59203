"""The tags of jets that have the network's embedding: its ratios, and clusters of unusual jets."""

from itertools import combinations_with_replacement, product

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.pair_model import Tagger
from hepad.analysis.scan_model import Calibration
from hepad.core.types import Array
from hepad.jets.embedding import EMBEDDING_COLUMNS, predict_jets
from hepad.jets.kinds import KINDS, PLAIN_KINDS
from hepad.jets.network import EMBEDDING_SIZE, normalise_rows
from hepad.multijet.double_tags.hypotheses import Tag, make_tag_pairs
from hepad.multijet.double_tags.unusual_jets import (
    CLUSTER_COUNT,
    calibrate_unusual_jets,
    compute_unusual_scores,
)
from hepad.multijet.network_covariates import calibrate_network
from hepad.multijet.network_ratios import GROUPS, MASS_GRID, compute_state_ratios

_PLAIN_NAMES = {
    "QCD": "any jet",
    "quark": "a quark-like jet",
    "gluon": "a gluon-like jet",
    "dark shower": "a dark shower",
    "tau or photon": "a tau- or photon-like jet",
}
_UNUSUAL_KINDS = ("an unusual jet", *(f"an unusual jet of cluster {n + 1}" for n in range(CLUSTER_COUNT)))
_TAGS = (
    *(Tag(_PLAIN_NAMES[kind]) for kind in PLAIN_KINDS),
    *(Tag(group, mass) for group in GROUPS for mass in MASS_GRID.tolist()),
    *map(Tag, _UNUSUAL_KINDS),
)
_MASSLESS_KINDS = (_PLAIN_NAMES["dark shower"], _PLAIN_NAMES["tau or photon"], *_UNUSUAL_KINDS)
# Quark and gluon jets are no signal here: the flavours of QCD's two jets are correlated.
_KIND_PAIRS = (
    *((group, group) for group in GROUPS),
    *product(["2-prong"], ["3-prong", "4-prong", "5- or 6-prong", "two gluons", "two taus", "two photons"]),
    ("3-prong", "4-prong"),
    *combinations_with_replacement(_MASSLESS_KINDS, 2),
    *product(["2-prong", "any decay"], _MASSLESS_KINDS),
)
_QUARK_KINDS = ("two quarks", "three quarks", "top")
_NON_HADRONIC_KINDS = ("two taus", "two photons", "tau or photon")
_MAX_QUANTILE_EVENTS = 20_000
_MAX_CLUSTERED_EVENTS = 200_000
_SHAPE_FEATURES = ("mass", "nconst")


def calibrate_network_tags(channel: Channel) -> Calibration:
    """Return the quantiles of the network's ratios and the clusters of unusual jets, for `channel`."""
    embedding, shapes = _read_jets(channel)
    rows = slice(None, None, 1 + len(channel) // _MAX_CLUSTERED_EVENTS)
    return calibrate_network(channel, _MAX_QUANTILE_EVENTS) | calibrate_unusual_jets(
        _compute_features(embedding[rows], shapes[rows])
    )


def make_network_tagger(channel: Channel, calibration: Calibration) -> Tagger:
    """Return the tags of the jets of `channel`, given the result of `calibrate_network_tags`."""
    embedding, shapes = _read_jets(channel)

    def compute_scores(indices: Array) -> Array:
        jets, mass = embedding[indices], shapes[indices, :, 0]
        ratios = compute_state_ratios(jets, mass, calibration)
        unusual = compute_unusual_scores(_compute_features(jets, shapes[indices]), calibration)
        return np.concatenate([ratios.transpose(2, 0, 1), unusual.reshape(len(unusual), -1, 2)])

    pairs = make_tag_pairs(_TAGS, _KIND_PAIRS, float(calibration["max_mass"][0]))
    return Tagger([tag.describe() for tag in _TAGS], pairs, compute_scores)


def has_hadronic_decays(channel: Channel) -> bool:
    """Return whether most events of `channel` have a jet more like quarks than like taus or photons."""
    embedding, shapes = _read_jets(channel)
    logits = predict_jets(embedding.reshape(-1, EMBEDDING_SIZE), shapes[..., 0].ravel()).logits
    quarks, others = (
        logits[:, list(map(KINDS.index, kinds))].max(axis=1) for kinds in (_QUARK_KINDS, _NON_HADRONIC_KINDS)
    )
    return bool((quarks > others).reshape(-1, 2).any(axis=1).mean() > 0.5)


def _read_jets(channel: Channel) -> tuple[Array, Array]:
    """Return the embedding and those of `_SHAPE_FEATURES` that `channel` has, as (event, jet, column)."""
    events = channel.events
    features = [
        name for name in _SHAPE_FEATURES if {f"jet1_{name}", f"jet2_{name}"} <= set(events.table.names)
    ]
    embedding = events.read_columns(EMBEDDING_COLUMNS).to_numpy(np.float32)
    shapes = events.read_columns(f"jet{jet}_{name}" for jet in (1, 2) for name in features).to_numpy(
        np.float32
    )
    return embedding.reshape(len(channel), 2, EMBEDDING_SIZE), shapes.reshape(len(channel), 2, len(features))


def _compute_features(embedding: Array, shapes: Array) -> Array:
    """Return (jet, feature) for `unusual_jets`, from the results of `_read_jets`."""
    directions = normalise_rows(embedding.reshape(-1, EMBEDDING_SIZE))
    return np.hstack([directions, np.log1p(np.maximum(shapes, 0)).reshape(len(directions), -1)])
