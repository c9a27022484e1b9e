"""A source of random arrays, so that synthesis is written once for NumPy and for PyTorch."""

from types import ModuleType
from typing import Any, Protocol, TypeAlias

import numpy as np

# A float32 NumPy array or PyTorch tensor, whichever the generator in use makes.
Array: TypeAlias = Any


class RandomGenerator(Protocol):
    """Random arrays, and in `xp` the library whose functions work on them."""

    xp: ModuleType

    def uniform(self, low: float, high: float, shape: tuple[int, ...]) -> Array: ...

    def normal(self, shape: tuple[int, ...]) -> Array: ...

    def ramp(self, length: int) -> Array:
        """`length` even steps from 0 to 1, on the same device as the random arrays."""


class NumpyGenerator:
    """A seeded generator of random NumPy arrays."""

    xp: ModuleType = np

    def __init__(self, seed: int | list[int]) -> None:
        self._generator = np.random.default_rng(seed)

    def uniform(self, low: float, high: float, shape: tuple[int, ...]) -> Array:
        return low + (high - low) * self._generator.random(shape, dtype=np.float32)

    def normal(self, shape: tuple[int, ...]) -> Array:
        return self._generator.standard_normal(shape, dtype=np.float32)

    def ramp(self, length: int) -> Array:
        return np.linspace(0, 1, length, dtype=np.float32)
