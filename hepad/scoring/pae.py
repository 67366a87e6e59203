"""The probabilistic autoencoder (Boehm, Seljak; arXiv:2006.05479).

An autoencoder, then a flow b on its latent vector z. The score is -ln p(x), where
ln p(x) = -1/2 sum (x - x')^2 / sigma^2 - 1/2 |b(z)|^2 + ln |det J|, up to a constant.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from tqdm import trange

from hepad.scoring.autoencoder import AutoencoderScorer
from hepad.scoring.flows import build_autoregressive_flow
from hepad.scoring.networks import Autoencoder
from hepad.scoring.settings import PaeSettings
from hepad.scoring.training import Trainer

_VALIDATION_FRACTION = 0.1
_MIN_VARIANCE = 0.01  # of the mean: a constant feature or an empty pixel must not dominate the score


class _Network(nn.Module):
    def __init__(self, shape: tuple[int, ...], settings: PaeSettings) -> None:
        super().__init__()
        self.autoencoder = Autoencoder(shape, settings)
        self.flow = build_autoregressive_flow(self.autoencoder.latent, settings.flow_layers or 1)
        self.variance = nn.Buffer(torch.ones(shape))
        # The latent mean and standard deviation. The attribute names are keys of stored models.
        self.centre = nn.Buffer(torch.zeros(self.autoencoder.latent))
        self.spread = nn.Buffer(torch.ones(self.autoencoder.latent))


class Pae(AutoencoderScorer[PaeSettings]):
    """Scores an event by its negative log-likelihood."""

    network: _Network

    def _build_network(self, shape: tuple[int, ...]) -> nn.Module:
        return _Network(shape, self.settings)

    def _score_inputs(self, inputs: Tensor) -> Tensor:
        network = self.network
        latent = network.autoencoder.encode(inputs)
        chi_square = (
            ((inputs - network.autoencoder.decode(latent)) ** 2 / network.variance).flatten(1).sum(dim=1)
        )
        return chi_square / 2 - network.flow.log_prob((latent - network.centre) / network.spread)

    def _train_network(self, inputs: Tensor, mass: Tensor, weights: Tensor) -> None:
        network, validation_count = self.network, max(1, int(_VALIDATION_FRACTION * len(inputs)))
        validation, inputs, mass, weights = (
            inputs[:validation_count],
            inputs[validation_count:],
            mass[validation_count:],
            weights[validation_count:],
        )

        def compute_autoencoder_loss(inputs: Tensor, mass: Tensor, weights: Tensor) -> Tensor:
            error = ((inputs - network.autoencoder(inputs)) ** 2).flatten(1).sum(dim=1)
            loss = (weights * error).mean() + self._compute_disco_penalty(error, mass, weights)
            if self.settings.l1:
                loss += self.settings.l1 * sum(
                    values.abs().sum() for values in network.autoencoder.parameters()
                )
            return loss

        def compute_flow_loss(latent: Tensor, weights: Tensor) -> Tensor:
            return -(weights * network.flow.log_prob(latent)).mean()

        self._train_module("autoencoder", compute_autoencoder_loss, inputs, mass, weights)
        with torch.no_grad():
            variance = ((validation - network.autoencoder.eval()(validation)) ** 2).mean(dim=0)
            if len(shared := self._embedding_columns):  # scaling each axis would favour the rarest directions
                variance[shared] = variance[shared].mean()
            network.variance.copy_(variance.clamp(min=_MIN_VARIANCE * variance.mean() + 1e-12))
            latent = torch.cat([network.autoencoder.encode(rows) for rows in inputs.split(4096)])
            network.centre.copy_(latent.mean(dim=0))
            network.spread.copy_(latent.std(dim=0) + 1e-6)
        latent = (latent - network.centre) / network.spread
        self._train_module("flow", compute_flow_loss, latent, weights)

    def _train_module(self, name: str, loss: Callable[..., Tensor], *data: Tensor) -> None:
        settings, is_flow = self.settings, name == "flow"
        assert settings.epochs is not None
        epochs = settings.epochs[is_flow]
        rate = (is_flow and settings.flow_learning_rate) or settings.learning_rate
        parameters = self.network.get_submodule(name).parameters()
        trainer = Trainer(parameters, len(data[0]), settings.batch_size, rate, epochs)
        for _ in trange(epochs, desc=f"PAE {name}", unit=" epochs", disable=None, leave=False):
            self._record_loss(name, trainer.train_epoch(loss, *data))
