"""The sinks that write YOLO label files and the list of their classes."""

from collections.abc import Callable, Container, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from unmurk.datasets.label_formats.common import read_lines
from unmurk.detection.results import yolo_text
from unmurk.errors import UsageError
from unmurk.files import whole_file
from unmurk.frame import Frame
from unmurk.sinks.sink import Report, Sink


@dataclass
class YoloSink(Sink):
    """Writes a label file for each frame, unless its path is among those to `keep`."""

    path_of_frame: Callable[[int], Path]
    keep: Container[Path]

    def write(self, frame: Frame) -> None:
        path = self.path_of_frame(frame.index)
        if frame.detections is not None and path not in self.keep:
            with whole_file(path) as partial:
                partial.write_text(yolo_text(frame.detections, frame.width, frame.height))


@dataclass
class YoloClassesSink(Report):
    """Writes classes.txt in a folder of labels, or checks the one that is there."""

    folder: Path
    class_names: Sequence[str]
    overwrite: bool

    def open(self, stack: ExitStack) -> None:
        path = self.folder / "classes.txt"
        if self.overwrite or not path.exists():
            with whole_file(path) as partial:
                partial.write_text("".join(f"{n}\n" for n in self.class_names), encoding="utf-8")
        elif [name for _, name in read_lines(path)] != list(self.class_names):
            raise UsageError(
                f"{path}: lists other classes than this model's, so new labels would be misread; "
                "name another folder"
            )
