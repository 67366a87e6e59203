"""The event weights and identifiers of Delphes, NanoAOD and xAOD, under those programs' names."""

from dataclasses import replace

import awkward as ak
import numpy as np
import pytest
import uproot
from data.samples import extract_table, get_rejection, make_events, make_source, make_table, write_tree

from hepad.data.settings import WEIGHT_COLUMN, ColumnRequest
from hepad.jets.extraction import extract_features_in_memory

OBJECTS = make_events([4, 6, 3, 5])
JETS = {"pt": OBJECTS.pt, "eta": OBJECTS.eta, "phi": OBJECTS.phi, "mass": OBJECTS.pt / 10}
FAT_JETS = {f"FatJet_{name}": values for name, values in JETS.items()}
VARYING = np.array([0.4123, 1.5177, -0.6031, 2.6731])  # with a mean of 1
VARYING_LISTS = ak.from_regular(np.column_stack([VARYING, 2 * VARYING]))


def extract_simulation(events, **settings):
    source = make_source(events, jets={"trigger_pt": 0, "embedding": False}, **settings)
    return extract_features_in_memory(replace(source, request=ColumnRequest(weights=True)))


def write_delphes(path, weights):
    branches = {"Event.Weight": weights[:, None], "Weight.Weight": VARYING_LISTS}
    branches |= {
        "Weight.fUniqueID": 0 * VARYING_LISTS,
        "Weight.fBits": VARYING_LISTS,
        "Weight_size": np.arange(4),
    }
    for name, pt in (("EFlowTrack", "PT"), ("EFlowPhoton", "ET"), ("EFlowNeutralHadron", "ET")):
        branches |= {f"{name}.{pt}": OBJECTS.pt, f"{name}.Eta": OBJECTS.eta, f"{name}.Phi": OBJECTS.phi}
    write_tree(path, branches, "Delphes")


def write_nanoaod(path, weights):
    branches = {"genWeight": weights, "Generator_weight": weights.astype(np.float16).astype(np.float32)}
    branches |= {
        "LHEWeight_originalXWGTUP": VARYING**2,
        "LHEPdfWeight": VARYING_LISTS,
        "PSWeight": VARYING_LISTS,
    }
    write_tree(path, FAT_JETS | branches)


def write_nanoaod_rntuple(path, weights):
    fields = {"_collection3": ak.zip(FAT_JETS), "_collection12": ak.zip({"LHEPdfWeight": VARYING_LISTS})}
    with uproot.recreate(path) as file:
        file.mkrntuple("Events", fields | {"genWeight": weights})


def make_physlite_columns(weights, separator):
    columns = {f"AnalysisLargeRJetsAuxDyn.{name}": JETS[name] for name in ("eta", "phi")}
    columns |= {
        "AnalysisLargeRJetsAuxDyn.pt": 1e3 * JETS["pt"],
        "AnalysisLargeRJetsAuxDyn.m": 1e3 * JETS["mass"],
    }
    columns |= {
        "EventInfoAuxDyn.eventNumber": 2**40 + np.arange(4),
        "EventInfoAuxDyn.mcEventWeights": ak.from_regular(np.column_stack([weights, VARYING])),
        "EventInfoAuxDyn.PileupWeight_NOSYS": VARYING,
        "PrimaryVerticesAuxDyn.Nonprompt_All_MaxWeightTTVA_pt500": VARYING_LISTS,
        "xTrigDecisionAux.efPrescaled": VARYING_LISTS,
    }
    return {name.replace(".", separator): values for name, values in columns.items()}


def write_physlite(path, weights):
    with uproot.recreate(path) as file:
        file.mktree("CollectionTree", make_physlite_columns(weights, "."))
        file.mktree("POOLCollectionTree", {"EventWeight": VARYING})


def write_physlite_rntuple(path, weights):
    with uproot.recreate(path) as file:
        file.mkrntuple("EventData", make_physlite_columns(weights, ":"))
        file.mkrntuple("DataHeader", {"token": np.arange(4)})


@pytest.mark.parametrize(
    ("write", "weight_name"),
    [
        (write_delphes, "Event.Weight"),
        (write_nanoaod, "genWeight"),
        (write_nanoaod_rntuple, "genWeight"),
        (write_physlite, "EventInfoAuxDyn.mcEventWeights"),
        (write_physlite_rntuple, "EventInfoAuxDyn:mcEventWeights"),
    ],
)
def test_a_known_format_has_one_event_weight(tmp_path, write, weight_name):
    write(tmp_path / "unweighted.root", np.full(4, 2.0))
    assert len(extract_table(tmp_path / "unweighted.root", jets={"trigger_pt": 0, "embedding": False})) == 4
    write(tmp_path / "weighted.root", VARYING)
    assert weight_name in get_rejection(tmp_path / "weighted.root")
    table, origin = extract_simulation(tmp_path / "weighted.root")
    np.testing.assert_allclose(table[WEIGHT_COLUMN], VARYING)
    assert origin.mapping["event weight"] == weight_name


@pytest.mark.parametrize(("write", "separator"), [(write_physlite, "."), (write_physlite_rntuple, ":")])
def test_physlite_keeps_its_event_number_and_is_in_mev(tmp_path, write, separator):
    write(tmp_path / "x.root", np.ones(4))
    table = extract_table(tmp_path / "x.root")
    assert table[f"EventInfoAuxDyn{separator}eventNumber"].tolist() == (2**40 + np.arange(4)).tolist()
    np.testing.assert_allclose(table.jet1_pt, ak.max(OBJECTS.pt, axis=1).to_numpy())


def test_a_weight_that_a_user_added_to_a_known_format_is_found():
    events = ak.Array(FAT_JETS | {"genWeight": np.ones(4), "puWeight": np.abs(VARYING)})
    assert "puWeight" in get_rejection(events)


@pytest.mark.parametrize("name", ["LHEWeight", "LHEWeight_originalXWGTUP"])
def test_a_flat_table_with_les_houches_weights_is_weighted(name):
    assert "needs unweighted events" in get_rejection(make_table(4).assign(**{name: np.abs(VARYING)}))
