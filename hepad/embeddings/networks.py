"""Pretrained networks. Each maps standardised images to one row of features an image."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from hepad.core.types import Array
from hepad.embeddings.catalogue import WEIGHTS_FILE


def to_image_tensor(pixels: Array) -> Tensor:
    """Return uint8 `pixels` of shape (n, H, W, 3) as floats from 0 to 1, of shape (n, 3, H, W)."""
    return torch.tensor(pixels).permute(0, 3, 1, 2) / 255


class Vgg(nn.Module):
    """VGG-16 (arXiv:1409.1556): both dense layers, then the five blocks, each averaged over space.

    The last 512 of these 9664 features are GAP512, and all of them are MULTI.
    """

    _BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # layer indices in the file

    def __init__(self, weights_directory: Path) -> None:
        super().__init__()
        weights = load_file(weights_directory / WEIGHTS_FILE)
        self.blocks = nn.ModuleList(
            nn.Sequential(*(_load_layer(weights, f"features.{index}") for index in block), nn.MaxPool2d(2))
            for block in self._BLOCKS
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.dense = nn.ModuleList(
            _load_layer(weights, f"pre_logits.fc{index}", dense=True) for index in (1, 2)
        )

    def forward(self, images: Tensor) -> Tensor:
        maps = images.contiguous(memory_format=torch.channels_last)
        averages = []
        for block in self.blocks:
            maps = block(maps)
            averages.append(maps.mean(dim=(2, 3)))
        first = self.dense[0](functional.adaptive_avg_pool2d(maps, 7).flatten(1))
        return torch.cat([first, self.dense[1](first), *averages], dim=1)


def _load_layer(weights: dict[str, Tensor], name: str, dense: bool = False) -> nn.Module:
    """Return the convolution or dense layer `name` of `weights`, followed by a ReLU."""
    weight = weights[f"{name}.weight"].flatten(1) if dense else weights[f"{name}.weight"]
    outputs, inputs = weight.shape[:2]
    with torch.device("meta"):
        layer = nn.Linear(inputs, outputs) if dense else nn.Conv2d(inputs, outputs, 3, padding=1)
    layer.load_state_dict({"weight": weight, "bias": weights[f"{name}.bias"]}, assign=True)
    return nn.Sequential(layer, nn.ReLU(inplace=True))


class Dino(nn.Module):
    """The class token of a DINOv2 (arXiv:2304.07193), with or without registers (arXiv:2309.16588)."""

    def __init__(self, weights_directory: Path) -> None:
        import transformers  # takes seconds, and VGG does not need it

        super().__init__()
        transformers.AttentionInterface.register("fastest", _compute_attention)
        transformers.logging.disable_progress_bar()
        self.model, report = transformers.AutoModel.from_pretrained(
            weights_directory,
            use_safetensors=True,
            trust_remote_code=False,
            attn_implementation="fastest",
            output_loading_info=True,
        )
        if report["missing_keys"]:  # they would be left random
            raise KeyError(min(report["missing_keys"]))
        # Of the last layer only the class token is read, so the other tokens can skip its perceptron.
        self.model.encoder.layer[-1].mlp.register_forward_pre_hook(lambda _, tokens: tokens[0][:, :1])

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images).last_hidden_state[:, 0]


def _compute_attention(
    _: nn.Module, query: Tensor, key: Tensor, value: Tensor, *__: Any, scaling: float, **___: Any
) -> tuple[Tensor, None]:
    """On a CPU in bfloat16, and only there, two matrix products beat torch's fused kernel."""
    if query.is_cpu and query.dtype == torch.bfloat16:
        output = (query * scaling @ key.mT).softmax(dim=-1) @ value
    else:
        output = functional.scaled_dot_product_attention(query, key, value, scale=scaling)
    return output.transpose(1, 2), None
