"""Running our detector in PyTorch, which is how it reaches a GPU."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unmurk.backends.pytorch.batching import Batched


class TorchDetector:
    """A detector's network in PyTorch. Threads that call it at once make up a batch."""

    def __init__(self, network: torch.nn.Module, device: str, *, half: bool = True) -> None:
        self._device = torch.device(device)
        self._half = half and self._device.type == "cuda"
        self._network = network
        self._network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in self._network.modules():
            # Autocast would otherwise convert these weights again in every pass.
            if self._half and isinstance(layer, torch.nn.Conv2d):
                layer.half()
        self._batched = Batched(self._run, self._device)

    def __call__(self, rgb: NDArray[np.uint8], *, usual_size: bool = False) -> NDArray[np.float32]:
        return self._batched(rgb)

    def _run(self, pixels: Tensor) -> Tensor:
        with torch.autocast(self._device.type, enabled=self._half, cache_enabled=False):
            output: Tensor = self._network(pixels.permute(0, 3, 1, 2) / 255)
        return output.float()
