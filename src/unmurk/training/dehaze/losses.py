"""The losses that need no pairs: CUT's two, and two that keep real fog looking natural."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

GOOD_LEVEL = 0.47  # the mean of a well-exposed photo
_STAIN_COST = 50  # a colour change of 0.02 counts like doubling the ripples


def least_squares_gan(scores: Tensor, *, real: bool) -> Tensor:
    """How far a discriminator's scores are from 1 (real) or 0 (Mao et al., 2017)."""
    return (scores.float() - float(real)).square().mean()


def contrastive_loss(queries: Tensor, keys: Tensor, temperature: float) -> Tensor:
    """Each of the unit vectors [N,patches,C] must pick its own key out of its photo's keys."""
    logits = queries.float() @ keys.float().mT / temperature
    return -logits.log_softmax(2).diagonal(dim1=1, dim2=2).mean()


class PatchNCE(nn.Module):
    """Ties each patch of a generator's output to the same patch of its input.

    Call it with the generator's encoder features of both, one [N,C,H,W] for each of
    `feature_widths`. It holds a two-layer MLP for each, to be trained with the generator.
    """

    def __init__(
        self,
        feature_widths: Sequence[int],
        *,
        patches: int = 256,
        width: int = 256,
        temperature: float = 0.07,
    ) -> None:
        super().__init__()
        self.patches = patches
        self.temperature = temperature
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Linear(channels, width), nn.ReLU(), nn.Linear(width, width))
            for channels in feature_widths
        )

    def forward(self, of_input: Sequence[Tensor], of_output: Sequence[Tensor]) -> Tensor:
        losses = []
        for project, source, output in zip(self.projections, of_input, of_output, strict=True):
            count = source.shape[2] * source.shape[3]
            places = torch.rand(count, device=source.device).topk(min(count, self.patches)).indices
            keys, queries = (
                functional.normalize(project(maps.flatten(2).index_select(2, places).mT), dim=2)
                for maps in (source, output)
            )
            losses.append(contrastive_loss(queries, keys.detach(), self.temperature))
        return torch.stack(losses).mean()


def calm_loss(hazy: Tensor, restored: Tensor) -> Tensor:
    """How much dehazing amplifies the ripples of featureless areas, or colours them.

    Thick fog and sky hold nothing but noise and compression steps, which would become blotches.
    """

    def ripple(image: Tensor, cell: int) -> Tensor:
        level = functional.interpolate(functional.avg_pool2d(image, cell), scale_factor=cell)
        return functional.avg_pool2d((image - level).abs().mean(1, keepdim=True), cell)

    losses = []
    for cell, noise in ((4, 0.0025), (16, 0.005)):
        before = ripple(hazy, cell)
        featureless = torch.exp(-(before / noise).square())
        growth = (ripple(restored, cell) - before).relu() / (before + noise / 4)
        change = functional.avg_pool2d(restored - hazy, cell)
        stain = (change - change.mean(1, keepdim=True)).abs().mean(1, keepdim=True)
        losses.append((featureless * (growth + stain * _STAIN_COST)).mean())
    return torch.stack(losses).mean()


def tone_loss(hazy: Tensor, restored: Tensor) -> Tensor:
    """How much dehazing darkens a photo, deepens its colour cast or makes parts of it glow."""
    before, after = (
        functional.avg_pool2d(image, image.shape[2] // 4) for image in (hazy, restored)
    )
    level_before, level_after = before.mean(1, keepdim=True), after.mean(1, keepdim=True)
    whole_before, whole_after = level_before.mean((2, 3)), level_after.mean((2, 3))
    dimming = ((1.1 * whole_before).clamp(max=GOOD_LEVEL) - whole_after).relu()
    shadows = (level_before.clamp(max=GOOD_LEVEL) * 0.65 - level_after).relu()

    def cast(colour: Tensor, level: Tensor) -> Tensor:
        return (colour - level).abs().mean(1, keepdim=True) / (level.detach().relu() + 0.2)

    deepening = (cast(after, level_after) - cast(before, level_before)).relu()
    return dimming.mean() + shadows.mean() + 4 * deepening.mean() + 4 * _glow(hazy, restored)


def _glow(hazy: Tensor, restored: Tensor) -> Tensor:
    """Removing haze darkens. What brightens more than the brightest fog does is a halo."""
    before, after = (functional.avg_pool2d(x.mean(1, keepdim=True), 8) for x in (hazy, restored))
    fog = (before * 20).flatten(1).softmax(1).view_as(before)
    gain = (fog * after.detach()).sum((2, 3), True) / ((fog * before).sum((2, 3), True) + 1e-3)
    return (after - before * gain.clamp(min=1) - 0.01).relu().mean()
