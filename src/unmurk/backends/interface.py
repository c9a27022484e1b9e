"""What callers may expect of a loaded network, whichever backend runs it."""

from collections.abc import Callable
from typing import Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from unmurk.image.formats import Format, Picture
from unmurk.image.pixels import Pixels, Rgb8

Arithmetic = Literal["fastest", "bf16", "f32"]
Precision = Literal["f32", "bf16"]
Smoother: TypeAlias = Callable[[NDArray[np.float32]], NDArray[np.float32]]
"""Temporal smoothing: takes a frame's global parameters [K], and returns the ones to apply."""


class RestoringModel(Protocol):
    """A loaded restorer. Any number of threads may call it at once."""

    def restore(
        self, picture: Picture, strength: float, smooth: Smoother | None, result: Format, /
    ) -> Picture:
        """Restore `picture` into a new one of the format `result`."""

    def draw(self, pixels: Pixels, name: str, /) -> Pixels | None:
        """Draw the model's map of that name as a picture, or return None if it has none."""


class DetectingNetwork(Protocol):
    """A loaded detector's network. Any number of threads may call it at once."""

    def __call__(self, rgb: Rgb8, *, usual_size: bool = False) -> NDArray[np.float32]:
        """Return the first output, without its batch axis, for uint8 [H,W,3].

        `usual_size` says that this size will come often, so it is worth compiling for.
        """


class Session(Protocol):
    """An ONNX graph loaded on OpenVINO or ONNX Runtime. Any number of threads may call it."""

    def __call__(self, *inputs: Pixels) -> dict[str, Pixels]:
        """Return the outputs by name. Inputs and outputs are in the graph's order."""
