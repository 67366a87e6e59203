"""The base class of GAN-AE and PAE: input scaling, decorrelation, batched scoring and the saved state."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from scipy import special
from torch import Tensor, nn

from hepad.core.errors import Unsupported
from hepad.core.types import Array, Interval
from hepad.scoring.disco import compute_disco
from hepad.scoring.preparation import compute_flattening_weights, subsample_indices
from hepad.scoring.quantiles import fit_knots, to_unit_range
from hepad.scoring.scorer import Sample, Scorer
from hepad.scoring.settings import AutoencoderSettings
from hepad.scoring.training import DEVICE, apply_in_batches, seed_torch, to_tensor

_MIN_EVENTS = 50
_EMBEDDING_SCALE = 1.5  # the other inputs range from 0 to 1
_STANDARD_SCALE = 0.3  # the standard deviation of a standardised input, as of a uniform one
_MAX_DEVIATION = 10.0  # standard deviations, at which a standardised input is clipped
_MIN_LEVEL = 1e-4  # of an input beyond the range of the training data


class AutoencoderScorer[ScorerSettings: AutoencoderSettings](Scorer[ScorerSettings]):
    """Takes feature vectors, or images of shape (channel, height, width) with pixels from 0 to 255."""

    network: nn.Module

    @abstractmethod
    def _build_network(self, shape: tuple[int, ...]) -> nn.Module: ...

    @abstractmethod
    def _train_network(self, inputs: Tensor, mass: Tensor, weights: Tensor) -> None: ...

    @abstractmethod
    def _score_inputs(self, inputs: Tensor) -> Tensor: ...

    def fit(self, sample: Sample) -> Self:
        """Train on at most `settings.max_events` rows of `sample`, and return self."""
        self._configure_inputs(sample.embedding_columns, sample.is_table)
        if self.settings.training_range and sample.mass is not None:
            sample = sample.take(Interval(*self.settings.training_range).contains(sample.mass))
            if len(sample) < _MIN_EVENTS:
                raise Unsupported(f"fewer than {_MIN_EVENTS} events lie in the `training_range`")
        sample = sample.take(
            subsample_indices(len(sample), self.settings.max_events, np.random.default_rng(self.seed))
        )
        mass = np.zeros(len(sample)) if sample.mass is None else sample.mass
        weights = np.ones(len(sample)) if sample.weights is None else sample.weights
        if self.settings.reweight:
            weights = compute_flattening_weights(
                mass, weights, self.settings.weight_bins, self.settings.max_weight
            )
        self._shape = sample.features.shape[1:]
        self._knots = self._fit_knots(sample.features) if len(self._shape) == 1 else np.zeros(0)
        self.history = {}
        with seed_torch(self.seed):
            self.network = self._build_network(self._shape).to(DEVICE)
            self._train_network(
                self._scale_inputs(sample.features), to_tensor(mass), to_tensor(weights / weights.mean())
            )
        self.network.eval()
        return self

    def score(self, features: Array) -> Array:
        """Return the anomaly score of each row of `features`."""
        return apply_in_batches(lambda rows: self._score_inputs(self._scale_inputs(rows)), features)

    def state(self) -> dict[str, Array]:
        """Return the network's weights, the input shape and the knots of the input scaling."""
        weights = {
            f"network.{name}": value.cpu().numpy() for name, value in self.network.state_dict().items()
        }
        return weights | {
            "knots": self._knots,
            "shape": np.array(self._shape),
            "embedding": self._embedding_columns,
        }

    def restore(self, state: dict[str, Array]) -> Self:
        """Rebuild the network and the input scaling from `state`, and return self."""
        self._knots, self._shape = state["knots"], tuple(state["shape"].tolist())
        self._configure_inputs(state.get("embedding", ()), is_table=False)  # stored settings have no nulls
        with seed_torch(self.seed):
            self.network = self._build_network(self._shape).to(DEVICE).eval()
        names = self.network.state_dict()
        self.network.load_state_dict({name: torch.tensor(state[f"network.{name}"]) for name in names})
        return self

    def _configure_inputs(self, columns: Sequence[int] | Array, is_table: bool) -> None:
        self._embedding_columns = np.array(columns, int)
        self.settings = self.settings.fill_defaults(
            "embedding" if len(columns) else "table" if is_table else "shapes"
        )

    def _fit_knots(self, features: Array) -> Array:
        if self.settings.standardise and not self.settings.quantile:
            values = features.astype(np.float64)
            return values.mean(axis=0) + np.outer([-_MAX_DEVIATION, _MAX_DEVIATION], values.std(axis=0))
        return fit_knots(features, bool(self.settings.quantile))

    def _scale_inputs(self, features: Array) -> Tensor:
        if not self._knots.size:
            return to_tensor(features) / 255
        is_shape = ~np.isin(np.arange(features.shape[1]), self._embedding_columns)
        scaled = np.multiply(features, _EMBEDDING_SCALE, dtype=np.float32)
        levels = to_unit_range(features[:, is_shape], self._knots[:, is_shape])
        if self.settings.standardise and self.settings.quantile:
            levels = 0.5 + _STANDARD_SCALE * special.ndtri(levels.clip(_MIN_LEVEL, 1 - _MIN_LEVEL))
        elif self.settings.standardise:
            levels = 0.5 + _STANDARD_SCALE * _MAX_DEVIATION * (2 * levels - 1)
        scaled[:, is_shape] = levels
        return to_tensor(scaled)

    def _compute_disco_penalty(self, distance: Tensor, mass: Tensor, weights: Tensor) -> Tensor | float:
        weights = weights if self.settings.weighted_disco else torch.ones_like(weights)
        return self.settings.disco * compute_disco(distance, mass, weights) if self.settings.disco else 0.0

    def _record_loss(self, name: str, loss: float) -> None:
        self.history.setdefault(name, []).append(loss)
