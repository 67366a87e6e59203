"""Jets in the layouts that analysts have, and the jet settings on them."""

import re
from dataclasses import replace

import awkward as ak
import numpy as np
import pandas as pd
import pytest
from data.samples import extract_table, get_rejection, make_source, write_rntuple, write_tree
from toy import make_toy_particles, make_toy_table, to_padded_rows

import hepad
from hepad.config import parse_single_dataset
from hepad.core.errors import InputError
from hepad.jets.extraction import extract_features, extract_features_in_memory, extract_images_in_memory
from hepad.jets.settings import JetSettings
from hepad.loading import extract_dataset, prepare_hunt
from hepad.loading import make_source as make_dataset_source

TABLE = make_toy_table(80).drop(columns="label").query("jet1_pt > jet2_pt")[:60].reset_index(drop=True)
FEATURES = ("pt", "eta", "phi", "mass", "tau1", "tau2", "tau3", "nconst")
IDENTIFIERS = {"run": np.full(60, 316_000, np.uint32), "event": 2**55 + np.arange(60)}
TWO_JETS = {"leading": 2}


def make_jet_lists(table=TABLE):
    """Return a list of jet records for each event, in ascending pT."""
    columns = {name: table[[f"jet2_{name}", f"jet1_{name}"]].to_numpy() for name in FEATURES}
    return ak.zip({name: ak.from_regular(values) for name, values in columns.items()})


def make_nanoaod_branches(jets):
    branches = {f"FatJet_{name.replace('nconst', 'nConstituents')}": jets[name] for name in jets.fields}
    unused = {"FatJet_hadronFlavour": ak.zeros_like(jets.pt), "FatJet_particleNet_QCD": jets.tau1 / 2}
    return branches | unused | {"Jet_btagWeight": jets.tau2, "Jet_pt": jets.pt}


def make_olympics_table():
    columns = {}
    for jet in (1, 2):
        pt, eta, phi, mass, *_ = (TABLE[f"jet{jet}_{name}"] for name in FEATURES)
        values = {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pt * np.sinh(eta), "m": mass}
        values |= {name: TABLE[f"jet{jet}_{name}"] for name in FEATURES[4:]}
        columns |= {f"{name}j{jet}": column for name, column in values.items()}
    return pd.DataFrame(columns | IDENTIFIERS)


def test_the_same_events_give_the_same_table_in_every_layout(tmp_path):
    make_olympics_table().to_parquet(tmp_path / "olympics.parquet")
    expected = extract_table(tmp_path / "olympics.parquet")
    assert expected.event_number.tolist() == IDENTIFIERS["event"].tolist()

    jets, prefiring = make_jet_lists(), {"L1PreFiringWeight_Nom": np.linspace(0.9, 1, 60)}
    write_tree(tmp_path / "nano.root", make_nanoaod_branches(jets) | IDENTIFIERS | prefiring)
    write_rntuple(tmp_path / "rntuple.root", {"FatJet": jets} | IDENTIFIERS)
    mapping = {name: name.replace("jet1", "lead").replace("jet2", "sublead").upper() for name in TABLE}
    write_tree(
        tmp_path / "flat.root", {mapping[name]: TABLE[name].to_numpy() for name in TABLE} | IDENTIFIERS
    )
    write_tree(tmp_path / "jagged.root", {f"ljet_{name}": jets[name] for name in FEATURES} | IDENTIFIERS)
    ak.to_parquet(ak.Array({"FatJet": jets} | IDENTIFIERS), tmp_path / "records.parquet")
    np.save(tmp_path / "unnamed.npy", TABLE.to_numpy())
    np.savetxt(tmp_path / "unnamed.csv", TABLE.to_numpy(), delimiter=",")
    lists = pd.DataFrame({f"FatJet_{name}": jets[name].tolist() for name in FEATURES} | IDENTIFIERS)
    for events, settings in [
        (tmp_path / "nano.root", {}),
        (tmp_path / "rntuple.root", {}),
        (tmp_path / "records.parquet", {}),
        (tmp_path / "flat.root", {"columns": mapping}),
        (tmp_path / "jagged.root", {"jet_branches": {name: f"ljet_{name}" for name in FEATURES}}),
        (TABLE.assign(**IDENTIFIERS), {}),
        (lists, {}),
        (ak.Array({"jets": jets} | IDENTIFIERS), {}),
    ]:
        pd.testing.assert_frame_equal(
            extract_table(events, jets=TWO_JETS, **settings), expected, check_like=True
        )
    for events, settings in [
        (jets, {}),
        (tmp_path / "unnamed.npy", {"column_names": list(TABLE)}),
        (tmp_path / "unnamed.csv", {"column_names": list(TABLE)}),
    ]:
        table = extract_table(events, jets=TWO_JETS, **settings)
        pd.testing.assert_frame_equal(table, expected.drop(columns=["run", "event_number"]), check_like=True)


def test_a_jet_collection_may_have_any_number_of_jets():
    pt = ak.Array([[], [500.0], [300.0, 900.0, 400.0, 800.0]])
    eta = ak.Array([[], [0.0], [0.0, 3.0, -3.0, 3.0]])
    jets = ak.zip({"pt": pt, "eta": eta, "phi": pt / 1000, "mass": pt / 10})
    table = extract_table(jets)
    assert table[["jet1_pt", "jet2_pt", "jet3_pt"]].to_numpy().tolist() == [
        [0, 0, 0],
        [500, 0, 0],
        [900, 800, 400],
    ]
    assert (table.mjj > 0).tolist() == [False, False, True]
    assert not any(name.startswith("jet4") for name in table)
    assert extract_table(jets, jets={"trigger_pt": 250}).event.tolist() == [
        1,
        2,
    ]  # only its fourth jet is central
    assert extract_table(jets, jets={"trigger_pt": 350}).event.tolist() == [1]


def test_a_jet_mass_can_come_from_the_energy():
    jets = make_jet_lists()
    energy = np.hypot(jets.pt * np.cosh(jets.eta), jets.mass)
    events = ak.Array({"p": jets.pt, "h": jets.eta, "f": jets.phi, "E": energy})
    table = extract_table(events, jet_branches={"pt": "p", "eta": "h", "phi": "f", "e": "E"})
    np.testing.assert_allclose(table.jet1_mass, TABLE.jet1_mass)
    flat = TABLE.drop(columns=["jet1_mass", "jet2_mass"]).assign(
        jet1_E=energy[:, 1].tolist(), jet2_E=energy[:, 0].tolist()
    )
    np.testing.assert_allclose(extract_table(flat).jet2_mass, TABLE.jet2_mass)


def test_other_fatjet_branches_are_features_only_on_request():
    events = ak.Array(make_nanoaod_branches(make_jet_lists()))
    table = extract_table(events, requested=("jet1_particleNet_QCD",))
    np.testing.assert_array_equal(table.jet1_particleNet_QCD, TABLE.jet1_tau1 / 2)
    assert extract_table(events).filter(regex="particlenet|flavour").columns.empty


def test_jets_are_not_reclustered_as_particles():
    jets = make_jet_lists()
    events = ak.Array(make_nanoaod_branches(jets) | {f"big_{name}": jets[name] for name in FEATURES})
    for prefix, quantities in (("FatJet_", FEATURES[:3]), ("big_", FEATURES[:4])):
        branches = {name: prefix + name for name in quantities}
        assert "under `jet_branches`" in get_rejection(events, extract_table, branches=branches)
    np.testing.assert_allclose(extract_table(events, jet_branches=branches).jet1_mass, TABLE.jet1_mass)
    assert (extract_table(events, branches=branches, recluster=True).jet1_nconst == 1).all()


def test_particles_are_preferred_to_jets_and_need_no_mapping(tmp_path):
    particles = make_toy_particles(TABLE)
    np.save(tmp_path / "raw.npy", to_padded_rows(particles))
    columns = {name: getattr(particles, name) for name in FEATURES[:4]}
    lists = ak.unflatten(ak.zip(columns), np.diff(particles.offsets))
    candidates = {f"PFCands_{name}": lists[name] for name in columns}
    write_tree(tmp_path / "pfnano.root", candidates | make_nanoaod_branches(make_jet_lists()))
    expected = extract_table(tmp_path / "raw.npy")
    for events in (tmp_path / "pfnano.root", lists, ak.Array({"PFCand": lists}), ak.to_regular(lists)):
        pd.testing.assert_frame_equal(extract_table(events), expected)


@pytest.mark.parametrize("table", [TABLE, make_olympics_table()], ids=["hepad", "olympics"])
def test_jets_may_be_numbered_from_zero(table):
    table = table.assign(
        **{
            name.replace("j2", "j3").replace("t2", "t3"): table[name] / 2
            for name in table.filter(regex="j2|t2")
        }
    )
    zero_based = table.rename(
        columns=lambda name: re.sub(r"(?<=j|t)[123]", lambda n: str(int(n[0]) - 1), name)
    )
    assert "jet3_pt" in extract_table(zero_based)
    pd.testing.assert_frame_equal(extract_table(zero_based), extract_table(table))


def test_per_jet_columns_of_either_style_are_features_unless_they_are_truth():
    table = extract_table(
        TABLE.assign(taggerj1=0.2, taggerj2=0.4, jet1_truth=1, jet2_truth=0, is_signal=1, yj1=0, yj2=1)
    )
    assert set(table) - set(extract_table(TABLE)) == {"jet1_tagger", "jet2_tagger", "jet1_y", "jet2_y"}


def test_nanoaod_with_jet_constituents_gives_the_calibrated_jets():
    jets = make_jet_lists()
    constituents = {f"PFCand_{name}": 0.9 * jets[name] for name in FEATURES[:4]}
    table = extract_table(ak.Array(constituents | make_nanoaod_branches(jets)))
    np.testing.assert_array_equal(table.jet1_pt, TABLE.jet1_pt)


@pytest.mark.parametrize("is_collection", [False, True])
@pytest.mark.parametrize("first_taus_in_gev", [False, True])
def test_the_unit_of_the_taus_is_decided_once_for_an_input(is_collection, first_taus_in_gev):
    events = pd.concat([TABLE] * 70, ignore_index=True)
    tau1 = np.where((events.index < 2000) == first_taus_in_gev, 30.0, 1.5)
    events = events.assign(jet1_tau1=tau1, jet2_tau1=tau1)
    source = make_source(make_jet_lists(events) if is_collection else events)
    parts = [extract_features_in_memory(replace(source, part=part, parts=2)) for part in range(2)]
    expected = tau1 / events.jet1_pt if first_taus_in_gev else tau1
    np.testing.assert_allclose(pd.concat(table for table, _ in parts).jet1_tau1, expected)
    assert ("jet taus" in parts[0][1].mapping) == first_taus_in_gev


def test_a_field_is_a_feature_once_and_not_for_being_selected_on(tmp_path):
    jets = make_jet_lists()
    fields = {"FatJet_btagDeepB": jets.tau1 / 3, "FatJet_jetId": ak.values_astype(jets.nconst % 3, "int32")}
    write_tree(tmp_path / "nano.root", make_nanoaod_branches(jets) | fields)
    config, settings = parse_single_dataset(None, {"feature": "jet1_btagDeepB", "select": "jet1_jetId >= 1"})
    extract_features(make_dataset_source([tmp_path / "nano.root"], settings), tmp_path / "table.parquet")
    for name in ("nano.root", "table.parquet"):
        events = extract_dataset([tmp_path / name], settings, threads=1)
        dataset, analysis = prepare_hunt(events, None, config, settings, "")
        assert analysis.regions[0].user_features == ("jet1_btagDeepB", "jet2_btagDeepB")
        assert len(dataset) == np.count_nonzero(TABLE.jet1_nconst % 3 >= 1)


def test_the_trigger_applies_to_a_table_only_if_it_is_set():
    table = TABLE.assign(jet1_pt=TABLE.jet1_pt / 2, jet2_pt=TABLE.jet2_pt / 2)
    assert len(extract_table(table, jets=JetSettings().model_dump())) == 60
    expected = np.flatnonzero(table.jet1_pt > 800).tolist()
    assert 0 < len(expected) < 60
    assert extract_table(table, jets=JetSettings(trigger_pt=800).model_dump()).event.tolist() == expected
    is_central = (table[["jet1_eta", "jet2_eta"]].abs() < 0.2).any(axis=1)
    assert (
        extract_table(table, jets={"trigger_eta": 0.2}).event.tolist() == np.flatnonzero(is_central).tolist()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jets": {"radius": 0.8}, "mass": "jet1_mass"}, "--radius 0.8 (`radius`) cannot take effect"),
        ({"groomed_mass": "msoftdrop"}, "`groomed_mass` is msoftdrop, which is no mass of every jet"),
        (
            {"jets": {"trigger_pt": 1300}, "mass": "jet1_mass"},
            "--trigger-pt (`trigger_pt`) cannot take effect",
        ),
        ({"unit": "MeV", "mass": "jet1_mass"}, "remove `unit`"),
        ({"tree": "Events"}, "apply only to files"),
        ({"columns": {"jet1_pt": "lead_pt"}}, "columns: no column lead_pt"),
        ({"column_names": ["mjj"]}, "the input has 0 unnamed columns"),
        ({"branches": {"pt": "jet1_pt", "eta": "jet1_eta", "phi": "jet1_phi"}}, "does not hold a list"),
    ],
)
def test_a_setting_that_cannot_take_effect_is_rejected(options, message):
    assert message in get_rejection(TABLE, extract_table, **options)


def test_a_label_setting_that_matches_nothing_is_logged(caplog):
    assert len(extract_table(TABLE, label="truth")) == 60
    assert caplog.messages == ["DataFrame: no column truth for the setting `label`"]


def test_a_feature_table_can_be_read_with_the_settings_that_made_it(tmp_path):
    branches = {
        name.upper(): TABLE[name].to_numpy() * (1000 if name.endswith(("pt", "mass")) else 1)
        for name in TABLE
    }
    write_tree(tmp_path / "x.root", branches, "mini")
    settings = {"tree": "mini", "unit": "MeV", "columns": {"jet1_nconst": "JET1_NCONST"}}
    extract_features(make_source(tmp_path / "x.root", **settings), tmp_path / "x.parquet")
    pd.testing.assert_frame_equal(
        extract_table(tmp_path / "x.parquet", **settings), extract_table(TABLE), check_like=True
    )


def test_a_feature_table_accepts_the_radius_that_made_it(tmp_path):
    np.save(tmp_path / "raw.npy", to_padded_rows(make_toy_particles(TABLE)))
    row_count = extract_features(
        make_source(tmp_path / "raw.npy", jets={"radius": 0.8}), tmp_path / "x.parquet"
    )
    assert len(extract_table(tmp_path / "x.parquet", jets={"radius": 0.8})) == row_count
    assert "cannot take effect" in get_rejection(tmp_path / "x.parquet", extract_table, jets={"radius": 0.4})


def test_the_radius_of_clustered_jets_is_declared_or_known_from_the_format(tmp_path):
    def find_radius(events, **jets):
        return extract_features_in_memory(make_source(events, jets=TWO_JETS | jets))[1].radius

    nanoaod = ak.Array(make_nanoaod_branches(make_jet_lists()))
    assert [find_radius(TABLE), find_radius(TABLE, radius=0.4), find_radius(nanoaod)] == [None, 0.4, 0.8]
    extract_features(make_source(TABLE, jets={"radius": 0.4}), tmp_path / "x.parquet")
    assert find_radius(tmp_path / "x.parquet") == 0.4
    with pytest.raises(InputError, match=r"a radius of 0\.4, but those of awkward array 0\.8"):
        find_radius([nanoaod, tmp_path / "x.parquet"])


def test_a_groomed_mass_replaces_the_jet_mass_but_not_in_the_four_momentum(tmp_path):
    jets = make_jet_lists()
    nanoaod = ak.Array(make_nanoaod_branches(jets) | {"FatJet_msoftdrop": jets.mass - 100})
    flat = TABLE.assign(jet1_mSD=TABLE.jet1_mass - 100, jet2_mSD=TABLE.jet2_mass - 100)
    in_mev = flat.assign(**flat.filter(regex="_pt|_m") * 1000)
    extract_features(make_source(in_mev, groomed_mass="mSD", unit="MeV"), tmp_path / "x.parquet")
    for events in (nanoaod, tmp_path / "x.parquet"):
        table = extract_table(events, groomed_mass="msoftdrop")
        np.testing.assert_allclose(table.jet2_mass, np.maximum(TABLE.jet2_mass - 100, 0))
        np.testing.assert_allclose(table.jet2_ungroomed_mass, TABLE.jet2_mass)
        np.testing.assert_allclose(table.mjj, extract_table(TABLE).mjj)
    assert "jet1_msoftdrop" in hepad.features(nanoaod, groomed_mass="msoftdrop", select="jet1_msoftdrop > 30")
    assert "jet1_msoftdrop" not in hepad.features(nanoaod, groomed_mass="msoftdrop")
    raw_events = ak.Array({"PFCands": jets})
    assert "`groomed_mass` cannot take effect" in get_rejection(
        raw_events, extract_table, groomed_mass="mass"
    )


def test_a_fourth_jet_can_pass_the_trigger(tmp_path):
    forward = [80, 3.0, 0, 70, -3.0, 1.5, 60, 3.0, 3]
    np.save(tmp_path / "x.npy", [[*forward, 50, 0, -1.5], [*forward, 25, 0, -1.5], [*forward, 50, -4, -1.5]])
    assert extract_table(tmp_path / "x.npy", jets={"trigger_pt": 30}).event.tolist() == [0]
    assert len(extract_images_in_memory(make_source(tmp_path / "x.npy", jets={"trigger_pt": 30}))) == 1


@pytest.mark.parametrize("scale", [1, 1000], ids=["TeV", "GeV"])
def test_an_unnamed_feature_array_is_not_read_as_particles(tmp_path, scale):
    rng, names = np.random.default_rng(0), ["mjj", "m", "dm", "tau_a", "tau_b", "label"]
    features = np.column_stack([scale * rng.uniform(2, 5, 50), rng.uniform(0, 1, (50, 4)), np.zeros(50)])
    np.save(path := tmp_path / "x.npy", features)
    assert get_rejection(path).startswith("6 unnamed columns may be features")
    assert "`column_names`" in get_rejection(path, extract_table, mass="mjj")
    table = extract_table(path, column_names=names, mass="mjj", requested=("*",))
    np.testing.assert_array_equal(table[names[:5]], features[:, :5])
