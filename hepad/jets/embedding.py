"""The columns that the jet network adds to a feature table.

The direction of a jet's embedding says what the jet looks like. Its squared length grows with the jet's
log-likelihood ratio of any signal against QCD, so that QCD lies near 0, and a signal far from it.
"""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
from scipy import special

from hepad.core.parallel import limit_blas_threads
from hepad.core.types import Array
from hepad.jets.kinds import KINDS, MIN_SCALE, PLAIN_KINDS
from hepad.jets.network import (
    EMBEDDING_SIZE,
    Prediction,
    apply_head,
    compute_directions,
    load_weights,
    normalise_rows,
)

EMBEDDED_JETS = (1, 2)
EMBEDDING_COLUMNS = tuple(f"jet{jet}_embedding{n}" for jet in EMBEDDED_JETS for n in range(EMBEDDING_SIZE))
SIGNAL_SCORE_COLUMNS = tuple(f"jet{jet}_signal_score" for jet in EMBEDDED_JETS)
# These are 0 unless the third jet is hard. The tables of release 0.1.0 lack them.
THIRD_JET_COLUMNS = (*(f"jet3_embedding{n}" for n in range(EMBEDDING_SIZE)), "jet3_signal_score")
NETWORK_COLUMNS = frozenset({*EMBEDDING_COLUMNS, *SIGNAL_SCORE_COLUMNS, *THIRD_JET_COLUMNS})
# The prior of "any signal". It prefers few prongs, and what QCD imitates least.
_KIND_PRIORS = {"two quarks": 8, "three quarks": 4, "four quarks": 2, "QCD": 0, "quark": 0, "gluon": 0}
_PRIORS = np.array([_KIND_PRIORS.get(kind, 1) for kind in KINDS])
_MASS_EXPONENT, _TYPICAL_MASS = 0.75, 200.0  # turn the training's density of masses into a uniform one
# The last digits of a matrix product depend on a row's index. Rounding a result in double precision to this
# step makes a table the same however its events were divided.
_ROUNDING_STEP = 2.0**-12
_SCORE_TOLERANCE, _MAX_MISMATCH_FRACTION = 0.25, 0.01  # these allow for a table saved with two decimals
_CHECKED_ROW_COUNT = 1000
_BATCH_JETS = 256  # these stay in the cache


def make_embedding_columns(network_inputs: Array, jet_mass: Array) -> dict[str, Array]:
    """Return the columns for `network_inputs`, as (event, jet, input), of jets with this `jet_mass`."""
    directions = compute_directions(network_inputs.reshape(-1, network_inputs.shape[2]))
    is_present = directions.any(axis=1)
    scores = np.zeros(len(directions))
    scores[is_present] = _compute_signal_scores(directions[is_present], jet_mass.ravel()[is_present])
    embedding = directions * np.sqrt(np.logaddexp(0, scores))[:, None]
    jets = range(1, jet_mass.shape[1] + 1)
    names = [f"jet{jet}_embedding{n}" for jet in jets for n in range(EMBEDDING_SIZE)]
    values = np.column_stack([embedding.reshape(len(jet_mass), len(names)), scores.reshape(jet_mass.shape)])
    names += [f"jet{jet}_signal_score" for jet in jets]
    values = np.rint(values / _ROUNDING_STEP) * _ROUNDING_STEP
    return dict(zip(names, values.T.copy(), strict=True))


def predict_jets(embedding: Array, jet_mass: Array) -> Prediction:
    """Return the shipped network's prediction for jets with this `embedding` and `jet_mass`, in its dtype."""
    log_mass = np.log(jet_mass + MIN_SCALE, dtype=embedding.dtype)
    weights = load_weights(embedding.dtype.name)
    directions = normalise_rows(embedding)
    batches = [slice(start, start + _BATCH_JETS) for start in range(0, max(len(embedding), 1), _BATCH_JETS)]
    with limit_blas_threads():
        predictions = [apply_head(weights, directions[rows], log_mass[rows, None]) for rows in batches]
    return Prediction(*map(np.concatenate, zip(*predictions, strict=True)))


def read_predictions(events: pd.DataFrame, jet: int) -> Prediction:
    """Return the network's prediction for jet number `jet` of the feature table `events`."""
    embedding = events[[f"jet{jet}_embedding{n}" for n in range(EMBEDDING_SIZE)]]
    return predict_jets(embedding.to_numpy(np.float64), events[f"jet{jet}_mass"].to_numpy())


def read_daughter_masses(events: pd.DataFrame, jet: int) -> Array:
    """Return the likeliest mass, in GeV, of a particle that gave jet number `jet` of `events`.

    Unlike the jet's mass, it leaves out the radiation that the jet has caught.
    """
    prediction = read_predictions(events, jet)
    decay_logits = prediction.logits[:, len(PLAIN_KINDS) :] + np.log(_PRIORS[len(PLAIN_KINDS) :])
    log_heights = special.log_softmax(prediction.component_logits, axis=2) - prediction.log_widths
    log_heights += decay_logits[..., None]
    highest = log_heights.reshape(len(events), -1).argmax(axis=1)
    return np.exp(prediction.means.reshape(len(events), -1)[np.arange(len(events)), highest])


def has_embedding(columns: Collection[str]) -> bool:
    """Return whether `columns` hold the embedding of both leading jets."""
    return all(name in columns for name in EMBEDDING_COLUMNS)


def matches_network(read_column: Callable[[str], Array], columns: Collection[str]) -> bool:
    """Return whether the shipped network made a table's embedding: it reproduces the signal scores.

    The checked rows span the table, which may join several inputs.
    """
    names = (SIGNAL_SCORE_COLUMNS[0], "jet1_mass", *EMBEDDING_COLUMNS[:EMBEDDING_SIZE])
    if not all(name in columns for name in names):
        return False
    samples = (values[:: 1 + len(values) // _CHECKED_ROW_COUNT] for values in map(read_column, names))
    rows = np.column_stack([sample.astype(np.float32) for sample in samples])
    rows = rows[rows[:, 1] != 0]  # an absent jet has no mass, and no score
    is_equal = np.abs(_compute_signal_scores(rows[:, 2:], rows[:, 1]) - rows[:, 0]) < _SCORE_TOLERANCE
    return bool((~is_equal).sum() <= _MAX_MISMATCH_FRACTION * len(rows))


def _compute_signal_scores(embedding: Array, jet_mass: Array) -> Array:
    """Return ln of the likelihood ratio against QCD, averaged over the prior."""
    logits = predict_jets(embedding, jet_mass).logits
    ratios = np.average(np.exp(logits - logits[:, :1], dtype=np.float64), axis=1, weights=_PRIORS)
    return np.log(ratios) + _MASS_EXPONENT * np.log(jet_mass / _TYPICAL_MASS + 0.1)
