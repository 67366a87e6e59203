"""The measurement of an excess of double tags that has no peak in the dijet mass."""

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.errors import Unsupported
from hepad.jets.embedding import EMBEDDED_JETS, EMBEDDING_COLUMNS, has_embedding, read_daughter_masses
from hepad.measurement.record import Measurement
from hepad.multijet.inner_peak import INNER_MASS_ERROR, locate_inner_peak
from hepad.search.event_list import compute_selection_mask
from hepad.search.results import SelectionResult
from hepad.stats.estimates import Estimate

_NOTES = [
    "There is no resonance mass, because the excess has no peak in the dijet mass.",
    "There is no yield, because the efficiency of the tags depends on the signal's model.",
    f"The masses are not corrected for the detector's response. Their errors include {INNER_MASS_ERROR:.0%}.",
]


def measure_spread_excess(channel: Channel, test: SelectionResult) -> tuple[Measurement, list[str]]:
    """Return the jet masses of the excess of `test` in `channel`, and notes on the missing answers."""
    selected = channel.events.take(compute_selection_mask(test, channel))
    mass_columns = [f"jet{jet}_mass" for jet in EMBEDDED_JETS]
    masses = selected.read_columns(mass_columns).to_numpy()
    if has_embedding(selected.table.names):
        events = selected.read_columns([*mass_columns, *EMBEDDING_COLUMNS])
        masses = np.column_stack([read_daughter_masses(events, jet) for jet in EMBEDDED_JETS])
    if not (peak := locate_inner_peak(masses[:, None], np.ones(len(masses)))):
        raise Unsupported("it has no peak in the dijet mass, and no narrow one in the jet masses")
    heavy, light = (mass.add_relative_error(INNER_MASS_ERROR) for mass in peak)
    bump = test.hunt.bump
    measurement = Measurement(
        channel=channel.name,
        kind="spread",
        answer={"heavy_jet_mass": heavy, "light_jet_mass": light},
        fitted=Estimate(bump.observed - bump.expected, bump.observed**0.5),
        is_calibrated=False,
        projections=(),
        variations={},
        examples=channel.rows[:0],
        explanation=("The jet masses are those at which the selected events are densest.",),
    )
    return measurement, list(_NOTES)
