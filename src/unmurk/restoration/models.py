"""Finding a restoring model, and keeping it loaded on whatever runs it best."""

import functools
import importlib
import logging
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from unmurk.errors import UnmurkError
from unmurk.media.arrays import Pixels
from unmurk.runtime.catalog import BUILT_IN, find_model
from unmurk.runtime.devices import Device
from unmurk.runtime.fused.formats import PLAIN, Format, Formats, Picture
from unmurk.runtime.fused.program import NoSuchOutput, Unsupported
from unmurk.runtime.model_file import read_info

SteerScene = Callable[[Pixels], Pixels]

_MOST_LOADED = 16
_loading = threading.Lock()
_log = logging.getLogger("unmurk")


class RgbModel(Protocol):
    """Pictures are [H,W,3] in uint8, uint16 or float32, and results are like them."""

    def restore(self, pixels: Pixels, strength: float, steer: SteerScene | None) -> Pixels: ...

    def draw(self, pixels: Pixels, name: str) -> Pixels | None:
        """The map of that name as a picture, if the model has one."""


class Model(Protocol):
    def restore(
        self, picture: Picture, strength: float, steer: SteerScene | None, result: Format
    ) -> Any:
        """A new picture in the format `result`."""

    def draw(self, pixels: Pixels, name: str) -> Pixels | None: ...


@dataclass(frozen=True)
class ModelChoice:
    name: str
    task: str | None
    """None for a file that does not say."""
    path: Path | None
    version: tuple[int, ...] = ()
    """Changes when the file does."""
    device: Device = "cpu"
    keep_colour: bool = False
    """Change only the brightness of pixels. Only the fused engine can."""

    def load(self, formats: Formats = PLAIN) -> Model:
        """`formats` are those of its first use, so that nothing is compiled in vain."""
        if self not in _loaded:
            with _loading:
                if self not in _loaded:
                    _loaded[self] = _open(self, formats)
                    if len(_loaded) > _MOST_LOADED:
                        del _loaded[next(iter(_loaded))]
        return _loaded.get(self) or self.load(formats)


_loaded: dict[ModelChoice, Model] = {}


def choose_model(model: str | os.PathLike[str]) -> ModelChoice:
    if isinstance(model, str) and (entry := BUILT_IN.get(model)):
        return ModelChoice(model, entry.task, None if entry.classical else entry.path)
    path = find_model(model).absolute()
    status = path.stat()
    return _choose_file(path, (status.st_mtime_ns, status.st_size, status.st_ino))


@functools.lru_cache(_MOST_LOADED)
def _choose_file(path: Path, version: tuple[int, ...]) -> ModelChoice:
    info = read_info(path)
    return ModelChoice(path.name, info.task if info else None, path, version)


def _open(choice: ModelChoice, formats: Formats) -> Model:
    if choice.path is None:
        from unmurk.restoration.unfused import ClassicalModel

        method = importlib.import_module(f"unmurk.restoration.{choice.name}").restore
        return _ThroughRgb(ClassicalModel(method))
    if choice.device == "cuda":
        from unmurk.networks.on_device import DeviceModel

        return _ThroughRgb(DeviceModel(choice.path, "cuda"))
    try:
        return FusedModel(choice.path, choice.keep_colour, formats)
    except Unsupported as reason:
        from unmurk.restoration.unfused import GeneralModel

        model = _ThroughRgb(GeneralModel(choice.path))
        _log.warning("%s runs on the slower general runtime, because %s.", choice.name, reason)
        return model


class _ThroughRgb:
    def __init__(self, model: RgbModel) -> None:
        self._model, self.draw = model, model.draw

    def restore(
        self, picture: Picture, strength: float, steer: SteerScene | None, result: Format
    ) -> Any:
        from unmurk.runtime.fused.engine import convert

        rgb = convert(picture, Format(result.dtype))
        return convert(self._model.restore(rgb, strength, steer), result)


class FusedModel:
    def __init__(self, path: Path, keep_colour: bool, formats: Formats) -> None:
        from unmurk.runtime.fused.engine import Engine

        self.restore = Engine(path, keep_colour=keep_colour, formats=formats)

        @functools.cache
        def map_engine(name: str, dtype: str) -> Engine | None:
            try:
                return Engine(path, name, formats=(Format(dtype), Format(dtype)))
            except NoSuchOutput:
                return None
            except Unsupported as reason:
                raise UnmurkError(f"{path}: cannot draw its {name}, because {reason}") from reason

        self._map_engine = map_engine

    def draw(self, pixels: Pixels, name: str) -> Pixels | None:
        engine = self._map_engine(name, pixels.dtype.name)
        return engine(pixels) if engine else None
