"""The low-light task: which network, which data, which losses."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from unmurk.datasets.brackets import find_brackets
from unmurk.datasets.darkness import darken
from unmurk.datasets.pairs import Pair, find_pairs, hold_out, pairs_to_score, read_pair
from unmurk.datasets.random_generator import NumpyGenerator
from unmurk.errors import UnmurkError, UsageError
from unmurk.image.pixels import Rgb8, to_uint8
from unmurk.media.photos import list_photos
from unmurk.models.catalog import find_model
from unmurk.networks.diie import Diie
from unmurk.networks.local_lowlight import LocalLowlight
from unmurk.networks.lowlight import Lowlight, measure
from unmurk.networks.storage import load_network
from unmurk.training.losses import JointLoss
from unmurk.training.lowlight import examples
from unmurk.training.lowlight.local import LocalLosses
from unmurk.training.lowlight.recipe import LowlightRecipe
from unmurk.training.paired_validation import validate_pairs
from unmurk.training.task import Objective, Task

_MAX_WINDOW = 768  # of a pair held in memory
_MAX_VALIDATION_WINDOW = 1024
_MAX_VALIDATION_PAIRS = 100  # of each set
_MAX_VALIDATION_PHOTOS = 32

Network = LocalLowlight | Lowlight | Diie


class LowlightTask(Task[LowlightRecipe]):
    """Folders of pairs are used as they are. Any other folder's photos are darkened as it goes."""

    recipe_type = LowlightRecipe
    network: Network

    def __init__(self, recipe: LowlightRecipe, data: Sequence[Path], device: torch.device) -> None:
        super().__init__(recipe, data, device)
        self.network = _make_network(recipe)
        self.loss = JointLoss(**recipe.loss_weights)
        found = {folder: find_brackets(folder) for folder in data}
        brackets = [bracket for each in found.values() for bracket in each]
        pairs, held_pairs, photos = _gather([f for f in data if not found[f]], recipe.hold_out)
        if brackets and not (isinstance(self.network, LocalLowlight) and (pairs or photos)):
            raise UsageError("brackets need the 'local' architecture, and pairs or photos as well")
        checks = {"held-out": held_pairs} if held_pairs else {}
        checks |= {Path(name).name: pairs_to_score(Path(name)) for name in recipe.also_validate}
        self._checks = {name: _read_checks(each) for name, each in checks.items()}
        if not self._checks:
            if len(photos) < 2 or not recipe.hold_out:
                raise UnmurkError(
                    f"{data[0]}: nothing to validate on; it needs at least two scenes"
                )
            held = photos[:: max(2, round(1 / recipe.hold_out))][:_MAX_VALIDATION_PHOTOS]
            photos = [photo for photo in photos if photo not in held]
            self._checks["darkened"] = [_darkened(path, seed) for seed, path in enumerate(held)]

        self.photo_count = len(pairs) + len(photos)
        self.training_data = f"{len(pairs)} pairs and {len(photos)} unpaired photos"
        if brackets:
            self.training_data = f"{len(brackets)} exposure brackets, {self.training_data}"
        if isinstance(self.network, LocalLowlight):
            if not recipe.crop or recipe.crop % 16:
                raise UsageError("the 'local' architecture needs a crop that is a multiple of 16")
            self._local_losses = LocalLosses(self, pairs, brackets, photos)
        else:
            self._hold_crops(pairs, photos)

    def _hold_crops(self, pairs: list[Pair], photos: list[Path]) -> None:
        recipe = self.recipe
        share = recipe.pair_share if pairs and photos else float(bool(pairs))
        self._pairs_per_batch = round(share * recipe.batch_size)
        self._crop = recipe.crop, recipe.crop
        if photos and not recipe.crop:
            raise UsageError("crop = 0 is for pairs alone; with unpaired photos, set crop = 128")
        if self._pairs_per_batch:
            height, width = (
                max(recipe.crop or 16, min(length, _MAX_WINDOW))
                for length in read_pair(pairs[0])[0].shape[:2]
            )
            if not recipe.crop:
                self._crop = height // 8 * 8, width // 8 * 8
            self._pairs = self.add_bank(
                len(pairs), lambda index: examples.load_pair(pairs[index], (height, width), index)
            )
        if self._pairs_per_batch < recipe.batch_size:
            side = recipe.crop * 5 // 4
            self._photos = self.add_bank(
                len(photos), lambda index: examples.load_photo(photos[index], side, index)
            )

    def objectives(self, progress: Tensor) -> Iterator[Objective]:
        if isinstance(self.network, LocalLowlight):
            yield "network", self._local_losses(self.network)
            return
        dark, reference, statistics, jitter = self._draw_batch()
        if isinstance(self.network, Lowlight):
            restored, transmission, *_ = self.network(dark, statistics, jitter)
        else:
            if not dark.is_cuda:  # Its three-channel convolutions are half as fast again this way.
                dark = dark.contiguous(memory_format=torch.channels_last)
            restored, transmission, _ = self.network(dark, separate=self.recipe.separate)
        radiance = dark / transmission
        terms = self.loss.terms(restored, radiance, reference)
        if self.recipe.separate:
            of_tem = self.loss.terms(radiance, radiance.detach(), reference)
            terms |= {f"tem_{name}": term for name, term in of_tem.items() if name != "rmsle"}
        yield "network", terms

    def validate(self, network: nn.Module, pictures: Path) -> dict[str, float]:
        """The mean over the validation sets, then each one's own scores if there are several."""
        sets = {
            name: validate_pairs(network, pairs, pictures, name)
            for name, pairs in self._checks.items()
        }
        scores = {
            metric: sum(found[metric] for found in sets.values()) / len(sets)
            for metric in ("psnr", "ssim")
        }
        if len(sets) > 1:
            for name, found in sets.items():
                scores |= {f"{name}_{metric}": score for metric, score in found.items()}
        return scores

    def _draw_batch(self) -> tuple[Tensor, ...]:
        """Dark crops, their references, the statistics of their whole photos, and its jitter."""
        recipe, parts = self.recipe, []
        if self._pairs_per_batch:
            slots = self._pairs.pick(self._pairs_per_batch)
            dark, reference = examples.random_crops(self._pairs, slots, self._crop).chunk(2, 1)
            statistics = self._pairs["statistics"]
            jitter = recipe.statistics_noise * examples.noise_like(statistics, len(slots), self.rng)
            parts.append((dark, reference, statistics[slots], jitter))
        if count := recipe.batch_size - self._pairs_per_batch:
            photos = examples.random_crops(self._photos, self._photos.pick(count), self._crop)
            nights = round(recipe.night_share * count)
            photos[:nights] = examples.light_as_night(photos[:nights], self.rng)
            dark, reference = examples.synthetic_pairs(photos, self.rng)
            dark = examples.code_as_video(dark, recipe.video_share, self.rng)
            statistics = measure(dark)
            parts.append((dark, reference, statistics, torch.zeros_like(statistics)))
        return tuple(map(torch.cat, zip(*parts, strict=True)))


def _make_network(recipe: LowlightRecipe) -> Network:
    """A model to start from keeps its architecture, whatever the recipe names."""
    start = load_network(find_model(recipe.start_from)) if recipe.start_from else None
    if not isinstance(start, Network | None):
        raise UsageError(f"{recipe.start_from}: not a low-light model")
    network: Network
    architecture = start.architecture if start else recipe.architecture
    if architecture == "diie":
        dilated = bool(start.settings["dilated"]) if start else recipe.dilated
        network = Diie(correction=recipe.correction, dilated=dilated)
    elif recipe.separate or not recipe.correction:
        raise UsageError("separate and correction are settings of the 'diie' architecture")
    elif architecture == "local":
        return _make_local(recipe, start)
    else:
        steady = bool(start.settings["steady_exposure"]) if start else recipe.steady_exposure
        network = Lowlight(spares_bright=recipe.spares_bright, steady_exposure=steady)
    if start:
        network.load_state_dict(start.state_dict(), strict=False)  # One of them may have no CM.
    return network


def _make_local(recipe: LowlightRecipe, start: nn.Module | None) -> LocalLowlight:
    """A small model's tones can start a large one, whose denoiser then starts from nothing."""
    kinds = (
        recipe.denoiser,
        start.settings["denoiser"] if isinstance(start, LocalLowlight) else "",
    )
    network = LocalLowlight(
        spares_bright=recipe.spares_bright, denoiser="unet" if "unet" in kinds else "pyramid"
    )
    if isinstance(start, LocalLowlight):
        network.tones = start.tones
        if type(start.denoiser) is type(network.denoiser):
            network.denoiser = start.denoiser
    network.denoiser.requires_grad_(not recipe.tones_only)
    network.tones.requires_grad_(bool(recipe.tone_batch_size))
    return network


def _gather(data: Sequence[Path], share: float) -> tuple[list[Pair], list[Pair], list[Path]]:
    """Pairs to train on, pairs to validate on, and unpaired photos."""
    training, validation, photos = [], [], []
    for folder in data:
        pairs = find_pairs(folder)
        kept, held = hold_out(pairs, share)
        single = [] if pairs else list_photos(folder)
        if not kept and not single:
            raise UnmurkError(f"{folder}: no photos to train on")
        training += kept
        validation += held
        photos += single
    return training, validation, photos


def _read_checks(pairs: list[Pair]) -> list[tuple[Rgb8, Rgb8]]:
    checks = []
    for pair in pairs[:: -(-len(pairs) // _MAX_VALIDATION_PAIRS)]:
        both = np.dstack(read_pair(pair))
        height, width = np.minimum(both.shape[:2], _MAX_VALIDATION_WINDOW)
        both = examples.window(both, (height, width), 0)
        checks.append((both[..., :3].copy(), both[..., 3:].copy()))
    return checks


def _darkened(path: Path, seed: int) -> tuple[Rgb8, Rgb8]:
    photo = torch.from_numpy(examples.load_photo(path, 256, seed)["pixels"]).permute(2, 0, 1)
    reference = examples.expose(photo[None] / 255)[0].numpy()
    dark = darken(reference, NumpyGenerator(seed), unevenness=0)
    return to_uint8(dark[0].transpose(1, 2, 0)), to_uint8(reference[0].transpose(1, 2, 0))
