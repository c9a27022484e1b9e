"""The low-light paper's five losses and their sum, as modules that work on their own.

Each of the five takes photos [N,3,H,W] in 0..1 and gives a scalar: `loss(result, reference)`, or
`loss(result)` for the two that need no reference.
"""

import torch
from torch import Tensor, nn
from torch.nn import L1Loss

from unmurk.evaluation.fidelity import SSIM_SIGMA, SSIM_WINDOW, similarity_map

__all__ = ["ColourConstancyLoss", "JointLoss", "L1Loss", "RmsleLoss", "SmoothnessLoss", "SsimLoss"]


class RmsleLoss(nn.Module):
    """Root mean squared error of log(1 + x), which forgives a few large errors (eq. 17)."""

    def forward(self, result: Tensor, reference: Tensor) -> Tensor:
        error = (result.log1p() - reference.log1p()).square().mean()
        return (error + 1e-12).sqrt()  # The root of exactly 0 has no gradient.


class SsimLoss(nn.Module):
    """1 − SSIM (eq. 18), with the window that evaluation uses. Photos are at least 11×11."""

    def forward(self, result: Tensor, reference: Tensor) -> Tensor:
        # Two banded matrix products are several times faster than a depthwise convolution.
        rows, columns = (_blur_matrix(length, result.device) for length in result.shape[2:])

        def local_mean(planes: Tensor) -> Tensor:
            return (planes @ columns).mT @ rows

        with torch.autocast(result.device.type, enabled=False):
            similarity: Tensor = similarity_map(result.float(), reference.float(), local_mean)
        return 1 - similarity.mean()


def _blur_matrix(length: int, device: torch.device) -> Tensor:
    radius = SSIM_WINDOW // 2
    places = torch.arange(length, dtype=torch.float32, device=device)
    distance = (places[:, None] - places[radius:-radius]).abs()
    weights = torch.exp(-0.5 * (distance.clamp_max(radius) / SSIM_SIGMA) ** 2) * (
        distance <= radius
    )
    return weights / weights.sum(0)


class SmoothnessLoss(nn.Module):
    """The square of |horizontal| + |vertical| gradient, summed over channels (eq. 19)."""

    def forward(self, result: Tensor) -> Tensor:
        across, down = result.diff(dim=3)[:, :, :-1], result.diff(dim=2)[..., :-1]
        return (across.abs() + down.abs()).square().sum(1).mean()


class ColourConstancyLoss(nn.Module):
    """Grey world: the squared differences between each photo's channel means (eq. 20)."""

    def forward(self, result: Tensor) -> Tensor:
        means = result.mean((2, 3))
        return (means - means.roll(1, 1)).square().sum(1).mean()


class JointLoss(nn.Module):
    """The weighted sum of all five (eq. 22). RMSLE judges the radiance J, the others the result."""

    def __init__(
        self,
        *,
        l1: float = 1,
        rmsle: float = 1,
        ssim: float = 1,
        smoothness: float = 1,
        colour: float = 1,
    ) -> None:
        super().__init__()
        self.weights = {
            "l1": l1,
            "rmsle": rmsle,
            "ssim": ssim,
            "smoothness": smoothness,
            "colour": colour,
        }

    def forward(self, result: Tensor, radiance: Tensor, reference: Tensor) -> Tensor:
        return sum(self.terms(result, radiance, reference).values(), result.new_zeros(()))

    def terms(self, result: Tensor, radiance: Tensor, reference: Tensor) -> dict[str, Tensor]:
        """Each weighted loss by name. One of weight 0 is not computed."""
        calls = {
            "l1": (L1Loss, (result, reference)),
            "rmsle": (RmsleLoss, (radiance, reference)),
            "ssim": (SsimLoss, (result, reference)),
            "smoothness": (SmoothnessLoss, (result,)),
            "colour": (ColourConstancyLoss, (result,)),
        }
        return {
            name: self.weights[name] * loss()(*arguments)
            for name, (loss, arguments) in calls.items()
            if self.weights[name]
        }
