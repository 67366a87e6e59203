"""Fits simulated signals as an unblinding would, to measure the jet response and the efficiency."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from hepad.analysis.dataset import Dataset
from hepad.analysis.preselection import apply_preselection
from hepad.core.errors import Unsupported
from hepad.measurement.variations import FitOptions
from hepad.multijet.channels import define_multijet_analysis, select_all_dijets, select_all_trijets
from hepad.multijet.decays import compute_covariates
from hepad.multijet.peak_fit import InitialPeak, fit_jet_peak
from hepad.multijet.response import QUANTITIES, TOP_KIND
from hepad.multijet.settings import ChannelSettings
from hepad.multijet.top_jets import use_top_masses
from hepad.simulation.generator import generate_features
from hepad.simulation.processes import Process
from hepad.studies.sampling import draw_log_uniform

_SIGNAL_COUNT, _EVENT_COUNT = 160, 700
_TOP_SIGNAL_COUNT = 20
_COPIES = {"kk_dijet": 12, "kk_trijet": 6}  # these peaks have far more background


def simulate_signals(seed: int) -> Iterator[tuple[Process, pd.DataFrame]]:
    """Yield each signal of the response table, drawn from `seed`, with its feature table."""
    rng = np.random.default_rng(seed)
    for process in tqdm(list(_draw_processes(rng)), desc="simulating", disable=None):
        yield process, generate_features(process, rng)


def measure_response(
    background: pd.DataFrame, signals: Iterable[tuple[Process, pd.DataFrame]]
) -> pd.DataFrame:
    """Return a row for each of `signals`, with the truth and the result of its fit on `background`."""
    rows = []
    for process, signal in signals:
        is_trijet = process.kind == "kk_trijet"
        copies = _COPIES.get(process.kind, 1)
        events = pd.concat([background, *[signal] * copies], join="inner", ignore_index=True)
        settings = ChannelSettings(names=("dijet", "trijet") if is_trijet else ("dijet",))
        # The copies of a signal are not duplicates.
        analysis = replace(define_multijet_analysis(list(events), settings), identity_columns=())
        select_events = select_all_trijets if is_trijet else select_all_dijets
        channel = select_events(apply_preselection(Dataset.from_frame(events), analysis), analysis)
        mass = process.masses["mass"]
        inner = tuple(
            sorted(daughter / mass if is_trijet else daughter for daughter in process.daughters)[::-1]
        )
        covariates = compute_covariates(channel)
        if is_top := process.kind == "top_pair":
            covariates = use_top_masses(channel, covariates)
            inner *= 2
        try:
            peak = fit_jet_peak(channel.mass, covariates, InitialPeak(mass, inner), FitOptions())
        except Unsupported:
            continue
        row: dict[str, object] = {
            "kind": TOP_KIND if is_top else peak.kind,
            "prongs": process.prongs[0],
            "polarised": int(process.polarised),
        }
        row["symmetry"] = peak.symmetry.value
        pairs = [(peak.events, copies * len(signal)), (peak.mass, mass), *zip(peak.inner, inner, strict=True)]
        for name, (fitted, truth) in zip(QUANTITIES, pairs, strict=False):
            row |= {name: fitted.value, f"{name}_error": fitted.error, f"{name}_truth": truth}
        rows.append(row)
    return pd.DataFrame(rows)


def _draw_processes(rng: np.random.Generator) -> Iterator[Process]:
    """Yield signals whose masses are drawn from the whole range that a hunt is designed for."""
    for index in range(_SIGNAL_COUNT):
        values: dict[str, Any] = {"events": _EVENT_COUNT, "mass": rng.uniform(2900, 5600)}
        if index % 16 == 0:
            values |= {"kind": "kk_dijet"}
        elif index % 8 == 1:
            values |= {"kind": "kk_trijet", "daughters": [rng.uniform(0.3, 0.75) * values["mass"]]}
        else:
            heavy = rng.uniform(100, min(1100, 0.28 * values["mass"]))
            light = heavy if rng.random() < 0.15 else draw_log_uniform(75, heavy, rng)
            prongs = (2, 2) if index % 2 else tuple(rng.choice([2, 3, 3, 4], 2).tolist())
            polarised = prongs == (2, 2) and rng.random() < 0.6
            values |= {"kind": "xy", "daughters": (heavy, light), "prongs": prongs, "polarised": polarised}
        yield Process.validate_config(values)
    for _ in range(_TOP_SIGNAL_COUNT):
        mass = rng.uniform(2900, 5600)
        top_mass = draw_log_uniform(130, 0.15 * mass, rng)
        yield Process(kind="top_pair", events=_EVENT_COUNT, mass=mass, daughters=(top_mass,))
