"""What the training loop needs from each task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, Generic, TypeAlias, TypeVar

import torch
from torch import Tensor, nn

from unmurk.models.catalog import find_model, terms_of
from unmurk.networks.storage import save_network
from unmurk.training.bank import Loader, PhotoBank
from unmurk.training.precision import has_fast_bfloat16
from unmurk.training.random_generator import TorchGenerator
from unmurk.training.recipe import Recipe

RecipeT = TypeVar("RecipeT", bound=Recipe)

# The name of a parameter group, and weighted losses whose sum its optimizer lowers.
Objective: TypeAlias = tuple[str, dict[str, Tensor]]


class Task(nn.Module, ABC, Generic[RecipeT]):
    """A network with its data, losses and validation.

    A subclass's constructor sets `network`, `photo_count` (the length of an epoch) and
    `training_data` (words for the model file). The loop moves the task to its device, and
    checkpoints all its parameters and persistent buffers.
    """

    recipe_type: ClassVar[type[Recipe]]
    network: nn.Module
    photo_count: int
    training_data: str

    def __init__(self, recipe: RecipeT, data: Sequence[Path], device: torch.device) -> None:
        super().__init__()
        self.recipe = recipe
        self.data = data
        self.device = device
        self.rng = TorchGenerator(device)
        self.banks: list[PhotoBank] = []

    def add_bank(self, count: int, load: Loader) -> PhotoBank:
        """Hold `count` photos on the device; `load(index)` gives one's fixed-shape arrays."""
        recipe = self.recipe
        bank = PhotoBank(
            count, load, self.device, recipe.memory_share, recipe.seed, recipe.draws_per_turn
        )
        self.banks.append(bank)
        return bank

    def autocast(self) -> torch.autocast:
        """The precision for forward passes. Do not yield an objective from inside it."""
        is_fast = has_fast_bfloat16(self.device)
        return torch.autocast(
            self.device.type, torch.bfloat16, self.recipe.half and is_fast, cache_enabled=False
        )

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        """The parameters of each optimizer, by the names that `objectives` yields."""
        return {"network": [p for p in self.parameters() if p.requires_grad]}

    @abstractmethod
    def objectives(self, progress: Tensor) -> Iterator[Objective]:
        """Draw a batch and yield its losses; the named optimizer steps at each yield.

        `progress` is a scalar from 0 to 1. On a GPU this runs once, into a CUDA graph: keep shapes
        fixed, take randomness from `rng`, and neither read a tensor's value nor upload one.
        """

    @abstractmethod
    def validate(self, network: nn.Module, pictures: Path) -> dict[str, float]:
        """Score `network` and leave sample pictures. The highest first score picks the weights."""

    def export(self, network: nn.Module, path: Path) -> None:
        save_network(network, path, training_data=self.training_data, terms=self.terms())

    def terms(self) -> str:
        """The recipe's terms, and those of each model that this one learns from."""
        inherited = (terms_of(find_model(model)) for model in self.source_models() if model)
        parts = (part for terms in (self.recipe.terms, *inherited) for part in terms.split("; "))
        return "; ".join(dict.fromkeys(filter(None, parts)))

    def source_models(self) -> list[str]:
        """The models that this one learns from, by name or path."""
        return [self.recipe.start_from]
