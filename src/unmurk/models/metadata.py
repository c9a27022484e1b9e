"""The metadata in a model file, which says what its ONNX graph does and how to rebuild it."""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import index
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unmurk.backends.onnx_file import damaged, read_bytes
from unmurk.errors import UnmurkError
from unmurk.files import whole_file

if TYPE_CHECKING:
    import onnx

FORMAT_VERSION = 1
METADATA_KEY = "unmurk"
DEFAULT_SIZE = 640
CONVERTED = " (converted from LibreYOLO)"
"""The ending of `training_data` in a model that unmurk did not train."""
_MAX_SIZE_MULTIPLE = 1024

# Field numbers in onnx.proto.
_MODEL_GRAPH, _MODEL_METADATA, _ENTRY_KEY, _ENTRY_VALUE = 7, 14, 1, 2
_GRAPH_WEIGHTS, _TENSOR_NAME, _TENSOR_BYTES = 5, 8, 9
_VARINT, _LENGTH_DELIMITED = 0, 2


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """The metadata that unmurk records in the model files that it writes."""

    task: str
    """What the model does: lowlight, dehaze or detect."""
    architecture: str
    settings: dict[str, Any] = field(default_factory=dict)
    """The keyword arguments that rebuild the network."""
    class_names: tuple[str, ...] = ()
    training_data: str = ""
    terms: str = ""
    """The terms of use, with those of the models that it was tuned from or taught by."""
    size: int = DEFAULT_SIZE
    """The long side that a detector scales pictures to, unless told otherwise."""
    parameters: int = 0
    size_multiple: int = 1
    """The number that the input's height and width must be multiples of."""
    tolerates_bfloat16: bool = False
    """Whether its convolutions' inputs can be rounded to bfloat16 unseen in an 8-bit picture."""
    knows_haze: bool = False
    """Whether a detector was trained on haze, so that dehazing its input would not help it."""
    format_version: int = FORMAT_VERSION


def read_info(path: Path) -> ModelInfo | None:
    """Read a file's metadata, or return None for an ONNX file that unmurk did not write.

    Only the outer message is walked, as importing onnx takes longer than restoring a photo.
    """
    try:
        model = list(_fields(memoryview(read_bytes(path))))
        if _MODEL_GRAPH not in dict(model):
            raise ValueError("no graph")
        entries = [dict(_fields(body)) for number, body in model if number == _MODEL_METADATA]
        for entry in entries:
            if bytes(entry.get(_ENTRY_KEY, b"")) == METADATA_KEY.encode():
                return _parse_info(path, json.loads(bytes(entry[_ENTRY_VALUE])))
    except (ValueError, LookupError, TypeError) as error:
        raise damaged(path) from error
    return None


def read_raw_weights(path: Path) -> dict[str, memoryview]:
    """The bytes of each weight in a file that unmurk wrote, read without importing onnx."""
    graph = dict(_fields(memoryview(read_bytes(path))))[_MODEL_GRAPH]
    tensors = (dict(_fields(body)) for number, body in _fields(graph) if number == _GRAPH_WEIGHTS)
    return {str(tensor[_TENSOR_NAME], "utf-8"): tensor[_TENSOR_BYTES] for tensor in tensors}


def write_model(model: "onnx.ModelProto", info: ModelInfo, path: Path) -> None:
    """Write `model` with `info` in its metadata, whole or not at all."""
    import onnx

    metadata = {entry.key: entry.value for entry in model.metadata_props}
    metadata[METADATA_KEY] = json.dumps(dataclasses.asdict(info))
    onnx.helper.set_model_props(model, metadata)
    with whole_file(path) as partial:
        partial.write_bytes(model.SerializeToString())


def export_knows_haze(model: "onnx.ModelProto") -> bool:
    """Whether a detector without a `ModelInfo` is an export of one that knows haze."""
    stored = {entry.key: entry.value for entry in model.metadata_props}
    implied = str(not model.doc_string.endswith(CONVERTED))  # For exports without the key.
    return model.producer_name == "unmurk" and stored.get("knows_haze", implied) == "True"


def _parse_info(path: Path, stored: dict[str, Any]) -> ModelInfo:
    if stored["format_version"] > FORMAT_VERSION:
        raise UnmurkError(
            f"{path}: model format {stored['format_version']} needs a newer release of unmurk"
        )
    known = {entry.name for entry in dataclasses.fields(ModelInfo)}
    stored["class_names"] = tuple(stored.get("class_names", ()))
    was_ours = not str(stored.get("training_data")).endswith(CONVERTED)
    stored.setdefault("knows_haze", stored["task"] == "detect" and was_ours)  # For older files.
    info = ModelInfo(**{name: value for name, value in stored.items() if name in known})
    if index(info.size) < 1 or not isinstance(info.terms, str):
        raise ValueError("impossible values")
    if index(info.parameters) < 0 or not 1 <= index(info.size_multiple) <= _MAX_SIZE_MULTIPLE:
        raise ValueError("impossible numbers")
    return info


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The number and body of each length-delimited field of a protobuf message."""
    while message:
        tag, message = _varint(message)
        length, message = _varint(message)
        if tag & 7 == _LENGTH_DELIMITED and length <= len(message):
            yield tag >> 3, message[:length]
            message = message[length:]
        elif tag & 7 != _VARINT:
            raise ValueError("malformed field")


def _varint(message: memoryview) -> tuple[int, memoryview]:
    value = 0
    for place, byte in enumerate(message[:10]):
        value |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            return value, message[place + 1 :]
    raise ValueError("malformed number")
