"""Anti-kT clustering of large events, on a grid of tiles in (phi, rapidity).

As in `clustering`, each pseudojet has a lower bound on the distances that it is responsible for. Here a bound
comes from the tiles within a search radius alone: no pair beyond it is nearer than that radius squared, times
the scale of the hardest pseudojet. If such a bound becomes the smallest, the search radius grows.

Most merges are of one jet with its soft surroundings, in a row. Those search a short list of candidates.
"""

import math
from typing import NamedTuple

import numpy as np

from hepad.core.kernel import fast_min, inline_kernel, kernel, pack_index, to_bits
from hepad.core.types import Array
from hepad.data.events import MAX_PARTICLES
from hepad.jets.clustering import (
    LANES,
    MIN_SEPARATION,
    PHI,
    PT2,
    RAPIDITY,
    SENTINEL,
    Workspace,
    allocate_aligned,
    compute_delta_r2,
    copy_vector,
    is_within_bound,
    merge_rows,
    pad_count,
)

_SLOT_MASK = 2 * MAX_PARTICLES - 1
_BLOCK_SIZE = 64  # slots
_MAX_CANDIDATES = 256
_MAX_RAPIDITY = 5.0  # the outermost tiles extend to infinity
_BINS_PER_SECTOR = 3  # the number of rapidity bins over the number of phi sectors


class _Grid(NamedTuple):
    """Pseudojets in slots, sorted by tile. One whose tile is full takes a slot after the last tile."""

    rapidity: Array  # SENTINEL in a free slot
    phi: Array
    scale: Array  # 1 / pT^2
    bound: Array  # with this slot's index in the low bits
    neighbour: Array  # the slot that gave the bound, or this one for the beam
    source: Array  # the input row that represents the pseudojet
    block_bound: Array  # at most the smallest bound in each block of slots
    tile_start: Array  # the first slot of each tile; then the first and the end of the overflow slots
    sector_count: int
    first_candidate: int  # slots from here hold copies of pseudojets, with the original's slot as `neighbour`


@inline_kernel
def _get_sector(grid: _Grid, phi: float) -> int:
    """Return the sector of `phi`, plus `grid.sector_count` for each turn from -3 pi."""
    return int((phi + 3 * np.pi) * (grid.sector_count / (2 * np.pi)))


@inline_kernel
def _get_first_tile(grid: _Grid, sector: int) -> int:
    count = grid.sector_count
    return (sector - count * (int(sector >= count) + int(sector >= 2 * count))) * count * _BINS_PER_SECTOR


@inline_kernel
def _get_bin(grid: _Grid, rapidity: float) -> int:
    bin_count = grid.sector_count * _BINS_PER_SECTOR
    return min(max(int((rapidity + _MAX_RAPIDITY) * (bin_count / (2 * _MAX_RAPIDITY))), 0), bin_count - 1)


@inline_kernel
def _get_tile(grid: _Grid, vector: Array) -> int:
    return _get_first_tile(grid, _get_sector(grid, vector[PHI])) + _get_bin(grid, vector[RAPIDITY])


@inline_kernel
def _fill_slot(grid: _Grid, slot: int, row: int, vector: Array) -> None:
    grid.rapidity[slot], grid.phi[slot] = vector[RAPIDITY], vector[PHI]
    grid.scale[slot], grid.source[slot] = 1 / vector[PT2], row


@inline_kernel
def _free_slot(grid: _Grid, slot: int) -> None:
    grid.rapidity[slot] = grid.scale[slot] = grid.bound[slot] = SENTINEL


@kernel
def _make_grid(vectors: Array, size: int) -> _Grid:
    """Return the grid of the first `size` rows of `vectors`, by a counting sort on their tiles."""
    sector_count = max(int(math.sqrt(size) / 5) + 1, 3)  # with fewer, a search could visit one twice
    # At most `size` / 2 merged pseudojets exist at a time, and only those can overflow.
    block_count = (size + size // 2) // _BLOCK_SIZE + 1
    slot_count = block_count * _BLOCK_SIZE + _MAX_CANDIDATES + LANES
    grid = _Grid(
        allocate_aligned(slot_count),
        allocate_aligned(slot_count),
        allocate_aligned(slot_count),
        allocate_aligned(slot_count),
        np.empty(slot_count, np.int64),
        np.empty(slot_count, np.int64),
        allocate_aligned(pad_count(block_count))[: pad_count(block_count)],
        np.zeros(sector_count**2 * _BINS_PER_SECTOR + 2, np.int64),
        sector_count,
        block_count * _BLOCK_SIZE,
    )
    for row in range(size):
        grid.tile_start[_get_tile(grid, vectors[row])] += 1
    for tile in range(1, len(grid.tile_start)):
        grid.tile_start[tile] += grid.tile_start[tile - 1]
    for row in range(size):
        tile = _get_tile(grid, vectors[row])
        grid.tile_start[tile] -= 1
        _fill_slot(grid, grid.tile_start[tile], row, vectors[row])
    return grid


@inline_kernel
def _insert_pseudojet(grid: _Grid, row: int, vector: Array, free_slot: int) -> int:
    """Store `vector`, of input `row`, and return its slot: `free_slot`, if that is in its tile."""
    tile, slot = _get_tile(grid, vector), free_slot
    if not grid.tile_start[tile] <= slot < grid.tile_start[tile + 1]:
        slot = grid.tile_start[tile]
        while slot < grid.tile_start[tile + 1] and grid.rapidity[slot] != SENTINEL:
            slot += 1
        if slot == grid.tile_start[tile + 1]:
            slot = grid.tile_start[-2]
            while grid.rapidity[slot] != SENTINEL:
                slot += 1
            grid.tile_start[-1] = max(grid.tile_start[-1], slot + 1)
    _fill_slot(grid, slot, row, vector)
    return slot


@inline_kernel
def _find_nearest(grid: _Grid, start: int, stop: int, rapidity: float, phi: float, scale: float) -> float:
    """Return the smallest distance from a pseudojet to the slots `start` to `stop`, with its slot."""
    nearest = SENTINEL
    for k in range(np.uint64(start & -LANES), np.uint64(pad_count(stop))):  # unsigned, so that it vectorises
        separation = compute_delta_r2(rapidity, phi, grid.rapidity[k], grid.phi[k]) + MIN_SEPARATION
        distance = fast_min(scale, grid.scale[k]) * separation
        nearest = fast_min(nearest, pack_index(distance, np.int64(k), _SLOT_MASK))
    return nearest


@inline_kernel
def _refresh_bound(grid: _Grid, slot: int, radius: float, search_radius: float, min_scale: float) -> None:
    """Bound the distances of `slot` to the beam and to pseudojets with a scale of at least `min_scale`."""
    rapidity, phi, scale = grid.rapidity[slot], grid.phi[slot], grid.scale[slot]
    limit = min_scale * search_radius**2 if search_radius < radius else SENTINEL
    search_radius = min(search_radius, radius)
    grid.rapidity[slot] = SENTINEL  # so that it is not its own neighbour
    nearest = pack_index(scale * radius**2, slot, _SLOT_MASK)
    low, high = _get_bin(grid, rapidity - search_radius), _get_bin(grid, rapidity + search_radius) + 1
    for sector in range(_get_sector(grid, phi - search_radius), _get_sector(grid, phi + search_radius) + 1):
        first = _get_first_tile(grid, sector)
        start, stop = grid.tile_start[first + low], grid.tile_start[first + high]
        nearest = fast_min(nearest, _find_nearest(grid, start, stop, rapidity, phi, scale))
    start, stop = grid.tile_start[-2], grid.tile_start[-1]
    if start < stop:
        nearest = fast_min(nearest, _find_nearest(grid, start, stop, rapidity, phi, scale))
    grid.rapidity[slot], grid.neighbour[slot] = rapidity, to_bits(nearest) & _SLOT_MASK
    grid.bound[slot] = bound = pack_index(fast_min(nearest, limit), slot, _SLOT_MASK)
    grid.block_bound[slot // _BLOCK_SIZE] = fast_min(grid.block_bound[slot // _BLOCK_SIZE], bound)


@inline_kernel
def _find_minimum(values: Array, start: int, stop: int) -> float:
    minimum = SENTINEL
    for k in range(np.uint64(start), np.uint64(stop)):
        minimum = fast_min(minimum, values[k])
    return minimum


@inline_kernel
def _find_smallest_bound(grid: _Grid) -> int:
    """Return the slot with the smallest bound. A block's bound is raised only when it is the smallest."""
    while True:
        bound = _find_minimum(grid.block_bound, 0, len(grid.block_bound))
        slot = to_bits(bound) & _SLOT_MASK
        if grid.bound[slot] == bound:
            return slot
        start = slot & -_BLOCK_SIZE
        grid.block_bound[slot // _BLOCK_SIZE] = _find_minimum(grid.bound, start, start + _BLOCK_SIZE)


@inline_kernel
def _append_candidates(
    grid: _Grid, start: int, stop: int, rapidity: float, phi: float, radius: float, end: int
) -> int:
    """Append the slots `start` to `stop` within `radius` of a point at `end`, and return the new end."""
    for k in range(np.uint64(start), np.uint64(stop)):
        grid.neighbour[np.uint64(end)] = k  # kept only if `end` goes up: a branch would be mispredicted
        is_inside = compute_delta_r2(rapidity, phi, grid.rapidity[k], grid.phi[k]) < radius**2
        end = min(end + is_inside, grid.first_candidate + _MAX_CANDIDATES)
    return end


@inline_kernel
def _copy_candidates(grid: _Grid, rapidity: float, phi: float, radius: float) -> int:
    """Copy the pseudojets within `radius` of a point to the candidate slots, and return the end of those."""
    start, stop = grid.tile_start[-2], grid.tile_start[-1]
    end = _append_candidates(grid, start, stop, rapidity, phi, radius, grid.first_candidate)
    low, high = _get_bin(grid, rapidity - radius), _get_bin(grid, rapidity + radius) + 1
    for sector in range(_get_sector(grid, phi - radius), _get_sector(grid, phi + radius) + 1):
        first = _get_first_tile(grid, sector)
        start, stop = grid.tile_start[first + low], grid.tile_start[first + high]
        end = _append_candidates(grid, start, stop, rapidity, phi, radius, end)
    for k in range(grid.first_candidate, end):
        slot = grid.neighbour[k]
        grid.rapidity[k], grid.phi[k], grid.scale[k] = grid.rapidity[slot], grid.phi[slot], grid.scale[slot]
    for k in range(end, pad_count(end)):
        grid.rapidity[k] = SENTINEL
    return end


@inline_kernel
def _grow_jet(
    grid: _Grid, workspace: Workspace, row: int, search_radius: float, threshold: float, min_scale: float
) -> tuple[int, float]:
    """Merge pseudojets within `search_radius` into that of `row`, while no other distance can be smaller.

    No bound in `grid` is below `threshold`, and no scale below `min_scale`. Returns the number of merges and
    the distance of the last, or 0.
    """
    jet, merge_count, last_distance = workspace.summed[row], 0, 0.0
    rapidity, phi = jet[RAPIDITY], jet[PHI]
    end = _copy_candidates(grid, rapidity, phi, search_radius)
    while end < grid.first_candidate + _MAX_CANDIDATES:  # a full list may be incomplete
        scale = 1 / jet[PT2]
        distance = _find_nearest(grid, grid.first_candidate, end, jet[RAPIDITY], jet[PHI], scale)
        margin = search_radius - math.sqrt(compute_delta_r2(rapidity, phi, jet[RAPIDITY], jet[PHI]))
        if distance >= fast_min(threshold, fast_min(min_scale, scale) * margin * abs(margin)):
            break
        k = to_bits(distance) & _SLOT_MASK
        grid.rapidity[k] = SENTINEL
        _free_slot(grid, grid.neighbour[k])
        merge_rows(workspace, row, grid.source[grid.neighbour[k]])
        merge_count, last_distance = merge_count + 1, distance
    return merge_count, last_distance


@inline_kernel
def _is_bound_exact(grid: _Grid, i: int, radius: float) -> bool:
    """Return whether the bound of slot `i` is its present distance to its neighbour."""
    j = grid.neighbour[i]
    separation = compute_delta_r2(grid.rapidity[i], grid.phi[i], grid.rapidity[j], grid.phi[j])
    scale = fast_min(grid.scale[i], grid.scale[j])
    return is_within_bound(scale, radius**2 if j == i else separation, grid.bound[i])


@inline_kernel
def _cluster_grid(grid: _Grid, size: int, radius: float, workspace: Workspace) -> None:
    step = np.pi / (2 * grid.sector_count)  # a disc of this radius holds a few particles
    for i in range(size):  # at first, the harder member of each pair is responsible for it
        _refresh_bound(grid, i, radius, step, grid.scale[i])
    min_scale, threshold, i, count = _find_minimum(grid.scale, 0, size), 0.0, 0, size
    while count:
        # No other bound is below `threshold`, so a growing jet needs no search between its merges.
        if grid.bound[i] > threshold:
            i = _find_smallest_bound(grid)
            threshold = grid.bound[i]
        j, bound, row = grid.neighbour[i], grid.bound[i], grid.source[i]
        if _is_bound_exact(grid, i, radius):
            _free_slot(grid, i)
            count -= 1
            if j == i:
                min_scale = _find_minimum(grid.scale, 0, grid.tile_start[-1])
                continue
            _free_slot(grid, j)
            merge_rows(workspace, row, grid.source[j])
            if bound < threshold:
                search_radius = min(math.sqrt(bound / min_scale) + 2 * step, radius)
                merge_count, distance = _grow_jet(grid, workspace, row, search_radius, threshold, min_scale)
                count, bound = count - merge_count, distance if merge_count else bound
            i = _insert_pseudojet(grid, row, workspace.summed[row], i)
            min_scale = fast_min(min_scale, grid.scale[i])
        _refresh_bound(grid, i, radius, math.sqrt(bound / min_scale) + step, min_scale)


@kernel
def cluster_tiled(vectors: Array, size: int, radius: float, workspace: Workspace) -> None:
    """Cluster the first `size` rows of `vectors` by anti-kT with `radius`, which is at most 2.

    The jets are left in `workspace.summed` and `workspace.parent`, as by `cluster_vectors`.
    """
    for row in range(size):
        copy_vector(vectors[row], workspace.summed[row])
        workspace.parent[row] = row
    _cluster_grid(_make_grid(vectors, size), size, radius, workspace)
