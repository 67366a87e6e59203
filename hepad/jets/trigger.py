"""The single-jet trigger, on the columns of a feature table."""

from itertools import count, takewhile

import numpy as np
import pandas as pd

from hepad.core.types import Array


def compute_trigger_mask(events: pd.DataFrame, min_pt: float, max_eta: float) -> Array:
    """Return which of `events` have a jet above `min_pt`, and within `max_eta` if its eta is known."""
    is_triggered = np.zeros(len(events), bool)
    for jet in takewhile(lambda jet: f"jet{jet}_pt" in events, count(1)):
        eta = np.asarray(events.get(f"jet{jet}_eta", 0.0))
        is_triggered |= (events[f"jet{jet}_pt"].to_numpy() > min_pt) & (np.abs(eta) < max_eta)
    return is_triggered
