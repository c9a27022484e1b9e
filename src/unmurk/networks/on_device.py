"""Running a restoring network in PyTorch, which is how it reaches a GPU."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from unmurk.errors import UsageError
from unmurk.media.arrays import Pixels, full_scale
from unmurk.networks.storage import load_network


class DeviceModel:
    def __init__(self, path: Path, device: str) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise UsageError("device 'cuda' needs an NVIDIA GPU and a build of PyTorch for it")
        self._device = device
        self._network: Any = load_network(path).to(device)

    @torch.inference_mode()
    def restore(
        self, pixels: Pixels, strength: float, steer: Callable[[Pixels], Pixels] | None
    ) -> Pixels:
        image, outputs = self._run(pixels)
        return _to_pixels(image.lerp(outputs.restored.nan_to_num().clamp(0, 1), strength), pixels)

    @torch.inference_mode()
    def draw(self, pixels: Pixels, name: str) -> Pixels | None:
        image, outputs = self._run(pixels)
        if getattr(outputs, name, None) is None:
            return None
        found = functional.interpolate(getattr(outputs, name), image.shape[2:], mode="bilinear")
        return _to_pixels(found.clamp(0, 1).expand_as(image), pixels)

    def _run(self, pixels: Pixels) -> tuple[torch.Tensor, Any]:
        image = torch.tensor(np.ascontiguousarray(pixels), device=self._device)
        image = (image.permute(2, 0, 1)[None].float() / full_scale(pixels)).clamp(0, 1)
        below, right = (
            -size % getattr(self._network, "size_multiple", 1) for size in image.shape[2:]
        )
        image = functional.pad(image, (0, right, 0, below), mode="replicate")
        return image, self._network(image)


def _to_pixels(image: torch.Tensor, like: Pixels) -> Pixels:
    levels = image[0, :, : like.shape[0], : like.shape[1]].permute(1, 2, 0) * full_scale(like)
    levels = levels if like.dtype.kind == "f" else levels.round()
    return levels.to(getattr(torch, like.dtype.name)).contiguous().cpu().numpy()
