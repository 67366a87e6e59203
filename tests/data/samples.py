"""Small events, and a writer for each format that can hold them."""

import warnings

import awkward as ak
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pyhepmc
import pytest
import uproot

from hepad.core.errors import InputError
from hepad.data.reading import read_chunks
from hepad.data.settings import ColumnRequest, InputSettings
from hepad.jets.extraction import extract_features_in_memory
from hepad.jets.input_tables import Source
from hepad.jets.settings import JetSettings

POLAR = {"pt": "pt", "eta": "eta", "phi": "phi"}
CARTESIAN = {"px": "px", "py": "py", "pz": "pz", "e": "e"}


def make_events(counts, seed=0):
    """Massless particles, as a list of (pt, eta, phi) records for each event."""
    rng, n = np.random.default_rng(seed), sum(counts)
    flat = {"pt": rng.uniform(20, 900, n), "eta": rng.uniform(-3, 3, n), "phi": rng.uniform(-3.1, 3.1, n)}
    return ak.unflatten(ak.zip(flat), np.array(counts, np.int64))


def make_table(event_count=12, seed=0):
    """LHC Olympics columns, with the jets in no particular order."""
    rng = np.random.default_rng(seed)
    ranges = {"px": (-1500, 1500), "py": (-1500, 1500), "pz": (-2000, 2000), "m": (20, 600), "tau1": (0, 1)}
    table = {
        f"{name}j{jet}": rng.uniform(*span, event_count) for jet in (1, 2) for name, span in ranges.items()
    }
    return pd.DataFrame(table).assign(label=rng.integers(0, 2, event_count))


def make_padded_rows(events, width=9):
    columns = [ak.fill_none(ak.pad_none(events[name], width, clip=True), 0.0) for name in POLAR]
    return np.stack([ak.to_numpy(column) for column in columns], axis=-1).reshape(len(events), 3 * width)


def compute_cartesian(events):
    pt, eta, phi = events.pt, events.eta, events.phi
    return {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pt * np.sinh(eta), "e": pt * np.cosh(eta)}


def write_pandas(path, frame, **options):
    with warnings.catch_warnings(action="ignore"):  # PyTables warns that it pickles
        pd.DataFrame(frame).to_hdf(path, **{"key": "df"} | options)


def write_arrays(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **hdf5plugin.Blosc())


def write_tree(path, branches, name="Events"):
    with uproot.recreate(path) as file:
        file.mktree(name, {key: ak.Array(values).type.content for key, values in branches.items()})
        file[name].extend(branches)


def write_rntuple(path, fields):
    with uproot.recreate(path) as file:
        file.mkrntuple("particles", fields)


def write_delphes(path, events):
    parts = {"EFlowTrack": events[:, :2], "EFlowPhoton": events[:, 2:4], "EFlowNeutralHadron": events[:, 4:]}
    branches = {}
    for name, part in parts.items():
        pt = "PT" if name == "EFlowTrack" else "ET"
        branches |= {f"{name}.{pt}": part.pt, f"{name}.Eta": part.eta, f"{name}.Phi": part.phi}
    write_tree(path, branches, "Delphes")


def write_pfnano(path, events):
    """Each particle at twice its pT with a PUPPI weight of a half, and again as pile-up of weight 0."""
    both = ak.concatenate([events, events], axis=1)
    weight = ak.concatenate([ak.full_like(events.pt, 0.5), ak.zeros_like(events.pt)], axis=1)
    values = {"pt": 2 * both.pt, "eta": both.eta, "phi": both.phi, "mass": 0 * both.pt, "puppiWeight": weight}
    write_tree(path, {f"PFCands_{name}": branch for name, branch in values.items()})


def write_hepmc(path, events, weights=None):
    """In MeV, with a beam particle and a neutrino in each event."""
    with pyhepmc.open(path, "w", precision=16) as file:
        for index, momenta in enumerate(ak.zip(compute_cartesian(events)).tolist()):
            event, vertex = pyhepmc.GenEvent(pyhepmc.Units.MEV, pyhepmc.Units.MM), pyhepmc.GenVertex()
            vertex.add_particle_in(pyhepmc.GenParticle((1e3, 0, 6.5e6, 6.6e6), 2212, 4))
            vertex.add_particle_out(pyhepmc.GenParticle((3e4, 0, 4e4, 5e4), -14, 1))
            for momentum in momenta:
                vertex.add_particle_out(pyhepmc.GenParticle([1e3 * p for p in momentum.values()], 22, 1))
            event.add_vertex(vertex)
            event.weights = [0.25 if weights is None else weights[index]]
            file.write(event)


def make_named_columns(events):
    return pd.DataFrame(make_padded_rows(events), columns=[f"{name}_{i}" for i in range(9) for name in POLAR])


def compute_cartesian_mev(events):
    return {name: 1e3 * values for name, values in compute_cartesian(events).items()}


# The file name, its writer, and the settings that it needs.
RAW_FORMATS = {
    "fixed.h5": (
        lambda path, events: write_pandas(path, make_padded_rows(events), complib="blosc", complevel=5),
        {},
    ),
    "table.h5": (lambda path, events: write_pandas(path, make_padded_rows(events), format="table"), {}),
    "plain.hdf5": (lambda path, events: write_arrays(path, events=make_padded_rows(events, 40)), {}),
    "cube.h5": (lambda path, events: write_arrays(path, x=make_padded_rows(events).reshape(-1, 9, 3)), {}),
    "rows.npy": (lambda path, events: np.save(path, make_padded_rows(events).astype(">f8")), {}),
    "columns.npy": (lambda path, events: np.save(path, np.asfortranarray(make_padded_rows(events))), {}),
    "packed.npz": (
        lambda path, events: np.savez_compressed(path, make_padded_rows(events).reshape(-1, 9, 3)),
        {},
    ),
    "flat.csv": (lambda path, events: make_named_columns(events).to_csv(path), {}),
    "flat.parquet": (lambda path, events: make_named_columns(events).to_parquet(path, row_group_size=3), {}),
    "lists.parquet": (
        lambda path, events: ak.to_parquet(ak.Array(compute_cartesian_mev(events)), path, row_group_size=3),
        {"branches": CARTESIAN, "unit": "MeV"},
    ),
    "records.parquet": (
        lambda path, events: ak.to_parquet(ak.Array({"cands": events}), path),
        {"branches": {name: f"cands.{name}" for name in POLAR}},
    ),
    "delphes.root": (write_delphes, {}),
    "pfnano.root": (write_pfnano, {}),
    "mapped.root": (
        lambda path, events: write_tree(path, compute_cartesian_mev(events), "analysis/mini"),
        {"branches": CARTESIAN, "unit": "MeV"},
    ),
    "rntuple.root": (
        lambda path, events: write_rntuple(path, {name: events[name] for name in POLAR}),
        {"branches": POLAR},
    ),
    "events.hepmc": (write_hepmc, {}),
    "events.hepmc3.gz": (write_hepmc, {}),
    "events.hepmc3.zst": (write_hepmc, {}),
}


def read_events(path, start=0, stop=None, **settings):
    return list(read_chunks(path, InputSettings(**settings), start, stop))


def make_source(inputs, mass=None, requested=(), jets=(), **settings):
    inputs = inputs if isinstance(inputs, list) else [inputs]
    request = ColumnRequest(mass, requested)
    return Source(inputs, InputSettings(**settings), JetSettings(**dict(jets)), request=request)


def extract_table(inputs, **options):
    return extract_features_in_memory(make_source(inputs, **options))[0]


def assert_same_particles(chunks, events):
    actual = [chunk.events for chunk in chunks]
    assert [n for particles in actual for n in np.diff(particles.offsets)] == ak.num(events).tolist()
    for name in POLAR:
        values = [value for particles in actual for value in getattr(particles, name)]
        np.testing.assert_allclose(values, ak.to_numpy(ak.flatten(events[name])), rtol=1e-10, atol=1e-12)
    for particles in actual:
        assert particles.pt.dtype == np.float64
        assert ((particles.mass >= 0) & (particles.mass < 1e-3)).all()


def get_rejection(source, action=read_events, **settings):
    """Return the error message after the input's name, which must start its only line."""
    with pytest.raises(InputError) as exception_info:
        action(source, **settings)
    name = {pd.DataFrame: "DataFrame", ak.Array: "awkward array"}.get(type(source), source)
    assert str(exception_info.value).startswith(f"{name}: ")
    assert "\n" not in str(exception_info.value)
    return str(exception_info.value).removeprefix(f"{name}: ")
