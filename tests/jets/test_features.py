from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy import make_toy_particles, make_toy_table, to_padded_rows

import hepad
from benchmarks.features import write_pileup_events
from benchmarks.peers import compute_fastjet_features
from hepad.core.errors import InputError
from hepad.data.events import MAX_PARTICLES, Particles
from hepad.data.labels import get_labels_path
from hepad.data.reading import read_chunks
from hepad.data.settings import InputSettings
from hepad.jets.embedding import NETWORK_COLUMNS
from hepad.jets.extraction import extract_features
from hepad.jets.features import compute_jet_features, passes_trigger
from hepad.jets.images import compute_jet_images
from hepad.jets.input_tables import Source
from hepad.jets.kinematics import add_derived_columns
from hepad.jets.settings import JetSettings
from hepad.jets.substructure import JET_FEATURES

JETS = JetSettings()


def make_random_events(counts, seed):
    rng, size = np.random.default_rng(seed), sum(counts)
    mass = rng.choice([0, 0.14, 5.0], size)
    angles = rng.normal(0, 1, size), rng.uniform(-np.pi, np.pi, size)
    return Particles(np.cumsum([0, *counts]), rng.lognormal(3.5, 1.5, size), *angles, mass)


def assert_equal_to_fastjet(particles, settings):
    actual = compute_jet_features(particles, settings)
    expected = compute_fastjet_features(particles, settings.leading, settings.clustering_radius)
    table = {name: actual.filter(regex=f"^jet[123]_{name}$").to_numpy().ravel() for name in JET_FEATURES}
    for name, values in table.items():
        # The mass of a single massless particle is the root of a rounding error.
        np.testing.assert_allclose(
            values[table["pt"] > 0], expected[name], 1e-9, 1e-3 if name == "mass" else 1e-9, err_msg=name
        )


@pytest.fixture(scope="module")
def real_particles(shared):
    chunks = [chunk.events for chunk in read_chunks(shared / "lhco_rnd_1000_events.h5", InputSettings())]
    offsets = np.cumsum([0, *(n for chunk in chunks for n in np.diff(chunk.offsets))])
    return Particles(
        offsets,
        *(np.concatenate([getattr(c, name) for c in chunks]) for name in ("pt", "eta", "phi", "mass")),
    )


def test_real_events_equal_fastjet(real_particles):
    assert_equal_to_fastjet(real_particles, JETS)
    mjj = add_derived_columns(compute_jet_features(real_particles, JETS))["mjj"]
    np.testing.assert_allclose(mjj[:3], [2580.4896, 3859.3150, 2480.7697], atol=1e-4)


@given(
    st.lists(st.integers(10, 120), min_size=1, max_size=4),
    st.integers(0, 999),
    st.sampled_from([0.4, 1.0, 1.5]),
)
def test_random_events_equal_fastjet(counts, seed, radius):
    assert_equal_to_fastjet(make_random_events(counts, seed), JetSettings(radius=radius))


@pytest.mark.parametrize(
    ("pileup_count", "radius"), [(700, 2.0), (1500, 1.0), (1500, 0.1), (6000, 0.4), (6000, 1.0)]
)
def test_events_with_pileup_equal_fastjet(tmp_path, pileup_count, radius):
    with h5py.File(tmp_path / "hard.h5", "w") as file:
        file["df/block0_values"] = to_padded_rows(make_toy_particles(make_toy_table(4)))
    path = write_pileup_events(tmp_path / "hard.h5", tmp_path / "pileup.h5", 4, pileup_count)
    assert_equal_to_fastjet(next(read_chunks(path, InputSettings())).events, JetSettings(radius=radius))


@pytest.mark.parametrize("radius", [0.4, 1.0, 2.0])
@pytest.mark.parametrize("eta_scale", [0.05, 1, 3])
def test_large_random_events_equal_fastjet(radius, eta_scale):
    """Hard particles move their jets across tiles, and at `eta_scale` 1 into full ones."""
    particles = make_random_events([700, 704, 1000, 2500], 0)
    particles = replace(particles, eta=np.clip(eta_scale * particles.eta, -6, 6))
    assert_equal_to_fastjet(particles, JetSettings(radius=radius))


def test_the_largest_event_may_hold_copies_of_each_particle():
    particles, copy_count = make_random_events([MAX_PARTICLES // 4], 0), 4
    copies = Particles(
        copy_count * particles.offsets,
        np.tile(particles.pt, copy_count) / copy_count,
        *(np.tile(angle, copy_count) for angle in (particles.eta, particles.phi)),
        np.tile(particles.mass, copy_count) / copy_count,
    )
    actual, expected = (
        compute_jet_features(events, JETS).filter(regex="_(pt|eta|mass|jets)$")
        for events in (copies, particles)
    )
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-8)


def assert_invariant(particles, angle, seed):
    event = np.repeat(np.arange(len(particles)), np.diff(particles.offsets))
    order = np.lexsort((np.random.default_rng(seed).random(len(event)), event))
    transformed = {name: getattr(particles, name)[order] for name in ("pt", "eta", "mass")}
    transformed = replace(
        particles, phi=(particles.phi[order] + angle + np.pi) % (2 * np.pi) - np.pi, **transformed
    )
    before, after = (
        add_derived_columns(compute_jet_features(variant, JETS)).filter(regex="^(?!.*phi)")
        for variant in (particles, transformed)
    )
    pd.testing.assert_frame_equal(before.filter(like="mass"), after.filter(like="mass"), rtol=1e-8, atol=1e-3)
    network = sorted(NETWORK_COLUMNS)  # in single precision
    pd.testing.assert_frame_equal(before[network], after[network], rtol=0, atol=2e-3)
    others = [name for name in before if "mass" not in name and name not in network]
    pd.testing.assert_frame_equal(before[others], after[others], rtol=1e-8, atol=1e-8)


@given(st.lists(st.integers(0, 80), min_size=1, max_size=4), st.floats(0, 6.28), st.integers(0, 999))
def test_rotating_and_shuffling_change_nothing(counts, angle, seed):
    assert_invariant(make_random_events(counts, seed), angle, seed)


def test_rotating_and_shuffling_real_events_change_nothing(real_particles):
    assert_invariant(real_particles, 2.0, 0)


def test_empty_events_one_jet_and_fewer_particles_than_subjets():
    pt, eta, phi = np.array([[900, 0, 1], [700, 0, 1], [600, 0.3, 1]]).T.copy()
    table = add_derived_columns(
        compute_jet_features(Particles(np.array([0, 0, 1, 3, 3]), pt, eta, phi, 0 * pt), JETS)
    )
    assert np.isfinite(table).all(axis=None)
    assert table["n_jets"].tolist() == [0, 1, 1, 0]
    assert table["jet1_nconst"].tolist() == [0, 1, 2, 0]
    assert (table["jet1_tau1"] > 0).tolist() == [False, False, True, False]
    assert not table[["mjj", "jet1_tau2", "jet1_tau43", "jet2_pt"]].any(axis=None)


def test_the_fourth_jet_the_outside_activity_and_the_missing_momentum():
    pt = np.array([1300.0, 900, 500, 200, 100, 5])
    eta = np.array([0.0, 0, 2, -2, 2, -4])
    phi = np.array([0.0, 3, 1.5, -1.5, -1.5, 0])
    table = compute_jet_features(Particles(np.array([0, 6]), pt, eta, phi, 0 * pt), JETS)
    event = table.iloc[0]
    missing = -(pt * np.exp(1j * phi)).sum()
    assert event[["jet4_pt", "jet4_eta", "jet4_nconst"]].tolist() == pytest.approx([200, -2, 1])
    assert event[["outside_nconst", "outside_pt"]].tolist() == pytest.approx([4, 805])
    assert event["missing_pt"] * np.exp(1j * event["missing_phi"]) == pytest.approx(missing)
    assert event["jet3_signal_score"] != 0
    pd.testing.assert_frame_equal(hepad.features(table)[table.columns], table)


def test_images_are_normalised_and_ignore_rotation_and_reflection():
    particles = make_toy_particles(make_toy_table(50))
    images = compute_jet_images(particles, JETS).astype(float)
    np.testing.assert_allclose(((images / 255) ** 2).sum(axis=(2, 3)), 1, atol=0.05)
    mirrored = replace(particles, eta=-particles.eta, phi=(particles.phi + 1 + np.pi) % (2 * np.pi) - np.pi)
    np.testing.assert_allclose(compute_jet_images(mirrored, JETS), images, atol=1)


def test_images_are_of_the_events_that_pass_the_trigger():
    particles, strict = make_toy_particles(make_toy_table(50)), JetSettings(trigger_pt=1400)
    passed = passes_trigger(compute_jet_features(particles, strict), strict)
    assert 0 < passed.sum() < 50
    all_images = compute_jet_images(particles, JetSettings(trigger_pt=0, trigger_eta=10))
    np.testing.assert_array_equal(compute_jet_images(particles, strict), all_images[passed])


def test_the_table_ignores_threads_files_and_scattering(tmp_path):
    table = make_toy_table(3000, 100)
    rows = np.column_stack([to_padded_rows(make_toy_particles(table)), table["label"]])
    for name, part in {"all": rows, "a": rows[:700], "b": rows[700:]}.items():
        np.save(tmp_path / f"{name}.npy", part)

    def extract_table(names, threads=1, part=0, parts=1):
        source = Source([tmp_path / f"{name}.npy" for name in names], InputSettings(), JETS, part, parts)
        extract_features(source, tmp_path / "out.parquet", threads)
        return pd.read_parquet(tmp_path / "out.parquet")

    expected_table = extract_table(["all"])
    assert "label" not in expected_table
    assert pd.read_parquet(get_labels_path(tmp_path / "out.parquet"))["label"].sum() == 100
    pd.testing.assert_frame_equal(extract_table("ab", threads=3), expected_table, check_exact=True)
    scattered = pd.concat([extract_table("ab", part=part, parts=3) for part in range(3)], ignore_index=True)
    pd.testing.assert_frame_equal(scattered, expected_table, check_exact=True)


def test_no_triggered_event_leaves_no_output(tmp_path):
    np.save(tmp_path / "soft.npy", to_padded_rows(make_toy_particles(make_toy_table(20))))
    source = Source([tmp_path / "soft.npy"], InputSettings(), JetSettings(trigger_pt=9000))
    with pytest.raises(InputError, match="none of the 20 events passes the trigger"):
        extract_features(source, tmp_path / "out.parquet")
    assert [path.name for path in tmp_path.iterdir()] == ["soft.npy"]
