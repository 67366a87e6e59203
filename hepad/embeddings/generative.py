"""The generative baselines. They are Scorers whose features are pixels: uint8 of shape (n, 32, 32, 3)."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss, mse_loss, softplus

from hepad.core.types import Array
from hepad.embeddings import convnets
from hepad.embeddings.networks import to_image_tensor
from hepad.embeddings.settings import GenerativeSettings
from hepad.scoring.scorer import Sample, Scorer
from hepad.scoring.training import DEVICE, seed_torch

_SCORING_BATCH = 256


def _compute_cross_entropy(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    return softplus(-real_logits).mean() + softplus(fake_logits).mean()


class _AdversarialScorer(Scorer[GenerativeSettings]):
    """A generator and a critic that train alternately."""

    @abstractmethod
    def _build_networks(self, width: int, latent: int) -> tuple[nn.ModuleDict, nn.ModuleDict]:
        """Return the modules of the generator, and those of the critic."""

    @abstractmethod
    def _train_batch(self, real: Tensor) -> None: ...

    @abstractmethod
    def _compute_novelty(self, images: Tensor) -> Tensor: ...

    def fit(self, sample: Sample) -> Self:
        """Train on random batches of the images in `sample`, and return self."""
        settings = self.settings
        with seed_torch(self.seed):
            self._generator, self._critic = self._build_networks(settings.width, settings.latent)
            networks = nn.ModuleDict({"generator": self._generator, "critic": self._critic}).to(DEVICE)
            self._optimisers = {
                name: torch.optim.Adam(network.parameters(), settings.learning_rate, (0.5, 0.999), fused=True)
                for name, network in networks.items()
            }
            self.history = {name: [] for name in networks}
            for rows in torch.randint(len(sample), (self._step_count, settings.batch_size)):
                self._train_batch(self._scale_images(sample.features[rows.numpy()]))
        networks.eval()
        return self

    def score(self, features: Array) -> Array:
        """Return the novelty of each image in `features`."""
        return self._apply_network(self._compute_novelty, features)

    @property
    def _step_count(self) -> int:
        return self.settings.steps

    def _scale_images(self, pixels: Array) -> Tensor:
        return 2 * to_image_tensor(pixels).to(DEVICE) - 1

    def _sample_noise(self, count: int) -> Tensor:
        return torch.randn(count, self.settings.latent, device=DEVICE)

    def _step_optimiser(self, network_name: str, loss: Tensor) -> None:
        optimiser = self._optimisers[network_name]
        optimiser.zero_grad()
        loss.backward(inputs=optimiser.param_groups[0]["params"])
        optimiser.step()
        self.history[network_name].append(loss.item())

    @torch.no_grad()
    def _apply_network(self, network: Callable[[Tensor], Tensor], pixels: Array) -> Array:
        batches = np.split(pixels, range(_SCORING_BATCH, len(pixels), _SCORING_BATCH))
        return np.concatenate([network(self._scale_images(batch)).cpu().numpy() for batch in batches])


class Ganomaly(_AdversarialScorer):
    """Encode, decode and encode again; the score is the distance between the codes (arXiv:1805.06725)."""

    _PIXEL_WEIGHT = 50

    def encode_images(self, pixels: Array) -> Array:
        """Return the first encoder's code for each image in `pixels`: the `gan` embedding."""
        return self._apply_network(self._generator["encoder"], pixels)

    def _build_networks(self, width: int, latent: int) -> tuple[nn.ModuleDict, nn.ModuleDict]:
        generator = {
            "encoder": convnets.build_encoder(width, latent),
            "decoder": convnets.build_decoder(width, latent),
            "second_encoder": convnets.build_encoder(width, latent),
        }
        critic = {
            "trunk": convnets.build_trunk(width),
            "head": nn.Linear(convnets.get_trunk_length(width), 1),
        }
        return nn.ModuleDict(generator), nn.ModuleDict(critic)

    def _reconstruct_images(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the reconstructions, and the mean squared difference of their codes from the images'."""
        code = self._generator["encoder"](images)
        reconstruction = self._generator["decoder"](code)
        return reconstruction, (self._generator["second_encoder"](reconstruction) - code).square().mean(dim=1)

    def _train_batch(self, real: Tensor) -> None:
        trunk, head = self._critic["trunk"], self._critic["head"]
        reconstruction, code_error = self._reconstruct_images(real)
        real_features = trunk(real)
        feature_loss = mse_loss(trunk(reconstruction), real_features.detach())
        self._step_optimiser(
            "generator", feature_loss + self._PIXEL_WEIGHT * l1_loss(reconstruction, real) + code_error.mean()
        )
        self._step_optimiser(
            "critic", _compute_cross_entropy(head(real_features), head(trunk(reconstruction.detach())))
        )

    def _compute_novelty(self, images: Tensor) -> Tensor:
        return self._reconstruct_images(images)[1]


class UntrainedGanomaly(Ganomaly):
    """GANomaly with its initial weights: the control that shows what training adds."""

    @property
    def _step_count(self) -> int:
        return 0


class Egan(_AdversarialScorer):
    """A bidirectional GAN; the score mixes errors in pixels and in critic features (arXiv:1802.06222)."""

    _PIXEL_WEIGHT = 0.9

    def _build_networks(self, width: int, latent: int) -> tuple[nn.ModuleDict, nn.ModuleDict]:
        hidden = 8 * width
        generator = {
            "encoder": convnets.build_encoder(width, latent),
            "decoder": convnets.build_decoder(width, latent),
        }
        critic = {
            "image": convnets.build_trunk(width, batch_norm=False),
            "code": convnets.build_dense_layer(latent, hidden),
            "joint": convnets.build_dense_layer(convnets.get_trunk_length(width) + hidden, hidden),
            "head": nn.Linear(hidden, 1),
        }
        return nn.ModuleDict(generator), nn.ModuleDict(critic)

    def _compute_critic_features(self, images: Tensor, codes: Tensor) -> Tensor:
        return self._critic["joint"](
            torch.cat([self._critic["image"](images), self._critic["code"](codes)], 1)
        )

    def _compute_logits(self, images: Tensor, codes: Tensor) -> Tensor:
        return self._critic["head"](self._compute_critic_features(images, codes))

    def _train_batch(self, real: Tensor) -> None:
        noise = self._sample_noise(len(real))
        code = self._generator["encoder"](real)
        fake = self._generator["decoder"](noise)
        self._step_optimiser(
            "critic",
            _compute_cross_entropy(
                self._compute_logits(real, code.detach()), self._compute_logits(fake.detach(), noise)
            ),
        )
        self._step_optimiser(
            "generator",
            _compute_cross_entropy(self._compute_logits(fake, noise), self._compute_logits(real, code)),
        )

    def _compute_novelty(self, images: Tensor) -> Tensor:
        code = self._generator["encoder"](images)
        reconstruction = self._generator["decoder"](code)
        pixel_error = (reconstruction - images).abs().sum(dim=(1, 2, 3))
        feature_error = (
            (
                self._compute_critic_features(reconstruction, code)
                - self._compute_critic_features(images, code)
            )
            .abs()
            .sum(dim=1)
        )
        return torch.lerp(feature_error, pixel_error, self._PIXEL_WEIGHT)


class Dgan(_AdversarialScorer):
    """A Wasserstein GAN with clipped weights (arXiv:1701.07875); the score is minus the critic's output."""

    _CLIP = 0.01
    _CRITIC_STEPS = 5  # for each step of the generator

    def _build_networks(self, width: int, latent: int) -> tuple[nn.ModuleDict, nn.ModuleDict]:
        generator = nn.ModuleDict({"decoder": convnets.build_decoder(width, latent)})
        return generator, nn.ModuleDict({"network": convnets.build_encoder(width, 1, batch_norm=False)})

    def _train_batch(self, real: Tensor) -> None:
        critic = self._critic["network"]
        fake = self._generator["decoder"](self._sample_noise(len(real)))
        self._step_optimiser("critic", critic(fake.detach()).mean() - critic(real).mean())
        for parameter in critic.parameters():
            parameter.detach().clamp_(-self._CLIP, self._CLIP)
        if len(self.history["critic"]) % self._CRITIC_STEPS == 0:
            self._step_optimiser("generator", -critic(fake).mean())

    def _compute_novelty(self, images: Tensor) -> Tensor:
        return -self._critic["network"](images)[:, 0]


MODELS: dict[str, type[_AdversarialScorer]] = {
    "ganomaly": Ganomaly,
    "ganomaly_untrained": UntrainedGanomaly,
    "egan": Egan,
    "dgan": Dgan,
}
