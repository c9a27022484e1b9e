"""Running our detector in PyTorch, which is how it reaches a GPU."""

import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unmurk.networks.devices import available_device
from unmurk.networks.folding import fold
from unmurk.networks.storage import load_network


class DeviceYolo:
    """Called like `runtime.wide.WideNetwork`. Threads may share it."""

    def __init__(self, path: Path, device: str, *, half: bool = True) -> None:
        self._device = available_device(device)
        self._half = half and self._device.type == "cuda"
        self._network = load_network(path)
        fold(self._network)
        self._network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._replays: dict[tuple[int, ...], Callable[[Tensor], Tensor]] = {}
        self._running = threading.Lock()

    @torch.inference_mode()
    def __call__(self, rgb: NDArray[np.uint8], *, usual_size: bool = False) -> NDArray[np.float32]:
        with self._running:
            pixels = torch.tensor(rgb, device=self._device)
            if usual_size and self._device.type == "cuda" and rgb.shape not in self._replays:
                self._replays[rgb.shape] = self._record(pixels.clone())
            return self._replays.get(rgb.shape, self._run)(pixels).cpu().numpy()

    def _run(self, pixels: Tensor) -> Tensor:
        with torch.autocast(self._device.type, enabled=self._half, cache_enabled=False):
            output: Tensor = self._network(pixels[None].permute(0, 3, 1, 2) / 255)
        return output[0].float()

    def _record(self, slot: Tensor) -> Callable[[Tensor], Tensor]:
        """One launch for the whole network: its hundreds of kernels take longer to start than run."""
        self._run(slot)  # cuDNN sets itself up outside the recording
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            output = self._run(slot)

        def replay(pixels: Tensor) -> Tensor:
            slot.copy_(pixels)
            graph.replay()
            return output

        return replay
