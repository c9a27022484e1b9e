"""The Muon optimizer (Jordan et al., 2024) for convolutions.

PyTorch's own takes only matrices, one at a time. This one batches all kernels of a shape.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from unmurk.training.precision import has_fast_bfloat16

_MIN_CPU_BFLOAT16_ROWS = 64  # Smaller products cost too little to gain from it.


def orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of each of `[n, rows, columns]` towards 1 (Newton–Schulz)."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)
    if x.is_cuda or (x.shape[1] >= _MIN_CPU_BFLOAT16_ROWS and has_fast_bfloat16(x.device)):
        x = x.bfloat16()
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return (x.mT if is_tall else x).to(matrices.dtype)


class Muon(torch.optim.Optimizer):
    """Steps are scaled to the size of Adam's, so that the two can share a learning rate."""

    def __init__(
        self, parameters: Iterable[nn.Parameter], lr: Tensor, momentum: float, weight_decay: float
    ) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        super().__init__(
            [{"params": alike} for alike in by_shape.values()],
            {"lr": lr, "momentum": momentum, "weight_decay": weight_decay},
        )

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameters = group["params"]
            # In this order channels-last kernels are contiguous, and stack in one launch.
            weights = [p.movedim(1, -1) for p in parameters]
            gradients = torch.stack(
                [
                    (torch.zeros_like(p) if p.grad is None else p.grad).movedim(1, -1)
                    for p in parameters
                ]
            ).flatten(2)
            state = self.state[parameters[0]]
            if not state:
                state["velocity"] = torch.zeros_like(gradients)
            velocity = state["velocity"].lerp_(gradients, 1 - group["momentum"])
            direction = orthogonalize(gradients.lerp_(velocity, group["momentum"]))
            direction *= 0.2 * max(direction.shape[1:]) ** 0.5
            stacked = torch.stack(weights)
            change = direction.reshape(stacked.shape) + group["weight_decay"] * stacked
            torch._foreach_sub_(weights, (change * group["lr"]).unbind())
