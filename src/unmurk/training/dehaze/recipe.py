"""The settings of `train dehaze`."""

from dataclasses import dataclass
from typing import Literal

from unmurk.errors import UsageError
from unmurk.training.recipe import Recipe

_LEAST_SIDE = 32


@dataclass(frozen=True, kw_only=True)
class DehazeRecipe(Recipe):
    architecture: Literal["dehazer", "cut"] = "dehazer"  # with `start_from`, that model's
    generator_width: int = 64  # of "cut"
    discriminator_width: int = 64
    discriminator_norm: bool = True

    # Losses on pairs, given or synthetic, of which a step takes `batch_size`.
    l1_weight: float = 0
    ssim_weight: float = 0
    synthetic_share: float = 0.5  # of those, where there are given pairs too
    clear_share: float = 0.15  # of the synthetic ones that have no haze, and must stay as they are

    # Losses on unpaired photos, of which a step takes `unpaired_batch_size` of each kind.
    unpaired_batch_size: int = 1
    gan_weight: float = 0
    nce_weight: float = 0
    nce_identity_weight: float = 0
    calm_weight: float = 0
    prior_weight: float = 0

    side: int = 256  # of the square views that the networks see
    stored_side: int = 448  # photos are squeezed into a square of this size first
    least_view: float = 0.55  # share of a photo's width, and height, in a view
    validation_share: float = 0.05
    validation_data: tuple[str, ...] = ()  # more paired folders to score, never to choose by

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive(
            "generator_width", "discriminator_width", "unpaired_batch_size", "least_view"
        )
        self.require_share("synthetic_share", "clear_share", "least_view", "validation_share")
        if self.side % 16 or min(self.side, self.stored_side) < _LEAST_SIDE:
            raise UsageError(
                f"side and stored_side must be at least {_LEAST_SIDE}, and side a multiple of 16"
            )
        weights = [value for name, value in vars(self).items() if name.endswith("_weight")]
        if min(weights) < 0 or not any(weights):
            raise UsageError("no loss's weight may be negative, and one must be above 0")

    @property
    def learns_from_pairs(self) -> bool:
        return bool(self.l1_weight or self.ssim_weight)

    @property
    def learns_unpaired(self) -> bool:
        of_cut = (self.gan_weight, self.nce_weight, self.nce_identity_weight)
        return any((*of_cut, self.calm_weight, self.prior_weight))
