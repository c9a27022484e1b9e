"""Distillation losses: learning a teacher's features, and its answers where labels are missing."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unmurk.networks.detector import Prediction, Pyramid


class FeatureDistillationLoss(nn.Module):
    """The cosine distance between a teacher's features and a projection of the student's."""

    def __init__(self, widths: Sequence[int], teacher_widths: Sequence[int], hidden: int) -> None:
        super().__init__()
        self.guesses = nn.ModuleList(
            nn.Sequential(nn.Linear(own, hidden), nn.GELU(), nn.Linear(hidden, wanted))
            for own, wanted in zip(widths, teacher_widths, strict=True)
        )

    def forward(self, student: Pyramid, teacher: Pyramid) -> Tensor:
        """`teacher` may cover only the first pictures of the batch, and be coarser."""
        likeness = []
        for project, own, wanted in zip(self.guesses, student, teacher, strict=True):
            own = F.avg_pool2d(own[: len(wanted)], own.shape[2] // wanted.shape[2])
            guess = project(own.movedim(1, 3))
            likeness.append(F.cosine_similarity(guess, wanted.movedim(1, 3), dim=3).mean())
        return 1 - torch.stack(likeness).mean()


def feature_drift_loss(student: Pyramid, earlier: Pyramid) -> Tensor:
    """The cosine distance of a network's two coarser levels from what they were before tuning.

    The finest level, which finds small objects, is left free to learn.
    """
    likeness = [
        F.cosine_similarity(own[: len(wanted)].float(), wanted.float(), dim=1).mean()
        for own, wanted in zip(student[1:], earlier[1:], strict=True)
    ]
    return 1 - torch.stack(likeness).mean()


def soft_label_loss(student: Prediction, teacher: Prediction, is_taught: Tensor) -> Tensor:
    """How far the student's classes and boxes diverge from the teacher's (Kullback–Leibler).

    Only `is_taught [N, anchors, classes]` counts, and a box only as far as the teacher believes it.
    The teacher may have seen only the first N pictures of the batch.
    """
    count = len(is_taught)
    own, wanted = student.class_logits[:count].float(), teacher.class_logits.float()
    probability = wanted.sigmoid()
    cross_entropy, entropy = (
        F.binary_cross_entropy_with_logits(logits, probability, reduction="none")
        for logits in (own, wanted)
    )
    belief = (probability * is_taught.mT).amax(1)
    boxes = F.kl_div(
        student.distance_logits[:count].float().log_softmax(2),
        teacher.distance_logits.float().log_softmax(2),
        reduction="none",
        log_target=True,
    )
    total = ((cross_entropy - entropy) * is_taught.mT).sum() + (boxes.sum((1, 2)) * belief).sum()
    return total / belief.sum().clamp_min(count)
