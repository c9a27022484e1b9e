"""Training the `local` network: tones on thumbnails and the denoiser on crops, side by side."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unmurk.datasets.brackets import bracket_pairs
from unmurk.datasets.pairs import Pair, read_pair
from unmurk.image.operations import resize
from unmurk.image.pixels import Rgb8
from unmurk.media.photos import read_rgb
from unmurk.networks.local_lowlight import LocalLowlight, need_for_light
from unmurk.networks.lowlight import measure_noise
from unmurk.networks.tone_mapper import METERED_SIDE, STATISTICS
from unmurk.training.bank import PhotoBank
from unmurk.training.losses import SsimLoss
from unmurk.training.lowlight import noise_examples, tone_examples
from unmurk.training.lowlight.examples import code_as_video, random_crops, window
from unmurk.training.lowlight.recipe import LowlightRecipe
from unmurk.training.task import Task

_STORED_SIDE = 76  # Of a thumbnail, from which views of METERED_SIDE are cut.
_PAIR_WINDOW, _PHOTO_WINDOW = 400, 192  # What is held of each, for crops to be cut from.
_NIGHT_WEIGHT = 25
_STRONG_SHARE = 0.25  # Of the crops, which teach what a `denoise` above 1 means.
_STRONG_SMOOTHING = 3.0


class LocalLosses:
    """Holds a task's data, and draws the losses of one step from it."""

    def __init__(
        self,
        task: Task[LowlightRecipe],
        pairs: Sequence[Pair],
        brackets: Sequence[Sequence[Path]],
        photos: Sequence[Path],
    ) -> None:
        self._task, self._recipe, self._rng = task, task.recipe, task.rng
        crop = task.recipe.crop

        def load_pair(index: int) -> dict[str, Rgb8]:
            both = np.dstack(read_pair(pairs[index]))
            return {
                "thumbnail": _square(both),
                "pixels": window(both, (max(_PAIR_WINDOW, crop),) * 2, index),
            }

        def load_photo(index: int) -> dict[str, Rgb8]:
            photo = read_rgb(photos[index])
            # Shrinking hides the photo's own noise and compression.
            scale = np.random.default_rng(index).uniform(0.45, 0.9)
            small = resize(photo, *(max(1, round(scale * side)) for side in photo.shape[:2]))
            thumbnail = _square(small)
            return {
                "thumbnail": thumbnail,
                "is_night": np.array(thumbnail.mean() < 255 * tone_examples.NIGHT_LEVEL, np.uint8),
                "pixels": window(small, (max(_PHOTO_WINDOW, crop),) * 2, index),
            }

        frames = [
            np.dstack(pair)
            for bracket in (brackets if task.recipe.tone_batch_size else ())
            for pair in bracket_pairs(bracket, _STORED_SIDE)
        ]
        self._pairs = task.add_bank(len(pairs), load_pair) if pairs else None
        self._photos = task.add_bank(len(photos), load_photo) if photos else None
        self._brackets = (
            task.add_bank(len(frames), lambda i: {"thumbnail": frames[i]}) if frames else None
        )

    def __call__(self, network: LocalLowlight) -> dict[str, Tensor]:
        losses = self._tone_losses(network) if self._recipe.tone_batch_size else {}
        return losses if self._recipe.tones_only else losses | self._noise_losses(network)

    def _pair_count(self, count: int) -> int:
        share = self._recipe.pair_share if self._photos else 1
        return round(share * count) if self._pairs else 0

    def _tone_losses(self, network: LocalLowlight) -> dict[str, Tensor]:
        recipe, rng, count = self._recipe, self._rng, self._recipe.tone_batch_size
        bracketed = round(recipe.bracket_share * count) if self._brackets else 0
        paired = self._pair_count(count - bracketed)
        nights = round(recipe.night_share * (count - bracketed - paired))
        parts: list[Sequence[Tensor]] = []
        for bank, number in ((self._brackets, bracketed), (self._pairs, paired)):
            if number:
                dark, reference = self._thumbnails(bank, number).chunk(2, 1)
                parts.append((dark ** rng.uniform(0.95, 1.05, (number, 1, 1, 1)), reference))
        if days := count - bracketed - paired - nights:
            parts.append(tone_examples.day_pairs(self._thumbnails(self._photos, days), rng))
        if nights:
            parts.append(tone_examples.night_pairs(self._night_thumbnails(nights), rng))
        dark, reference = map(torch.cat, zip(*parts, strict=True))

        jitter = 0.2 * recipe.statistics_noise * rng.normal((count, STATISTICS, 1, 1))
        curve = network.tones.decide(dark, jitter)
        toned = network.tones(dark, dark, curve, torch.ones_like(curve[:, :1])).image
        if recipe.spares_bright:  # What will be left alone is not worth learning.
            toned = toned.detach().lerp(toned, need_for_light(dark))
        # A bracket's darkest frames are meant to lose their highlights; a night's lamps are not.
        lost = tone_examples.lost_lit_contrast(dark, toned)[count - nights :].sum() / count
        return {
            "tone_l1": recipe.l1_weight * functional.l1_loss(toned, reference),
            "tone_ssim": 0.2 * recipe.ssim_weight * _grey_ssim_loss(toned, reference),
            "lit": recipe.lit_weight * lost,
        }

    def _noise_losses(self, network: LocalLowlight) -> dict[str, Tensor]:
        recipe, rng, count = self._recipe, self._rng, self._recipe.batch_size
        parts: list[Sequence[Tensor]] = []
        if paired := self._pair_count(count):
            parts.append(self._crops(self._pairs, paired).chunk(2, 1))
        if paired < count:
            photos = self._crops(self._photos, count - paired)
            dark, clean = noise_examples.as_phone_shots(photos, rng)
            parts.append((code_as_video(dark, recipe.video_share, rng), clean))
        dark, clean = map(torch.cat, zip(*parts, strict=True))
        toned, log_gain = noise_examples.brighten_at_random(dark, rng)
        target = noise_examples.in_tones_of(toned, clean)

        extra = rng.uniform(1 - 1 / _STRONG_SHARE, 1, (count, 1, 1, 1)).relu()
        one, noise = torch.ones_like(extra), measure_noise(dark)
        with self._task.autocast():
            denoised = network.denoise(toned, log_gain, noise, 1 + extra, one, one).float()
        # Asked for more, it also pays for the faint ripples that it leaves, though not for edges.
        ripples = sum((extra * denoised.diff(dim=d).abs().clamp_max(0.02)).mean() for d in (2, 3))
        return {
            "l1": 3 * recipe.l1_weight * functional.l1_loss(denoised, target),
            "ssim": 0.4 * recipe.ssim_weight * SsimLoss()(denoised, target),
            "strong": _STRONG_SMOOTHING * ripples,
        }

    def _thumbnails(self, bank: PhotoBank | None, count: int) -> Tensor:
        assert bank is not None
        return random_crops(bank, bank.pick(count), (METERED_SIDE,) * 2, "thumbnail")

    def _night_thumbnails(self, count: int) -> Tensor:
        """Real night scenes are few, so they are drawn far more often than other photos."""
        assert self._photos is not None
        slots = self._photos.pick(
            count, weights=1 + _NIGHT_WEIGHT * self._photos["is_night"].float()
        )
        return random_crops(self._photos, slots, (METERED_SIDE,) * 2, "thumbnail")

    def _crops(self, bank: PhotoBank | None, count: int) -> Tensor:
        assert bank is not None
        return random_crops(bank, bank.pick(count), (self._recipe.crop,) * 2)


def _square(pixels: Rgb8) -> Rgb8:
    """A thumbnail of one photo, or of two that are stacked as six channels."""
    photos = np.dsplit(pixels, pixels.shape[2] // 3)
    return np.dstack([resize(photo, _STORED_SIDE, _STORED_SIDE) for photo in photos])


def _grey_ssim_loss(result: Tensor, reference: Tensor) -> Tensor:
    loss: Tensor = SsimLoss()(result.mean(1, keepdim=True), reference.mean(1, keepdim=True))
    return loss
