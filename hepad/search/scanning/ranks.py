"""The normal ranks of a channel's columns. Ties are resolved at random, and a user's features lose trends."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hepad.analysis.channel import RegionEvents
from hepad.analysis.dither import draw_row_uniforms
from hepad.analysis.scan_model import Calibration
from hepad.core.errors import Unsupported
from hepad.core.types import Array
from hepad.scoring.quantiles import (
    apply_rank_knots,
    apply_rank_steps,
    fill_missing,
    fit_rank_knots,
    fit_rank_steps,
    invert_rank_knots,
)
from hepad.search.decorrelation.trends import (
    build_design,
    fit_mass_limits,
    fit_trend,
    remove_trend,
    restore_trend,
)

_MAX_TREND_EVENTS = 100_000
_COVARIATE_PREFIX = "covariate/"
_MASS_LIMITS = "mass limits"


@dataclass(frozen=True)
class RankTransform:
    """Applies the result of `fit_column_ranks`, `calibration`, to the events `members`."""

    members: RegionEvents
    calibration: Calibration

    @cached_property
    def design(self) -> Array:
        """The terms of the trends, as (event, term)."""
        ranks = []
        for name, knots in self._list_covariates():
            if name not in self.members.events.table.names:
                raise Unsupported(f"the features are decorrelated from {name}, which the events lack")
            uniforms = draw_row_uniforms(self.members.rows, f"covariate {name}")
            ranks.append(apply_rank_knots(self.members.events.read_column(name), knots, uniforms))
        return build_design(self.members.mass, self.calibration[_MASS_LIMITS], ranks)

    def compute_raw_ranks(self, name: str, index: int) -> Array:
        """Return the normal ranks of the column `name`. `index` selects the random order of its ties."""
        uniforms = draw_row_uniforms(self.members.rows, f"ties {index}")
        values = self.members.events.read_column(name)
        if (steps := self.calibration.get(f"steps/{name}")) is not None:
            return apply_rank_steps(values, steps, uniforms)
        return apply_rank_knots(values, self._get_knots(name), uniforms)

    def compute_ranks(self, name: str, index: int) -> Array:
        """Return the normal ranks of the column `name` about its trend. See `compute_raw_ranks`."""
        ranks = self.compute_raw_ranks(name, index)
        if (trend := self.calibration.get(f"trend/{name}")) is None:
            return ranks
        return apply_rank_knots(
            remove_trend(ranks, self.design, trend), self.calibration[f"residuals/{name}"]
        )

    def compute_values(self, name: str, index: int) -> Array:
        """Return the column `name` without its trend, in its original unit and distribution."""
        if f"trend/{name}" not in self.calibration:
            return fill_missing(self.members.events.read_column(name))
        return invert_rank_knots(self.compute_ranks(name, index), self._get_knots(name))

    def invert_rank(self, name: str, rank: float, mass: float) -> float:
        """Return the value of the column `name` that has `rank` at `mass` and the median covariates."""
        ranks = np.array([rank])
        if (trend := self.calibration.get(f"trend/{name}")) is not None:
            covariate_ranks = [np.zeros(1) for _ in self._list_covariates()]
            design = build_design(np.array([mass]), self.calibration[_MASS_LIMITS], covariate_ranks)
            ranks = restore_trend(
                invert_rank_knots(ranks, self.calibration[f"residuals/{name}"]), design, trend
            )
        return float(invert_rank_knots(ranks, self._get_knots(name))[0])

    def _get_knots(self, name: str) -> Array:
        return self.calibration[f"knots/{name}"]

    def _list_covariates(self) -> list[tuple[str, Array]]:
        keys = sorted(key for key in self.calibration if key.startswith(_COVARIATE_PREFIX))
        return [(key.removeprefix(_COVARIATE_PREFIX), self.calibration[key]) for key in keys]


def fit_column_ranks(
    members: RegionEvents, columns: Sequence[str], decorrelated: Collection[str] | None = None
) -> Calibration:
    """Return the knots of each of `columns` among `members`, and the trends of those in `decorrelated`.

    By default, these are the user's features.
    """
    events = members.events
    calibration = {f"knots/{name}": fit_rank_knots(events.read_column(name)) for name in columns}
    decorrelated = members.region.user_features if decorrelated is None else decorrelated
    if set(decorrelated).isdisjoint(columns):
        return calibration
    calibration[_MASS_LIMITS] = fit_mass_limits(members.mass)
    for name in members.region.decorrelation_columns:
        calibration[_COVARIATE_PREFIX + name] = fit_rank_knots(events.read_column(name))
    step = -(-len(members) // _MAX_TREND_EVENTS)
    transform = RankTransform(members.take(np.arange(0, len(members), step)), calibration)
    for index, name in enumerate(columns):
        if name not in decorrelated:
            continue
        if (steps := fit_rank_steps(events.read_column(name))) is not None:
            calibration[f"steps/{name}"] = steps
        ranks = transform.compute_raw_ranks(name, index)
        if (trend := fit_trend(ranks, transform.design)) is not None:
            calibration[f"trend/{name}"] = trend
            calibration[f"residuals/{name}"] = fit_rank_knots(remove_trend(ranks, transform.design, trend))
    return calibration


def restrict_calibration(calibration: Calibration, columns: Collection[str]) -> Calibration:
    """Return the part of the result of `fit_column_ranks`, `calibration`, that `columns` need."""
    return {
        key: value
        for key, value in calibration.items()
        if key == _MASS_LIMITS or key.startswith(_COVARIATE_PREFIX) or key.partition("/")[2] in columns
    }


def compute_column_ranks(members: RegionEvents, columns: Sequence[str], calibration: Calibration) -> Array:
    """Return the ranks of `columns` as (event, column), given the result of `fit_column_ranks`."""
    transform = RankTransform(members, calibration)
    ranks = np.empty((len(members), len(columns)), np.float32)
    for index, name in enumerate(columns):
        ranks[:, index] = transform.compute_ranks(name, index)
    return ranks
