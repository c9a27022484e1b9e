"""The files that gather the detections of all jobs: JSON lines and COCO JSON."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import ClassVar, Self

from unmurk.datasets.label_formats.coco import CocoWriter
from unmurk.datasets.label_formats.common import read_lines
from unmurk.detection.detections import Detections
from unmurk.errors import UnmurkError, UsageError
from unmurk.files import require_new, whole_file
from unmurk.pipeline.line_output import LineOutput
from unmurk.pipeline.locks import remove_leftovers, reserved
from unmurk.pipeline.planning import Outputs
from unmurk.pipeline.results import Record

_UNFINISHED = "The file of this name lacks some results. Run the same command again to finish it.\n"


class CocoResults(CocoWriter):
    """Detections as a COCO label file, whose annotations also carry a `score`."""

    info: ClassVar = {"description": "Labels made by a model"}

    def add(self, found: Detections, *, file_name: str, width: int, height: int) -> None:
        self.add_photo(file_name, width, height, found.xyxy, found.class_id, score=found.confidence)


class Reports:
    """JSON lines are written as they come. A file that lacks results has a marker beside it."""

    def __init__(
        self,
        outputs: Outputs,
        class_names: Sequence[str],
        stop: threading.Event,
        *,
        is_repeatable: bool,
    ) -> None:
        """Results from a live source cannot be made again, so a later run must not replace them."""
        if "-" in (str(outputs.coco), str(outputs.yolo)):
            raise UsageError("only JSON lines can go to standard output: use --json -")
        self.is_whole = True
        """To be cleared when a source fails."""
        self._is_repeatable, self._is_empty = is_repeatable, True
        self._outputs, self._class_names = outputs, class_names
        self._coco = CocoResults(class_names)
        self._lines = LineOutput(outputs.json, stop) if outputs.json else None
        self._lines_file = outputs.json if self._lines and self._lines.is_file else None
        self._lock, self._reservations = threading.Lock(), ExitStack()

    def __enter__(self) -> Self:
        outputs = self._outputs
        files = [path for path in (self._lines_file, outputs.coco) if path]
        remove_leftovers(files)
        with ExitStack() as reservations:
            for path in files:
                reservations.enter_context(reserved(path.resolve(), path))
                require_new(path, outputs.overwrite or _marker(path).exists())
            if outputs.yolo:
                self._list_classes(outputs.yolo / "classes.txt")
            self._reservations = reservations.pop_all()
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
            if self._outputs.coco:
                name = f"{key}#{record.index}" if numbered else key
                self._coco.add(found, file_name=name, width=width, height=height)
            try:
                # Not before the first result, so that a mistyped source costs no earlier file.
                if self._is_empty and self._lines_file:
                    self._mark(self._lines_file, is_whole=False)
                self._is_empty = False
                if self._lines:
                    self._lines.write(record.json_line())
            except BrokenPipeError:
                raise SystemExit(1) from None  # The reader, such as `head`, has had enough.
            except OSError as error:
                path = self._outputs.json
                raise UnmurkError(f"{path}: cannot write: {error.strerror}") from error

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._reservations:
            if self._lines:
                self._lines.close()
            if error_type or self._is_empty:
                return
            if self._outputs.coco:
                self._coco.write(self._outputs.coco)
            for path in filter(None, (self._lines_file, self._outputs.coco)):
                self._mark(path, is_whole=self.is_whole)

    def _mark(self, path: Path, *, is_whole: bool) -> None:
        if is_whole or not self._is_repeatable:
            _marker(path).unlink(missing_ok=True)
        else:
            _marker(path).write_text(_UNFINISHED)


def _marker(path: Path) -> Path:
    return Path(f"{path}.unfinished")
