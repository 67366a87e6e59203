"""The compiled parts against their peers, in Python, on one thread unless a row says otherwise."""

from functools import partial

import numpy as np
import torch

import hepad
from benchmarks import peers
from benchmarks.inputs import make_falling_spectrum
from benchmarks.timing import Measurement, measure_best_time, measure_interleaved, measure_thread_scaling
from hepad.scoring.disco import compute_disco
from hepad.scoring.registry import make_scorer
from hepad.scoring.scorer import Sample
from hepad.scoring.settings import GanAeSettings


def time_toys(*_):
    """Yield measurements of BumpHunter's toys and global p-values."""
    for bins, widest in ((40, 8), (15, 4), (200, 20)):
        spectrum, count = make_falling_spectrum(bins), 40_000_000 // bins
        widths = {"width_min": 3, "width_max": widest}
        run_hepad = partial(hepad.bumphunt, *spectrum, toys=count, **widths)
        run_peer = partial(peers.run_pybumphunter, *spectrum, 3000, **widths)
        seconds, peer_seconds = measure_interleaved(partial(run_hepad, threads=1), run_peer)
        yield Measurement(
            f"A toy, {bins} bins, widths 3 to {widest}", seconds / count, "pyBumpHunter", peer_seconds / 3000
        )
        if bins == 40:
            yield from measure_thread_scaling("A toy, 40 bins, two threads", run_hepad, count)
    for sigmas in (0, 14):
        search = partial(hepad.bumphunt, *make_falling_spectrum(40, sigmas)[:2], threads=1)
        title = f"`hepad.bumphunt`, 40 bins, fitted background, {search().hunt.global_p.z:.0f} sigma global"
        yield Measurement(title, measure_best_time(search, 3))


def time_training(event_count):
    """Yield measurements of DisCo, and of a GAN-AE cycle on `event_count` events."""
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    x, mass, weights = (torch.tensor(values, dtype=torch.float32) for values in rng.gamma(2, size=(3, 2048)))
    x.requires_grad_()
    seconds, dense = (
        measure_best_time(lambda f=f: f(x, mass, weights).backward(), 20)
        for f in (compute_disco, peers.compute_dense_disco)
    )
    yield Measurement("DisCo with its gradient, batch 2048", seconds, "dense formula", dense)
    table, settings = (
        rng.gamma(2, size=(event_count, 48)).astype(np.float32),
        GanAeSettings(preset="talk", cycles=1),
    )
    sample = Sample(table[:, 1:], 1000 * table[:, 0])
    seconds, baseline_seconds = measure_interleaved(
        lambda: make_scorer("gan_ae", settings).fit(sample),
        lambda: peers.train_reference_gan_ae(sample.features, sample.mass, settings),
        rounds=2,
    )
    yield Measurement(
        f"A GAN-AE cycle, preset `talk` and {event_count:,} events",
        seconds,
        "plain torch, dense DisCo",
        baseline_seconds,
    )
