"""CWoLa hunting (arXiv:1902.02634): a classifier of the signal region against its side bands."""

from typing import Self

import lightgbm
import numpy as np

from hepad.core.errors import Unsupported
from hepad.core.types import Array, Interval
from hepad.scoring.scorer import Sample, Scorer
from hepad.scoring.settings import CwolaSettings

_MIN_EVENTS = 50
_LIGHTGBM_PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.1,
    "num_leaves": 31,
    "min_data_in_leaf": 20,
    "max_bin": 127,
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}


class Cwola[ScorerSettings: CwolaSettings](Scorer[ScorerSettings]):
    """The score is the mean output of an ensemble. Each member stops early on a different random half."""

    def fit(self, sample: Sample) -> Self:
        """Train on the events of `sample` inside its signal region against the template, and return self.

        Raises Unsupported if `sample` has no masses, no signal region, or too few events in or around it.
        """
        if sample.mass is None or sample.signal_region is None:
            raise Unsupported("weak supervision needs masses and a signal region")
        rng, inside = np.random.default_rng(self.seed), sample.signal_region.contains(sample.mass)
        if min(inside.sum(), (~inside).sum()) < _MIN_EVENTS:
            raise Unsupported(f"fewer than {_MIN_EVENTS} events in or around the signal region")
        self.history = {}
        template, weights = self._build_template(sample.features, sample.mass, sample.signal_region, rng)
        labels = np.r_[np.ones(inside.sum()), np.zeros(len(template))]
        weights = np.r_[np.ones(inside.sum()), weights * inside.sum() / weights.sum()]
        features = np.concatenate([sample.features[inside], template])
        data = lightgbm.Dataset(features, labels, weight=weights, params=_LIGHTGBM_PARAMETERS).construct()
        self._members = [
            self._train_member(data, rng.random(len(labels)) < 0.5) for _ in range(self.settings.members)
        ]
        return self

    def state(self) -> dict[str, Array]:
        texts = (member.model_to_string().encode() for member in self._members)
        return {f"member.{index:03}": np.frombuffer(text, np.uint8) for index, text in enumerate(texts)}

    def restore(self, state: dict[str, Array]) -> Self:
        self._members = [lightgbm.Booster(model_str=state[name].tobytes().decode()) for name in sorted(state)]
        return self

    def score(self, features: Array) -> Array:
        """Return the mean over the ensemble of its output for each row of `features`."""
        return np.mean([member.predict(features, num_threads=1) for member in self._members], axis=0)

    def _build_template(
        self, features: Array, mass: Array, region: Interval, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return the background template for `region` and its weights, equal in sum for both side bands."""
        step = (region.high / region.low) ** 0.75
        bands = [Interval(region.low / step, region.low), Interval(region.high, region.high * step)]
        weights = np.sum([band.contains(mass) / max(1, band.contains(mass).sum()) for band in bands], axis=0)
        if np.count_nonzero(weights) < _MIN_EVENTS:
            raise Unsupported(f"fewer than {_MIN_EVENTS} events in the side bands")
        return features[weights > 0], weights[weights > 0]

    def _train_member(self, data: lightgbm.Dataset, is_training: Array) -> lightgbm.Booster:
        training, validation = (
            data.subset(np.flatnonzero(rows).tolist()) for rows in (is_training, ~is_training)
        )
        stop = lightgbm.early_stopping(10, verbose=False)
        member = lightgbm.train(_LIGHTGBM_PARAMETERS, training, 200, [validation], callbacks=[stop])
        self.history.setdefault("members' validation", []).append(
            member.best_score["valid_0"]["binary_logloss"]
        )
        return member
