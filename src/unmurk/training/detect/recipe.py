"""The detector's training settings."""

from dataclasses import dataclass
from typing import Literal

from unmurk.detection.letterbox import MAX_SIZE
from unmurk.errors import UsageError
from unmurk.networks.attention import AttentionKind
from unmurk.networks.detector import STRIDES
from unmurk.networks.yolo import AttentionPlace, Scale
from unmurk.training.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class DetectRecipe(Recipe):
    classes: tuple[str, ...] = ()  # none: every class in the data
    keep_classes: bool = False  # those of the model to start from stay, taught by that model
    rare_classes: tuple[str, ...] = ()  # taken to be absent from sets that do not list them
    repeats: tuple[int, ...] = ()  # how often an epoch shows each set, in the order given
    validation_photos: int = 0  # of each set, evenly spread; 0: all

    freeze: Literal["none", "stem", "backbone", "neck"] = "none"  # the last part left as it is
    architecture: Literal["yolov9", "repyolo"] = "yolov9"  # a model to start from keeps its own
    scale: Scale = "s"  # this and the next four are yolov9's
    attention: AttentionKind = "ema"
    attention_in: AttentionPlace = "both"
    keep_attention: bool = True  # false: a model to start from gets its attention anew
    class_width: int = 0  # of the class towers; 0: as published

    box_loss: Literal["wise-iou", "ciou"] = "wise-iou"
    alpha: float = 1.9
    delta: float = 3
    box_weight: float = 7.5
    class_weight: float = 0.5
    distribution_weight: float = 1.5
    auxiliary_weight: float = 0.25  # of PGI's branch; 0 leaves it out
    teacher: str = ""  # a detector, or a DINOv2 by hub name or folder, whose features to learn
    teacher_weight: float = 12
    teacher_share: float = 0.5  # of each batch
    soft_label_weight: float = 3  # of a detector's answers for the classes that a set leaves out

    size: int = 640  # the long side of a photo before zooming, and in validation
    crop: int = 640  # the side of the square that the network sees
    least_zoom: float = 0.5
    most_zoom: float = 1.5
    stretch: float = 0.07  # largest change of the logarithm of the width, and of the height
    tilt: float = 15  # largest rotation, in degrees
    hue: float = 0.015  # largest changes: of a full turn, of the saturation, of the value
    saturation: float = 0.7
    value: float = 0.4
    gamma: float = 0  # largest change of its logarithm
    flip: float = 0.5  # from here to compression, chances
    mosaic: float = 0
    rotation: float = 0
    quarter_turn: float = 0
    haze: float = 0
    darkness: float = 0
    monochrome: float = 0
    inversion: float = 0  # of a grey picture, as thermal cameras show hot as white or as black
    compression: float = 0
    calm_end: float = 0.1  # the last share of the run, without mosaic
    compile: bool = False  # minutes to start, then faster; for long runs on a GPU

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("size", "crop", "least_zoom", "most_zoom", "alpha", "delta")
        self.require_share("flip", "mosaic", "haze", "darkness", "monochrome", "calm_end")
        self.require_share("teacher_share", "hue", "saturation", "value")
        self.require_share("rotation", "quarter_turn", "inversion", "compression")
        if (self.keep_classes or self.freeze != "none") and not self.start_from:
            raise UsageError("keep_classes and freeze need a model to start from: add --from")
        if max(self.size, self.crop) > MAX_SIZE:
            raise UsageError(f"size and crop must be at most {MAX_SIZE}")
        stride = STRIDES[-1]
        if self.crop % stride or self.size % stride or self.crop == stride:
            raise UsageError(f"size and crop must be multiples of {stride}, and crop above it")
