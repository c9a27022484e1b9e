"""Random tensors, for running the synthesis in `unmurk.datasets` on any device."""

from types import ModuleType

import torch
from torch import Tensor


class TorchGenerator:
    """Draws from PyTorch's global generator, which the training loop seeds at every step."""

    xp: ModuleType = torch

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def uniform(self, low: float, high: float, shape: tuple[int, ...]) -> Tensor:
        return low + (high - low) * torch.rand(shape, device=self.device)

    def normal(self, shape: tuple[int, ...]) -> Tensor:
        return torch.randn(shape, device=self.device)

    def ramp(self, length: int) -> Tensor:
        return torch.linspace(0, 1, length, device=self.device)

    def chance(self, probability: float, shape: tuple[int, ...]) -> Tensor:
        return torch.rand(shape, device=self.device) < probability
