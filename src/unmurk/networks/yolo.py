"""YOLOv9 s and t, with optional attention."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import torch
from torch import Tensor, nn

from unmurk.networks.attention import AttentionKind, make_attention
from unmurk.networks.detector import BINS, DetectorNetwork, Head, Pyramid, upsample
from unmurk.networks.gelan import AConv, ConvNorm, Elan, SppElan

Scale: TypeAlias = Literal["s", "t"]
AttentionPlace: TypeAlias = Literal["backbone", "neck", "both"]

_BASE_WIDTH = {"s": 32, "t": 16}
_BOX_GROUPS = 4


class Backbone(nn.Module):
    def __init__(self, base: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            ConvNorm(3, base, 3, stride=2),
            ConvNorm(base, 2 * base, 3, stride=2),
            Elan(2 * base, 2 * base, plain=True),
        )
        self.fine = nn.Sequential(AConv(2 * base, 4 * base), Elan(4 * base, 4 * base))
        self.middle = nn.Sequential(AConv(4 * base, 6 * base), Elan(6 * base, 6 * base))
        self.coarse = nn.Sequential(AConv(6 * base, 8 * base), Elan(8 * base, 8 * base))

    def forward(self, image: Tensor) -> Pyramid:
        fine = self.fine(self.stem(image))
        middle = self.middle(fine)
        return fine, middle, self.coarse(middle)


class TopDown(nn.Module):
    """Carries context from coarse to fine. The backbone's last block, SPPELAN, opens it."""

    def __init__(self, base: int, in_backbone: AttentionKind, in_neck: AttentionKind) -> None:
        super().__init__()
        self.coarse = SppElan(8 * base)
        self.backbone_attention = make_attention(in_backbone, 8 * base)
        self.middle = Elan(14 * base, 6 * base)
        self.neck_attention = make_attention(in_neck, 6 * base)
        self.fine = Elan(10 * base, 4 * base)

    def forward(self, pyramid: Pyramid) -> Pyramid:
        fine, middle, coarse = pyramid
        coarse = self.backbone_attention(self.coarse(coarse))
        middle = self.neck_attention(self.middle(torch.cat([upsample(coarse), middle], dim=1)))
        return self.fine(torch.cat([upsample(middle), fine], dim=1)), middle, coarse


class BottomUp(nn.Module):
    """Carries detail from fine to coarse."""

    def __init__(self, base: int) -> None:
        super().__init__()
        self.to_middle = AConv(4 * base, 3 * base)
        self.middle = Elan(9 * base, 6 * base)
        self.to_coarse = AConv(6 * base, 4 * base)
        self.coarse = Elan(12 * base, 8 * base)

    def forward(self, pyramid: Pyramid) -> Pyramid:
        fine, middle, coarse = pyramid
        middle = self.middle(torch.cat([self.to_middle(fine), middle], dim=1))
        return fine, middle, self.coarse(torch.cat([self.to_coarse(middle), coarse], dim=1))


def _tower(inputs: int, hidden: int, outputs: int, *, groups: int = 1) -> nn.Sequential:
    return nn.Sequential(
        ConvNorm(inputs, hidden, 3),
        ConvNorm(hidden, hidden, 3, groups=groups),
        nn.Conv2d(hidden, outputs, 1, groups=groups),
    )


class YoloV9(DetectorNetwork):
    """YOLOv9 (Wang et al., 2024), with attention after its backbone and within its neck."""

    architecture = "yolov9"

    def __init__(
        self,
        *,
        class_names: Sequence[str],
        scale: Scale = "s",
        attention: AttentionKind = "none",
        attention_in: AttentionPlace = "both",
        class_width: int = 0,
    ) -> None:
        super().__init__()
        base = _BASE_WIDTH[scale]
        self.widths = (4 * base, 6 * base, 8 * base)
        self.class_names = tuple(class_names)
        class_width = class_width or max(self.widths[0], min(len(class_names), 100))
        self.settings = {
            "class_names": list(class_names),
            "scale": scale,
            "attention": attention,
            "attention_in": attention_in,
            "class_width": class_width,
        }
        self.backbone = Backbone(base)
        self.top_down = TopDown(
            base,
            in_backbone="none" if attention_in == "neck" else attention,
            in_neck="none" if attention_in == "backbone" else attention,
        )
        self.bottom_up = BottomUp(base)
        self.head = Head(
            [_tower(width, 4 * BINS, 4 * BINS, groups=_BOX_GROUPS) for width in self.widths],
            [_tower(width, class_width, len(class_names)) for width in self.widths],
        )

    def neck(self, pyramid: Pyramid) -> Pyramid:
        mixed: Pyramid = self.bottom_up(self.top_down(pyramid))
        return mixed
