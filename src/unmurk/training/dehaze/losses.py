"""The losses that need no pairs: CUT's two, and two that keep real fog looking natural."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

GOOD_LEVEL = 0.47  # the mean of a well-exposed photo
MIN_PRIOR_TRANSMISSION = 0.3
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


def prior_loss(hazy: Tensor, restored: Tensor) -> Tensor:
    """The distance from a cautious dark channel prior's result, for photos with no reference.

    It shows what real fog should become. A score, such as a GAN's or contrast, can be raised by
    painting halos and smudges; a target cannot.
    """
    return functional.l1_loss(restored, _dehaze_cautiously(hazy))


def _dehaze_cautiously(hazy: Tensor) -> Tensor:
    """Too smooth for halos, on brightness alone so that no cast deepens, and exposed anew."""
    cell = hazy.shape[2] // 16
    grey = hazy.mean(1, keepdim=True)
    # The brightest tenth of the cells may be lamps or the sun.
    levels = functional.avg_pool2d(grey, cell).flatten(1)
    airlight = levels.topk(levels.shape[1] // 10).values[:, -1].clamp(min=0.1).view(-1, 1, 1, 1)
    darkest = -functional.max_pool2d(functional.max_pool2d(-grey, cell), 3, 1, 1)
    for _ in range(2):
        darkest = functional.avg_pool2d(darkest, 3, 1, 1, count_include_pad=False)
    transmission = (1 - 0.8 * darkest / airlight).clamp(MIN_PRIOR_TRANSMISSION, 1)
    transmission = functional.interpolate(transmission, hazy.shape[2:], mode="bilinear")
    cleared = grey - (airlight - grey).relu() * (1 / transmission - 1)
    cleared = torch.maximum(cleared, 0.2 * grey)

    wanted = (1.05 * grey.mean((2, 3), keepdim=True)).clamp(max=GOOD_LEVEL)
    gain = torch.minimum(wanted / (cleared.mean((2, 3), keepdim=True) + 1e-3), 0.9 / airlight)
    return (hazy * gain.clamp(1, 1.5) * (cleared + 0.02) / (grey + 0.02)).clamp(0, 1)
