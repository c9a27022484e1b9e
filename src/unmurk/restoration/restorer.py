"""Restoring a picture: choosing what it needs, and running the models that give it."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, get_args, overload

from PIL import Image

from unmurk.errors import UsageError
from unmurk.image.formats import Format, Picture, arrays_of, format_of
from unmurk.image.pixels import Pixels
from unmurk.media.images import ImageLike, map_colour
from unmurk.models.devices import Device, device_for_model
from unmurk.models.loader import ModelChoice, choose_model
from unmurk.restoration.condition import Condition, assess
from unmurk.restoration.models import load_model

Mode = Literal["auto", "lowlight", "dehaze"]
ModelLike = str | os.PathLike[str]
Steer = Callable[[str, Pixels], Pixels]
"""Given a task and the scene [K] that its network decided on, returns the scene to use."""

# In the order that they run, since the dehazer knows daylight. Each names its default model too.
_TASKS = ("lowlight", "dehaze")
_FINE = Condition(0, 0)


class Restoration(NamedTuple):
    pixels: Pixels
    """The very array that was given, if nothing was done."""
    condition: Condition
    """What the picture was judged to be, whatever the mode."""
    models: tuple[str, ...]
    """The names of those that ran, in order."""
    maps: dict[str, Pixels]


class Restorer:
    """Brightens dark pictures and clears hazy ones. Any number of threads may call it at once.

    `auto` does to each picture what it needs, which may be nothing. Naming a mode, or a `model`
    (built in, or a file), runs that one on every picture. `strength` blends from untouched at 0
    to full at 1. Models are loaded on first use, and shared by all restorers.
    """

    def __init__(
        self,
        mode: Mode = "auto",
        model: ModelLike | None = None,
        strength: float = 1.0,
        device: Device = "cpu",
    ) -> None:
        if mode not in get_args(Mode):
            raise UsageError(f"mode must be one of {', '.join(get_args(Mode))}, not {mode!r}")
        if not 0 <= strength <= 1:
            raise UsageError(f"strength must lie in 0..1, not {strength}")
        named = None if model is None else choose_model(model)
        if named:
            if named.task not in ((None, *_TASKS) if mode == "auto" else (None, mode)):
                wanted = "restoring" if mode == "auto" else mode
                raise UsageError(f"{model} is a {named.task} model, not one for {wanted}")
            mode = "dehaze" if "dehaze" in (mode, named.task) else "lowlight"
        self.mode: Mode = mode
        self.strength = strength
        self.device = device_for_model(device, named.path if named else None)
        self._named = named

    @overload
    def __call__(self, image: Pixels | str | os.PathLike[str]) -> Pixels: ...
    @overload
    def __call__(self, image: Image.Image) -> Image.Image: ...
    def __call__(self, image: ImageLike) -> Pixels | Image.Image:
        """The restored picture, of the kind, shape and dtype given. A path gives an array."""
        return map_colour(image, self.restore_frame)

    def restore_frame(self, pixels: Pixels, condition: Condition | None = None) -> Pixels:
        """Restore [H,W,3] in uint8, uint16 or float32. It is returned itself if it needs nothing.

        A given `condition` saves judging the picture.
        """
        condition = condition or (assess(pixels) if self.mode == "auto" else _FINE)
        restored: Pixels = self.treat(pixels, condition, format_of(pixels))
        return restored

    def treat(
        self, picture: Picture, condition: Condition, result: Format, steer: Steer | None = None
    ) -> Any:
        """A new picture in the format `result`, or else `picture` itself, if it needs nothing."""
        for task, choice in self._steps(condition).items():
            steer_scene = functools.partial(steer, task) if steer else None
            strength = self._strength(task, condition)
            model = load_model(choice, (format_of(picture), result))
            picture = model.restore(picture, strength, steer_scene, result)
        return picture

    def report(self, pixels: Pixels, maps: Sequence[str] = ()) -> Restoration:
        """Like `restore_frame`, and also says what was done.

        `maps` names pictures to draw as well, in the dtype of `pixels`: transmission, increment.
        Each comes from the first model that ran and has it, and is left out if there is none.
        """
        condition, own = assess(pixels), format_of(pixels)
        steps = self._steps(condition)
        drawn: dict[str, Pixels] = {}
        for task, choice in steps.items():
            model = load_model(choice, (own, own))
            for name in maps:
                if name not in drawn and (found := model.draw(pixels, name)) is not None:
                    drawn[name] = found
            (pixels,) = arrays_of(model.restore(pixels, self._strength(task, condition), None, own))
        return Restoration(pixels, condition, tuple(step.name for step in steps.values()), drawn)

    def treatment(self, condition: Condition) -> tuple[bool, bool]:
        """Whether a picture in this condition is brightened, and whether it is dehazed."""
        if not self.strength:
            return False, False
        if self.mode == "auto":
            return condition.dark, condition.hazy
        return self.mode == "lowlight", self.mode == "dehaze"

    def load(self) -> None:
        """Load now every model that may be needed, so that no 8-bit picture waits for one."""
        for condition in (Condition(1, 0), Condition(0, 1), Condition(1, 1)):
            for choice in self._steps(condition).values():
                load_model(choice)

    def _strength(self, task: str, condition: Condition) -> float:
        is_judged_hazy = self.mode == "auto" and task == "dehaze"
        return self.strength * (condition.dehazing_share if is_judged_hazy else 1)

    def _steps(self, condition: Condition) -> dict[str, ModelChoice]:
        """The model for each task that is due, in order."""
        steps = {
            task: replace(self._named or choose_model(task), device=self.device)
            for task, due in zip(_TASKS, self.treatment(condition), strict=True)
            if due
        }
        if len(steps) > 1:
            # Fog at night has the lamps' colours. Taking a daylight haze out of it deepens them.
            steps["dehaze"] = replace(steps["dehaze"], device="cpu", keep_colour=True)
        return steps


@overload
def restore(
    image: Pixels | str | os.PathLike[str],
    mode: Mode = ...,
    model: ModelLike | None = ...,
    strength: float = ...,
    device: Device = ...,
) -> Pixels: ...
@overload
def restore(
    image: Image.Image,
    mode: Mode = ...,
    model: ModelLike | None = ...,
    strength: float = ...,
    device: Device = ...,
) -> Image.Image: ...
def restore(
    image: ImageLike,
    mode: Mode = "auto",
    model: ModelLike | None = None,
    strength: float = 1.0,
    device: Device = "cpu",
) -> Pixels | Image.Image:
    """Brighten a dark picture, clear a hazy one, and leave a good one as it is.

    `image` is an array ([H,W] or [H,W,C]; grey, RGB or either with alpha; uint8, uint16 or float
    in 0..1), a PIL image or a path. The result has its kind, shape and dtype, and a path gives an
    array. The options are those of `Restorer`. Models stay loaded between calls.
    """
    return Restorer(mode, model, strength, device)(image)
