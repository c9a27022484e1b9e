"""Running a restoring network in PyTorch, which is how it reaches a GPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unmurk.backends.interface import Smoother
from unmurk.backends.pytorch.batching import Batched
from unmurk.backends.rgb_restorer import RgbRestorer
from unmurk.image.pixels import Pixels


class _EarlyExit(Exception):
    """Ends a forward pass as soon as its global parameters are known, and carries them."""


class TorchRestorer(RgbRestorer):
    """A restorer in PyTorch. Its global parameters pass through a module named `smoothing`."""

    def __init__(self, network: torch.nn.Module, device: str) -> None:
        self._device = torch.device(device)
        self._network: Any = network.to(self._device)
        self._restore = Batched(self._restored, self._device)
        self._decide = Batched(self._global_parameters, self._device)
        self._draw = {
            name: Batched(lambda pixels, name=name: self._map(pixels, name), self._device)
            for name in ("transmission", "increment")
        }

    def restore_rgb(self, pixels: Pixels, strength: float, smooth: Smoother | None) -> Pixels:
        arrays = [pixels, np.full((1, 1, 1), strength, np.float32)]
        if smooth and hasattr(self._network, "smoothing"):
            arrays.append(np.asarray(smooth(self._decide(pixels).ravel()), np.float32))
        return self._restore(*arrays)

    def draw(self, pixels: Pixels, name: str) -> Pixels | None:
        found = self._draw[name](pixels) if name in self._draw else None
        return found if found is not None and found.size else None

    def _restored(
        self, pixels: Tensor, strength: Tensor, parameters: Tensor | None = None
    ) -> Tensor:
        image = self._image(pixels)
        if parameters is None:
            outputs = self._network(image)
        else:
            with self._network.smoothing.register_forward_hook(
                lambda *_: parameters[..., None, None]
            ):
                outputs = self._network(image)
        return _to_pixels(image.lerp(outputs.restored.clamp(0, 1), strength), pixels)

    def _global_parameters(self, pixels: Tensor) -> Tensor:
        def stop(_module: object, _inputs: object, parameters: Tensor) -> None:
            raise _EarlyExit(parameters)

        try:
            with self._network.smoothing.register_forward_hook(stop):
                parameters: Tensor = self._network(self._image(pixels)).scene
        except _EarlyExit as decided:
            (parameters,) = decided.args
        return parameters

    def _map(self, pixels: Tensor, name: str) -> Tensor:
        image = self._image(pixels)
        found = getattr(self._network(image), name, None)
        if found is None:
            return pixels[:, :0]
        found = functional.interpolate(found, image.shape[2:], mode="bilinear")
        return _to_pixels(found.clamp(0, 1).expand_as(image), pixels)

    def _image(self, pixels: Tensor) -> Tensor:
        image = pixels.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
        if pixels.is_floating_point():
            image = image.nan_to_num().clamp(0, 1)
        else:
            image = image / torch.iinfo(pixels.dtype).max
        below, right = (-n % getattr(self._network, "size_multiple", 1) for n in image.shape[2:])
        return functional.pad(image, (0, right, 0, below), "replicate") if below or right else image


def _to_pixels(image: Tensor, like: Tensor) -> Tensor:
    levels = image[:, :, : like.shape[1], : like.shape[2]]
    if not like.is_floating_point():
        levels = torch.add(0.5, levels, alpha=torch.iinfo(like.dtype).max)  # The cast truncates.
    return torch.empty_like(like).copy_(levels.permute(0, 2, 3, 1))
