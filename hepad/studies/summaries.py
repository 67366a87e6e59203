"""The figures that the studies' reports and JSON files give."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from hepad.studies.hunts import COMBINED_HUNT, Trial
from hepad.studies.nulls import LEVELS, Nulls
from hepad.studies.performance import Performance
from hepad.studies.signals import SignalBenchmark

Row = dict[str, Any]


def list_methods(trials: Sequence[Trial]) -> list[str]:
    """Return the name of each method that ran in any of `trials`, and `COMBINED_HUNT`."""
    return list(dict.fromkeys(method for trial in trials for method in trial.outcomes))


def join_batches(batches: Sequence[Nulls]) -> list[Nulls]:
    """Return one record for each background model, with the spectra of all its `batches`."""
    records = []
    for model in dict.fromkeys(batch.model for batch in batches):
        parts = [
            (batch.global_p, batch.windows, batch.exceedance_counts)
            for batch in batches
            if batch.model == model
        ]
        records.append(Nulls(model, *map(np.concatenate, zip(*parts, strict=True))))
    return records


def summarise_null_spectra(nulls: Nulls) -> Row:
    """Return the false-alarm rates of the global and the local p-values in `nulls`.

    Windows overlap, so the error of a local rate comes from its scatter between spectra.
    """
    fractions = nulls.exceedance_counts / nulls.windows.mean()
    return {
        "spectra": len(nulls.global_p),
        "fired_at_5_percent": float(np.mean(nulls.global_p <= 0.05 + 1e-9)),
        "fired_at_1_percent": float(np.mean(nulls.global_p <= 0.01 + 1e-9)),
        "local_levels": LEVELS.tolist(),
        "local_rate_over_level": (fractions.mean(axis=0) / LEVELS).tolist(),
        "local_rate_error": (stats.sem(fractions) / LEVELS).tolist(),
    }


def list_valid_p_values(trials: Sequence[Trial], method: str) -> list[float]:
    """Return the global p-value of `method` in each of `trials` in which it ran and passed its checks."""
    outcomes = [trial.outcomes.get(method) for trial in trials]
    return [outcome.global_p.p for outcome in outcomes if outcome and outcome.verdict != "invalid"]


def summarise_null_hunts(trials: Sequence[Trial], method: str) -> Row:
    """Return the counts of the verdicts of `method` in `trials`, and tests of its p-values' uniformity."""
    outcomes = [trial.outcomes[method] for trial in trials if method in trial.outcomes]
    p_values = list_valid_p_values(trials, method) or [1.0]
    return {
        "hunts": len(outcomes),
        "invalid": sum(outcome.verdict == "invalid" for outcome in outcomes),
        "claims": sum(outcome.verdict in ("evidence", "discovery") for outcome in outcomes),
        "lowest_p": min(p_values),
        "p_uniform": float(stats.kstest(p_values, "uniform").pvalue),
        "p_not_too_small": float(stats.kstest(p_values, "uniform", alternative="greater").pvalue),
    }


def collect_significances(trials: Sequence[Trial]) -> dict[str, dict[str, dict[int, list[float]]]]:
    """Return the global significances of `trials` by signal, method and number of injected events."""
    table: dict[str, dict[str, dict[int, list[float]]]] = {}
    methods = list_methods(trials)
    for trial in sorted(trials, key=lambda trial: trial.injected):
        for method in methods:
            counts = table.setdefault(trial.signal, {}).setdefault(method, {})
            counts.setdefault(trial.injected, []).append(trial.get_significance(method))
    return table


def collect_pulls(trials: Sequence[Trial]) -> dict[str, list[float]]:
    """Return the pulls of each answer in those of `trials` that were a discovery."""
    table: dict[str, list[float]] = {}
    for trial in trials:
        if trial.get_significance(COMBINED_HUNT) >= 5:
            for name, pull in trial.compute_pulls().items():
                table.setdefault(name, []).append(pull)
    return table


def summarise_benchmark(benchmark: SignalBenchmark) -> dict[str, Row]:
    """Return, by method, the signal events for 5 sigma and the gain over `inclusive`; None if unknown."""
    return {
        method: {"events": entry.median, "estimates": entry.estimates, "gain": benchmark.compute_gain(method)}
        for method, entry in benchmark.yields.items()
    }


def summarise_performance(performance: Performance) -> dict[str, Row]:
    """Return the AUC and SIC of each signal, and the sculpting, for each variant of `performance`."""
    rows: dict[str, Row] = {}
    for name, variant in performance.variants.items():
        signals = {kind: {"auc": roc.auc, "max_sic": roc.max_sic} for kind, roc in variant.curves.items()}
        rows[name] = {"signals": signals}
        if (test := variant.injection) is not None:
            rows[name] |= {
                "js_flat_cut": test.sculpting,
                "js_constant_cut": test.classic and test.classic.sculpting,
            }
    return rows
