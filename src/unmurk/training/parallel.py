"""Data-parallel training under `torchrun`. In a single process all of this does nothing."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import Tensor, nn

from unmurk.errors import UsageError


@contextmanager
def joined(device_name: str) -> Iterator[torch.device]:
    """Join the other processes, if there are any, and yield this one's device."""
    if device_name == "cuda" and not torch.cuda.is_available():
        raise UsageError("--device cuda: PyTorch finds no CUDA GPU here")
    device = torch.device("cpu")
    if device_name != "cpu" and torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if not dist.is_torchelastic_launched():
        yield device
        return
    # Imported later, as optimizers do, it keeps the group alive, whose threads then abort the exit.
    from torch import _dynamo  # noqa: F401

    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
        dist.barrier()
    finally:
        dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def log_once(message: str) -> None:
    """Log a message from the first process only."""
    if rank() == 0:
        logging.getLogger("unmurk").info("%s", message)


def process_count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def mean_over_processes(tensor: Tensor) -> Tensor:
    if process_count() == 1:
        return tensor
    total = tensor.clone()
    dist.all_reduce(total)
    return total / process_count()


def average_gradients(parameters: list[nn.Parameter]) -> None:
    if process_count() == 1:
        return
    gradients = [p.grad for p in parameters if p.grad is not None]
    mean = mean_over_processes(torch.cat([gradient.flatten() for gradient in gradients]))
    for gradient, part in zip(gradients, mean.split([g.numel() for g in gradients]), strict=True):
        gradient.copy_(part.view(gradient.shape))


def as_in_first_process(value: float) -> float:
    """The first process's value, so that all take the same decision."""
    values = [value]
    if process_count() > 1:
        dist.broadcast_object_list(values)
    return values[0]
