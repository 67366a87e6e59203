"""Reference implementations, with other tools or naive code. The tests use these as oracles too."""

import contextlib
import io

import awkward as ak
import numpy as np
import torch

from hepad.jets.substructure import MIN_JET_PT, RING_EDGES, SUBJET_DCUT, SUBJET_RADIUS


def compute_fastjet_features(particles, leading=2, radius=1.0):
    """Return FastJet's features of the `leading` anti-kT jets of `radius` in `particles`.

    The result maps each feature's name to a flat array over jets.
    """
    import fastjet

    fastjet._swig.ClusterSequence.set_fastjet_banner_stream(None)  # it would interrupt the table

    def cluster_vectors(vectors, algorithm, size):
        return fastjet.ClusterSequence(ak.to_packed(vectors), fastjet.JetDefinition(algorithm, size))

    pt, eta, phi = particles.pt, particles.eta, particles.phi
    energy = np.hypot(pt * np.cosh(eta), particles.mass)
    flat = ak.zip({"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pt * np.sinh(eta), "E": energy})
    events = cluster_vectors(ak.unflatten(flat, np.diff(particles.offsets)), fastjet.antikt_algorithm, radius)
    jets = events.inclusive_jets(MIN_JET_PT)
    order = ak.argsort(jets.px**2 + jets.py**2, ascending=False)[:, :leading]
    jagged_constituents = ak.flatten(events.constituents(MIN_JET_PT)[order])
    jet, constituents = _to_polar(ak.flatten(jets[order])), _to_polar(ak.flatten(jagged_constituents))
    counts = ak.to_numpy(ak.num(jagged_constituents))
    jet_index = np.repeat(np.arange(len(counts)), counts)
    total = np.add.reduceat(constituents["pt"], counts.cumsum() - counts)

    def compute_distance(axis):
        delta_phi = (constituents["phi"] - axis["phi"][jet_index] + np.pi) % (2 * np.pi) - np.pi
        return np.hypot(constituents["rapidity"] - axis["rapidity"][jet_index], delta_phi)

    subjets, merged = (
        cluster_vectors(jagged_constituents, fastjet.kt_algorithm, size) for size in (SUBJET_RADIUS, 1000.0)
    )
    features = {name: jet[name] for name in ("pt", "eta", "phi", "mass", "energy")} | {
        "nconst": counts,
        "ptd": np.sqrt(np.bincount(jet_index, constituents["pt"] ** 2)) / total,
        "nsubincl": ak.to_numpy(ak.num(subjets.inclusive_jets())),
        "nsubexcl": ak.to_numpy(subjets.n_exclusive_jets(SUBJET_DCUT)),
    }
    for n in range(1, 5):
        axes = merged.exclusive_jets_up_to(n)
        vectors, sizes = _to_polar(ak.flatten(axes)), ak.to_numpy(ak.num(axes))
        axis_indices = (sizes.cumsum() - sizes + np.minimum(k, sizes - 1) for k in range(n))
        nearest = np.min(
            [compute_distance({key: v[indices] for key, v in vectors.items()}) for indices in axis_indices],
            axis=0,
        )
        features[f"tau{n}"] = np.bincount(jet_index, constituents["pt"] * nearest) / total
    rings = np.bincount(
        11 * jet_index + np.digitize(compute_distance(jet), RING_EDGES),
        constituents["energy"],
        11 * len(counts),
    )
    return features | {f"ring{n}": rings[n::11] / jet["energy"] for n in range(10)}


def _to_polar(vectors):
    px, py, pz, energy = (ak.to_numpy(vectors[name]) for name in ("px", "py", "pz", "E"))
    pt = np.hypot(px, py)
    mass = np.sqrt(np.maximum(energy**2 - pz**2 - pt**2, 0))
    angles = {"eta": np.arcsinh(pz / pt), "rapidity": np.arctanh(pz / energy), "phi": np.arctan2(py, px)}
    return {"pt": pt, "energy": energy, "mass": mass} | angles


def compute_dense_disco(x, y, weights):
    """Return the distance correlation of `x` and `y` with `weights`, from the n by n distance matrices."""
    w = weights / weights.sum()

    def double_centre(values):
        distances = (values[:, None] - values).abs()
        rows = distances @ w
        return distances - rows[:, None] - rows + rows @ w

    a, b = double_centre(x), double_centre(y)
    return w @ (a * b) @ w / torch.sqrt((w @ (a * a) @ w) * (w @ (b * b) @ w))


def train_reference_gan_ae(features, mass, settings):
    """Train one GAN-AE cycle with `settings` on `features` and `mass`, in unoptimised torch."""

    def build_network(widths, activation):
        layers = []
        for inputs, outputs in zip(widths, widths[1:], strict=False):  # noqa: RUF007
            layers += [torch.nn.Linear(inputs, outputs), activation, torch.nn.Dropout(settings.dropout)]
        return torch.nn.Sequential(*layers[:-2])

    x = torch.tensor((features - features.min(0)) / np.ptp(features, 0)).float()
    mass = torch.tensor(mass).float()
    settings = settings.fill_defaults("shapes")
    widths = [x.shape[1], *settings.hidden, settings.latent]
    autoencoder = torch.nn.Sequential(
        build_network(widths, torch.nn.ReLU()), build_network(widths[::-1], torch.nn.ReLU())
    )
    critic = build_network([x.shape[1], *settings.discriminator, 1], torch.nn.LeakyReLU(0.2))
    optimisers = [
        torch.optim.Adam(network.parameters(), settings.learning_rate) for network in (critic, autoencoder)
    ]
    cross_entropy = torch.nn.BCEWithLogitsLoss()
    for is_autoencoder in [0] * settings.epochs[0] + [1] * settings.epochs[1]:
        for rows in torch.randperm(len(x)).split(settings.batch_size):
            real, ones = x[rows], torch.ones(len(rows), 1)
            fake = autoencoder(real)
            if is_autoencoder:
                distance = (real - fake).norm(dim=1)
                loss = cross_entropy(critic(fake), ones) + settings.epsilon * distance.mean()
                loss = loss + settings.disco * compute_dense_disco(distance, mass[rows], ones[:, 0])
            else:
                loss = cross_entropy(critic(real), ones) + cross_entropy(critic(fake.detach()), 0 * ones)
            optimisers[is_autoencoder].zero_grad()
            loss.backward()
            optimisers[is_autoencoder].step()


def run_pybumphunter(edges, observed, expected, toys, dimensions=1, multi_chan=False, **options):
    """Return pyBumpHunter's finished scan of `observed` over `expected` in `edges`, with `toys` toys."""
    from pyBumpHunter import BumpHunter1D, BumpHunter2D

    hunter = (BumpHunter1D, BumpHunter2D)[dimensions - 1](bins=edges, npe=toys, nworker=1, seed=0, **options)
    with contextlib.redirect_stdout(io.StringIO()):
        hunter.bump_scan(observed, expected, is_hist=True, multi_chan=multi_chan)
    return hunter
