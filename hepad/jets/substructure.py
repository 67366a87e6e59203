"""The compiled pass over events: anti-kT jets, then each leading jet's substructure."""

from typing import NamedTuple

import numpy as np

from hepad.core.kernel import fast_min, inline_kernel, kernel
from hepad.core.types import Array
from hepad.data.events import Particles
from hepad.jets.clustering import (
    COLUMN_COUNT,
    COUNT,
    ENERGY,
    MAX_AXES,
    MIN_SQUARE,
    PHI,
    PT2,
    PX,
    PY,
    PZ,
    RAPIDITY,
    Workspace,
    cluster_vectors,
    compute_delta_r2,
    copy_vector,
    find_jet_row,
    make_workspace,
)
from hepad.jets.settings import THIRD_JET_FRACTION
from hepad.jets.subjets import INPUT_COUNT, SCRATCH_SHAPE, set_network_inputs
from hepad.jets.tiling import cluster_tiled

MIN_JET_PT = 20.0
SUBJET_RADIUS = 0.2
SUBJET_DCUT = 0.1  # GeV^2
RING_EDGES = np.geomspace(0.01, 1, 10)  # outer radii; the first ring starts at 0
_RING_EDGES2 = RING_EDGES**2
_UNBOUNDED = 1000.0  # a radius at which kT merges everything, as exclusive axes need
_MIN_TILED_SIZE = 704  # particles; with fewer, a pass over all of them is faster than tiles

JET_FEATURES = (
    *("pt", "eta", "phi", "mass", "energy", "nconst", "ptd", "nsubincl", "nsubexcl"),
    *(f"tau{n + 1}" for n in range(MAX_AXES)),
    *(f"ring{n}" for n in range(len(RING_EDGES))),
)
_PT, _ETA, _PHI, _MASS, _ENERGY, _NCONST, _PTD, _NSUBINCL, _NSUBEXCL, _TAU = range(10)
_RING = _TAU + MAX_AXES
_WIDTH = len(JET_FEATURES)
KINEMATIC_FEATURES = JET_FEATURES[: _NCONST + 1]
# The vector sum of all particles, then the count and scalar pT of those outside the two leading jets.
EVENT_SUMS = ("px", "py", "outside_nconst", "outside_pt")
_SUM_PX, _SUM_PY, _OUTSIDE_NCONST, _OUTSIDE_PT = range(len(EVENT_SUMS))


class Jets(NamedTuple):
    """The leading jets of some events. An absent jet has 0 in every feature and input."""

    features: Array  # (event, jet, JET_FEATURES)
    counts: Array  # of all jets in each event
    particle_jet: Array  # each particle's index among the leading jets, or -1
    network_inputs: Array  # (event, jet, input)
    next_jet: Array  # (event, KINEMATIC_FEATURES), of the hardest jet after the leading ones
    event_sums: Array  # (event, EVENT_SUMS)


@inline_kernel
def _compute_cos_sin(phi: float) -> tuple[float, float]:
    """Return cos and sin of `phi` within +-pi, to 1e-15, by Lambert's continued fraction for tan."""
    half, adjacent, opposite = phi / 2, 23.0, 1.0
    for odd in range(21, 0, -2):
        adjacent, opposite = odd * adjacent - half * half * opposite, adjacent
    opposite *= half
    norm = 1 / (adjacent**2 + opposite**2)
    return (adjacent**2 - opposite**2) * norm, 2 * adjacent * opposite * norm


@inline_kernel
def _set_vectors(vectors: Array, pt: Array, eta: Array, phi: Array, mass: Array, exp_eta: Array) -> None:
    """Fill `vectors` with one event's four-vectors. The angles have separate loops, which vectorise."""
    for i in range(len(pt)):
        vectors[i, PHI] = phi[i] - 2 * np.pi * np.floor(phi[i] / (2 * np.pi) + 0.5)
    for i in range(len(pt)):
        cos, sin = _compute_cos_sin(vectors[i, PHI])
        vectors[i, PX], vectors[i, PY] = pt[i] * cos, pt[i] * sin
    for i in range(len(pt)):
        pz, momentum = (
            0.5 * pt[i] * (exp_eta[i] - 1 / exp_eta[i]),
            0.5 * pt[i] * (exp_eta[i] + 1 / exp_eta[i]),
        )
        vectors[i, PZ], vectors[i, PT2], vectors[i, COUNT] = pz, max(pt[i] * pt[i], MIN_SQUARE), 1
        if mass[i] == 0:
            vectors[i, ENERGY], vectors[i, RAPIDITY] = momentum, eta[i]
        else:
            vectors[i, ENERGY] = np.hypot(momentum, mass[i])
            vectors[i, RAPIDITY] = np.arcsinh(pz / np.hypot(pt[i], mass[i]))


@inline_kernel
def _set_kinematics(jet: Array, out: Array) -> None:
    out[_PT], out[_PHI], out[_ENERGY] = np.sqrt(jet[PT2]), jet[PHI], jet[ENERGY]
    out[_ETA] = np.arcsinh(jet[PZ] / out[_PT])
    out[_MASS] = np.sqrt(max(0.0, (jet[ENERGY] - jet[PZ]) * (jet[ENERGY] + jet[PZ]) - jet[PT2]))


@inline_kernel
def _set_shapes(constituents: Array, size: int, axes: Array, out: Array) -> None:
    """Write N-subjettiness with beta = 1 (0 for N or fewer constituents), pTD and the energy rings."""
    pt_sum = pt2_sum = 0.0
    for i in range(size):
        pt_sum, pt2_sum = pt_sum + np.sqrt(constituents[i, PT2]), pt2_sum + constituents[i, PT2]
    out[_NCONST], out[_PTD] = size, np.sqrt(pt2_sum) / pt_sum
    for n in range(min(MAX_AXES, size - 1)):
        total = 0.0
        for i in range(size):
            nearest = np.inf
            for k in range(MAX_AXES):  # a fixed count lets the outer loop vectorise
                rapidity, phi = axes[n, min(k, n), 0], axes[n, min(k, n), 1]
                nearest = fast_min(
                    nearest, compute_delta_r2(rapidity, phi, constituents[i, RAPIDITY], constituents[i, PHI])
                )
            total += np.sqrt(constituents[i, PT2] * nearest)
        out[_TAU + n] = total / pt_sum
    for i in range(size):
        radius2, ring = (
            compute_delta_r2(axes[0, 0, 0], axes[0, 0, 1], constituents[i, RAPIDITY], constituents[i, PHI]),
            0,
        )
        for edge2 in _RING_EDGES2:
            ring += radius2 >= edge2
        if ring < len(_RING_EDGES2):
            out[_RING + ring] += constituents[i, ENERGY] / out[_ENERGY]


@inline_kernel
def _set_substructure(constituents: Array, size: int, workspace: Workspace, out: Array) -> None:
    out[_NSUBEXCL], checkpoint_count = cluster_vectors(
        constituents, size, SUBJET_RADIUS, False, SUBJET_DCUT, workspace
    )
    for i in range(size):
        out[_NSUBINCL] += workspace.parent[i] == i
    cluster_vectors(workspace.checkpoint, checkpoint_count, _UNBOUNDED, False, 0.0, workspace)
    _set_shapes(constituents, size, workspace.axes, out)


@inline_kernel
def _find_leading_jets(workspace: Workspace, size: int, jet_rows: Array) -> int:
    """Fill `jet_rows` with the rows of the leading jets, in falling pT, and return the number of jets."""
    jet_count = 0
    for row in range(size):
        if workspace.parent[row] == row and workspace.summed[row, PT2] > MIN_JET_PT**2:
            rank = min(jet_count, len(jet_rows) - 1)  # the last slot takes the overflow
            while rank > 0 and workspace.summed[jet_rows[rank - 1], PT2] < workspace.summed[row, PT2]:
                jet_rows[rank] = jet_rows[rank - 1]
                rank -= 1
            jet_rows[rank] = row
            jet_count += 1
    return jet_count


@inline_kernel
def _set_event_sums(vectors: Array, pt: Array, particle_jet: Array, out: Array) -> None:
    for i in range(len(pt)):
        is_outside = (particle_jet[i] < 0) | (particle_jet[i] > 1)
        out[_SUM_PX] += vectors[i, PX]
        out[_SUM_PY] += vectors[i, PY]
        out[_OUTSIDE_NCONST] += is_outside
        out[_OUTSIDE_PT] += is_outside * pt[i]


def cluster_events(particles: Particles, radius: float, max_jets: int, network_jets: int = 0) -> Jets:
    """Cluster each event of `particles` by anti-kT with `radius`, and measure its `max_jets` leading jets.

    The first `network_jets` of them also get the inputs of the jet network; a third one only if it has more
    than THIRD_JET_FRACTION of the leading pT.
    """
    # NumPy vectorises e^eta, from which a four-vector takes only arithmetic.
    columns = particles.pt, particles.eta, particles.phi, particles.mass, np.exp(particles.eta)
    capacity = int(np.diff(particles.offsets).max(initial=0))
    # Given None, Numba does not compile the tiles, which takes a quarter of the first call's time.
    min_tiled_size = _MIN_TILED_SIZE if capacity >= _MIN_TILED_SIZE else None
    return Jets(
        *_cluster_events(
            particles.offsets, columns, float(radius), max_jets, network_jets, capacity, min_tiled_size
        )
    )


@kernel
def _cluster_events(
    offsets: Array,
    columns: tuple[Array, ...],
    radius: float,
    max_jets: int,
    network_jets: int,
    capacity: int,
    min_tiled_size: int | None,
) -> tuple[Array, ...]:
    pt, eta, phi, mass, exp_eta = columns
    event_count = len(offsets) - 1
    features, jet_counts = np.zeros((event_count, max_jets, _WIDTH)), np.zeros(event_count, np.int64)
    jet_index = np.full(len(pt), -1, np.int8)
    next_jet = np.zeros((event_count, _NCONST + 1))
    event_sums = np.zeros((event_count, _OUTSIDE_PT + 1))
    network_inputs, subjets = (
        np.zeros((event_count, network_jets, INPUT_COUNT), np.float32),
        np.empty(SCRATCH_SHAPE),
    )
    workspace, subjet_workspace = make_workspace(capacity), make_workspace(capacity)
    vectors, constituents = np.empty((capacity, COLUMN_COUNT)), np.empty((capacity, COLUMN_COUNT))
    jet_rows, constituent_rows = np.empty(max_jets + 2, np.int64), np.empty(capacity, np.int64)

    for event in range(event_count):
        start, size = offsets[event], offsets[event + 1] - offsets[event]
        rows_of_event = slice(start, start + size)
        _set_vectors(
            vectors,
            pt[rows_of_event],
            eta[rows_of_event],
            phi[rows_of_event],
            mass[rows_of_event],
            exp_eta[rows_of_event],
        )
        if min_tiled_size is not None and size >= min_tiled_size:
            cluster_tiled(vectors, size, radius, workspace)
        else:
            cluster_vectors(vectors, size, radius, True, 0.0, workspace)
        jet_counts[event] = _find_leading_jets(workspace, size, jet_rows)
        for i in range(size):
            workspace.parent[i] = find_jet_row(workspace, i)
        for rank in range(min(max_jets, jet_counts[event])):
            count = np.int64(0)  # with a literal, Numba would compile each callee twice
            for i in range(size):
                constituent_rows[count] = i  # kept only if the count goes up: a branch would be mispredicted
                count += workspace.parent[i] == jet_rows[rank]
            for k in range(count):
                jet_index[start + constituent_rows[k]] = rank
                copy_vector(vectors[constituent_rows[k]], constituents[k])
            _set_kinematics(workspace.summed[jet_rows[rank]], features[event, rank])
            _set_substructure(constituents, count, subjet_workspace, features[event, rank])
            is_hard = features[event, rank, _PT] > THIRD_JET_FRACTION * features[event, 0, _PT]
            if rank < network_jets and (rank < 2 or is_hard):
                set_network_inputs(
                    constituents, count, subjet_workspace, subjets, network_inputs[event, rank]
                )
        if jet_counts[event] > max_jets:
            _set_kinematics(workspace.summed[jet_rows[max_jets]], next_jet[event])
            next_jet[event, _NCONST] = workspace.summed[jet_rows[max_jets], COUNT]
        _set_event_sums(vectors, pt[rows_of_event], jet_index[rows_of_event], event_sums[event])
    return features, jet_counts, jet_index, network_inputs, next_jet, event_sums
