"""What a caller chooses for a run: its options and its models."""

import math
import os
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from unmurk.errors import UsageError
from unmurk.media.addresses import is_address
from unmurk.media.excerpt import Excerpt
from unmurk.models.devices import Device
from unmurk.pipeline.event_options import EventOptions
from unmurk.restoration.restorer import Restorer

if TYPE_CHECKING:
    from unmurk.detection.detector import Detector

MIN_PATIENCE_SECONDS = 10.0  # Connecting and waiting for a key frame can outlast a short duration.


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of a run, apart from its models' own. Every job carries them, also to Ray."""

    output: str | os.PathLike[str] | None = field(default=None, repr=False)
    """Where pictures go: a file for one source, a folder otherwise."""
    tag: str = "restored"
    """The ending of the names of pictures that, for want of an output, go beside their sources."""
    maps: Path | None = None
    """A folder for the transmission and increment of each photo."""
    yolo: Path | None = None
    """A folder for a YOLO text file for each photo or frame."""
    json: Path | None = None
    """A file of JSON lines, or `-` for standard output."""
    coco: Path | None = None
    track: bool = False
    events: EventOptions | None = None
    every_frame: bool = False
    """Whether the detector also runs on frames in which nothing has moved."""
    overwrite: bool = False
    strip: bool = False
    """Whether pictures are written without location or other metadata."""
    lossless: bool = False
    excerpt: Excerpt = field(default_factory=Excerpt)
    names: str | Sequence[str] | None = None
    duration: float | None = None
    """The seconds after their first frame at which live sources end."""

    def __post_init__(self) -> None:
        if self.duration is not None and not self.duration >= 0:
            raise UsageError(f"duration must be 0 seconds or more, not {self.duration}")
        if "-" in (str(self.coco), str(self.yolo)):
            raise UsageError("only JSON lines can go to standard output: use --json -")

    @property
    def report_files(self) -> list[Path]:
        """The files that gather the records of all sources."""
        return [path for path in (self.json, self.coco, self.events and self.events.file) if path]

    @property
    def has_reports(self) -> bool:
        """Whether the records of a source are wanted even if all its own files exist."""
        return bool(self.report_files or self.events)

    @property
    def skips_static_frames(self) -> bool:
        """Labels to train on are never copied from another frame."""
        return not (self.every_frame or self.yolo or self.coco)

    @property
    def live_output(self) -> str | None:
        """The output, if it is no file but an address to publish at, or `-` for standard output."""
        output = os.fspath(self.output or "")
        return output if output == "-" or is_address(output) else None

    @property
    def has_pictures(self) -> bool:
        return self.output is not None or not (self.yolo or self.has_reports)

    @property
    def uses_stdout(self) -> bool:
        return "-" in (self.live_output, *map(str, self.report_files))

    @property
    def patience(self) -> float:
        """The seconds that a URL or camera has to give its first picture."""
        return math.inf if self.duration is None else max(self.duration, MIN_PATIENCE_SECONDS)

    def unused(self, kinds: Set[str]) -> list[str]:
        """A warning for each option that has no effect on sources of these kinds."""
        folder = self.yolo or (self.events and self.events.snapshots)
        writes_files = self.has_pictures or folder or {*map(str, self.report_files)} - {"-"}
        is_live = kinds & {"url", "camera"}
        checks = [
            ("--duration", self.duration is not None and not is_live, "no source is live"),
            ("--track", self.track and kinds == {"photo"}, "no source is a video"),
            ("--start", self.excerpt.start and kinds == {"photo"}, "no source is a video"),
            ("--end", self.excerpt.end < math.inf and kinds == {"photo"}, "no source is a video"),
            ("--stack", self.excerpt.stack and kinds == {"photo"}, "no source is a video"),
            ("--every-frame", self.every_frame and kinds == {"photo"}, "no source is a video"),
            ("looking for events", self.events and kinds == {"photo"}, "no source is a video"),
            ("--lossless", self.lossless and kinds == {"photo"}, "no source is a video"),
            ("--lossless", self.lossless and self.live_output, "a stream is always compressed"),
            ("--strip", self.strip and not self.has_pictures, "no picture is written without -o"),
            ("--overwrite", self.overwrite and not writes_files, "no file is written"),
        ]
        return [
            f"{name} has no effect: {why}" for name, is_idle, why in checks if is_idle and kinds
        ]


@dataclass(frozen=True)
class Models:
    """The restorer that makes the picture which is shown, and the detector that finds objects."""

    restorer: Restorer | None
    detector: "Detector | None" = None

    @classmethod
    def for_detecting(cls, detector: "Detector", device: Device) -> Self:
        """The detector, with a restorer on `device` in the mode that its `restore` option names."""
        mode = detector.restore_mode
        return cls(None if mode == "off" else Restorer(mode, device=device), detector)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.detector.class_names if self.detector else ()
