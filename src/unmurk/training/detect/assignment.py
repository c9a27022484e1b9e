"""Task-aligned assignment (Feng et al., 2021): which anchors answer for which object."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from unmurk.training.detect.box_losses import iou

CANDIDATES = 10
_SCORE_POWER, _OVERLAP_POWER = 0.5, 6
_MIN_REACH = 5  # pixels from the centre, so that an object smaller than a cell still has anchors


class Objects(NamedTuple):
    """A batch's objects, padded to one count. A row that is neither real nor ignored is padding."""

    xyxy: Tensor  # [N, count, 4]
    class_id: Tensor  # [N, count]
    is_real: Tensor  # [N, count]
    is_ignored: Tensor  # [N, count]: crowds and slivers, neither to be found nor to be avoided


class Assignment(NamedTuple):
    xyxy: Tensor  # [N, anchors, 4]
    scores: Tensor  # [N, anchors, classes]: the probabilities to learn, 0 for background
    is_ignored: Tensor  # [N, anchors, classes]


@torch.no_grad()
def assign(scores: Tensor, xyxy: Tensor, centres: Tensor, objects: Objects) -> Assignment:
    """Match predictions (`scores [N, anchors, classes]`, `xyxy [N, anchors, 4]`) to objects.

    Each object takes the anchors within it whose predictions are both confident and well placed.
    """
    near, far = objects.xyxy[:, :, None, :2], objects.xyxy[:, :, None, 2:]
    reach = ((far - near) / 2).clamp_min(_MIN_REACH)
    is_within = (centres - (near + far) / 2).abs() < reach
    is_inside = is_within[..., 0] & is_within[..., 1]  # [N, count, anchors]
    overlap = iou(objects.xyxy[:, :, None], xyxy[:, None]) * (
        is_inside & objects.is_real[..., None]
    )
    classes = F.one_hot(objects.class_id, scores.shape[2]).to(scores.dtype)
    alignment = classes @ scores.mT**_SCORE_POWER * overlap**_OVERLAP_POWER

    best = alignment.topk(min(CANDIDATES, alignment.shape[2]), dim=2).values
    is_candidate = (alignment >= best[..., -1:]) & (alignment > 0)
    # An anchor that several objects want goes to the one that its box overlaps most.
    owner = (overlap * is_candidate).argmax(1)
    rows = torch.arange(overlap.shape[1], device=owner.device).view(-1, 1)
    is_taken = is_candidate & (owner[:, None] == rows)

    alignment, overlap = alignment * is_taken, overlap * is_taken
    share = alignment / alignment.amax(2, keepdim=True).clamp_min(1e-30)
    quality = (share * overlap.amax(2, keepdim=True)).sum(1)
    ignored = is_inside.to(scores.dtype).mT @ (classes * objects.is_ignored[..., None])
    return Assignment(
        xyxy=objects.xyxy.take_along_dim(owner[..., None], dim=1),
        scores=classes.take_along_dim(owner[..., None], dim=1) * quality[..., None],
        is_ignored=ignored > 0,
    )
