"""Running any ONNX graph on OpenVINO, or else on ONNX Runtime."""

import functools
import importlib.util
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from unmurk.backends.interface import Precision, Session
from unmurk.backends.onnx_file import explained
from unmurk.backends.onnxruntime import OnnxRuntimeSession
from unmurk.backends.openvino import OpenVinoSession, compile_graph, openvino_core

Backend = Literal["openvino", "onnxruntime"]


def open_session(
    model: Path | bytes,
    *,
    backend: Backend | None = None,
    precision: Precision = "f32",
    shape: Sequence[int] | None = None,
) -> Session:
    """Load an ONNX file or its bytes on `backend`, by default the faster one for this host.

    `shape` fixes the first input, which makes OpenVINO faster. `precision` is the lowest that the
    caller accepts: bf16 is used only where the processor has it.
    """
    with explained(model if isinstance(model, Path) else "the model"):
        if (backend or default_backend()) == "onnxruntime":
            return OnnxRuntimeSession(model)
        graph = openvino_core().read_model(model)
        if shape is not None:
            graph.reshape({0: list(shape)})
        return OpenVinoSession(compile_graph(graph, precision))


@functools.cache
def default_backend() -> Backend:
    on_x86 = platform.machine().lower() in {"x86_64", "amd64"}
    return "openvino" if on_x86 and importlib.util.find_spec("openvino") else "onnxruntime"
