"""Learning from a pretrained vision transformer's features, which few labels cannot teach."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unmurk.errors import UnmurkError, needs_extra
from unmurk.networks.yolo import Pyramid
from unmurk.runtime.quiet import import_hub

_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_HIDDEN = 768
_LIFT = 0.75  # a gamma: the teacher sees more in night photos that are a little brighter


class Teacher:
    """A frozen DINOv2. It is no `nn.Module`, so that checkpoints leave it out."""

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
        self.width: int = self.model.config.hidden_size
        self._mean = torch.tensor(_IMAGENET_MEAN, device=device).view(3, 1, 1)
        self._spread = torch.tensor(_IMAGENET_SPREAD, device=device).view(3, 1, 1)

    @torch.no_grad()
    def describe(self, pictures: Tensor) -> Tensor:
        """Features `[N, width, cells, cells]` of square pictures."""
        cells, side = self._cells, self._side
        pictures = F.interpolate(pictures**_LIFT, (side, side), mode="bilinear")
        standard = ((pictures - self._mean) / self._spread).to(self.model.dtype)
        patches: Tensor = self.model(standard).last_hidden_state[:, -cells * cells :].float()
        # What all patches share is easy to imitate and teaches nothing.
        patches = patches - patches.mean((0, 1))
        return patches.mT.reshape(len(patches), -1, cells, cells)


class Imitation(nn.Module):
    """The cosine distance between the teacher's features and each level's guess at them."""

    def __init__(self, widths: Sequence[int], teacher_width: int) -> None:
        super().__init__()
        self.guesses = nn.ModuleList(
            nn.Sequential(nn.Linear(width, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, teacher_width))
            for width in widths
        )

    def forward(self, pyramid: Pyramid, described: Tensor) -> Tensor:
        """`described` is at the middle level's resolution, for the first pictures of the batch."""
        fine, middle, coarse = (level[: len(described)] for level in pyramid)
        pairs = [
            (F.avg_pool2d(fine, 2), described),
            (middle, described),
            (coarse, F.avg_pool2d(described, 2)),
        ]
        likeness = [
            F.cosine_similarity(guess(own.movedim(1, 3)), wanted.movedim(1, 3), dim=3).mean()
            for guess, (own, wanted) in zip(self.guesses, pairs, strict=True)
        ]
        return 1 - torch.stack(likeness).mean()
