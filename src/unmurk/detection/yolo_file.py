"""A YOLO in an ONNX file: one of ours, or a YOLOv8, 9 or 11 that another tool exported."""

import ast
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unmurk.backends.interface import Arithmetic
from unmurk.backends.onnx_file import read_model
from unmurk.detection.class_names import COCO_CLASSES
from unmurk.detection.decoding import Selection, decode, select
from unmurk.detection.detections import Detections
from unmurk.detection.letterbox import Placement, pad, place
from unmurk.errors import UnmurkError, UsageError
from unmurk.models.loader import open_detector
from unmurk.models.metadata import DEFAULT_SIZE, export_knows_haze, read_info

_USUAL_SHAPES = ((16, 9), (4, 3), (1, 1))  # Cameras, and tiles.
_FLOAT16 = 10  # in onnx.proto
# LibreYOLO's other families scale their input or lay out their output in other ways.
_LIBREYOLO_FAMILIES = ("yolo9", "yolo9_p2", "yolo9_e2e", "LIBREYOLO9")


@dataclass(frozen=True)
class _Interface:
    class_names: tuple[str, ...]
    knows_haze: bool
    size: int = DEFAULT_SIZE
    canvas: tuple[int, int] | None = None
    """The (width, height) that the graph is fixed to, if it is."""
    input_type: type = np.float32
    suppresses: bool = False
    """The graph ends with its own NMS: rows of a box, a confidence and a class."""
    gives_corners: bool = False
    """Its raw boxes are left, top, right and bottom, where others give a centre and a size."""


class YoloFile:
    def __init__(self, path: Path, size: int | None, device: str, arithmetic: Arithmetic) -> None:
        self._path, self._interface = path, _read_interface(path)
        self.class_names, self.device = self._interface.class_names, device
        self.knows_haze = self._interface.knows_haze
        self._room = self._interface.canvas or size or self._interface.size
        self._usual_canvases = {self.place(*shape).canvas for shape in _USUAL_SHAPES}
        self._network = open_detector(path, device, arithmetic, self._interface.input_type)

    def place(self, width: int, height: int) -> Placement:
        return place(width, height, self._room)

    def find(
        self, scaled: NDArray[np.uint8], placement: Placement, selection: Selection
    ) -> Detections:
        usual = placement.canvas in self._usual_canvases
        output = self._network(pad(scaled, placement), usual_size=usual)
        if self._interface.suppresses:
            xyxy = placement.to_source(output[:, :4])
            class_id = output[:, 5].astype(np.int64)
            return select(Detections(xyxy, output[:, 4], class_id, self.class_names), selection)
        if output.ndim != 2 or len(output) != 4 + len(self.class_names):
            raise _not_a_yolo(self._path)
        if self._interface.gives_corners:
            near, far = output[:2], output[2:4]
            output = np.vstack([(near + far) / 2, far - near, output[4:]])
        return decode(output, placement, self.class_names, **selection._asdict())


def _not_a_yolo(path: Path) -> UnmurkError:
    return UnmurkError(
        f"{path}: not a YOLOv8, 9 or 11 detector, "
        "which takes [1, 3, H, W] and gives [1, 4 + classes, anchors]"
    )


def _read_interface(path: Path) -> _Interface:
    info = read_info(path)
    if info is None:
        return _read_foreign_interface(path)
    if info.task != "detect":
        raise UsageError(f"{path}: a {info.task} model, not a detector")
    return _Interface(info.class_names, knows_haze=info.knows_haze, size=info.size)


def _read_foreign_interface(path: Path) -> _Interface:
    model = read_model(path)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if metadata.get("task", "detect") != "detect":
        raise UnmurkError(f"{path}: a {metadata['task']} model, not a detector")
    is_libreyolo = "libreyolo_version" in metadata
    if is_libreyolo and (family := metadata.get("model_family")) not in _LIBREYOLO_FAMILIES:
        raise UnmurkError(f"{path}: a {family} model; of LibreYOLO's, only YOLOv9 can be run")
    if "deepstream" in metadata:
        raise UnmurkError(f"{path}: was exported for DeepStream; export it as plain ONNX")
    if not model.graph.input or not model.graph.output:
        raise _not_a_yolo(path)
    taken, given = (port[0].type.tensor_type for port in (model.graph.input, model.graph.output))
    shape, result = ([axis.dim_value for axis in port.shape.dim] for port in (taken, given))
    if len(shape) != 4 or shape[1] != 3 or len(result) != 3:
        raise _not_a_yolo(path)
    if shape[0] > 1:
        raise UnmurkError(f"{path}: is fixed to batches of {shape[0]}; export it with batch=1")
    suppresses = (
        metadata.get("end2end") == "True"
        or "'nms': True" in metadata.get("args", "")
        or metadata.get("nms") == "true"
    )
    if not suppresses and 0 < result[2] < result[1]:  # YOLOv5 and 7 put the anchors first
        raise _not_a_yolo(path)
    parse = json.loads if is_libreyolo else ast.literal_eval
    return _Interface(
        _class_names(path, metadata.get("names"), parse, 0 if suppresses else result[1] - 4),
        knows_haze=export_knows_haze(model),
        canvas=(shape[3], shape[2]) if min(shape[2:]) > 0 else None,
        input_type=np.float16 if taken.elem_type == _FLOAT16 else np.float32,
        suppresses=suppresses,
        gives_corners=is_libreyolo,
    )


def _class_names(
    path: Path, stored: str | None, parse: Callable[[str], object], count: int
) -> tuple[str, ...]:
    """From the file's metadata, else from a label file beside it, else COCO's if there are 80."""
    label_file = path.with_suffix(".txt")
    try:
        if stored:
            names = parse(stored)
            if isinstance(names, dict):
                numbered = {int(key): name for key, name in names.items()}
                names = [numbered[index] for index in range(len(numbered))]
            if not isinstance(names, list | tuple):
                raise TypeError
            return tuple(map(str, names))
        if label_file.is_file():
            lines = label_file.read_text("utf-8-sig").splitlines()
            return tuple(line.strip() for line in lines if line.strip())
    except (OSError, SyntaxError, ValueError, LookupError, TypeError) as error:
        raise UnmurkError(f"{path if stored else label_file}: unreadable class names") from error
    if count != len(COCO_CLASSES):
        raise UnmurkError(f"{path}: names no classes; list them in {label_file.name}, one a line")
    return COCO_CLASSES
