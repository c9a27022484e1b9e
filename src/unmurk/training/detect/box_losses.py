"""Losses between predicted and true boxes, each `[..., 4]` as xyxy. They give one loss per box."""

import math

import torch
from torch import Tensor, nn

from unmurk.training.parallel import mean_over_processes

_EPSILON = 1e-7


def _size(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def area(boxes: Tensor) -> Tensor:
    width, height = _size(boxes).clamp_min(0).unbind(-1)
    return width * height


def intersect(first: Tensor, second: Tensor) -> Tensor:
    near = torch.maximum(first[..., :2], second[..., :2])
    return torch.cat([near, torch.minimum(first[..., 2:], second[..., 2:])], dim=-1)


def iou(first: Tensor, second: Tensor) -> Tensor:
    # Side by side, not through `intersect`: compiled code then runs along the anchors, in vectors.
    width, height = (
        first[..., axis + 2].minimum(second[..., axis + 2])
        - first[..., axis].maximum(second[..., axis])
        for axis in (0, 1)
    )
    overlap = width.clamp_min(0) * height.clamp_min(0)
    return overlap / (area(first) + area(second) - overlap + _EPSILON)


def _squared_distance_and_diagonal(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Between the centres, and across the smallest box that holds both."""
    offset = (first[..., :2] + first[..., 2:] - second[..., :2] - second[..., 2:]) / 2
    span = torch.maximum(first[..., 2:], second[..., 2:]) - torch.minimum(
        first[..., :2], second[..., :2]
    )
    return offset.square().sum(-1), span.square().sum(-1) + _EPSILON


class CompleteIoU(nn.Module):
    """CIoU (Zheng et al., 2020). It has no state, so `counted` changes nothing."""

    def forward(self, predicted: Tensor, true: Tensor, counted: Tensor | None = None) -> Tensor:
        miss = 1 - iou(predicted, true)
        distance, diagonal = _squared_distance_and_diagonal(predicted, true)
        angles = [torch.atan2(*(_size(boxes) + _EPSILON).unbind(-1)) for boxes in (true, predicted)]
        shape = 4 / math.pi**2 * (angles[0] - angles[1]).square()
        return miss + distance / diagonal + (shape / (miss + shape + _EPSILON)).detach() * shape


class WiseIoU(nn.Module):
    """Wise-IoU v3 (Tong et al., 2023), which weighs boxes of ordinary quality most.

    In training mode each call moves the running mean of 1 − IoU by `momentum`, over the boxes where
    the mask `counted` is true (by default all), and over all processes of a distributed run.
    """

    running_mean: Tensor

    def __init__(self, alpha: float = 1.9, delta: float = 3.0, *, momentum: float = 0.01) -> None:
        super().__init__()
        self.alpha, self.delta, self.momentum = alpha, delta, momentum
        self.register_buffer("running_mean", torch.ones(()))

    def forward(self, predicted: Tensor, true: Tensor, counted: Tensor | None = None) -> Tensor:
        miss = 1 - iou(predicted, true)
        if self.training:
            self._track(miss.detach(), torch.ones_like(miss) if counted is None else counted)
        distance, diagonal = _squared_distance_and_diagonal(predicted, true)
        outlierness = miss.detach() / self.running_mean.clamp_min(_EPSILON)
        decay = torch.exp((self.delta - outlierness) * math.log(self.alpha))
        return outlierness / self.delta * decay * torch.exp(distance / diagonal.detach()) * miss

    def _track(self, miss: Tensor, counted: Tensor) -> None:
        total, count = mean_over_processes(torch.stack([(miss * counted).sum(), counted.sum()]))
        mean = torch.where(count > 0, total / count.clamp_min(_EPSILON), self.running_mean)
        self.running_mean.lerp_(mean, self.momentum)


def distribution_focal_loss(logits: Tensor, distance: Tensor) -> Tensor:
    """Cross-entropy of `logits [..., bins]` with the bins on either side of `distance [...]`."""
    bins = torch.arange(logits.shape[-1], device=logits.device)
    within = distance.clamp(0, logits.shape[-1] - 1.01).unsqueeze(-1)
    shares = (1 - (bins - within).abs()).clamp_min(0)
    return -(shares * logits.log_softmax(-1)).sum(-1)
