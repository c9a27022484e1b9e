"""Fit the condition check's weights to examples."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unmurk.files import whole_file
from unmurk.restoration.condition import CELL_CUES, PHOTO_CUES, describe, judge
from unmurk.training.condition.examples import Example

WIDTH = 64
LAYERS = {
    "cell": (CELL_CUES, WIDTH),
    "context": (PHOTO_CUES, WIDTH),
    "mix": (WIDTH, WIDTH),
    "pooled": (WIDTH, WIDTH),
    "whole": (PHOTO_CUES, WIDTH),
    "verdict": (WIDTH, 2),
}
BATCH = 128
# Touching a good photo is a worse error than missing a bad one.
COST_OF_FALSE_ALARM = 1.2


def fit(examples: Sequence[Example], steps: int, seed: int) -> dict[str, Tensor]:
    """Weights for `judge`. Each layer's first row is its bias."""
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)  # Easy examples' vanishing gradients would slow every step.
    cues = zip(*(describe(example.pixels) for example in examples), strict=True)
    by_cell, whole = (torch.from_numpy(np.stack(part)) for part in cues)
    labels = torch.tensor([(example.dark, example.hazy) for example in examples]).float()
    costs = (labels == 1) + COST_OF_FALSE_ALARM * (labels == 0)
    labels = labels.nan_to_num()

    weights = {
        name: (torch.randn(inputs + 1, outputs) / (2 * inputs) ** 0.5).requires_grad_()
        for name, (inputs, outputs) in LAYERS.items()
    }
    optimizer = torch.optim.AdamW(weights.values(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=steps)
    for batch in torch.randint(len(examples), (steps, BATCH)):
        logits = judge(weights, by_cell[batch], whole[batch])
        optimizer.zero_grad()
        functional.binary_cross_entropy_with_logits(logits, labels[batch], costs[batch]).backward()
        optimizer.step()
        schedule.step()
    return {name: layer.detach() for name, layer in weights.items()}


def save(weights: dict[str, Tensor], path: Path) -> None:
    """One structured NumPy record, which loads without the cost of importing zipfile."""
    layout = [(name, "<f4", tuple(layer.shape)) for name, layer in weights.items()]
    with whole_file(path) as partial, partial.open("wb") as file:
        np.save(file, np.array(tuple(layer.numpy() for layer in weights.values()), layout))
