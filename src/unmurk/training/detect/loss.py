"""The detector's whole loss."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unmurk.networks.detector import Prediction
from unmurk.training.detect.assignment import Objects, assign
from unmurk.training.detect.box_losses import distribution_focal_loss


class DetectionLoss(nn.Module):
    """The weighted box, class (BCE) and distribution focal losses of one head.

    `is_labelled [N, anchors, classes]` says which classes were labelled in the photo under each
    anchor. Finding any other class there is not an error.
    """

    def __init__(
        self,
        box_loss: nn.Module,
        *,
        box_weight: float = 7.5,
        class_weight: float = 0.5,
        distribution_weight: float = 1.5,
    ) -> None:
        super().__init__()
        self.box_loss = box_loss
        self.box_weight = box_weight
        self.class_weight = class_weight
        self.distribution_weight = distribution_weight

    def forward(
        self, prediction: Prediction, objects: Objects, is_labelled: Tensor | None = None
    ) -> dict[str, Tensor]:
        logits, xyxy = prediction.class_logits.float().mT, prediction.xyxy().mT
        centres = prediction.centres.T
        target = assign(logits.detach().sigmoid(), xyxy.detach(), centres, objects)
        quality = target.scores.sum(2)
        total_quality = quality.sum().clamp_min(1)

        is_judged = ~target.is_ignored if is_labelled is None else ~target.is_ignored & is_labelled
        classes = F.binary_cross_entropy_with_logits(logits, target.scores, reduction="none")
        classes = classes * (is_judged | (target.scores > 0))
        boxes = self.box_loss(xyxy, target.xyxy, quality > 0)
        distances = torch.cat([centres - target.xyxy[..., :2], target.xyxy[..., 2:] - centres], -1)
        distributions = distribution_focal_loss(
            prediction.distance_logits.float().permute(0, 3, 1, 2),
            distances / prediction.strides[:, None],
        ).mean(-1)
        return {
            "box": self.box_weight * (boxes * quality).sum() / total_quality,
            "class": self.class_weight * classes.sum() / total_quality,
            "dfl": self.distribution_weight * (distributions * quality).sum() / total_quality,
        }
