"""Optimizers and learning-rate schedules, as a recipe names them."""

import math

import torch
from torch import nn
from torch.optim import SGD, AdamW, Optimizer

from unmurk.training.muon import Muon
from unmurk.training.recipe import Recipe


def make_optimizers(parameters: list[nn.Parameter], recipe: Recipe) -> list[Optimizer]:
    """Optimizers that together cover `parameters`. Biases and gains do not decay."""
    device = parameters[0].device
    rate = torch.tensor(recipe.learning_rate, device=device)  # a tensor, so a CUDA graph sees it
    kernels = [p for p in parameters if p.squeeze().ndim > 1]
    others = [p for p in parameters if p.squeeze().ndim <= 1]
    groups = [
        {"params": kernels, "weight_decay": recipe.weight_decay},
        {"params": others, "weight_decay": 0.0},
    ]
    if recipe.optimizer == "sgd":
        return [SGD(groups, rate, recipe.momentum, nesterov=recipe.momentum > 0, fused=True)]
    optimizers: list[Optimizer] = []
    if recipe.optimizer == "muon" and kernels:
        optimizers.append(Muon(kernels, rate, recipe.momentum, recipe.weight_decay))
        groups = groups[1:]
    betas = (recipe.momentum, 0.999)
    return [*optimizers, AdamW(groups, rate, betas, fused=True, capturable=device.type == "cuda")]


def learning_rate(recipe: Recipe, progress: float) -> float:
    """The rate when a share `progress` of the run is done."""
    if recipe.schedule == "one-cycle":  # the shape of PyTorch's OneCycleLR with its defaults
        if progress < 0.3:
            return recipe.learning_rate * _cosine(1 / 25, 1, progress / 0.3)
        return recipe.learning_rate * _cosine(1, 1 / 25e4, (progress - 0.3) / 0.7)
    decay = {
        "cosine": _cosine(1, 0.01, progress),
        "linear": 1 - 0.99 * progress,
        "hold-then-linear": min(1, 2 * (1 - progress)),
    }[recipe.schedule]
    warmth = min(1, 0.01 + progress / recipe.warm_up) if recipe.warm_up else 1
    return recipe.learning_rate * decay * warmth


def _cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2
