"""See, and find things, in darkness and haze."""

from importlib import import_module
from typing import TYPE_CHECKING

from unmurk.errors import UnmurkError, UsageError

if TYPE_CHECKING:
    from unmurk.detection.detections import Detections
    from unmurk.detection.detector import Detector, detect
    from unmurk.detection.drawing import draw
    from unmurk.detection.tracking import Tracker
    from unmurk.pipeline.api import detect_files, detect_frames, restore_files, restore_frames
    from unmurk.pipeline.results import Outcome, Result
    from unmurk.restoration.condition import Condition, assess
    from unmurk.restoration.restorer import Restorer, restore

__all__ = [
    "Condition",
    "Detections",
    "Detector",
    "Outcome",
    "Restorer",
    "Result",
    "Tracker",
    "UnmurkError",
    "UsageError",
    "assess",
    "detect",
    "detect_files",
    "detect_frames",
    "draw",
    "restore",
    "restore_files",
    "restore_frames",
]

# Each name is imported on first use, so that a program pays only for what it needs.
_NAMES_IN_MODULE = {
    "detection.detections": ("Detections",),
    "detection.detector": ("Detector", "detect"),
    "detection.drawing": ("draw",),
    "detection.tracking": ("Tracker",),
    "pipeline.api": ("detect_files", "detect_frames", "restore_files", "restore_frames"),
    "pipeline.results": ("Outcome", "Result"),
    "restoration.condition": ("Condition", "assess"),
    "restoration.restorer": ("Restorer", "restore"),
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("unmurk")
        for module, names in _NAMES_IN_MODULE.items():
            if name in names:
                globals()[name] = getattr(import_module(f"unmurk.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'unmurk' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
