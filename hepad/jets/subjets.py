"""The inputs of the jet network, from the last steps of a jet's exclusive kT clustering.

Each is a count, a momentum fraction, a mass, or an angle times the jet's pT. So none changes with a rotation
in phi, with the order of the particles, or with a boost along the jet, which would reveal the dijet mass.
Each is positive, since the network takes its logarithm.
"""

import numpy as np

from hepad.core.kernel import fast_min, inline_kernel
from hepad.core.types import Array
from hepad.jets.clustering import (
    COLUMN_COUNT,
    COUNT,
    ENERGY,
    MAX_AXES,
    MAX_SUBJETS,
    MIN_SQUARE,
    PT2,
    PX,
    PY,
    PZ,
    Workspace,
    copy_vector,
)
from hepad.jets.kinds import MIN_SCALE

_HARD_FRACTIONS = (0.001, 0.005, 0.03)  # of the jet's pT: the constituents above each are counted
_TRIMMED_COUNTS = (2, 3, 4, 6, 8)  # of the hardest subjets, whose mass is an input
_MIN_FRACTION = 2e-4  # added to each fraction, as MIN_SCALE is to each mass or kT

# First the jet as a whole, with its mass in column 0. Then a block for each subjet, in falling pT.
JET_INPUT_COUNT = 4 + len(_HARD_FRACTIONS) + 2 * (MAX_SUBJETS - 1) + len(_TRIMMED_COUNTS)
JET_INPUT_COUNT += sum(3 * n + (n > 2) * n * (n - 1) // 2 for n in range(2, MAX_AXES + 1))
SUBJET_INPUT_COUNT = 7
INPUT_COUNT = JET_INPUT_COUNT + MAX_SUBJETS * SUBJET_INPUT_COUNT

# The scratch rows hold the subjets, then these. A subjet's row in the clustering replaces its PT2.
_JET, _FIRST_AXIS, _SECOND_AXIS, _TEMPORARY = range(MAX_SUBJETS, MAX_SUBJETS + 4)
SCRATCH_SHAPE = (MAX_SUBJETS + 4, COLUMN_COUNT)
_PT, _MOMENTUM, _ROW = ENERGY + 1, ENERGY + 2, PT2


@inline_kernel
def _compute_mass(vector: Array) -> float:
    squared = vector[ENERGY] ** 2 - vector[PX] ** 2 - vector[PY] ** 2 - vector[PZ] ** 2
    return np.sqrt(max(squared, 0.0)) + MIN_SCALE


@inline_kernel
def _set_magnitudes(vector: Array) -> None:
    pt2 = vector[PX] ** 2 + vector[PY] ** 2
    vector[_PT], vector[_MOMENTUM] = np.sqrt(pt2), np.sqrt(pt2 + vector[PZ] ** 2 + MIN_SQUARE)


@inline_kernel
def _compute_angle(a: Array, b: Array) -> float:
    """Return the distance in (eta, phi) of `a` and `b`, for small angles; 0 if one is absent."""
    product = a[_MOMENTUM] * b[_MOMENTUM] - a[PX] * b[PX] - a[PY] * b[PY] - a[PZ] * b[PZ]
    return np.sqrt(2 * max(product, 0.0) / (a[_PT] * b[_PT])) if a[_PT] * b[_PT] > 0 else 0.0


@inline_kernel
def _add_scaled(target: Array, other: Array, factor: float) -> None:
    for column in (PX, PY, PZ, ENERGY, COUNT):
        target[column] += factor * other[column]


@inline_kernel
def _sort_by_pt(subjets: Array, count: int) -> None:
    for i in range(1, count):
        while i > 0 and subjets[i, _PT] > subjets[i - 1, _PT]:
            for column in range(COLUMN_COUNT):
                subjets[i, column], subjets[i - 1, column] = subjets[i - 1, column], subjets[i, column]
            i -= 1


@inline_kernel
def _undo_merge(workspace: Workspace, subjets: Array, count: int) -> tuple[float, float]:
    """Split one of `count` - 1 subjets. Return the splitting's kT and the pT of its softer branch."""
    row, absorbed_row = workspace.merges[count - 1, 0], workspace.merges[count - 1, 1]
    index = 0
    while subjets[index, _ROW] != row:
        index += 1
    retained, absorbed = subjets[index], subjets[count - 1]
    copy_vector(workspace.summed[absorbed_row], absorbed)
    absorbed[_ROW] = absorbed_row
    _add_scaled(retained, absorbed, -1.0)
    _set_magnitudes(retained)
    _set_magnitudes(absorbed)
    softer = fast_min(retained[_PT], absorbed[_PT])
    kt = softer * _compute_angle(retained, absorbed)
    _sort_by_pt(subjets, count)
    return kt, softer


@inline_kernel
def _set_subjet(subjet: Array, jet: Array, out: Array, column: int) -> int:
    """Write the pT fraction, mass and multiplicity of `subjet` from `column` on. Return the next column."""
    out[column] = subjet[_PT] / jet[_PT] + _MIN_FRACTION
    out[column + 1], out[column + 2] = _compute_mass(subjet), subjet[COUNT] + 1
    return column + 3


@inline_kernel
def _set_prongs(subjets: Array, count: int, out: Array, column: int) -> int:
    """Write `count` subjets, and the mass of each pair over the jet's. Return the next column."""
    for i in range(count):
        column = _set_subjet(subjets[i], subjets[_JET], out, column)
        for j in range(i if count > 2 else 0):  # the only pair of two is the jet
            copy_vector(subjets[i], subjets[_TEMPORARY])
            _add_scaled(subjets[_TEMPORARY], subjets[j], 1.0)
            out[column] = _compute_mass(subjets[_TEMPORARY]) / out[0]
            column += 1
    return column


@inline_kernel
def _set_constituents(constituents: Array, size: int, jet: Array, out: Array) -> int:
    """Write the jet's mass, multiplicities and fragmentation. Return the next column."""
    pt2_sum = hardest = 0.0
    for i in range(size):
        pt2_sum, hardest = pt2_sum + constituents[i, PT2], max(hardest, constituents[i, PT2])
    out[0], out[1] = _compute_mass(jet), size + 1
    out[2], out[3] = np.sqrt(pt2_sum) / jet[_PT], np.sqrt(hardest) / jet[_PT]
    for k, fraction in enumerate(_HARD_FRACTIONS):
        count, threshold = 1, (fraction * jet[_PT]) ** 2
        for i in range(size):
            count += constituents[i, PT2] > threshold
        out[4 + k] = count
    return 4 + len(_HARD_FRACTIONS)


@inline_kernel
def _set_smallest_subjets(subjets: Array, out: Array, column: int) -> None:
    """Write the trimmed masses, then each subjet with its angles to the axes and to a harder subjet."""
    jet, trimmed, first = subjets[_JET], subjets[_TEMPORARY], 1
    copy_vector(subjets[0], trimmed)
    for count in _TRIMMED_COUNTS:
        for i in range(first, count):
            _add_scaled(trimmed, subjets[i], 1.0)
        out[column], first = _compute_mass(trimmed) / out[0], count
        column += 1
    for i in range(MAX_SUBJETS):
        column = _set_subjet(subjets[i], jet, out, column)
        nearest = _compute_angle(subjets[i], subjets[0 if i else 1])
        for j in range(1, i):
            nearest = fast_min(nearest, _compute_angle(subjets[i], subjets[j]))
        out[column] = nearest * jet[_PT] + 10 * MIN_SCALE
        for k, axis in enumerate((_JET, _FIRST_AXIS, _SECOND_AXIS)):
            out[column + 1 + k] = _compute_angle(subjets[i], subjets[axis]) * jet[_PT] + 10 * MIN_SCALE
        column += 4


@inline_kernel
def set_network_inputs(
    constituents: Array, size: int, workspace: Workspace, subjets: Array, out: Array
) -> None:
    """Fill `out` for the jet of the first `size` `constituents`, whose last kT merges are in `workspace`.

    `subjets` is scratch memory of SCRATCH_SHAPE.
    """
    for i in range(len(subjets)):
        for column in range(COLUMN_COUNT):
            subjets[i, column] = 0.0
    jet, jet_row = subjets[_JET], workspace.merges[0, 0]
    copy_vector(workspace.summed[jet_row], jet)
    jet[_ROW] = jet_row
    _set_magnitudes(jet)
    copy_vector(jet, subjets[0])
    column = _set_constituents(constituents, size, jet, out)
    for count in range(2, MAX_SUBJETS + 1):
        kt, softer_pt = _undo_merge(workspace, subjets, count) if count <= size else (0.0, 0.0)
        out[column], out[column + 1] = kt + MIN_SCALE, softer_pt / jet[_PT] + _MIN_FRACTION
        column += 2
        if count <= MAX_AXES:
            column = _set_prongs(subjets, count, out, column)
        if count == 2:
            copy_vector(subjets[0], subjets[_FIRST_AXIS])
            copy_vector(subjets[1], subjets[_SECOND_AXIS])
    _set_smallest_subjets(subjets, out, column)
