"""The definitions of the channels of jets."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from hepad.analysis.channel import Channel, select_channel
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis, Region, pair_direction_columns
from hepad.analysis.variable import Variable
from hepad.data.tables import UNGROOMED_MASS
from hepad.jets.embedding import (
    EMBEDDING_COLUMNS,
    NETWORK_COLUMNS,
    SIGNAL_SCORE_COLUMNS,
    THIRD_JET_COLUMNS,
    has_embedding,
)
from hepad.multijet.covariates import has_momenta
from hepad.multijet.dijet import DijetModel
from hepad.multijet.double_tags.pair_model import DijetPairModel
from hepad.multijet.final_state import MultijetFinalState
from hepad.multijet.network_dijet import NetworkDijetModel
from hepad.multijet.settings import ChannelSettings
from hepad.multijet.topologies.regions import define_topology_regions
from hepad.multijet.trijet import TrijetModel
from hepad.stats.settings import COLLISION_ENERGY

_JET_COLUMN = re.compile(r"jet(?P<jet>[123])_(?P<feature>.+)")
_STANDARD_FEATURE = re.compile(r"mass|nconst|ptd|tau[1-4]|tau21|tau32|tau43|nsubincl|nsubexcl|ring\d")
_KINEMATIC_FEATURES = ("pt", "eta", "energy")  # together they determine the mass
_IDENTITY = ("jet1_pt", "jet1_eta", "jet1_phi", "jet1_mass", "jet2_pt", "jet2_mass")
_IDENTITY_WITHOUT_MOMENTA = ("mjj", "jet1_mass", "jet2_mass")
_TURN_ON_FRACTION = 0.3
_NOT_TWO_DECAYS = " or ".join(f"{name} < 0" for name in SIGNAL_SCORE_COLUMNS)
_CENTRAL_JETS = "delta_eta < 1.3"  # as in the dijet searches of CMS


def define_multijet_analysis(
    columns: Collection[str], settings: ChannelSettings, user_features: Sequence[str] = ()
) -> Analysis:
    """Return the channels of jets that a feature table with `columns` can fill.

    `user_features` are added to the dijet and trijet channels, as is each jet column that hepad does not
    compute itself.
    """
    dijet = _define_region("dijet", 2, columns, user_features)
    dijet = replace(dijet, trials_weight=2.0, scan_model=DijetModel(), has_images=True)
    pair_model = DijetPairModel(has_embedding(columns) and has_momenta(columns, 2))
    dijet = replace(dijet, pair_model=pair_model)
    if pair_model.has_embedding:
        dijet = replace(dijet, scan_model=NetworkDijetModel(), score_selection=_CENTRAL_JETS)
    regions = {"dijet": dijet}
    topologies = define_topology_regions(columns, settings.names, dijet.final_state)
    unavailable = []
    if "trijet" in settings.names and has_momenta(columns, 3):
        trijet = replace(
            _define_region("trijet", 3, columns, user_features),
            selection=f"jet3_pt / jet1_pt > {settings.third_jet!r}",
            scan_model=TrijetModel(),
        )
        if all(name in columns for name in SIGNAL_SCORE_COLUMNS):  # two decays can radiate a third jet
            trijet = replace(trijet, tagger_selection=_NOT_TWO_DECAYS)
            dijet = replace(dijet, pair_model=replace(pair_model, veto=trijet.selection))
        regions = {"dijet": replace(dijet, selection=f"not ({trijet.full_selection})"), "trijet": trijet}
        regions = {name: region for name, region in regions.items() if name in settings.names}
    elif topologies and "dijet" not in settings.names:
        regions = {}
    elif "dijet" not in settings.names:
        unavailable = [
            (name, "the events or their reference sample lack its jets") for name in settings.names
        ]
    mass_column = "mjjj" if list(regions) == ["trijet"] else "mjj"
    return Analysis(
        regions=(*regions.values(), *topologies),
        identity_columns=_IDENTITY if has_momenta(columns, 2) else _IDENTITY_WITHOUT_MOMENTA,
        trigger_columns=(("jet1_pt", mass_column),) if "jet1_pt" in columns else (),
        unavailable_channels=tuple(unavailable),
    )


def select_all_dijets(dataset: Dataset, analysis: Analysis) -> Channel:
    """Return every event of `dataset` with two jets as a dijet channel, even with a hard third jet."""
    user_features = [name for name in analysis.user_features if not _JET_COLUMN.fullmatch(name)]
    settings = ChannelSettings(names=("dijet",))
    (region,) = define_multijet_analysis(dataset.table.names, settings, user_features).regions
    hunted = analysis.variables[0]  # the user's resolution and masks are the same for both masses
    variable = replace(*region.variables, resolution=hunted.resolution, masks=hunted.masks)
    events = dataset.take(dataset.read_column("mjj") > 0)
    return Channel(replace(region, variables=(variable,)), events, variable)


def select_all_trijets(dataset: Dataset, analysis: Analysis) -> Channel:
    """Return every event of `dataset` with a hard third jet as the trijet channel, whatever its jets' scores.

    The efficiency of a fit is then the same with and without an embedding.
    """
    region = next(region for region in analysis.regions if isinstance(region.scan_model, TrijetModel))
    return select_channel(dataset, replace(region, tagger_selection=None), *region.variables)


def _define_region(
    name: str, jet_count: int, columns: Collection[str], user_features: Sequence[str]
) -> Region:
    network_columns = NETWORK_COLUMNS if has_embedding(columns) else frozenset(THIRD_JET_COLUMNS)
    matches = filter(
        None, (_JET_COLUMN.fullmatch(column) for column in columns if column not in network_columns)
    )
    features = {match[0]: match["feature"] for match in matches if int(match["jet"]) <= jet_count}
    standard = tuple(column for column, feature in features.items() if _STANDARD_FEATURE.fullmatch(feature))
    kinematic = tuple(column for column, feature in features.items() if feature in _KINEMATIC_FEATURES)
    others = [
        column
        for column, feature in features.items()
        if feature not in (*_KINEMATIC_FEATURES, "phi", UNGROOMED_MASS)
    ]
    suffix = "j" * jet_count
    variable = Variable(
        column=f"m{suffix}",
        unit="GeV",
        symbol=f"m_{{{suffix}}}",
        collision_energy=COLLISION_ENERGY,
        turn_on_fraction=_TURN_ON_FRACTION,
        max_segment_bins=None,
    )
    return Region(
        name,
        (variable,),
        features=standard,
        user_features=tuple(
            column for column in dict.fromkeys([*others, *user_features]) if column not in standard
        ),
        kinematic_features=kinematic,
        embedding_features=EMBEDDING_COLUMNS if has_embedding(columns) else (),
        direction_columns=pair_direction_columns(kinematic, columns),
        final_state=MultijetFinalState(),
    )
