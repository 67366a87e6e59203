"""The jet features of a chunk of raw events, and their trigger decision."""

import numpy as np
import pandas as pd

from hepad.core.types import Array
from hepad.data.events import Particles
from hepad.data.tables import FOURTH_JET_FEATURES
from hepad.jets.embedding import make_embedding_columns
from hepad.jets.settings import JetSettings
from hepad.jets.substructure import JET_FEATURES, KINEMATIC_FEATURES, Jets, cluster_events
from hepad.jets.trigger import compute_trigger_mask


def compute_jet_features(particles: Particles, settings: JetSettings) -> pd.DataFrame:
    """Cluster `particles`, and return a row for each event, with `jet1_pt` and so on, and `n_jets`."""
    network_jets = settings.leading if settings.embedding else 0
    jets = cluster_events(particles, settings.clustering_radius, settings.leading, network_jets)
    columns = _make_event_columns(jets)
    if settings.leading == 3:
        for feature in FOURTH_JET_FEATURES:
            columns[f"jet4_{feature}"] = jets.next_jet[:, KINEMATIC_FEATURES.index(feature)]
    if settings.embedding:
        columns |= make_embedding_columns(jets.network_inputs, jets.features[..., JET_FEATURES.index("mass")])
    return pd.concat([make_jet_table(jets.features, jets.counts), pd.DataFrame(columns, copy=False)], axis=1)


def _make_event_columns(jets: Jets) -> dict[str, Array]:
    """Return the activity outside the two leading `jets`, and the missing transverse momentum."""
    px, py, outside_count, outside_pt = jets.event_sums.T
    return {
        "outside_nconst": outside_count,
        "outside_pt": outside_pt,
        "missing_pt": np.hypot(px, py),
        "missing_phi": np.arctan2(-py, -px),
    }


def make_jet_table(features: Array, jet_counts: Array) -> pd.DataFrame:
    """Return `features`, of shape (event, jet, JET_FEATURES), and `jet_counts` as named columns."""
    names = [f"jet{jet + 1}_{feature}" for jet in range(features.shape[1]) for feature in JET_FEATURES]
    table = np.asfortranarray(features.reshape(-1, len(names)))  # all later access is by column
    return pd.DataFrame(table, columns=names, copy=False).assign(n_jets=jet_counts)


def passes_trigger(events: pd.DataFrame, settings: JetSettings, particles: Particles | None = None) -> Array:
    """Return which of `events`, from `compute_jet_features`, have a jet that passes the trigger.

    With the events' `particles`, jets after the leading ones count too.
    """
    min_pt, max_eta = settings.get_trigger()
    is_triggered = compute_trigger_mask(events, min_pt, max_eta)
    if particles is None:
        return is_triggered
    # A further jet matters only if every leading one is above the threshold and outside the acceptance.
    jet_counts, last_pt = events["n_jets"].to_numpy(), events[f"jet{settings.leading}_pt"].to_numpy()
    is_undecided = ~is_triggered & (jet_counts > settings.leading) & (last_pt > min_pt)
    if is_undecided.any():
        subset, jet_count = _select_events(particles, is_undecided), int(jet_counts[is_undecided].max())
        all_jets = make_jet_table(*cluster_events(subset, settings.clustering_radius, jet_count)[:2])
        is_triggered[is_undecided] = compute_trigger_mask(all_jets, min_pt, max_eta)
    return is_triggered


def _select_events(particles: Particles, event_mask: Array) -> Particles:
    counts = np.diff(particles.offsets)
    mask = np.repeat(event_mask, counts)
    columns = particles.pt, particles.eta, particles.phi, particles.mass
    return Particles(np.append(0, np.cumsum(counts[event_mask])), *(column[mask] for column in columns))
