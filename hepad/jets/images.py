"""Jet images: centred on the jet's pT, rotated to its principal axis, flipped, and normalised."""

import math

import numpy as np

from hepad.core.kernel import kernel
from hepad.core.types import Array
from hepad.data.events import Particles
from hepad.jets.features import make_jet_table, passes_trigger
from hepad.jets.settings import JetSettings
from hepad.jets.substructure import JET_FEATURES, cluster_events

PIXELS = 20
_HALF_WIDTH = 0.8  # in jet radii


def compute_jet_images(particles: Particles, settings: JetSettings) -> Array:
    """Return uint8 images of the two leading jets of each event in `particles` that passes the trigger.

    The axes are (event, [heavier jet, lighter jet], y, x), and a pixel is 255 sqrt(its fraction of the pT).
    `settings` gives the jet radius and the trigger.
    """
    columns = particles.pt, particles.eta, particles.phi
    features, jet_counts, jet_index, *_ = cluster_events(
        particles, settings.clustering_radius, settings.leading
    )
    images = _fill_images(particles.offsets, *columns, jet_index, _HALF_WIDTH * settings.clustering_radius)
    swap = np.diff(features[:, :2, JET_FEATURES.index("mass")])[:, 0] > 0
    images[swap] = images[swap, ::-1]
    return images[passes_trigger(make_jet_table(features, jet_counts), settings, particles)]


@kernel
def _align_constituents(pt_fraction: Array, eta: Array, phi: Array) -> tuple[Array, Array]:
    """Return coordinates with the centroid at 0, the principal axis along x, and positive skewness."""
    delta_phi = (phi - phi[pt_fraction.argmax()] + np.pi) % (2 * np.pi) - np.pi
    a, b = eta - (pt_fraction * eta).sum(), delta_phi - (pt_fraction * delta_phi).sum()
    angle = 0.5 * math.atan2(2 * (pt_fraction * a * b).sum(), (pt_fraction * (a * a - b * b)).sum())
    x, y = a * math.cos(angle) + b * math.sin(angle), b * math.cos(angle) - a * math.sin(angle)
    return x * math.copysign(1, (pt_fraction * x**3).sum()), y * math.copysign(1, (pt_fraction * y**3).sum())


@kernel
def _fill_images(
    offsets: Array, pt: Array, eta: Array, phi: Array, jet_index: Array, half_width: float
) -> Array:
    images, histogram = np.zeros((len(offsets) - 1, 2, PIXELS, PIXELS), np.uint8), np.empty((PIXELS, PIXELS))
    for event in range(len(images)):
        for jet in range(2):
            constituents = offsets[event] + np.flatnonzero(
                jet_index[offsets[event] : offsets[event + 1]] == jet
            )
            if len(constituents) == 0:
                continue
            pt_fraction = pt[constituents] / pt[constituents].sum()
            x, y = _align_constituents(pt_fraction, eta[constituents], phi[constituents])
            histogram[:] = 0
            for k in range(len(constituents)):
                # The centroid lies in the middle of a pixel, so that a narrow core is not split at random.
                row = round(y[k] / half_width * PIXELS / 2) + PIXELS // 2
                column = round(x[k] / half_width * PIXELS / 2) + PIXELS // 2
                if 0 <= row < PIXELS and 0 <= column < PIXELS:
                    histogram[row, column] += pt_fraction[k]
            for row in range(PIXELS):
                for column in range(PIXELS):
                    images[event, jet, row, column] = round(255 * math.sqrt(histogram[row, column]))
    return images
