"""The covariates of dijet events that have the jet network's embedding."""

from dataclasses import dataclass

import numpy as np

from hepad.analysis.channel import Channel
from hepad.analysis.scan_model import Calibration
from hepad.core.types import Array
from hepad.jets.embedding import EMBEDDED_JETS, EMBEDDING_COLUMNS, predict_jets
from hepad.jets.kinds import DECAY_PRONGS, KINDS, TAIL_LEVELS
from hepad.jets.network import EMBEDDING_SIZE, load_weights, normalise_rows
from hepad.multijet.covariates import JetCovariates, order_by_mass
from hepad.scoring.preparation import subsample_indices

_MAX_CALIBRATION_EVENTS = 100_000
_BATCH_JETS = 2048
# The kinds in each column of `JetCovariates.tags`, of which a jet takes the likeliest.
_TAG_KINDS = (
    ("QCD", "gluon", "dark shower"),
    ("quark", "tau or photon"),
    *(tuple(kind for kind, count in DECAY_PRONGS.items() if count == prongs) for prongs in (2, 3, 4, 5)),
)


@dataclass(frozen=True)
class NetworkCovariates(JetCovariates):
    """Its `tags` come from the network, and have a column for five or more prongs."""

    embedding: Array  # (event, jet, EMBEDDING_SIZE)
    kind_ratios: Array  # (event, jet, KINDS): log-likelihood ratios against the data's background

    def sum_tags(self, weights: Array) -> Array:
        """The likeliest kind is chosen after the sum, which favours no prong count with several kinds."""
        tags = _group_by_prongs(np.einsum("e,ejk->jk", weights, self.kind_ratios))
        return np.column_stack([tags[:, :4], tags[:, 4:].max(axis=1)])

    def compute_model_inputs(self) -> Array:
        directions = normalise_rows(self.embedding.reshape(-1, EMBEDDING_SIZE))
        return np.column_stack([super().compute_model_inputs(), directions.reshape(len(self.embedding), -1)])

    def compute_classifier_inputs(self) -> Array:
        embedding = self.embedding.reshape(len(self.embedding), -1)
        return np.column_stack([super().compute_classifier_inputs(), embedding])


def calibrate_network(channel: Channel, max_events: int = _MAX_CALIBRATION_EVENTS) -> Calibration:
    """Return the quantiles of the network's ratios among the jets of up to `max_events` of `channel`."""
    sample = channel.take(np.sort(subsample_indices(len(channel), max_events, np.random.default_rng(0))))
    ratios = _compute_kind_ratios(*_read_jets(sample))
    return {"ratio_quantiles": np.quantile(ratios.reshape(-1, len(KINDS)), TAIL_LEVELS, axis=0)}


def read_network_fields(channel: Channel, calibration: Calibration) -> dict[str, Array]:
    """Return `embedding`, `kind_ratios` and `tags` for the events of `channel`, given `calibrate_network`."""
    embedding, mass = _read_jets(channel)
    ratios = adapt_kind_ratios(_compute_kind_ratios(embedding, mass), calibration)
    return {"embedding": embedding, "kind_ratios": ratios, "tags": _group_by_prongs(ratios)}


def adapt_kind_ratios(ratios: Array, calibration: Calibration) -> Array:
    """Adapt `ratios`, as (event, jet, KINDS), in place to the result of `calibrate_network`; return them.

    A jet's ratio becomes that of the simulated QCD jet at the same quantile, which absorbs most differences
    between the network's simulation and the data. Beyond the last quantile it is only shifted.
    """
    quantiles = calibration["ratio_quantiles"]
    shifts = load_weights()["background_quantiles"] - quantiles
    for kind in range(1, len(KINDS)):
        ratios[..., kind] += np.interp(ratios[..., kind], quantiles[:, kind], shifts[:, kind])
    return ratios


def _group_by_prongs(kind_ratios: Array) -> Array:
    groups = [[KINDS.index(kind) for kind in kinds] for kinds in _TAG_KINDS]
    return np.stack([kind_ratios[..., group].max(axis=-1) for group in groups], axis=-1)


def _read_jets(channel: Channel) -> tuple[Array, Array]:
    """Return the embedding and the mass of both jets, with the heavier first."""
    mass = channel.events.read_columns(f"jet{jet}_mass" for jet in EMBEDDED_JETS).to_numpy()
    embedding = channel.events.read_columns(EMBEDDING_COLUMNS).to_numpy(np.float32)
    order = order_by_mass(mass)
    return embedding.reshape(*mass.shape, EMBEDDING_SIZE)[order], mass[order]


def _compute_kind_ratios(embedding: Array, mass: Array) -> Array:
    jets = embedding.reshape(-1, EMBEDDING_SIZE)
    masses = mass.ravel()
    ratios = np.empty((mass.size, len(KINDS)), np.float32)
    for start in range(0, mass.size, _BATCH_JETS):
        rows = slice(start, start + _BATCH_JETS)
        logits = predict_jets(jets[rows], masses[rows]).logits
        ratios[rows] = logits - logits[:, :1]
    return ratios.reshape(*mass.shape, len(KINDS))
