"""Where a network can run."""

import torch

from unmurk.errors import UsageError


def available_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise UsageError("device 'cuda' needs an NVIDIA GPU and a build of PyTorch for it")
    return torch.device(name)
