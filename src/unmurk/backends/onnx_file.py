"""Reading an ONNX file, with errors that name it. onnx is slow to import, so that is put off."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from unmurk.concurrency.shutdown import delays_exit
from unmurk.errors import UnmurkError

if TYPE_CHECKING:
    import onnx


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UnmurkError(f"{path}: cannot read the model: {error.strerror}") from error


def read_model(path: Path) -> "onnx.ModelProto":
    """Read a whole graph, with any weights that it keeps in files beside it."""
    import onnx

    model = parse_model(read_bytes(path), path)
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise UnmurkError(f"{path}: a file of its weights is missing or damaged") from error
    return model


def parse_model(content: bytes, path: Path) -> "onnx.ModelProto":
    """Parse the graph in `content`, reading no other file. `path` names it in errors."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.load_model_from_string(content)
    except DecodeError as error:
        raise damaged(path) from error


def free_size(model: "onnx.ModelProto", path: Path) -> tuple[int, int] | None:
    """Let a graph take pictures of any size, and return the size that it declared, if any."""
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


def damaged(path: Path) -> UnmurkError:
    return UnmurkError(f"{path}: not an ONNX model, or damaged")


@contextmanager
def explained(name: Path | str, doing: str = "load") -> Iterator[None]:
    """Turn a backend's many lines of failure into one that names the model."""
    try:
        with delays_exit():
            yield
    except (ImportError, UnmurkError):
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        last_line = (str(error).strip() or type(error).__name__).splitlines()[-1]
        raise UnmurkError(f"{name}: cannot {doing}: {last_line}") from error
