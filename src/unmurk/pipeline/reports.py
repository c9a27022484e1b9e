"""The files that gather the detections of all jobs: JSON lines and COCO JSON."""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar, Self, TextIO

from unmurk.datasets.label_formats.coco import CocoWriter
from unmurk.datasets.label_formats.common import read_lines
from unmurk.detection.detections import Detections
from unmurk.errors import UnmurkError, UsageError
from unmurk.files import require_new, whole_file
from unmurk.pipeline.planning import Outputs
from unmurk.pipeline.results import Record

_UNFINISHED = "The file of this name lacks some results. Run the same command again to finish it.\n"


class CocoResults(CocoWriter):
    """Detections as a COCO label file, whose annotations also carry a `score`."""

    info: ClassVar = {"description": "Labels made by a model"}

    def add(self, found: Detections, *, file_name: str, width: int, height: int) -> None:
        self.add_photo(file_name, width, height, found.xyxy, found.class_id, score=found.confidence)


class Reports:
    """JSON lines are written as they come, beside a marker that says the file is unfinished."""

    def __init__(
        self, outputs: Outputs, class_names: Sequence[str], *, is_repeatable: bool
    ) -> None:
        """Lines from a live source cannot be made again, so a later run must not replace them."""
        if "-" in (str(outputs.coco), str(outputs.yolo)):
            raise UsageError("only JSON lines can go to standard output: use --json -")
        path = outputs.json
        self._is_pipe = bool(path and (path.is_fifo() or path.is_char_device()))
        self._is_repeatable = is_repeatable and not self._is_pipe
        self._is_whole, self._is_empty = True, True
        self._outputs, self._class_names = outputs, class_names
        self._coco = CocoResults(class_names)
        self._lines: TextIO | None = sys.stdout if str(outputs.json) == "-" else None
        self._path = None if self._lines else outputs.json
        self._marker = Path(f"{self._path}.unfinished")
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        outputs = self._outputs
        may_replace_lines = self._is_pipe or self._marker.exists()
        for path in (None if may_replace_lines else self._path, outputs.coco):
            if path:
                require_new(path, outputs.overwrite)
        if outputs.yolo:
            self._list_classes(outputs.yolo / "classes.txt")
        return self

    def _list_classes(self, path: Path) -> None:
        if self._outputs.overwrite or not path.exists():
            with whole_file(path) as partial:
                partial.write_text("".join(f"{n}\n" for n in self._class_names), encoding="utf-8")
        elif [name for _, name in read_lines(path)] != list(self._class_names):
            raise UsageError(
                f"{path}: lists other classes than this model's, so new labels would be misread; "
                "name another folder"
            )

    def add(self, key: str, record: Record, *, numbered: bool) -> None:
        found, width, height = record.detections, record.width, record.height
        assert found is not None
        with self._lock:
            self._is_empty = False
            if self._outputs.coco:
                name = f"{key}#{record.index}" if numbered else key
                self._coco.add(found, file_name=name, width=width, height=height)
            if self._outputs.json:
                with self._naming_failures():
                    print(record.json_line(), file=self._open(), flush=True)

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._path and self._lines:
            with suppress(OSError):  # Each line was flushed, and any failure reported then.
                self._lines.close()
            if error_type is None and self._is_whole:
                self._marker.unlink(missing_ok=True)
        if self._outputs.coco and error_type is None and not self._is_empty:
            self._coco.write(self._outputs.coco)

    def _open(self) -> TextIO:
        """Not before the first result, so that a mistyped source costs no earlier file."""
        if self._lines is None:
            assert self._path
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._is_repeatable:
                self._marker.write_text(_UNFINISHED)
            self._lines = self._path.open("w", encoding="utf-8")
        return self._lines

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            # The reader, such as `head`, has had enough. Python would flush again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._open().fileno())
            raise SystemExit(1) from None
        except OSError as error:
            self._is_whole = False
            raise UnmurkError(f"{self._outputs.json}: cannot write: {error.strerror}") from error
