"""Restoring a picture: choosing what it needs, and running the models that give it."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Generic, Literal, NamedTuple, TypedDict, TypeVar, Unpack, get_args, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from unmurk.backends.interface import Smoother
from unmurk.concurrency.shutdown import delays_exit
from unmurk.errors import UsageError
from unmurk.image.conversion import to_rgb
from unmurk.image.formats import Format, Picture, checked_size, format_of
from unmurk.image.pixels import Pixels
from unmurk.media.excerpt import Crop, parse_region
from unmurk.media.images import ImageLike, cropped, map_colour, to_pixels
from unmurk.models.devices import Device, device_for_model
from unmurk.models.loader import ModelChoice, choose_model
from unmurk.models.metadata import read_info
from unmurk.restoration import adjusting
from unmurk.restoration.condition import Condition, assess, sample_of
from unmurk.restoration.models import load_model

Mode = Literal["auto", "lowlight", "dehaze", "both"]
ModelLike = str | os.PathLike[str]
StepSmoother = Callable[[str, NDArray[np.float32]], NDArray[np.float32]]
"""Temporal smoothing: takes a step's name and its global parameters, and returns those to apply."""
PictureT = TypeVar("PictureT", bound=Picture, covariant=True)

MAX_EXPOSURE = 4.0
MAX_DENOISE = 2.0
# Between these long sides, a photo's noise grows from single pixels to blotches.
_COARSE_NOISE_SIDES = (700, 2000)
# In the order that they run, since the dehazer knows daylight. Each names its default model too.
_TASKS = ("lowlight", "dehaze")


class Controls(TypedDict, total=False):
    """The keyword options of `Restorer`."""

    best: bool
    exposure: float
    denoise: float
    white_balance: bool


class Treatment(NamedTuple):
    """What is done to a picture."""

    brighten: bool
    dehaze: bool
    adjust: bool
    """Whether exposure or white balance is changed, as the caller asked."""


class Restoration(NamedTuple, Generic[PictureT]):
    """A restored picture, and what was done to it."""

    pixels: PictureT
    """The very picture that was given, if nothing was done."""
    condition: Condition
    """What the picture was judged to be, whatever the mode."""
    models: tuple[str, ...]
    """The names of those that ran, in order; then `adjust`, for exposure or white balance."""
    maps: dict[str, Pixels]


class Restorer:
    """Brightens dark pictures and clears hazy ones. Any number of threads may call it at once.

    `auto` does to each picture what it needs, which may be nothing. Naming a mode, or a `model`
    (built in, or a file), runs that on every picture. `strength` blends from untouched at 0 to full
    at 1. `best` brightens with a far stronger and slower denoiser, and `denoise` runs from off at 0
    through the usual at 1 to strong at 2. `exposure` adds stops to the result, and `white_balance`
    removes its colour cast. Models are loaded on first use, and shared by all restorers.
    """

    def __init__(
        self,
        mode: Mode = "auto",
        model: ModelLike | None = None,
        strength: float = 1.0,
        device: Device = "cpu",
        *,
        best: bool = False,
        exposure: float = 0.0,
        denoise: float = 1.0,
        white_balance: bool = False,
    ) -> None:
        if mode not in get_args(Mode):
            raise UsageError(f"mode must be one of {', '.join(get_args(Mode))}, not {mode!r}")
        _require_range("strength", strength, 0, 1)
        _require_range("exposure", exposure, -MAX_EXPOSURE, MAX_EXPOSURE)
        _require_range("denoise", denoise, 0, MAX_DENOISE)
        self._models = {
            "lowlight": choose_model("lowlight-best" if best else "lowlight"),
            "dehaze": choose_model("dehaze"),
        }
        named = None if model is None else choose_model(model)
        self._sets_denoising = best or denoise != 1
        if named:
            task = _task_of(named, mode)
            mode = task if mode == "auto" else mode
            self._models[task] = named
            if best and task == "lowlight":
                raise UsageError(f"best is a low-light model of its own; leave out it or {model}")
            if task == "lowlight":
                self._sets_denoising = _takes_denoise(named)
                if denoise != 1 and not self._sets_denoising:
                    raise UsageError(f"{model} has no denoise control, as `lowlight` has")
        self.mode: Mode = mode
        self.strength, self.exposure, self.denoise = strength, exposure, denoise
        self.best, self.white_balance = best, white_balance
        self.device = device_for_model(device, named.path if named else None)

    @overload
    def __call__(self, image: Pixels | str | os.PathLike[str]) -> Pixels: ...
    @overload
    def __call__(self, image: Image.Image) -> Image.Image: ...
    @delays_exit()
    def __call__(self, image: ImageLike) -> Pixels | Image.Image:
        """The restored picture, of the kind, shape and dtype given. A path gives an array."""
        return map_colour(image, lambda pixels: self.report(pixels).pixels)

    @overload
    def report(
        self, pixels: Pixels, maps: Sequence[str] = ..., *, condition: Condition | None = ...
    ) -> Restoration[Pixels]: ...
    @overload
    def report(
        self,
        pixels: Picture,
        maps: Sequence[str] = ...,
        *,
        condition: Condition | None = ...,
        result: Format | None = ...,
        smooth: StepSmoother | None = ...,
    ) -> Restoration[Picture]: ...
    @delays_exit()
    def report(
        self,
        pixels: Picture,
        maps: Sequence[str] = (),
        *,
        condition: Condition | None = None,
        result: Format | None = None,
        smooth: StepSmoother | None = None,
    ) -> Restoration[Picture]:
        """Restore a photo or a frame, in RGB [H,W,3] or YUV, and say what was done.

        It comes in the format `result`, or else in its own, unless it needs nothing. A given
        `condition` saves judging it. `maps` names RGB pictures to draw as well: transmission,
        increment. Each comes from the first model that ran and has it, if there is one.
        """
        own = format_of(pixels)
        result = result or own
        condition = condition or assess(sample_of(pixels))
        treatment = self.treatment(condition)
        steps = self._steps(treatment)
        # Haze is brighter than what it hides, so clearing it would darken a dim foreground.
        exposes_anew = treatment.dehaze and self.mode != "dehaze"
        drawn: dict[str, Pixels] = {}
        picture = hazy = pixels
        for task, choice in steps.items():
            model = load_model(choice, (format_of(picture), result))
            for name in (name for name in maps if name not in drawn):
                if (found := model.draw(to_rgb(picture, own.dtype), name)) is not None:
                    drawn[name] = found
            hazy, strength = picture, self.strength * self._share(task, condition)
            if task == "lowlight" and treatment.dehaze:
                share = np.array([adjusting.share_beside_lamps(sample_of(picture))], np.float32)
                held_back = 1 - (smooth("lamps", share) if smooth else share).item()
                strength *= 1 - held_back * self._share("dehaze", condition)
            picture = model.restore(
                picture, strength, self._smoother(task, picture, smooth), result
            )
        if exposes_anew or treatment.adjust:
            picture = self._adjust(picture, hazy if exposes_anew else None, result, smooth)
        names = (*(step.name for step in steps.values()), *["adjust"] * treatment.adjust)
        return Restoration(picture, condition, names, drawn)

    def treatment(self, condition: Condition) -> Treatment:
        """What is done to a picture in this condition."""
        if not self.strength:
            return Treatment(False, False, False)
        adjust = bool(self.exposure or self.white_balance)
        if self.mode == "auto":
            return Treatment(condition.dark or condition.backlit, condition.hazy, adjust)
        return Treatment(self.mode != "dehaze", self.mode != "lowlight", adjust)

    def describe(self, conditions: Iterable[Condition] | None = None) -> str:
        """The settings, and the models that pictures in these conditions get, or that any may."""
        due = [Condition(1, 1)] if conditions is None else conditions
        treatments = dict.fromkeys(map(self.treatment, due))
        names = {step.name: None for each in treatments for step in self._steps(each).values()}
        settings = {
            f"models={','.join(names) or 'none'} mode={self.mode} strength={self.strength:g}": True,
            f"exposure={self.exposure:g}": self.exposure,
            f"denoise={self.denoise:g}": self.denoise != 1,
            "white_balance=true": self.white_balance,
        }
        return " ".join(text for text, is_set in settings.items() if is_set)

    def load(self) -> None:
        """Load now every model that may be needed, so that no 8-bit picture waits for one."""
        for condition in (Condition(1, 0), Condition(0, 1), Condition(1, 1)):
            self.report(np.zeros((16, 16, 3), np.uint8), condition=condition)

    def _steps(self, treatment: Treatment) -> dict[str, ModelChoice]:
        """The model for each task that is due, in order."""
        steps = {
            task: replace(self._models[task], device=self.device)
            for task, is_due in zip(_TASKS, treatment, strict=False)
            if is_due
        }
        if len(steps) > 1:
            # Fog at night has the lamps' colours. Taking a daylight haze out of it deepens them.
            steps["dehaze"] = replace(steps["dehaze"], device="cpu", keep_colour=True)
        return steps

    def _share(self, task: str, condition: Condition) -> float:
        """How much of a step to apply: less where `auto` is in doubt."""
        share = condition.dehazing_share if task == "dehaze" else condition.brightening_share
        return share if self.mode == "auto" else 1

    def _smoother(
        self, task: str, picture: Picture, smooth: StepSmoother | None
    ) -> Smoother | None:
        """What a model calls with its global parameters: smoothing, then the denoise controls."""
        own = functools.partial(smooth, task) if smooth else None
        if task != "lowlight" or not self._sets_denoising:
            return own
        coarse = np.interp(max(checked_size(picture)), _COARSE_NOISE_SIDES, (0, 1))

        def with_denoise(parameters: NDArray[np.float32]) -> NDArray[np.float32]:
            smoothed = own(parameters) if own else parameters
            return np.concatenate([[self.denoise, coarse], smoothed[2:]], dtype=np.float32)

        return with_denoise

    def _adjust(
        self, picture: Picture, hazy: Picture | None, result: Format, smooth: StepSmoother | None
    ) -> Picture:
        """Apply the controls, and give the shadows the brightness that they had in `hazy`."""
        sample = sample_of(picture)
        gain, lift = (1, 0) if hazy is None else adjusting.reexposure(sample_of(hazy), sample)
        gain *= adjusting.gain_for(self.exposure * self.strength)
        white = adjusting.gains_for_white(sample) if self.white_balance else (1, 1, 1)
        adjustment = adjusting.Adjustment(gain, lift, *(each**self.strength for each in white))
        numbers = np.array(adjustment, np.float32)
        return adjusting.adjust(picture, smooth("adjust", numbers) if smooth else numbers, result)


def _require_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise UsageError(f"{name} must lie in {low:g}..{high:g}, not {value}")


def _task_of(model: ModelChoice, mode: Mode) -> Literal["lowlight", "dehaze"]:
    """The step that a named model takes. A file that does not say takes the mode's."""
    if model.task not in (None, *((mode,) if mode in _TASKS else _TASKS)):
        wanted = mode if mode in _TASKS else "restoring"
        raise UsageError(f"{model.name} is a {model.task} model, not one for {wanted}")
    return "dehaze" if "dehaze" in (mode, model.task) else "lowlight"


def _takes_denoise(model: ModelChoice) -> bool:
    info = read_info(model.path) if model.path else None
    return bool(info and info.architecture == "local")


@overload
def restore(
    image: Pixels | str | os.PathLike[str],
    mode: Mode = ...,
    model: ModelLike | None = ...,
    strength: float = ...,
    device: Device = ...,
    *,
    crop: Crop | None = ...,
    **controls: Unpack[Controls],
) -> Pixels: ...
@overload
def restore(
    image: Image.Image,
    mode: Mode = ...,
    model: ModelLike | None = ...,
    strength: float = ...,
    device: Device = ...,
    *,
    crop: Crop | None = ...,
    **controls: Unpack[Controls],
) -> Image.Image: ...
def restore(
    image: ImageLike,
    mode: Mode = "auto",
    model: ModelLike | None = None,
    strength: float = 1.0,
    device: Device = "cpu",
    *,
    crop: Crop | None = None,
    **controls: Unpack[Controls],
) -> Pixels | Image.Image:
    """Brighten a dark or backlit picture, clear a hazy one, and leave a good one as it is.

    `image` is an array ([H,W] or [H,W,C]; grey, RGB or either with alpha; uint8, uint16 or float
    in 0..1), a PIL image or a path. The result has its kind, shape and dtype, and a path gives an
    array. The options are those of `Restorer`, including `best`, `exposure`, `denoise` and
    `white_balance`. Models stay loaded between calls. `crop` gives only the region X, Y, W, H.
    """
    restorer = Restorer(mode, model, strength, device, **controls)
    if crop is None:
        return restorer(image)
    whole = image if isinstance(image, Image.Image) else to_pixels(image)
    part, condition = cropped(whole, parse_region(crop)), assess(whole)
    return map_colour(part, lambda pixels: restorer.report(pixels, condition=condition).pixels)
