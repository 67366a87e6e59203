"""The jet network's view of two top-like jets, whose ungroomed masses have no narrow peak.

A coloured daughter radiates before it decays, and its jet catches that radiation.
"""

from dataclasses import replace

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.types import Array
from hepad.jets.embedding import (
    EMBEDDED_JETS,
    EMBEDDING_COLUMNS,
    has_embedding,
    read_daughter_masses,
    read_predictions,
)
from hepad.jets.kinds import KINDS
from hepad.multijet.covariates import JetCovariates

_TOP = KINDS.index("top")
_COLUMNS = (*EMBEDDING_COLUMNS, *(f"jet{jet}_mass" for jet in EMBEDDED_JETS))


def are_top_jets(channel: Channel, weights: Array) -> bool:
    """Return whether the jets of the excess that `weights` give in `channel` are likeliest those of tops."""
    if not has_embedding(channel.events.table.names):
        return False
    events = channel.events.take(weights != 0).read_columns(_COLUMNS)
    logits = np.array([read_predictions(events, jet).logits for jet in EMBEDDED_JETS])
    # By Gibbs' inequality, the true kind of jet has the highest mean log-likelihood ratio.
    return bool(((weights[weights != 0] @ logits).argmax(axis=1) == _TOP).all())


def use_top_masses(channel: Channel, covariates: JetCovariates) -> JetCovariates:
    """Return the `covariates` of `channel` with the network's masses for the jets'.

    Both are 0, which no fit covers, unless the jets are likelier tops than QCD.
    """
    events = channel.events.read_columns(_COLUMNS)
    logits = np.sum([read_predictions(events, jet).logits for jet in EMBEDDED_JETS], axis=0)
    is_tagged = logits[:, _TOP] > logits[:, 0]
    masses = np.zeros((len(events), len(EMBEDDED_JETS)))
    masses[is_tagged] = np.column_stack(
        [read_daughter_masses(events[is_tagged], jet) for jet in EMBEDDED_JETS]
    )
    return replace(covariates, jet_mass=-np.sort(-masses, axis=1))
