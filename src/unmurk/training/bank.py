"""Decoded photos held on the training device, so that a step never waits for a file."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np
import psutil
import torch
from numpy.typing import NDArray
from torch import Tensor

Loader: TypeAlias = Callable[[int], Mapping[str, NDArray[Any]]]

_DECODED_AT_ONCE = 256


class PhotoBank:
    """One tensor `[slots, ...]` for each array that the loader gives.

    A set too large for its share of the memory takes turns, which depend on the step alone.
    """

    def __init__(
        self,
        count: int,
        load: Loader,
        device: torch.device,
        memory_share: float,
        seed: int,
        draws_per_turn: int = 4,
    ) -> None:
        first = {name: torch.from_numpy(np.array(array)) for name, array in load(0).items()}
        photo_bytes = sum(tensor.nbytes for tensor in first.values())
        self.slots = min(count, max(1, int(_free_bytes(device) * memory_share) // photo_bytes))
        self._tensors = {
            name: tensor.new_empty((self.slots, *tensor.shape), device=device)
            for name, tensor in first.items()
        }
        self._order = np.arange(count)
        if self.slots < count:
            np.random.default_rng(seed).shuffle(self._order)
        self._load, self._draws_per_turn = load, draws_per_turn
        self._device = device
        self._turn: int | None = None

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors[name]

    def pick(self, *shape: int, weights: Tensor | None = None) -> Tensor:
        """Random slots, equally likely or in proportion to their `weights`."""
        if weights is None:
            return torch.randint(self.slots, shape, device=self._device)
        ends = weights.cumsum(0)
        return torch.searchsorted(ends, torch.rand(shape, device=self._device) * ends[-1])

    def prepare(self, drawn: int) -> None:
        """Fill the slots with the photos whose turn it is after `drawn` draws."""
        holds_all = self.slots == len(self._order)
        turn = 0 if holds_all else drawn // (self.slots * self._draws_per_turn)
        if turn == self._turn:
            return
        photos = self._order.take(turn * self.slots + np.arange(self.slots), mode="wrap").tolist()
        with ThreadPoolExecutor() as pool:
            for start in range(0, self.slots, _DECODED_AT_ONCE):
                part = slice(start, start + _DECODED_AT_ONCE)
                loaded = list(pool.map(self._load, photos[part]))
                for name, tensor in self._tensors.items():
                    tensor[part] = torch.from_numpy(np.stack([arrays[name] for arrays in loaded]))
        self._turn = turn


def _free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return int(psutil.virtual_memory().available)
