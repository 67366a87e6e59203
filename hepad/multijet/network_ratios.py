"""The likelihood ratios of many dijet hypotheses at once, from the jet network.

A *state* is what a hypothesis says of one jet: a plain kind, or a group of decays with a mass on a grid. An
event's ratio is the product of its jets' ratios, in the better of the two orders. Most events are far below
any useful ratio for most hypotheses, so only those above a minimum are kept.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hepad.analysis.scan_model import Calibration, LogRatios
from hepad.core.kernel import inline_kernel, kernel
from hepad.core.types import Array
from hepad.jets.embedding import predict_jets
from hepad.jets.kinds import DECAY_PRONGS, MASS_RANGE, MIN_SCALE, PLAIN_KINDS
from hepad.jets.network import EMBEDDING_SIZE, Prediction
from hepad.multijet.network_covariates import NetworkCovariates, adapt_kind_ratios
from hepad.multijet.resolution import compute_jet_resolution

_GRID_SIZE = 48
MASS_GRID = np.geomspace(*MASS_RANGE, _GRID_SIZE)
_LOG_GRID = np.log(MASS_GRID).astype(np.float32)
# A group's ratio is about the mean of its decays'. The last one takes the jet's mass alone.
GROUPS = {
    "2-prong": ("two quarks",),
    "3-prong": ("three quarks", "top"),
    "4-prong": ("four quarks",),
    "5- or 6-prong": ("five or six quarks",),
    "two gluons": ("two gluons",),
    "two taus": ("two taus",),
    "two photons": ("two photons",),
    "any decay": tuple(DECAY_PRONGS),
    "any": (),
}
_MEMBERS = np.array(
    [[decay in decays for decay in DECAY_PRONGS] + [not decays] for decays in GROUPS.values()]
)
STATE_COUNT = len(PLAIN_KINDS) + len(GROUPS) * _GRID_SIZE
_GRID_ERROR = 0.03  # in ln(mass): a true mass lies between grid points, and the jet mass scale is uncertain
_LOG_NORMALISATION = np.log(np.ptp(_LOG_GRID) / np.sqrt(2 * np.pi))  # a Gaussian's, over a flat prior's
# In ln(mass), of a daughter over its jet. A decay that left the jet also left the peak of the dijet mass.
# Taus always lose their neutrinos.
_MAX_MASS_LOSSES = np.array(
    [np.inf if decay == "two taus" else 0.17 for decay in (*DECAY_PRONGS, "")], np.float32
)
_EXCLUDED = np.float32(-1e30)
_BATCH_EVENTS = 2048


class StatePairs(NamedTuple):
    """Hypotheses, in arrays with an entry for each."""

    first: Array  # its states, from `get_state`
    second: Array
    min_log_ratio: Array


def get_state(kind: int, grid_index: int | None = None) -> int:
    """Return the state of the index `kind` into PLAIN_KINDS, or with a `grid_index`, into GROUPS."""
    return kind if grid_index is None else len(PLAIN_KINDS) + kind * _GRID_SIZE + grid_index


def compute_pair_ratios(covariates: NetworkCovariates, common: Array, pairs: StatePairs) -> list[LogRatios]:
    """Return the candidate events of each of `pairs`, with `common` added to their log-likelihood ratios."""
    order = np.argsort(pairs.first, kind="stable").astype(np.uint16)
    by_state = StatePairs(
        pairs.first[order], pairs.second[order], pairs.min_log_ratio[order].astype(np.float32)
    )
    offsets = by_state.first.searchsorted(np.arange(STATE_COUNT + 1))
    batches = []
    for start in range(0, len(common), _BATCH_EVENTS):
        rows = slice(start, start + _BATCH_EVENTS)
        ratios = covariates.kind_ratios[rows]
        # In single precision a ratio varies with the event's row, and may cross its minimum when recomputed.
        jets = covariates.embedding[rows].reshape(-1, EMBEDDING_SIZE).astype(np.float64)
        jet_mass = covariates.jet_mass[rows]
        mixtures = _compute_mixtures(predict_jets(jets, jet_mass.ravel()), jet_mass, ratios)
        hypotheses, events, values = _find_candidates(ratios, mixtures, common[rows], by_state, offsets)
        batches.append((order[hypotheses], events + start, values))
    counts = sum(np.bincount(batch[0], minlength=len(order)) for batch in batches)
    bounds = np.cumulative_sum(counts, include_initial=True)
    joined = LogRatios(np.empty(bounds[-1], np.int32), np.empty(bounds[-1], np.float32))
    positions = bounds.copy()
    for batch in batches:
        _append_candidates(*batch, joined, positions)
    return [
        LogRatios(joined.indices[low:high], joined.values[low:high])
        for low, high in pairwise(bounds.tolist())
    ]


def compute_state_ratios(embedding: Array, jet_mass: Array, calibration: Calibration) -> Array:
    """Return (event, jet, state) of log-likelihood ratios, given the result of `calibrate_network`."""
    prediction = predict_jets(embedding.reshape(-1, EMBEDDING_SIZE), jet_mass.ravel())
    kind_ratios = (prediction.logits - prediction.logits[:, :1]).reshape(*jet_mass.shape, -1)
    kind_ratios = adapt_kind_ratios(kind_ratios, calibration)
    ratios = np.empty((*jet_mass.shape, STATE_COUNT), np.float32)
    _fill_all_states(kind_ratios, _compute_mixtures(prediction, jet_mass, kind_ratios), ratios)
    return ratios


@kernel
def _append_candidates(
    hypotheses: Array, events: Array, values: Array, joined: LogRatios, positions: Array
) -> None:
    """Write each candidate to `joined` at its hypothesis's entry of `positions`, and advance that."""
    for i, hypothesis in enumerate(hypotheses):
        joined.indices[positions[hypothesis]] = events[i]
        joined.values[positions[hypothesis]] = values[i]
        positions[hypothesis] += 1


def _compute_mixtures(prediction: Prediction, jet_mass: Array, kind_ratios: Array) -> Array:
    """Return (event, jet, [ln height, mean, 1 / (2 variance)], decay, component) of ratios in ln(mass).

    One more decay is a peak at the jet's mass.
    """
    mass = jet_mass.ravel()
    exponentials = np.exp(prediction.component_logits, dtype=np.float64)  # so that they cannot overflow
    log_weights = prediction.component_logits - np.log(np.einsum("jdc->jd", exponentials))[..., None]
    log_weights += kind_ratios.reshape(len(mass), -1, 1)[:, len(PLAIN_KINDS) :]
    mixtures = np.empty((len(mass), 3, len(DECAY_PRONGS) + 1, log_weights.shape[2]), np.float32)
    heights, means, variances = mixtures.transpose(1, 0, 2, 3)
    heights[:, :-1] = log_weights
    means[:, :-1] = prediction.means
    variances[:, :-1] = np.exp(2 * prediction.log_widths)
    mass = mass[:, None] + MIN_SCALE
    heights[:, -1] = 0
    means[:, -1] = np.log(mass)
    variances[:, -1] = (compute_jet_resolution(mass) / mass) ** 2
    variances += _GRID_ERROR**2
    heights += np.float32(_LOG_NORMALISATION) - np.log(variances) / 2
    np.divide(0.5, variances, out=variances)
    return mixtures.reshape(*jet_mass.shape, *mixtures.shape[1:])


@inline_kernel
def _fill_states(kind_ratios: Array, mixture: Array, by_decay: Array, states: Array) -> float:
    """Fill `states` with one jet's log-likelihood ratios, and return the highest. Maxima stand for sums."""
    log_jet_mass = mixture[1, -1, 0]
    for decay in range(len(by_decay)):
        for i in range(_GRID_SIZE):
            by_decay[decay, i] = _EXCLUDED
        for component in range(mixture.shape[2]):
            height = mixture[0, decay, component]
            mean = mixture[1, decay, component]
            curvature = mixture[2, decay, component]
            for i in range(_GRID_SIZE):
                distance = _LOG_GRID[i] - mean
                by_decay[decay, i] = max(by_decay[decay, i], height - curvature * distance * distance)
        for i in range(_GRID_SIZE):
            is_contained = _LOG_GRID[i] < log_jet_mass + _MAX_MASS_LOSSES[decay]
            by_decay[decay, i] = by_decay[decay, i] if is_contained else _EXCLUDED
    for kind in range(len(PLAIN_KINDS)):
        states[kind] = kind_ratios[kind]
    for group in range(len(_MEMBERS)):
        row = states[len(PLAIN_KINDS) + group * _GRID_SIZE :]
        member_count = 0
        for decay in range(len(by_decay)):
            if _MEMBERS[group, decay]:
                member_count += 1
                for i in range(_GRID_SIZE):
                    row[i] = max(row[i], by_decay[decay, i]) if member_count > 1 else by_decay[decay, i]
        offset = np.float32(np.log(member_count) / 2)  # between the mean's for one decay, and for all alike
        for i in range(_GRID_SIZE):
            row[i] -= offset
    highest = states[0]
    for value in states:
        highest = max(highest, value)
    return highest


@kernel
def _fill_all_states(kind_ratios: Array, mixtures: Array, ratios: Array) -> None:
    by_decay = np.empty((mixtures.shape[3], _GRID_SIZE), np.float32)
    for event in range(len(ratios)):
        for jet in range(2):
            _fill_states(kind_ratios[event, jet], mixtures[event, jet], by_decay, ratios[event, jet])


@kernel
def _find_candidates(
    kind_ratios: Array, mixtures: Array, common: Array, pairs: StatePairs, offsets: Array
) -> tuple[Array, Array, Array]:
    """Return the hypothesis, event and ratio of each candidate. `offsets` delimit `pairs` by first state."""
    by_decay = np.empty((mixtures.shape[3], _GRID_SIZE), np.float32)
    heavy = np.empty(STATE_COUNT, np.float32)
    light = np.empty(STATE_COUNT, np.float32)
    minima = np.full(STATE_COUNT, np.inf, np.float32)
    for pair in range(len(pairs.first)):
        minima[pairs.first[pair]] = min(minima[pairs.first[pair]], pairs.min_log_ratio[pair])
    hypotheses = [np.uint16(0)][:0]
    events = [np.int32(0)][:0]
    values = [np.float32(0)][:0]
    for event in range(len(common)):
        heavy_highest = _fill_states(kind_ratios[event, 0], mixtures[event, 0], by_decay, heavy)
        light_highest = _fill_states(kind_ratios[event, 1], mixtures[event, 1], by_decay, light)
        for state in range(STATE_COUNT):
            as_heavy = heavy[state] + common[event]
            as_light = light[state] + common[event]
            if max(as_heavy + light_highest, as_light + heavy_highest) <= minima[state]:
                continue
            for pair in range(np.uint64(offsets[state]), np.uint64(offsets[state + 1])):
                other = np.uint64(pairs.second[pair])
                value = max(as_heavy + light[other], as_light + heavy[other])
                if value > pairs.min_log_ratio[pair]:
                    hypotheses.append(np.uint16(pair))
                    events.append(np.int32(event))
                    values.append(np.float32(value))
    return np.array(hypotheses), np.array(events), np.array(values)
