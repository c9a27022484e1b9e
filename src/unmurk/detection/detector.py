"""Finding objects in a picture: scale it, restore it where that helps, and run a detector."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, Protocol, get_args

from unmurk.backends.interface import Arithmetic
from unmurk.concurrency.shutdown import delays_exit
from unmurk.detection.class_names import choose_classes
from unmurk.detection.decoding import Selection
from unmurk.detection.detections import Detections
from unmurk.detection.hub_model import HubModel
from unmurk.detection.letterbox import MAX_SIZE, STRIDE, Placement, resize
from unmurk.detection.tiling import find_in_tiles, tiled_placement
from unmurk.detection.yolo_file import YoloFile
from unmurk.errors import UsageError
from unmurk.image.pixels import Rgb8
from unmurk.media.images import ImageLike, to_rgb8
from unmurk.models.catalog import find_model
from unmurk.models.devices import Device, device_for_model
from unmurk.models.loader import cached, choose_model
from unmurk.models.metadata import DEFAULT_SIZE
from unmurk.restoration.condition import assess
from unmurk.restoration.restorer import Restorer

RestoreMode = Literal["auto", "off", "lowlight", "dehaze"]

DEFAULT_MODEL = "detect"
_HUB_PREFIX = "hf:"


class _Model(Protocol):
    @property
    def class_names(self) -> Sequence[str]: ...

    @property
    def device(self) -> str: ...

    @property
    def knows_haze(self) -> bool: ...

    def place(self, width: int, height: int) -> Placement: ...

    def find(self, scaled: Rgb8, placement: Placement, selection: Selection) -> Detections: ...


class Prepared(NamedTuple):
    """A picture as the detector will see it."""

    scaled: Rgb8
    placement: Placement


class Detector:
    """A loaded detector. Any number of threads may call it at once.

    `model` is a built-in name, an ONNX file or `hf:NAME`. Objects less sure than `conf` are
    dropped, as are boxes that overlap a surer one of their class by more than `iou`. Pictures are
    scaled to a long side of `size`: by default the model's own, which some files fix.
    `every_class` lets one box stand for several classes, as mAP is usually measured. With `tile`,
    it also looks at overlapping tiles of `size` pixels, which finds smaller objects, more slowly.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        conf: float = 0.25,
        iou: float = 0.7,
        size: int | None = None,
        classes: str | Iterable[str] | None = None,
        restore: RestoreMode = "auto",
        device: Device = "cpu",
        arithmetic: Arithmetic = "fastest",
        every_class: bool = False,
        tile: bool = False,
    ) -> None:
        for name, value, low, high in (
            ("conf", conf, 0, 1),
            ("iou", iou, 0, 1),
            ("size", STRIDE if size is None else size, STRIDE, MAX_SIZE),
        ):
            if not low <= value <= high:
                raise UsageError(f"{name} must lie in {low}..{high}, not {value}")
        for name, choice, choices in (
            ("restore", restore, get_args(RestoreMode)),
            ("arithmetic", arithmetic, get_args(Arithmetic)),
        ):
            if choice not in choices:
                raise UsageError(f"{name} must be one of {', '.join(choices)}, not {choice!r}")
        self._model = _open_model(model or DEFAULT_MODEL, size and int(size), device, arithmetic)
        self.class_names, self.device = tuple(self._model.class_names), self._model.device
        wanted = None if classes is None else choose_classes(classes, self.class_names)
        self.wanted_classes = tuple(
            name for index, name in enumerate(self.class_names) if wanted is None or index in wanted
        )
        """The names of the classes that it reports."""
        self.size = max(self._model.place(1, 1).scaled)
        """The side of the largest square that the network sees."""
        self._tile = self.size if tile else 0
        self.is_tiled = tile
        self._selection = Selection(conf, iou, wanted, every_class)
        self.restore_mode: RestoreMode = restore
        self._prepare_colours = _input_restoration(restore, device, self._model.knows_haze)

    @delays_exit()
    def __call__(self, image: ImageLike) -> Detections:
        """The objects in an RGB array, a PIL image or a photo's path."""
        return self.finish(self.prepare(to_rgb8(image)))

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        """The width and height that a picture of this size is scaled to."""
        return self._place(width, height).scaled

    @delays_exit()
    def prepare(self, rgb: Rgb8, source_size: tuple[int, int] | None = None) -> Prepared:
        """The first half of a call, which a pipeline can run beside the second.

        With `source_size`, `rgb` is a scaled copy of a picture of that width and height.
        """
        placement = self._place(*(source_size or (rgb.shape[1], rgb.shape[0])))
        return Prepared(self._prepare_colours(resize(rgb, placement.scaled)), placement)

    @delays_exit()
    def finish(self, prepared: Prepared) -> Detections:
        """The second half of a call: the objects, in the source's pixels."""
        if not self._tile:
            return self._model.find(prepared.scaled, prepared.placement, self._selection)
        found = find_in_tiles(prepared.scaled, self._tile, self._find_in_view)
        return replace(found, xyxy=prepared.placement.to_source(found.xyxy))

    def _place(self, width: int, height: int) -> Placement:
        if self._tile:
            return tiled_placement(width, height, self._tile)
        return self._model.place(width, height)

    def _find_in_view(self, rgb: Rgb8) -> Detections:
        placement = self._model.place(rgb.shape[1], rgb.shape[0])
        return self._model.find(resize(rgb, placement.scaled), placement, self._selection)


def _input_restoration(
    mode: RestoreMode, device: Device, knows_haze: bool
) -> Callable[[Rgb8], Rgb8]:
    """The function that restores a scaled picture before the network sees it."""
    if mode == "off" or (mode == "auto" and knows_haze):
        return lambda rgb: rgb  # Any restoring hurts a detector that was trained on murk.
    restorer = Restorer(mode, device=device)

    def restore(rgb: Rgb8) -> Rgb8:
        # Dehazing helps a detector that was trained on clear days; brightening does not.
        haze = replace(assess(rgb), darkness=0, backlight=0)
        return restorer.report(rgb, condition=haze).pixels

    return restore


def detect(
    image: ImageLike,
    conf: float = 0.25,
    *,
    model: str | os.PathLike[str] | None = None,
    restore: RestoreMode = "auto",
    iou: float = 0.7,
    size: int | None = None,
    classes: str | Iterable[str] | None = None,
    device: Device = "cpu",
    tile: bool = False,
) -> Detections:
    """The objects in an RGB array, a PIL image or a photo's path. Models stay loaded.

    Boxes are in the pixels of the upright picture. See `Detector` for the options.
    """
    return Detector(
        model,
        conf=conf,
        iou=iou,
        size=size,
        classes=classes,
        restore=restore,
        device=device,
        tile=tile,
    )(image)


def _open_model(
    model: str | os.PathLike[str], size: int | None, device: Device, arithmetic: Arithmetic
) -> _Model:
    if isinstance(model, str) and model.startswith(_HUB_PREFIX):
        options = model.removeprefix(_HUB_PREFIX), size or DEFAULT_SIZE, device_for_model(device)
        return cached(options, lambda: HubModel(*options))
    path = find_model(model).absolute()
    return cached(
        (choose_model(path), size, device, arithmetic),
        lambda: YoloFile(path, size, device_for_model(device, path), arithmetic),
    )
