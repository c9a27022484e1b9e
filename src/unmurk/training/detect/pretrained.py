"""Starting a `resnet` detector's backbone from a ResNet-18 that was trained to classify."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unmurk.errors import UnmurkError
from unmurk.networks.folding import load_folded
from unmurk.networks.resnet_yolo import Backbone
from unmurk.telemetry import import_hub
from unmurk.training.detect.teachers import IMAGENET_MEAN, IMAGENET_SPREAD

_STAGES = {"fine": "layer1", "middle": "layer2", "coarse": "layer3"}
_LAYERS = {
    "first": ("conv1", "bn1"),
    "second": ("conv2", "bn2"),
    "skip": ("downsample.0", "downsample.1"),
}
_EPSILON = 1e-5  # of ResNet's batch normalisation
_STEM_STEPS, _STEM_RATE, _STEM_PICTURES = 600, 1e-2, 4


def load_resnet(backbone: Backbone, source: str, batches: Iterable[Tensor]) -> None:
    """Give `backbone` the features that the ResNet `source` has for a picture of half the size.

    The stages are copied. The stem has another shape, so it is fitted to ResNet's on `batches`.
    """
    try:
        weights = _read_weights(source)
        for stage, layer in _STAGES.items():
            for number, block in enumerate(backbone.get_submodule(stage).children()):
                load_folded(block, _block_weights(weights, f"{layer}.{number}"))
        first_layer = _folded(weights, "conv1", "bn1")
    except (KeyError, RuntimeError, safetensors.SafetensorError) as error:
        raise UnmurkError(f"{source}: not a ResNet-18 in timm's format") from error
    _fit_stem(backbone.stem, *first_layer, torch.cat(list(batches)).split(_STEM_PICTURES))


def _read_weights(source: str) -> dict[str, Tensor]:
    if Path(source).is_file():
        return safetensors.torch.load_file(source)
    try:
        file = import_hub().hf_hub_download(source, "model.safetensors")
    except Exception as error:  # the hub's errors and its HTTP client's share no narrower base
        raise UnmurkError(f"{source}: no such file, nor a model that the hub serves") from error
    return safetensors.torch.load_file(file)


def _block_weights(weights: Mapping[str, Tensor], block: str) -> dict[str, Tensor]:
    folded: dict[str, Tensor] = {}
    for name, (conv, norm) in _LAYERS.items():
        if f"{block}.{conv}.weight" in weights:
            kernel, bias = _folded(weights, f"{block}.{conv}", f"{block}.{norm}")
            folded |= {f"{name}.conv.weight": kernel, f"{name}.conv.bias": bias}
    return folded


def _folded(weights: Mapping[str, Tensor], conv: str, norm: str) -> tuple[Tensor, Tensor]:
    gain, shift, mean, variance = (
        weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gain / (variance + _EPSILON).sqrt()
    return weights[f"{conv}.weight"] * scale.view(-1, 1, 1, 1), shift - scale * mean


def _fit_stem(stem: nn.Module, kernel: Tensor, bias: Tensor, batches: Sequence[Tensor]) -> None:
    device = batches[0].device
    mean, spread = (
        torch.tensor(values, device=device).view(3, 1, 1)
        for values in (IMAGENET_MEAN, IMAGENET_SPREAD)
    )

    def resnet_stem(pictures: Tensor) -> Tensor:
        standard = (F.avg_pool2d(pictures, 2) - mean) / spread
        edges = F.conv2d(standard, kernel.to(device), bias.to(device), stride=2, padding=3)
        return F.max_pool2d(edges, 3, stride=2, padding=1).relu()

    examples = [(pictures, resnet_stem(pictures)) for pictures in batches]
    optimizer = torch.optim.Adam(stem.train().parameters())
    for step in range(_STEM_STEPS):
        pictures, wanted = examples[step % len(examples)]
        optimizer.param_groups[0]["lr"] = _STEM_RATE * (1 - step / _STEM_STEPS)
        F.mse_loss(stem(pictures), wanted).backward()
        optimizer.step()
        optimizer.zero_grad()
