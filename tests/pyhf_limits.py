"""Limits from pyhf alone, as the reference for hepad's."""

import numpy as np
import pyhf
from scipy import interpolate


def compute_pyhf_limits(content, unit_events, guesses, point_count=5):
    """The observed and the five expected limits in events; NaN far outside the range of `guesses`."""
    workspace = pyhf.Workspace(content)
    model = workspace.model()
    events = np.geomspace(0.9 * min(guesses), 1.1 * max(guesses), point_count)
    results = (
        pyhf.infer.hypotest(count / unit_events, workspace.data(model), model, return_expected_set=True)
        for count in events
    )
    log_cls = np.log([[observed, *expected] for observed, expected in results])
    curves = (interpolate.CubicSpline(events, values) for values in log_cls.T)
    return [next(iter(curve.solve(np.log(0.05), extrapolate=False)), np.nan) for curve in curves]
