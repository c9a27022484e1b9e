"""The settings of `train dehaze`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from unmurk.errors import UsageError
from unmurk.training.recipe import Recipe
from unmurk.training.settings import Amount, Count, PositiveCount, Share

_MIN_SIDE = 32


@dataclass(frozen=True, kw_only=True)
class DehazeRecipe(Recipe):
    architecture: Literal["dehazer", "cut"] = "dehazer"  # with `start_from`, that model's
    generator_width: PositiveCount = 64  # of "cut"
    widths: tuple[PositiveCount, ...] = (
        16,
        32,
        48,
        64,
    )  # of "dehazer": the channels of its U-Net's levels
    thumbnail: PositiveCount = 256  # of "dehazer": the side of the copy that it decides on
    discriminator_width: PositiveCount = 64
    discriminator_norm: bool = True

    # Losses on pairs, given or synthetic, of which a step takes `batch_size`.
    l1_weight: Amount = 0
    ssim_weight: Amount = 0
    synthetic_share: Share = 0.5  # of those, where there are given pairs too
    clear_share: Share = 0.15  # of the synthetic ones that have no haze, and must stay as they are

    # Losses on unpaired photos, of which a step takes `unpaired_batch_size` of each kind.
    unpaired_batch_size: PositiveCount = 1
    gan_weight: Amount = 0
    nce_weight: Amount = 0
    nce_identity_weight: Amount = 0
    nce_patches: PositiveCount = 256  # from each layer
    nce_width: PositiveCount = 256  # of its projections
    calm_weight: Amount = 0
    prior_weight: Amount = 0

    side: Count = 256  # of the square views that the networks see
    stored_side: Count = 448  # photos are squeezed into a square of this size first
    least_view: Annotated[Share, Field(gt=0)] = (
        0.55  # share of a photo's width, and height, in a view
    )
    validation_share: Share = 0.05
    validation_data: tuple[str, ...] = ()  # more paired folders to score, never to choose by

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.side % 16 or min(self.side, self.stored_side) < _MIN_SIDE:
            raise UsageError(
                f"side and stored_side must be at least {_MIN_SIDE}, and side a multiple of 16"
            )
        levels = len(self.widths)
        if levels < 2 or self.thumbnail % (2 << levels):
            raise UsageError(
                f"widths needs two or more levels, and thumbnail to be a multiple of {2 << levels}"
            )
        weights = [value for name, value in vars(self).items() if name.endswith("_weight")]
        if not any(weights):
            raise UsageError("one loss weight must be above 0")

    @property
    def learns_from_pairs(self) -> bool:
        return bool(self.l1_weight or self.ssim_weight)

    @property
    def learns_unpaired(self) -> bool:
        of_cut = (self.gan_weight, self.nce_weight, self.nce_identity_weight)
        return any((*of_cut, self.calm_weight, self.prior_weight))
