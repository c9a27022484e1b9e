"""`train condition`: fitting the check behind `--mode auto`."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from unmurk.errors import UnmurkError, UsageError
from unmurk.media.photos import list_photos
from unmurk.models.catalog import find_model
from unmurk.networks.condition_check import ConditionCheck
from unmurk.networks.storage import load_network
from unmurk.restoration.condition import describe
from unmurk.training.condition.examples import Example, dark_examples, fine_examples, hazy_examples
from unmurk.training.dehaze.data import HAZY_WORDS
from unmurk.training.recipe import Recipe
from unmurk.training.settings import Amount
from unmurk.training.task import Objective, Task

_DARK_WORDS = {"dark", "night", "low", "backlit", "bracket", "brackets", "exposures"}
_HOLD_OUT_ONE_IN = 20
_VERDICTS = ("dark", "hazy", "backlit")


@dataclass(frozen=True, kw_only=True)
class ConditionRecipe(Recipe):
    # Added to the logits of dark, hazy and backlit in the model file: above 0, more are called so.
    biases: tuple[float, float, float] = (0, 0, 0)
    cue_noise: Amount = 0.03  # keeps the few real fog photos from being learnt by heart


class ConditionTask(Task[ConditionRecipe]):
    """A folder's name says whether its photos are hazy or dark. Any other's are fine."""

    recipe_type = ConditionRecipe

    def __init__(self, recipe: ConditionRecipe, data: Sequence[Path], device: torch.device) -> None:
        super().__init__(recipe, data, device)
        self.network = ConditionCheck()
        if recipe.start_from:
            self.network = load_network(find_model(recipe.start_from))
            if not isinstance(self.network, ConditionCheck):
                raise UsageError(f"{recipe.start_from}: not a model of the condition check")
        random = np.random.default_rng(recipe.seed)
        training: list[Example] = []
        held: list[Example] = []
        for folder in data:
            make, photos = _maker_for(folder), list_photos(folder)
            if len(photos) < 2:
                raise UnmurkError(f"{folder}: needs at least two photos")
            held += make(photos[::_HOLD_OUT_ONE_IN], random)
            del photos[::_HOLD_OUT_ONE_IN]
            training += make(photos, random)
        if not (training and held):
            raise UnmurkError(f"{data[0]}: its photos are all dark; name the folder 'dark'")
        self._training, self._held = _tensors(training, device), _tensors(held, device)
        self.photo_count = len(training)
        self.training_data = ", ".join(folder.absolute().name for folder in data)

    def objectives(self, progress: Tensor) -> Iterator[Objective]:
        batch = torch.randint(self.photo_count, (self.recipe.batch_size,), device=self.device)
        cues, labels = (tensor[batch] for tensor in self._training)
        logits = self.network(cues + self.recipe.cue_noise * self.rng.normal(tuple(cues.shape)))
        is_labelled = labels.isfinite().float()
        loss = functional.binary_cross_entropy_with_logits(logits, labels.nan_to_num(), is_labelled)
        yield "network", {"cross_entropy": loss}

    def validate(self, network: nn.Module, pictures: Path) -> dict[str, float]:
        """The share of right verdicts on examples made from held-out photos."""
        cues, labels = self._held
        right = ((network(cues) > 0) == labels).sum(0) / labels.isfinite().sum(0).clamp_min(1)
        return {
            "accuracy": float(right.mean()),
            **dict(zip(_VERDICTS, right.tolist(), strict=True)),
        }

    def export(self, network: nn.Module, path: Path) -> None:
        network.get_parameter("verdict.bias").data += torch.tensor(self.recipe.biases)
        super().export(network, path)


def _maker_for(folder: Path) -> Callable[[Sequence[Path], Generator], Iterator[Example]]:
    words = set(re.findall("[a-z]+", folder.absolute().name.casefold()))
    if words & HAZY_WORDS:
        return hazy_examples
    return dark_examples if words & _DARK_WORDS else fine_examples


def _tensors(examples: Sequence[Example], device: torch.device) -> tuple[Tensor, Tensor]:
    """Cues [N,CUES] and labels [N,3], which are NaN where people would disagree."""
    cues = np.stack([describe(example.pixels) for example in examples])
    labels = np.array([(each.dark, each.hazy, each.backlit) for each in examples], np.float32)
    return torch.from_numpy(cues).to(device), torch.from_numpy(labels).to(device)
