"""Frozen networks that a detector learns from. None is a module, so checkpoints leave them out."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unmurk.detection.class_names import find_class
from unmurk.errors import UnmurkError, needs_extra
from unmurk.networks.detector import DetectorNetwork, Prediction, Pyramid
from unmurk.networks.folding import fold
from unmurk.telemetry import import_hub

IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LIFT = 0.75  # a gamma: the teacher sees more in night photos that are a little brighter


class DinoTeacher:
    """A DINOv2, whose features teach what few labels cannot."""

    projection_width = 768

    def __init__(self, name: str, cells: int, device: torch.device) -> None:
        with needs_extra("hf"):
            import_hub()
            from transformers import Dinov2Model
        precision = torch.bfloat16 if device.type == "cuda" else torch.float32
        try:
            model: Any = Dinov2Model.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise UnmurkError(f"{name}: cannot load this teacher: {error}") from error
        self.model = model.requires_grad_(False)
        self._cells, self._side = cells, cells * self.model.config.patch_size
        # Resized once here, or the model would do it at every step.
        embeddings = self.model.embeddings
        tokens = torch.empty(1, 1 + cells**2, self.model.config.hidden_size)
        positions = embeddings.interpolate_pos_encoding(tokens, self._side, self._side)
        embeddings.position_embeddings = nn.Parameter(positions, requires_grad=False)
        self.model.to(device, precision)
        self.widths: tuple[int, ...] = (self.model.config.hidden_size,) * 3
        self._mean = torch.tensor(IMAGENET_MEAN, device=device).view(3, 1, 1)
        self._spread = torch.tensor(IMAGENET_SPREAD, device=device).view(3, 1, 1)

    @torch.no_grad()
    def describe(self, pictures: Tensor) -> Pyramid:
        """The features of square pictures, with at most `cells` to a side."""
        cells, side = self._cells, self._side
        pictures = F.interpolate(pictures**_LIFT, (side, side), mode="bilinear")
        standard = ((pictures - self._mean) / self._spread).to(self.model.dtype)
        patches: Tensor = self.model(standard).last_hidden_state[:, -cells * cells :].float()
        # What all patches share is easy to imitate and teaches nothing.
        patches = patches - patches.mean((0, 1))
        features = patches.mT.reshape(len(patches), -1, cells, cells)
        return features, features, F.avg_pool2d(features, 2)


class DetectorTeacher:
    """A trained detector. It answers for the student's classes, matched by name."""

    projection_width = 128  # Narrow, or the projection would cost more than a small student.

    def __init__(
        self, network: DetectorNetwork, class_names: Sequence[str], device: torch.device
    ) -> None:
        self._network = copy.deepcopy(network).eval()
        fold(self._network)
        self._network.requires_grad_(False)
        self._network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.widths: tuple[int, ...] = network.widths
        found = [find_class(name, network.class_names) for name in class_names]
        self._own_class = torch.tensor([index or 0 for index in found], device=device)
        self.knows = torch.tensor([index is not None for index in found], device=device)

    @torch.no_grad()
    def describe(self, pictures: Tensor) -> Pyramid:
        """The neck's features."""
        pictures = pictures.contiguous(memory_format=torch.channels_last)
        return self._network.neck(self._network.backbone(pictures))

    @torch.no_grad()
    def predict(self, features: Pyramid) -> Prediction:
        """The head's answer. It means nothing for a class where `knows` is false."""
        prediction: Prediction = self._network.head(features)
        return prediction._replace(class_logits=prediction.class_logits[:, self._own_class])
