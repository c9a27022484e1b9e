"""The sink that gathers all detections in one COCO JSON file."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from typing import ClassVar

from unmurk.datasets.label_formats.coco import CocoWriter
from unmurk.detection.detections import Detections
from unmurk.frame import Record
from unmurk.sinks.report_file import ReportFile
from unmurk.sinks.sink import Report


class CocoResults(CocoWriter):
    """Detections as a COCO label file, whose annotations also carry a `score`."""

    info: ClassVar = {"description": "Labels made by a model"}

    def add(self, found: Detections, *, file_name: str, width: int, height: int) -> None:
        self.add_photo(file_name, width, height, found.xyxy, found.class_id, score=found.confidence)


class CocoSink(Report):
    """Writes its file at the end of the run, unless no picture came."""

    def __init__(self, file: ReportFile, class_names: Sequence[str]) -> None:
        self._file, self._results = file, CocoResults(class_names)
        self._lock, self._is_empty = threading.Lock(), True

    def open(self, stack: ExitStack) -> None:
        self._file.reserve(stack)

    def write(self, frame: Record) -> None:
        found = frame.detections
        assert found is not None
        with self._lock:
            self._results.add(found, file_name=frame.key, width=frame.width, height=frame.height)
            self._is_empty = False

    def finish(self) -> None:
        if not self._is_empty:
            self._results.write(self._file.path)
            self._file.mark(is_whole=self.is_whole)
