"""The region and the variable of each further final state."""

from collections.abc import Collection

from hepad.analysis.definitions import Region, pair_direction_columns
from hepad.analysis.final_state import FinalState
from hepad.analysis.variable import Variable
from hepad.jets.settings import THIRD_JET_FRACTION
from hepad.multijet.topologies.four_jets import FourJetModel
from hepad.multijet.topologies.invisible import InvisibleModel
from hepad.multijet.topologies.jet_pairs import JetPairModel, name_known_peak
from hepad.multijet.topologies.model import TopologyModel
from hepad.multijet.topologies.three_bosons import ThreeBosonModel
from hepad.stats.settings import COLLISION_ENERGY

# An eighth of the dijet channel's: all four together raise a dijet signal's p-value by under 30%.
_TRIALS_WEIGHT = 0.25
_TURN_ON_FRACTION = 0.1
_SCORE_SUM = "jet1_signal_score + jet2_signal_score + jet3_signal_score"


def _define_resonance_mass(column: str, symbol: str) -> Variable:
    return Variable(
        column,
        "GeV",
        symbol,
        collision_energy=COLLISION_ENERGY,
        turn_on_fraction=_TURN_ON_FRACTION,
        max_segment_bins=None,
        quantity=column,
        role="extended",
    )


_MEAN_JET_MASS = Variable(
    "mean_jet_mass",
    "GeV",
    r"\bar{m}_j",
    resolution=0.05,
    turn_on_fraction=0.1,
    max_segment_bins=None,
    quantity="mean_jet_mass",
    role="daughter",
)
_TOPOLOGIES: dict[str, tuple[Variable, str, TopologyModel]] = {
    "four_jets": (_define_resonance_mass("mjjjj", "m_{jjjj}"), "jet4_pt / jet1_pt > 0.1", FourJetModel()),
    "three_bosons": (
        _define_resonance_mass("mjjj", "m_{jjj}"),
        f"jet3_pt / jet1_pt > {THIRD_JET_FRACTION} and {_SCORE_SUM} > -3",
        ThreeBosonModel(),
    ),
    "jet_pairs": (_MEAN_JET_MASS, "abs(jet1_mass - jet2_mass) < 0.3 * mean_jet_mass", JetPairModel()),
    "invisible": (_define_resonance_mass("mt", "m_T"), "missing_pt > 0.04 * mt", InvisibleModel()),
}


def define_topology_regions(
    columns: Collection[str], names: Collection[str], final_state: FinalState
) -> list[Region]:
    """Return the region of each final state among `names` that a feature table with `columns` can fill."""
    return [
        Region(
            name,
            (variable,),
            selection,
            kinematic_features=tuple(column for column in model.columns if column.endswith(("_pt", "_eta"))),
            embedding_features=tuple(column for column in model.columns if "_embedding" in column),
            trials_weight=_TRIALS_WEIGHT,
            scan_model=model,
            direction_columns=pair_direction_columns(model.columns, model.columns),
            final_state=final_state,
            method_names=("scan",),
            name_known_peak=name_known_peak if variable.role == "daughter" else None,
        )
        for name, (variable, selection, model) in _TOPOLOGIES.items()
        if name in names and all(column in columns for column in (variable.column, *model.columns))
    ]
