"""Running any ONNX graph on a general runtime: OpenVINO, or else ONNX Runtime."""

import functools
import importlib.util
import os
import platform
import queue
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from unmurk.concurrency.cpu_quota import cpu_quota
from unmurk.concurrency.shutdown import delays_exit
from unmurk.errors import UnmurkError
from unmurk.executable_memory import require_executable_memory
from unmurk.runtime.quiet import import_onnxruntime, import_openvino
from unmurk.runtime.threads import core_count

Backend = Literal["openvino", "onnxruntime"]
Precision = Literal["f32", "bf16"]


class Session(Protocol):
    """A loaded graph. Any number of threads may call it at once."""

    def __call__(self, *inputs: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """The outputs by name, in the graph's order, for inputs in the graph's order."""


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
            return _OnnxRuntimeSession(model)
        graph = openvino_core().read_model(model)
        if shape is not None:
            graph.reshape({0: list(shape)})
        return OpenVinoSession(compile_graph(graph, precision))


@contextmanager
def explained(name: Path | str, doing: str = "load") -> Iterator[None]:
    """Turn a runtime's many lines of failure into one that names the model."""
    try:
        with delays_exit():
            yield
    except (ImportError, UnmurkError):
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        last_line = (str(error).strip() or type(error).__name__).splitlines()[-1]
        raise UnmurkError(f"{name}: cannot {doing}: {last_line}") from error


@functools.cache
def default_backend() -> Backend:
    on_x86 = platform.machine().lower() in {"x86_64", "amd64"}
    return "openvino" if on_x86 and importlib.util.find_spec("openvino") else "onnxruntime"


@functools.cache
def openvino_core() -> Any:
    require_executable_memory()
    core = import_openvino().Core()
    core.set_property("CPU", {"ENABLE_CPU_PINNING": False})  # decoding shares these cores
    if cpu_quota():
        core.set_property("CPU", {"INFERENCE_NUM_THREADS": core_count()})
    return core


def compile_graph(graph: Any, precision: Precision, streams: int = 1) -> Any:
    """`streams` is how many calls run at once, each on its share of the cores."""
    core = openvino_core()
    if "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        precision = "f32"
    settings = {"INFERENCE_PRECISION_HINT": precision, "NUM_STREAMS": streams}
    return core.compile_model(graph, "CPU", settings)


class OpenVinoSession:
    # OpenVINO's bindings set up statics in the process's first call, letting go of the GIL as they
    # do. A second thread that meets one of them then waits for it with the GIL, for ever.
    _first_call = threading.Lock()
    _has_run = False

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled
        self._names = [output.any_name for output in self._compiled.outputs]
        self._idle_requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def __call__(self, *inputs: NDArray[Any]) -> dict[str, NDArray[Any]]:
        try:
            request = self._idle_requests.get_nowait()
        except queue.Empty:
            request = self._compiled.create_infer_request()
        with nullcontext() if self._has_run else self._first_call:
            outputs = request.infer(list(inputs), share_inputs=True).to_tuple()
        OpenVinoSession._has_run = True
        self._idle_requests.put(request)
        return dict(zip(self._names, outputs, strict=True))


class _OnnxRuntimeSession:
    def __init__(self, model: Path | bytes) -> None:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # failures are raised as well
        if core_count() < (os.cpu_count() or 1):  # Left alone, it starts a thread for every core.
            options.intra_op_num_threads = core_count()
        self._session = onnxruntime.InferenceSession(
            model, options, providers=["CPUExecutionProvider"]
        )
        self._input_names = [entry.name for entry in self._session.get_inputs()]
        self._names = [entry.name for entry in self._session.get_outputs()]

    def __call__(self, *inputs: NDArray[Any]) -> dict[str, NDArray[Any]]:
        outputs = self._session.run(None, dict(zip(self._input_names, inputs, strict=True)))
        return dict(zip(self._names, outputs, strict=True))
