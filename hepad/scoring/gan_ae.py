"""GAN-AE (Vaslin, Barra, Donini; arXiv:2305.15179).

A discriminator D learns to tell real events from reconstructed ones. The autoencoder minimises
BCE(D(reconstruction), real) + epsilon * distance + alpha * DisCo(distance, mass), and the Euclidean
distance between an event and its reconstruction is the score.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus
from tqdm import trange

from hepad.scoring.autoencoder import AutoencoderScorer
from hepad.scoring.networks import Autoencoder, build_discriminator
from hepad.scoring.settings import GanAeSettings
from hepad.scoring.training import DEVICE, Trainer, select_fastest_dtype


class GanAe(AutoencoderScorer[GanAeSettings]):
    """Scores an event by the Euclidean distance to its reconstruction."""

    def _build_network(self, shape: tuple[int, ...]) -> nn.Module:
        return Autoencoder(shape, self.settings)

    def _score_inputs(self, inputs: Tensor) -> Tensor:
        return self._compute_distance(inputs, self.network(inputs))

    def _compute_distance(self, inputs: Tensor, reconstruction: Tensor) -> Tensor:
        norm = torch.linalg.vector_norm((inputs - reconstruction).flatten(1), dim=1)
        return norm / inputs[0].numel() ** 0.5 if self.settings.distance == "rms" else norm

    def _train_network(self, inputs: Tensor, mass: Tensor, weights: Tensor) -> None:
        settings = self.settings
        discriminator = build_discriminator(inputs.shape[1:], settings.discriminator, settings.dropout).to(
            DEVICE
        )
        autoencoder_trainer, discriminator_trainer = (
            Trainer(
                network.parameters(), len(inputs), settings.batch_size, settings.learning_rate, momentum=0.5
            )
            for network in (self.network, discriminator)
        )

        # The discriminator does most of the arithmetic, and needs little precision.
        @torch.autocast(DEVICE.type, torch.bfloat16, enabled=select_fastest_dtype() == torch.bfloat16)
        def compute_logits(rows: Tensor) -> Tensor:
            return discriminator(rows).float()

        def compute_pretraining_loss(real: Tensor, weights: Tensor) -> Tensor:
            return (weights * self._score_inputs(real)).mean()

        def compute_discriminator_loss(real: Tensor, fake: Tensor, weights: Tensor) -> Tensor:
            real_logits, fake_logits = compute_logits(torch.cat([real, fake])).chunk(2)
            return (weights * (softplus(-real_logits) + softplus(fake_logits))).mean() / 2

        def compute_autoencoder_loss(real: Tensor, mass: Tensor, weights: Tensor) -> Tensor:
            fake = self.network(real)
            distance = self._compute_distance(real, fake)
            loss = softplus(-compute_logits(fake)) + settings.epsilon * distance
            return (weights * loss).mean() + self._compute_disco_penalty(distance, mass, weights)

        for _ in range(settings.pretraining):
            self._record_loss(
                "pretraining", autoencoder_trainer.train_epoch(compute_pretraining_loss, inputs, weights)
            )
        for _ in trange(settings.cycles or 1, desc="GAN-AE", unit=" cycles", disable=None, leave=False):
            with torch.no_grad():
                fakes = torch.cat([self.network.eval()(rows) for rows in inputs.split(4096)])
            discriminator.train().requires_grad_(True)
            for _ in range(settings.epochs[0]):
                self._record_loss(
                    "discriminator",
                    discriminator_trainer.train_epoch(compute_discriminator_loss, inputs, fakes, weights),
                )
            discriminator.eval().requires_grad_(False)
            self.network.train()
            for _ in range(settings.epochs[1]):
                self._record_loss(
                    "autoencoder",
                    autoencoder_trainer.train_epoch(compute_autoencoder_loss, inputs, mass, weights),
                )
