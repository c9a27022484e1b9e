"""`train dehaze`: supervised losses on pairs, and CUT's losses on unpaired photos."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from unmurk.datasets.depth import estimate_depth
from unmurk.datasets.haze import haze_photo
from unmurk.datasets.pairs import Pair, hold_out, pairs_to_score, read_pair
from unmurk.datasets.random_generator import NumpyGenerator
from unmurk.errors import UnmurkError, UsageError
from unmurk.evaluation.fidelity import psnr
from unmurk.image.operations import resize, shrink
from unmurk.image.pixels import Rgb8
from unmurk.media.photos import read_rgb, write_photo
from unmurk.models.catalog import find_model
from unmurk.networks.cut import PatchDiscriminator, ResnetGenerator
from unmurk.networks.dehazer import Dehazer
from unmurk.networks.storage import load_network
from unmurk.training.bank import PhotoBank
from unmurk.training.dehaze.data import sort_folders
from unmurk.training.dehaze.losses import PatchNCE, calm_loss, least_squares_gan, prior_loss
from unmurk.training.dehaze.recipe import DehazeRecipe
from unmurk.training.dehaze.scenes import hazy_pairs, random_views, vary_fog
from unmurk.training.losses import SsimLoss
from unmurk.training.paired_validation import SAMPLES, restore_with, validate_pairs
from unmurk.training.task import Objective, Task

MAX_VALIDATION_PHOTOS = 24
VALIDATION_SIDE = 512

log = logging.getLogger("unmurk")


class DehazeTask(Task[DehazeRecipe]):
    recipe_type = DehazeRecipe
    network: Any

    def __init__(self, recipe: DehazeRecipe, data: Sequence[Path], device: torch.device) -> None:
        super().__init__(recipe, data, device)
        found = sort_folders(data)
        pairs, held_pairs = hold_out(found.pairs, recipe.validation_share)
        clear = found.clear or sorted({pair.reference for pair in pairs})
        hazy = found.hazy or [pair.degraded for pair in pairs]
        folders = ", ".join(map(str, data))
        if not clear:
            raise UnmurkError(f"{folders}: no clear photos to train on, paired or unpaired")
        if not hazy and not recipe.learns_from_pairs:
            raise UnmurkError(f"{folders}: no hazy photos, which this recipe's losses need")
        if not hazy and recipe.learns_unpaired:
            log.info("No hazy photos were given: learning from synthetic haze alone.")
        clear, self._validation = self._split_validation(clear, held_pairs)
        self._more_validation = {
            Path(folder).name: _read_pairs(pairs_to_score(Path(folder)))
            for folder in recipe.validation_data
        }
        self._hazy_samples = [_read_small(path) for path in _spread(hazy, SAMPLES)]

        read_clear = self._with_depth if recipe.learns_from_pairs else self._read_square
        self._clear = self._bank_of(clear, read_clear)
        self._pairs = self._bank_of(pairs if recipe.learns_from_pairs else [], self._stack_pair)
        self._hazy = self._bank_of(hazy if recipe.learns_unpaired else [], self._read_square)
        self.photo_count = max(len(clear), len(hazy), len(pairs))
        self.training_data = ", ".join(folder.absolute().name for folder in data)

        self.network = _make_network(recipe)
        self.discriminator = PatchDiscriminator(
            width=recipe.discriminator_width, normalised=recipe.discriminator_norm
        )
        self.patch_nce = PatchNCE(
            self.network.feature_widths, patches=recipe.nce_patches, width=recipe.nce_width
        )
        self.ssim_loss = SsimLoss()

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        return {
            "generator": [*self.network.parameters(), *self.patch_nce.parameters()],
            "discriminator": list(self.discriminator.parameters()),
        }

    def objectives(self, progress: Tensor) -> Iterator[Objective]:
        recipe = self.recipe
        losses = self._paired_losses() if recipe.learns_from_pairs else {}
        if self._hazy:
            hazy = self._draw(self._hazy, recipe.unpaired_batch_size)
            hazy = vary_fog(hazy, self.rng) if recipe.prior_weight else hazy
            clear = self._draw(self._clear, recipe.unpaired_batch_size)[:, :3]
            restored = self._restore(hazy)
            if recipe.gan_weight:
                yield "discriminator", self._discriminator_losses(clear, restored.detach())
            losses |= self._unpaired_losses(hazy, restored, clear)
        yield "generator", losses

    def _restore(self, image: Tensor, **options: int) -> Tensor:
        with self.autocast():
            restored: Tensor = self.network(image, **options).restored
        return restored.float()

    def _paired_losses(self) -> dict[str, Tensor]:
        recipe = self.recipe
        synthetic = round(recipe.batch_size * (recipe.synthetic_share if self._pairs else 1))
        batches = []
        if synthetic:
            clear, depth = self._draw(self._clear, synthetic).split(3, 1)
            batches.append(torch.cat(hazy_pairs(clear, depth, self.rng, recipe.clear_share), 1))
        if synthetic < recipe.batch_size:
            batches.append(self._draw(self._pairs, recipe.batch_size - synthetic))
        hazy, target = torch.cat(batches).split(3, 1)
        if isinstance(self.network, Dehazer):
            restored, target = self._restore(hazy, stride=2), target[..., ::2, ::2].contiguous()
        else:
            restored = self._restore(hazy)
        return self._weigh(
            l1=lambda: functional.l1_loss(restored, target),
            ssim=lambda: self.ssim_loss(restored, target),
        )

    def _discriminator_losses(self, clear: Tensor, restored: Tensor) -> dict[str, Tensor]:
        with self.autocast():
            real, fake = self.discriminator(torch.cat([clear, restored.clamp(0, 1)])).chunk(2)
        loss = least_squares_gan(real, real=True) + least_squares_gan(fake, real=False)
        return {"discriminator": loss / 2}

    def _unpaired_losses(self, hazy: Tensor, restored: Tensor, clear: Tensor) -> dict[str, Tensor]:
        def nce(source: Tensor, output: Tensor) -> Any:
            with torch.no_grad():
                of_source = self.network.encode(source)
            return self.patch_nce(of_source, self.network.encode(output))

        shown = restored.clamp(0, 1)
        with self.autocast():
            return self._weigh(
                gan=lambda: least_squares_gan(self.discriminator(shown), real=True),
                nce=lambda: nce(hazy, shown),
                nce_identity=lambda: nce(clear, self._restore(clear)),
                calm=lambda: calm_loss(hazy, restored),
                prior=lambda: prior_loss(hazy, restored),
            )

    def _weigh(self, **losses: Callable[[], Tensor]) -> dict[str, Tensor]:
        """Compute only the losses that have a weight."""
        weights = {name: getattr(self.recipe, f"{name}_weight") for name in losses}
        return {name: weight * losses[name]() for name, weight in weights.items() if weight}

    def validate(self, network: nn.Module, pictures: Path) -> dict[str, float]:
        scores = validate_pairs(network, self._validation, pictures)
        scores["clear_psnr"] = fmean(
            psnr(restore_with(network, clear), clear) for _, clear in self._validation
        )
        for name, pairs in self._more_validation.items():
            more = validate_pairs(network, pairs, pictures, name)
            scores |= {f"{name}_{metric}": score for metric, score in more.items()}
        for number, photo in enumerate(self._hazy_samples, 1):
            strip = np.hstack([photo, restore_with(network, photo)])
            write_photo(pictures / f"hazy-{number}.jpg", strip)
        return scores

    def _split_validation(
        self, clear: list[Path], held_pairs: list[Pair]
    ) -> tuple[list[Path], list[tuple[Rgb8, Rgb8]]]:
        """The clear photos to train on, and held-out pairs: given ones, or else synthetic."""
        if held_pairs:
            return clear, _read_pairs(held_pairs)
        if len(clear) < 2:
            raise UnmurkError(f"{clear[0]}: the only clear photo; validation needs another")
        wanted = max(1, round(len(clear) * self.recipe.validation_share))
        held = _spread(clear, min(wanted, MAX_VALIDATION_PHOTOS, len(clear) - 1))
        rng = NumpyGenerator(0)
        pairs = [
            (haze_photo(photo, estimate_depth(photo), rng, (0.2, 0.7)), photo)
            for photo in map(_read_small, held)
        ]
        return [path for path in clear if path not in held], pairs

    def _bank_of(self, items: Sequence[Any], read: Callable[[Any], Rgb8]) -> PhotoBank | None:
        if not items:
            return None
        return self.add_bank(
            len(items), lambda index: {"planes": read(items[index]).transpose(2, 0, 1)}
        )

    def _draw(self, bank: PhotoBank | None, count: int) -> Tensor:
        assert bank is not None
        planes = bank["planes"][bank.pick(count)]
        return random_views(planes, self.recipe.side, self.recipe.least_view, self.rng)

    def _square(self, photo: Rgb8) -> Rgb8:
        return resize(photo, self.recipe.stored_side, self.recipe.stored_side)

    def _read_square(self, path: Path) -> Rgb8:
        return self._square(read_rgb(path))

    def _with_depth(self, path: Path) -> Rgb8:
        photo = self._read_square(path)
        return np.dstack([photo, np.rint(estimate_depth(photo) * 255).astype(np.uint8)])

    def _stack_pair(self, pair: Pair) -> Rgb8:
        return np.dstack([self._square(photo) for photo in read_pair(pair)])


def _make_network(recipe: DehazeRecipe) -> nn.Module:
    if recipe.start_from:
        network = load_network(find_model(recipe.start_from))
        if not isinstance(network, Dehazer | ResnetGenerator):
            raise UsageError(f"{recipe.start_from}: not a dehazing model")
        return network
    if recipe.architecture == "cut":
        return ResnetGenerator(width=recipe.generator_width)
    return Dehazer(widths=recipe.widths, thumbnail=recipe.thumbnail)


def _spread(items: list[Any], most: int) -> list[Any]:
    return [items[index * len(items) // most] for index in range(most)] if items[most:] else items


def _read_small(path: Path) -> Rgb8:
    return shrink(read_rgb(path), VALIDATION_SIDE)


def _read_pairs(pairs: list[Pair]) -> list[tuple[Rgb8, Rgb8]]:
    return [
        (shrink(hazy, VALIDATION_SIDE), shrink(clear, VALIDATION_SIDE))
        for hazy, clear in map(read_pair, _spread(pairs, MAX_VALIDATION_PHOTOS))
    ]
