"""Sequential recombination (kT and anti-kT, E-scheme), as defined in arXiv:1111.6097.

Each pseudojet keeps one neighbour and one bound, such that no pair's distance min(k_i, k_j) dR_ij^2 is below
both of its members' bounds. A bound goes stale when the neighbour moves or leaves, and is refreshed only if
it becomes the smallest. A row index is packed into the low bits of each, its tag, so that an argmin is a min.
"""

import math
from typing import NamedTuple

import numpy as np

from hepad.core.kernel import fast_min, inline_kernel, kernel, pack_index, to_bits
from hepad.core.types import Array
from hepad.data.events import MAX_PARTICLES

COLUMN_COUNT = 8  # of a table of four-vectors; COUNT is the number of particles in each
PX, PY, PZ, ENERGY, RAPIDITY, PHI, PT2, COUNT = range(COLUMN_COUNT)
MAX_AXES = 4
MAX_SUBJETS = 12
MIN_SQUARE = 1e-30  # GeV^2; keeps every scale finite and above zero
SENTINEL = 1e100
MIN_SEPARATION = 1e-200  # a tagged zero would be subnormal, and lose its tag where those are flushed
_INDEX_BITS = MAX_PARTICLES - 1
LANES = 8  # loops run to a multiple of this, over padding that is far from everything
_SECTORS = 32
_SERIES_LIMIT = 0.25  # below this, `_sum_odd_series` is good to 1e-16


class Workspace(NamedTuple):
    """Buffers for one thread. The first six are indexed by slot: active pseudojets fill the lowest ones."""

    rapidity: Array
    phi: Array
    scale: Array  # pT^2 for kT, 1 / pT^2 for anti-kT
    nearest: Array  # tagged with the neighbour's row, or this slot's if none is in the radius; for kT, dR^2
    bound: Array  # tagged with this slot's row
    source: Array  # the input row that represents the pseudojet
    slot: Array  # by input row; stale once the row has merged
    summed: Array  # by input row: the four-vector of all that has merged into it
    parent: Array  # by input row: the row that it merged into, or itself for a jet
    checkpoint: Array  # the pseudojets when the first jet is complete, or when MAX_SUBJETS remain
    merges: Array  # [N - 1]: the retained and the absorbed row of the step from N <= MAX_SUBJETS pseudojets
    axes: Array  # [N - 1, k]: (rapidity, phi) of the k-th of N exclusive jets
    sector_start: Array  # by sector of phi: its first slot, before any merge


@kernel
def allocate_aligned(size: int) -> Array:
    """Return at least `size` sentinels, aligned: a vector across two cache lines loads at half the rate."""
    block = np.full(size + LANES, SENTINEL)
    return block[-(np.int64(block.ctypes.data) // block.itemsize) % LANES :]


@kernel
def make_workspace(capacity: int) -> Workspace:
    """Return the buffers for clustering up to `capacity` four-vectors."""
    size = capacity + LANES
    return Workspace(
        allocate_aligned(size),
        allocate_aligned(size),
        allocate_aligned(size),
        allocate_aligned(size),
        allocate_aligned(size),
        allocate_aligned(size).view(np.int64),
        np.empty(size, np.int64),
        np.empty((size, COLUMN_COUNT)),
        np.empty(size, np.int64),
        np.empty((size, COLUMN_COUNT)),
        np.empty((MAX_SUBJETS, 2), np.int64),
        np.empty((MAX_AXES, MAX_AXES, 2)),
        np.empty(_SECTORS + 2, np.int64),
    )


@inline_kernel
def pad_count(count: int) -> int:
    """Return `count`, rounded up to a multiple of LANES."""
    return (count + LANES - 1) & -LANES


@inline_kernel
def compute_delta_r2(rapidity_a: float, phi_a: float, rapidity_b: float, phi_b: float) -> float:
    """Return the squared distance of points a and b in (rapidity, phi), for phi within +-pi.

    Measuring from a's antipode handles the wrap in the fewest operations.
    """
    antipode = phi_a - math.copysign(np.pi, phi_a)
    return (rapidity_a - rapidity_b) ** 2 + (abs(phi_b - antipode) - np.pi) ** 2


@inline_kernel
def copy_vector(source: Array, target: Array) -> None:
    """Copy the four-vector row `source` into `target`."""
    for column in range(COLUMN_COUNT):
        target[column] = source[column]


@inline_kernel
def _get_tag(value: float) -> int:
    return to_bits(value) & _INDEX_BITS


@inline_kernel
def _set_bound(workspace: Workspace, k: int, distance: float) -> float:
    workspace.bound[k] = bound = pack_index(distance, workspace.source[k], _INDEX_BITS)
    return bound


@inline_kernel
def _compute_separation(workspace: Workspace, k: int, rapidity: float, phi: float) -> float:
    return compute_delta_r2(rapidity, phi, workspace.rapidity[k], workspace.phi[k]) + MIN_SEPARATION


@inline_kernel
def _find_smallest_bound(workspace: Workspace, count: int) -> int:
    """Return the slot with the smallest bound among the first `count`."""
    best = pack_index(np.inf, 0, _INDEX_BITS)
    for k in range(pad_count(count)):
        best = fast_min(best, workspace.bound[k])
    return workspace.slot[_get_tag(best)]


@inline_kernel
def _update_neighbour(workspace: Workspace, k: int, row: int, rapidity: float, phi: float) -> float:
    """Make `row`, at (`rapidity`, `phi`), the neighbour of slot `k` if it is nearer than the current one.

    Returns their separation, tagged with the row of slot `k`.
    """
    separation = _compute_separation(workspace, k, rapidity, phi)
    workspace.nearest[k] = fast_min(workspace.nearest[k], pack_index(separation, row, _INDEX_BITS))
    return pack_index(separation, workspace.source[k], _INDEX_BITS)


@inline_kernel
def _get_sector(phi: float) -> int:
    return int((phi + np.pi) * ((_SECTORS - 0.01) / (2 * np.pi)))


@inline_kernel
def _assign_slots(workspace: Workspace, vectors: Array, size: int, anti: bool) -> None:
    """Give each row a slot, by a counting sort on its sector."""
    sector_start = workspace.sector_start
    for sector in range(len(sector_start)):
        sector_start[sector] = 0
    for row in range(size):
        sector_start[_get_sector(vectors[row, PHI]) + 2] += 1
    for sector in range(2, len(sector_start)):
        sector_start[sector] += sector_start[sector - 1]
    for row in range(size):
        next_sector = _get_sector(vectors[row, PHI]) + 1
        i = sector_start[next_sector]
        sector_start[next_sector] += 1
        copy_vector(vectors[row], workspace.summed[row])
        workspace.slot[row], workspace.parent[row], workspace.source[i] = i, row, row
        workspace.rapidity[i], workspace.phi[i] = vectors[row, RAPIDITY], vectors[row, PHI]
        workspace.scale[i] = 1 / vectors[row, PT2] if anti else vectors[row, PT2]
    for i in range(size, pad_count(size)):
        _clear_slot(workspace, i)
        workspace.source[i] = i


@inline_kernel
def _find_initial_neighbours(workspace: Workspace, size: int, radius: float) -> None:
    """Find each slot's nearest neighbour, by comparing it with the earlier slots within `radius` in phi."""
    limit = min(radius, 2 * np.pi)
    for i in range(size):
        rapidity, phi, row = workspace.rapidity[i], workspace.phi[i], workspace.source[i]
        nearest, aligned_end = pack_index(radius * radius, row, _INDEX_BITS), i & -LANES
        low = workspace.sector_start[_get_sector(max(phi - limit, -np.pi))] & -LANES
        if phi + limit > np.pi:
            for k in range(
                min(low, pad_count(workspace.sector_start[_get_sector(phi + limit - 2 * np.pi) + 1]))
            ):
                nearest = fast_min(nearest, _update_neighbour(workspace, k, row, rapidity, phi))
        for k in range(np.uint64(low), np.uint64(aligned_end)):  # unsigned, or it would not vectorise
            nearest = fast_min(nearest, _update_neighbour(workspace, k, row, rapidity, phi))
        # A separate loop, since a vector load must wait for recent scalar stores.
        for k in range(i - aligned_end):
            nearest = fast_min(nearest, _update_neighbour(workspace, aligned_end + k, row, rapidity, phi))
        workspace.nearest[i] = nearest
    for i in range(size):
        _set_bound(workspace, i, workspace.scale[i] * workspace.nearest[i])


@inline_kernel
def _refresh_bound(workspace: Workspace, count: int, i: int, row: int, radius2: float, anti: bool) -> int:
    """Put `row` in the cleared slot `i`, with an exact bound. Return the slot with the smallest bound."""
    rapidity, phi, pt2 = (
        workspace.summed[row, RAPIDITY],
        workspace.summed[row, PHI],
        workspace.summed[row, PT2],
    )
    scale, best = 1 / pt2 if anti else pt2, pack_index(np.inf, 0, _INDEX_BITS)
    if anti:  # This bound covers all of the row's pairs, so the other bounds need no update.
        nearest = pack_index(scale * radius2, row, _INDEX_BITS)
        for k in range(pad_count(count)):
            distance = fast_min(scale, workspace.scale[k]) * _compute_separation(workspace, k, rapidity, phi)
            nearest = fast_min(nearest, pack_index(distance, workspace.source[k], _INDEX_BITS))
            best = fast_min(best, workspace.bound[k])
        bound = nearest
    else:  # In kT such a bound would depend on soft neighbours, which merge first.
        nearest = pack_index(radius2, row, _INDEX_BITS)
        for k in range(pad_count(count)):
            nearest = fast_min(nearest, _update_neighbour(workspace, k, row, rapidity, phi))
            best = fast_min(best, _set_bound(workspace, k, workspace.scale[k] * workspace.nearest[k]))
        bound = scale * nearest
    workspace.rapidity[i], workspace.phi[i], workspace.scale[i], workspace.nearest[i] = (
        rapidity,
        phi,
        scale,
        nearest,
    )
    return workspace.slot[_get_tag(fast_min(best, _set_bound(workspace, i, bound)))]


@inline_kernel
def is_within_bound(scale: float, separation: float, bound: float) -> bool:
    """Return whether the distance `scale` * `separation` is at most `bound`, up to rounding and tags."""
    return scale * (separation - 1e-20) <= bound * (1 + 1e-10)


@inline_kernel
def _get_neighbour(workspace: Workspace, count: int, i: int) -> int:
    """Return the slot of the neighbour of slot `i`, `i` if it has none, or -1 if its bound is stale."""
    row = _get_tag(workspace.nearest[i])
    j = workspace.slot[row]
    if j >= count or workspace.source[j] != row:
        return -1
    scale = fast_min(workspace.scale[i], workspace.scale[j])
    separation = _compute_separation(workspace, j, workspace.rapidity[i], workspace.phi[i])
    return j if is_within_bound(scale, separation, workspace.bound[i]) else -1


@inline_kernel
def _clear_slot(workspace: Workspace, i: int) -> None:
    workspace.rapidity[i] = SENTINEL
    workspace.nearest[i] = workspace.bound[i] = pack_index(SENTINEL**2, 0, _INDEX_BITS)


@inline_kernel
def _remove_slot(workspace: Workspace, i: int, last: int) -> None:
    workspace.rapidity[i], workspace.phi[i], workspace.source[i] = (
        workspace.rapidity[last],
        workspace.phi[last],
        workspace.source[last],
    )
    workspace.scale[i], workspace.nearest[i], workspace.bound[i] = (
        workspace.scale[last],
        workspace.nearest[last],
        workspace.bound[last],
    )
    workspace.slot[workspace.source[i]] = i
    _clear_slot(workspace, last)


@inline_kernel
def _sum_odd_series(x: float, sign: int) -> float:
    """Return arctan (`sign` -1) or artanh (`sign` 1) of a small `x`; the terms run in parallel."""
    u = sign * x * x
    low = (1 + u * (1 / 3)) + u * u * (1 / 5 + u * (1 / 7))
    high = (1 / 9 + u * (1 / 11)) + u * u * (1 / 13 + u * (1 / 15))
    highest = (1 / 17 + u * (1 / 19)) + u * u * (1 / 21 + u * (1 / 23))
    return x * (low + u**4 * (high + u**4 * highest))


@inline_kernel
def merge_rows(workspace: Workspace, row: int, absorbed_row: int) -> None:
    """Merge the pseudojet of `absorbed_row` into that of `row`.

    The sum is usually close to the harder one, and a series in the difference is faster than arctan2.
    """
    workspace.parent[absorbed_row] = row
    target, other = workspace.summed[row], workspace.summed[absorbed_row]
    px, py = target[PX] + other[PX], target[PY] + other[PY]
    pz, energy = target[PZ] + other[PZ], target[ENERGY] + other[ENERGY]
    harder = target if target[PT2] > other[PT2] else other
    dot_product = harder[PX] * px + harder[PY] * py
    tan_delta_phi = (harder[PX] * py - harder[PY] * px) / dot_product
    tanh_delta_y = (harder[ENERGY] * pz - harder[PZ] * energy) / (harder[ENERGY] * energy - harder[PZ] * pz)
    phi, rapidity = (
        harder[PHI] + _sum_odd_series(tan_delta_phi, -1),
        harder[RAPIDITY] + _sum_odd_series(tanh_delta_y, 1),
    )
    if not (
        (abs(tan_delta_phi) < _SERIES_LIMIT)
        & (abs(tanh_delta_y) < _SERIES_LIMIT)
        & (dot_product > 0)
        & (abs(phi) <= np.pi)
    ):
        phi = np.arctan2(py, px)
        rapidity = 0.5 * np.log(max(energy + pz, MIN_SQUARE) / max(energy - pz, MIN_SQUARE))
    target[PX], target[PY], target[PZ], target[ENERGY] = px, py, pz, energy
    target[COUNT] += other[COUNT]
    target[PHI], target[RAPIDITY], target[PT2] = phi, rapidity, max(px * px + py * py, MIN_SQUARE)


@kernel
def cluster_vectors(
    vectors: Array, size: int, radius: float, anti: bool, dcut: float, workspace: Workspace
) -> tuple[int, int]:
    """Cluster the first `size` rows of `vectors` with `radius`, by anti-kT if `anti`, else by kT.

    Returns the number of exclusive jets at `dcut`, and the number of pseudojets in `workspace.checkpoint`.
    Afterwards the inclusive jets are the rows of `workspace.summed` for which `workspace.parent[row] == row`.
    Any larger radius makes the same merges up to the checkpoint, and can start from there.
    """
    radius2 = radius * radius
    _assign_slots(workspace, vectors, size, anti)
    _find_initial_neighbours(workspace, size, radius)
    exclusive, checkpoint_count, i = 0, 0, _find_smallest_bound(workspace, size)
    for count in range(size, 0, -1):
        if count <= MAX_AXES:
            for k in range(count):
                workspace.axes[count - 1, k, 0], workspace.axes[count - 1, k, 1] = (
                    workspace.rapidity[k],
                    workspace.phi[k],
                )
        neighbour = _get_neighbour(workspace, count, i)
        while neighbour < 0:
            _clear_slot(workspace, i)
            i = _refresh_bound(workspace, count, i, workspace.source[i], radius2, anti)
            neighbour = _get_neighbour(workspace, count, i)
        if exclusive == 0 and workspace.bound[i] > dcut * radius2:
            exclusive = count
        if checkpoint_count == 0 and (neighbour == i or count <= MAX_SUBJETS):
            checkpoint_count = count
            for k in range(count):
                copy_vector(workspace.summed[workspace.source[k]], workspace.checkpoint[k])
        retained, removed = min(i, neighbour), max(i, neighbour)
        row, other = workspace.source[retained], workspace.source[removed]
        if count <= MAX_SUBJETS:
            workspace.merges[count - 1, 0], workspace.merges[count - 1, 1] = row, other
        _remove_slot(workspace, removed, count - 1)
        if retained == removed:
            i = _find_smallest_bound(workspace, count - 1)
        else:
            _clear_slot(workspace, retained)
            merge_rows(workspace, row, other)
            i = _refresh_bound(workspace, count - 1, retained, row, radius2, anti)
    return exclusive, checkpoint_count


@inline_kernel
def find_jet_row(workspace: Workspace, row: int) -> int:
    """Return the row of `workspace.summed` of the inclusive jet that contains input `row`."""
    while workspace.parent[row] != row:
        workspace.parent[row] = workspace.parent[workspace.parent[row]]
        row = workspace.parent[row]
    return row
