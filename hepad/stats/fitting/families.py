"""The free rows of each kind of fitted background."""

from dataclasses import replace

import numpy as np

from hepad.core.types import Array
from hepad.stats.fitting.model import POISSON, BackgroundModel, compute_polynomials

_NODE_COUNT = 5  # of the integral over a bin


def make_smooth_model(
    edges: Array, counts: Array, energy: float | None = None, masked: Array | None = None
) -> BackgroundModel:
    """Return the model p0 (1 - x)^p1 x^(p2 + p3 ln x) of `counts`, where x is the mass over `energy`.

    Without an `energy` above the last of `edges`, an exponential replaces (1 - x)^p1, which is its limit.
    If an edge is negative, ln(density) is a cubic in the mass.
    """
    nodes, weights = np.polynomial.legendre.leggauss(_NODE_COUNT)
    mass = edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2
    is_dijet_function = energy is not None and 0 <= edges[0] < edges[-1] <= energy
    if edges[0] < 0:
        functions = [((mass - mass.mean()) / np.ptp(edges)) ** power for power in range(4)]
    else:
        log_mass = np.log(mass) - np.log(mass).mean()
        fall = np.log1p(-mass / energy) if energy and is_dijet_function else mass / edges[-1]
        functions = [np.ones_like(mass), log_mass, log_mass**2, fall]
    shapes = np.stack(functions)
    # The functions are nearly collinear, so the fit takes orthonormal combinations.
    triangle = np.linalg.qr(shapes.reshape(len(shapes), -1).T / np.sqrt(mass.size), mode="r")
    shapes = np.einsum("st,sbn->tbn", np.linalg.pinv(triangle, rtol=1e-11), shapes)
    basis = np.ascontiguousarray(shapes[..., _NODE_COUNT // 2])
    offset = np.log(np.diff(edges) * (counts.sum() + 0.5) / np.ptp(edges))
    kind = "dijet function" if is_dijet_function else "smooth function"
    model = BackgroundModel(kind, (edges,), offset, basis, POISSON)
    if masked is not None:
        model = model.mask_bins(masked)
    # The factor from the value at a bin's centre to its integral hardly depends on the fit.
    changes = np.einsum("t,tbn->bn", model.fit_counts(counts).coefficients, shapes - basis[..., None])
    return replace(model, offset=offset + np.log(np.exp(changes.clip(-3, 3)) @ weights / 2))


def make_flat_cut_model(edges: Array, counts: Array, uncut: Array, may_hold_turn_on: bool) -> BackgroundModel:
    """Return the model of `counts` as `uncut` times an efficiency whose log-odds is a cubic in ln(mass).

    Quantile regression of a cubic threshold fixes the same sums over the passing events as this fit does, so
    a refit of the cubic to a toy is equivalent to repeating the regression.
    """
    efficiency = (counts.sum() + 0.5) / (uncut.sum() + 1)
    offset = np.full(len(counts), np.log(efficiency / (1 - efficiency)))
    return BackgroundModel(
        "uncut spectrum",
        (edges,),
        offset,
        compute_polynomials(edges, 4),
        uncut.astype(float),
        may_hold_turn_on=may_hold_turn_on,
    )
