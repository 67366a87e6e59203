"""CATHODE (arXiv:2109.00546): CWoLa against a template that a conditional flow learns outside the region.

The paper samples the flow from Gaussian noise, so the classifier learns every defect of the flow. Here the
latent vectors are those of the events nearest to the region, and the flow needs only the mass dependence.
"""

import numpy as np
import torch
from nflows.flows import Flow
from scipy import special
from torch import Tensor
from tqdm import trange

from hepad.core.types import Array, Interval
from hepad.scoring.cwola import Cwola
from hepad.scoring.flows import build_autoregressive_flow
from hepad.scoring.quantiles import compute_normal_ranks
from hepad.scoring.settings import CathodeSettings
from hepad.scoring.training import DEVICE, Trainer, apply_in_batches, seed_torch, to_tensor

_BATCH_SIZE, _LEARNING_RATE = 1024, 6e-3
_INFERENCE_BATCH = 4096
_RIDGE = 1e-3  # added to each variance, for repeated columns


class Cathode(Cwola[CathodeSettings]):
    """The flow works on normal ranks with ties broken at random, so it can model discrete features."""

    def _build_template(
        self, features: Array, mass: Array, region: Interval, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        inside, log_mass = region.contains(mass), np.log(mass / region.centre)
        context = log_mass[:, None] / log_mass.std()
        rows = np.flatnonzero(~inside)
        # The template's source events are the nearest; the flow's training events are a random sample.
        source_rows = rows[np.argsort(np.abs(log_mass[rows]))[: self.settings.oversampling * inside.sum()]]
        training_rows = rng.permutation(rows)[: self.settings.max_events]
        rows = rng.permutation(np.union1d(source_rows, training_rows))
        order = features[rows].argsort(axis=0, kind="stable")  # the rows are shuffled, and so are their ties
        ranks = np.empty(order.shape)
        np.put_along_axis(ranks, order, compute_normal_ranks(np.arange(len(rows)))[:, None], axis=0)
        target_context = rng.choice(context[inside], len(source_rows))
        moved = self._move_events(
            ranks, context[rows], np.isin(rows, training_rows), np.isin(rows, source_rows), target_context
        )
        positions = np.minimum(special.ndtr(moved) * len(rows), len(rows) - 1).astype(int)
        template = np.take_along_axis(features[rows], np.take_along_axis(order, positions, axis=0), axis=0)
        return template, np.ones(len(template))

    def _move_events(
        self, ranks: Array, context: Array, is_training: Array, is_source: Array, target_context: Array
    ) -> Array:
        """Return the `ranks` where `is_source` holds, mapped from their `context` to `target_context`.

        A least-squares fit takes out the linear trend and the correlations, and the flow learns the rest.
        """
        column_count, design = ranks.shape[1], np.column_stack([np.ones(len(ranks)), context])
        trend = np.linalg.lstsq(design, ranks)[0]
        residuals = ranks - design @ trend
        root = np.linalg.cholesky(residuals.T @ residuals / len(ranks) + _RIDGE * np.eye(column_count))
        whitened = residuals @ np.linalg.inv(root).T
        flow = self._train_flow(whitened[is_training], context[is_training])

        def move_batch(batch: Array) -> Tensor:
            values, source, target = to_tensor(batch).split([column_count, 1, 1], dim=1)
            latents = flow.transform_to_noise(values, source)
            return torch.nan_to_num(flow._transform.inverse(latents, target)[0])

        inputs = np.hstack([whitened[is_source], context[is_source], target_context])
        moved = apply_in_batches(move_batch, inputs, _INFERENCE_BATCH)
        return moved @ root.T + trend[0] + target_context * trend[1]

    def _train_flow(self, values: Array, context: Array) -> Flow:
        settings = self.settings
        with seed_torch(self.seed):
            flow = build_autoregressive_flow(values.shape[1], settings.flow_layers, context=1).to(DEVICE)
            trainer = Trainer(flow.parameters(), len(values), _BATCH_SIZE, _LEARNING_RATE, settings.epochs)
            data = to_tensor(values), to_tensor(context)
            self.history["flow"] = [
                trainer.train_epoch(lambda x, mass: -flow.log_prob(x, mass).mean(), *data)
                for _ in trange(settings.epochs, desc="CATHODE", unit=" epochs", disable=None, leave=False)
            ]
        return flow
