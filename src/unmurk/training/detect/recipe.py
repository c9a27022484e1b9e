"""The detector's training settings."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from unmurk.detection.letterbox import MAX_SIZE
from unmurk.errors import UsageError
from unmurk.networks.attention import AttentionKind
from unmurk.networks.detector import STRIDES
from unmurk.networks.yolo import AttentionPlace, Scale
from unmurk.training.recipe import Recipe
from unmurk.training.settings import Amount, Count, Positive, PositiveCount, Share

_Side: TypeAlias = Annotated[PositiveCount, Field(le=MAX_SIZE, multiple_of=STRIDES[-1])]


@dataclass(frozen=True, kw_only=True)
class DetectRecipe(Recipe):
    classes: tuple[str, ...] = ()  # none: every class in the data
    keep_classes: bool = False  # those of the model to start from stay, taught by that model
    rare_classes: tuple[str, ...] = ()  # taken to be absent from sets that do not list them
    repeats: tuple[PositiveCount, ...] = ()  # how often an epoch shows each set, in the order given
    validation_photos: Count = 0  # of each set, evenly spread; 0: all

    freeze: Literal["none", "stem", "backbone", "neck"] = "none"  # the last part left as it is
    architecture: Literal["yolov9", "resnet"] = "yolov9"  # a model to start from keeps its own
    backbone_from: str = ""  # for a new resnet: a ResNet-18 of timm's, by hub name or file
    scale: Scale = "s"  # this and the next four are yolov9's
    attention: AttentionKind = "ema"
    attention_in: AttentionPlace = "both"
    keep_attention: bool = True  # false: a model to start from gets its attention anew
    class_width: Count = 0  # of the class towers; 0: as published

    box_loss: Literal["wise-iou", "ciou"] = "wise-iou"
    alpha: Positive = 1.9
    delta: Positive = 3
    box_weight: Amount = 7.5
    class_weight: Amount = 0.5
    distribution_weight: Amount = 1.5
    auxiliary_weight: Amount = 0.25  # of PGI's branch; 0 leaves it out
    teacher: str = ""  # a detector, or a DINOv2 by hub name or folder, whose features to learn
    teacher_weight: Amount = 12
    teacher_share: Share = 0.5  # of each batch
    stay_near: str = ""  # an earlier version of this network, whose coarse features to keep
    drift_weight: Amount = 20  # of the distance from those
    soft_label_weight: Amount = 3  # of a detector's answers for the classes that a set leaves out

    size: _Side = 640  # a photo's long side before zooming, in validation, and in the model's use
    crop: Annotated[_Side, Field(gt=STRIDES[-1])] = 640  # the square that the network sees
    least_zoom: Positive = 0.5
    most_zoom: Positive = 1.5
    stretch: Amount = 0.07  # largest change of the logarithm of the width, and of the height
    tilt: Amount = 15  # largest rotation, in degrees
    hue: Share = 0.015  # largest changes: of a full turn, of the saturation, of the value
    saturation: Share = 0.7
    value: Share = 0.4
    gamma: Amount = 0  # largest change of its logarithm
    flip: Share = 0.5  # from here to compression, chances
    mosaic: Share = 0
    rotation: Share = 0
    quarter_turn: Share = 0
    haze: Share = 0
    darkness: Share = 0
    monochrome: Share = 0
    inversion: Share = 0  # of a grey picture, as thermal cameras show hot as white or as black
    compression: Share = 0
    calm_end: Share = 0.1  # the last share of the run, without mosaic
    compile: bool = False  # minutes to start, then faster; for long runs on a GPU

    def __post_init__(self) -> None:
        if (self.keep_classes or self.freeze != "none") and not self.start_from:
            raise UsageError("keep_classes and freeze need a model to start from: add --from")
        if self.backbone_from and self.architecture != "resnet":
            raise UsageError('backbone_from needs architecture = "resnet"')
