"""Loading a model on the backend that runs it best, and keeping it loaded."""

import functools
import logging
import os
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

import numpy as np

from unmurk.backends.cpu_detector import CpuDetector
from unmurk.backends.engine import CompiledRestorer, EngineOptions
from unmurk.backends.interface import Arithmetic, DetectingNetwork, RestoringModel
from unmurk.compiler import Unsupported
from unmurk.image.formats import PLAIN, Formats
from unmurk.models.catalog import BUILT_IN, find_model
from unmurk.models.devices import Device
from unmurk.models.metadata import read_info

Loaded = TypeVar("Loaded")

_MAX_LOADED = 24

_loaded: dict[Hashable, object] = {}
_loading = threading.Lock()
_log = logging.getLogger("unmurk")


@dataclass(frozen=True)
class ModelChoice:
    """A model that has been found but not loaded, and how to run it."""

    name: str
    task: str | None
    """lowlight, dehaze or detect; None for a file that does not say."""
    path: Path | None
    """The model's file; None for a classical method."""
    version: tuple[int, ...] = ()
    """Numbers that change when the file does, so that it is loaded again."""
    device: Device = "cpu"
    keep_colour: bool = False
    """Whether a restorer changes only the brightness of pixels. Only compiled ones can."""


def choose_model(model: str | os.PathLike[str]) -> ModelChoice:
    """Find a model by its built-in name or its path."""
    if isinstance(model, str) and (entry := BUILT_IN.get(model)):
        return ModelChoice(model, entry.task, None if entry.classical else entry.path)
    path = find_model(model).absolute()
    status = path.stat()
    return _choose_file(path, (status.st_mtime_ns, status.st_size, status.st_ino))


@functools.lru_cache(_MAX_LOADED)
def _choose_file(path: Path, version: tuple[int, ...]) -> ModelChoice:
    info = read_info(path)
    return ModelChoice(path.name, info.task if info else None, path, version)


def cached(key: Hashable, load: Callable[[], Loaded]) -> Loaded:
    """Return the model that is kept under `key`, calling `load` if there is none."""
    if (model := _loaded.get(key)) is None:
        with _loading:
            if (model := _loaded.get(key)) is None:
                model = _loaded[key] = load()
                if len(_loaded) > _MAX_LOADED:
                    del _loaded[next(iter(_loaded))]
    return cast(Loaded, model)


def load_restorer(choice: ModelChoice, formats: Formats = PLAIN) -> RestoringModel:
    """Load a restorer's file, once. It is compiled now for `formats`, and later for others."""
    return cached(choice, lambda: _open_restorer(choice, formats))


def _open_restorer(choice: ModelChoice, formats: Formats) -> RestoringModel:
    assert choice.path
    if choice.device == "cuda":
        from unmurk.models import pytorch

        return pytorch.open_restorer(choice.path, "cuda")
    info = read_info(choice.path)
    options = (
        EngineOptions(info.size_multiple, info.tolerates_bfloat16) if info else EngineOptions()
    )
    try:
        return CompiledRestorer(choice.path, options, choice.keep_colour, formats)
    except Unsupported as reason:
        from unmurk.backends.session_restorer import SessionRestorer  # It needs OpenCV.

        model = SessionRestorer(choice.path, info.size_multiple if info else None)
        _log.warning("%s runs on the slower general runtime, because %s.", choice.name, reason)
        return model


def open_detector(
    path: Path, device: str, arithmetic: Arithmetic, input_type: type = np.float32
) -> DetectingNetwork:
    """Open a detector's network. The caller keeps it, with what decodes its output, in `cached`."""
    if device == "cpu":
        return CpuDetector(path, arithmetic, input_type)
    from unmurk.models import pytorch

    return pytorch.open_detector(path, device, half=arithmetic != "f32")
