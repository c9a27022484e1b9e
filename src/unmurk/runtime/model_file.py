"""A model file: one ONNX graph whose metadata says what it does and how to rebuild it."""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import index
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unmurk.errors import UnmurkError
from unmurk.files import whole_file

if TYPE_CHECKING:
    import onnx

FORMAT_VERSION = 1
METADATA_KEY = "unmurk"
_MOST_SIZE_MULTIPLE = 1024

# Field numbers in onnx.proto.
_MODEL_GRAPH, _MODEL_METADATA, _ENTRY_KEY, _ENTRY_VALUE = 7, 14, 1, 2
_VARINT, _LENGTH_DELIMITED = 0, 2


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """What unmurk records in the files that it writes."""

    task: str
    """lowlight, dehaze or detect."""
    architecture: str
    settings: dict[str, Any] = field(default_factory=dict)
    """The keyword arguments that rebuild the network."""
    class_names: tuple[str, ...] = ()
    training_data: str = ""
    parameters: int = 0
    size_multiple: int = 1
    """The graph takes heights and widths that are multiples of this."""
    tolerates_bfloat16: bool = False
    """Rounding what its convolutions take to bfloat16 does not show in an 8-bit picture."""
    format_version: int = FORMAT_VERSION


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UnmurkError(f"{path}: cannot read the model: {error.strerror}") from error


def read_info(path: Path) -> ModelInfo | None:
    """The file's metadata, or None for an ONNX file that unmurk did not write.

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
        raise _damaged(path) from error
    return None


def read_model(path: Path) -> "onnx.ModelProto":
    """The whole graph, with any weights that it keeps in files beside it."""
    import onnx

    model = parse_model(read_bytes(path), path)
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise UnmurkError(f"{path}: a file of its weights is missing or damaged") from error
    return model


def parse_model(content: bytes, path: Path) -> "onnx.ModelProto":
    """The graph in `content`, and nothing from other files."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.load_model_from_string(content)
    except DecodeError as error:
        raise _damaged(path) from error


def write_model(model: "onnx.ModelProto", info: ModelInfo, path: Path) -> None:
    """Write `model` with `info` in its metadata, whole or not at all."""
    import onnx

    metadata = {entry.key: entry.value for entry in model.metadata_props}
    metadata[METADATA_KEY] = json.dumps(dataclasses.asdict(info))
    onnx.helper.set_model_props(model, metadata)
    with whole_file(path) as partial:
        partial.write_bytes(model.SerializeToString())


def free_size(model: "onnx.ModelProto", path: Path) -> tuple[int, int] | None:
    """Let a graph take pictures of any size. Returns the size that it declared, if any."""
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [entry for entry in graph.input if entry.name not in weights]
    if len(inputs) != 1 or len(inputs[0].type.tensor_type.shape.dim) != 4:
        raise UnmurkError(f"{path}: not a restorer: it must take one [1,3,H,W] picture")
    height, width = inputs[0].type.tensor_type.shape.dim[2:]
    declared = height.dim_value, width.dim_value
    height.dim_param, width.dim_param = "height", "width"
    del graph.value_info[:]
    for output in graph.output:
        for axis in output.type.tensor_type.shape.dim[2:]:
            axis.Clear()
    return declared if all(declared) else None


def _damaged(path: Path) -> UnmurkError:
    return UnmurkError(f"{path}: not an ONNX model, or damaged")


def _parse_info(path: Path, stored: dict[str, Any]) -> ModelInfo:
    if stored["format_version"] > FORMAT_VERSION:
        raise UnmurkError(
            f"{path}: model format {stored['format_version']} needs a newer release of unmurk"
        )
    known = {entry.name for entry in dataclasses.fields(ModelInfo)}
    stored["class_names"] = tuple(stored.get("class_names", ()))
    info = ModelInfo(**{name: value for name, value in stored.items() if name in known})
    if index(info.parameters) < 0 or not 1 <= index(info.size_multiple) <= _MOST_SIZE_MULTIPLE:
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
