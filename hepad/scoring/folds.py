"""Cross-fitting: no event is scored by a model that trained on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hepad.core.types import Array, Interval
from hepad.scoring.scorer import Sample, Scorer


@dataclass(frozen=True)
class FoldModels:
    """One fitted scorer for each fold."""

    scorers: Sequence[Scorer[Any]]
    seed: int

    def get_fold_indices(self, row_count: int) -> Array:
        """Return the fold index of each of `row_count` rows."""
        return assign_folds(row_count, len(self.scorers), self.seed)

    def score(self, features: Array) -> Array:
        """Return the score of each row of `features` from its fold's model.

        If `features` is the training sample, that model did not train on the row.
        """
        scores, folds = np.empty(len(features), np.float32), self.get_fold_indices(len(features))
        for fold, scorer in enumerate(self.scorers):
            scores[folds == fold] = scorer.score(features[folds == fold])
        return scores


def cross_fit(
    make_scorer: Callable[[int], Scorer[Any]],
    sample: Sample,
    folds: int,
    seed: int,
    region: Interval | None = None,
) -> FoldModels:
    """Return one scorer for each of `folds` folds of `sample`, fitted to all the other folds.

    `make_scorer` takes a seed, derived from `seed`, and returns an unfitted scorer. `region` is the signal
    region for weakly supervised scorers.
    """
    fold_indices, sample = assign_folds(len(sample), folds, seed), replace(sample, signal_region=region)
    seeds = np.random.SeedSequence(seed).generate_state(folds).tolist()
    return FoldModels(
        [make_scorer(seeds[fold]).fit(sample.take(fold_indices != fold)) for fold in range(folds)], seed
    )


def assign_folds(row_count: int, folds: int, seed: int) -> Array:
    """Return a fold index below `folds` for each of `row_count` rows: balanced, and shuffled by `seed`."""
    return np.random.default_rng(seed).permutation(row_count) % folds
