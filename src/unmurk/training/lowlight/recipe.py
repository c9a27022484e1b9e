"""The settings of low-light training."""

from dataclasses import dataclass
from typing import Literal

from unmurk.datasets.pairs import HELD_OUT_SHARE
from unmurk.errors import UsageError
from unmurk.training.recipe import Recipe
from unmurk.training.settings import Amount, Count, Share


@dataclass(frozen=True, kw_only=True)
class LowlightRecipe(Recipe):
    architecture: Literal["local", "lowlight", "diie"] = "lowlight"
    spares_bright: bool = True  # lowlight: leave well-exposed photos exactly as they are
    correction: bool = True  # diie: false leaves out CM
    separate: bool = False  # diie: TEM learns from J alone, and CM sends it no gradient
    dilated: bool = False  # diie: the skip block sees the whole photo
    crop: Count = 128  # 0: whole pairs
    pair_share: Share = 0.3  # of each batch, when there are both pairs and unpaired photos
    night_share: Share = 0.17  # of the unpaired photos, which are first lit as if by night
    hold_out: Share = HELD_OUT_SHARE  # of the scenes, if there is no validation split
    also_validate: tuple[str, ...] = ()  # more folders of pairs, never trained on
    statistics_noise: Amount = 0.35  # lowlight: of their spread; no pair is learnt by heart
    steady_exposure: bool = False  # lowlight: the tone curve is chosen blind to noise
    video_share: Share = 0  # of the unpaired photos, whose colour is then coded as video's is
    denoiser: Literal["pyramid", "unet"] = "pyramid"  # local: the small one, or that of `best`
    tone_batch_size: Count = 20  # local: thumbnails in a step; 0 keeps the tones as they are
    tones_only: bool = False  # local: keep the denoiser as it is
    bracket_share: Share = 0.4  # local: of the thumbnails, when there are exposure brackets
    lit_weight: Amount = 0.25  # local: against losing contrast in what was well lit already
    l1_weight: Amount = 1
    rmsle_weight: Amount = 1
    ssim_weight: Amount = 1
    smoothness_weight: Amount = 1
    colour_weight: Amount = 1

    @property
    def loss_weights(self) -> dict[str, float]:
        names = ("l1", "rmsle", "ssim", "smoothness", "colour")
        return {name: getattr(self, f"{name}_weight") for name in names}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.crop and (self.crop < 16 or self.crop % 8):
            raise UsageError(f"crop must be 0, or a multiple of 8 from 16 up, not {self.crop}")
        if not any(self.loss_weights.values()):
            raise UsageError("one loss weight must be above 0")
        if self.tones_only and not self.tone_batch_size:
            raise UsageError("tones_only needs a tone_batch_size above 0")
        if self.separate and not self.correction:
            raise UsageError("separate needs correction = true: there is no CM to train")
