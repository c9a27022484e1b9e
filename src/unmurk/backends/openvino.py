"""The OpenVINO backend, for x86 processors."""

import contextlib
import functools
import queue
import threading
from pathlib import Path
from typing import Any

from unmurk import code_cache
from unmurk.backends import quantisation
from unmurk.backends.interface import Arithmetic, Precision, Session
from unmurk.backends.onnx_file import parse_model, read_bytes
from unmurk.concurrency.cpu_quota import cpu_quota
from unmurk.concurrency.threads import core_count
from unmurk.executable_memory import require_executable_memory
from unmurk.image.pixels import Pixels
from unmurk.telemetry import import_openvino

Size = tuple[int, int]

_CACHED_GRAPHS = 24
_PRECISION = "INFERENCE_PRECISION_HINT"


@functools.cache
def openvino_core() -> Any:
    require_executable_memory()
    core = import_openvino().Core()
    core.set_property("CPU", {"ENABLE_CPU_PINNING": False})  # decoding shares these cores
    if cpu_quota():
        core.set_property("CPU", {"INFERENCE_NUM_THREADS": core_count()})
    return core


def compile_graph(graph: Any, precision: Precision, streams: int = 1) -> Any:
    """Compile a graph for `streams` calls at once, each on its share of the cores."""
    core = openvino_core()
    if "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        precision = "f32"
    settings = {_PRECISION: precision, "NUM_STREAMS": streams}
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

    def __call__(self, *inputs: Pixels) -> dict[str, Pixels]:
        try:
            request = self._idle_requests.get_nowait()
        except queue.Empty:
            request = self._compiled.create_infer_request()
        with contextlib.nullcontext() if self._has_run else self._first_call:
            outputs = request.infer(list(inputs), share_inputs=True).to_tuple()
        OpenVinoSession._has_run = True
        self._idle_requests.put(request)
        return dict(zip(self._names, outputs, strict=True))


def open_for_pixels(path: Path, arithmetic: Arithmetic, size: Size | None, streams: int) -> Session:
    """Load a graph to take uint8 [1,H,W,3], through the cache of compiled graphs on disk."""
    core, content = openvino_core(), read_bytes(path)
    host = [core.get_property("CPU", k) for k in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    rewriting_code = [Path(file).read_bytes() for file in (__file__, quantisation.__file__)]
    version = import_openvino().__version__
    entry = code_cache.entry_for(
        "openvino", content, size, arithmetic, host, version, *rewriting_code
    )
    if blob := code_cache.load(entry):
        precision, graph = blob.split(b" ", 1)  # an exported graph forgets its precision
        with contextlib.suppress(RuntimeError):  # made for another processor of the same name
            settings = {_PRECISION: precision.decode(), "NUM_STREAMS": streams}
            return OpenVinoSession(core.import_model(graph, "CPU", settings))
    compiled = _compile(path, content, arithmetic, size, streams)
    precision = compiled.get_property(_PRECISION).get_type_name().encode()
    blob = precision + b" " + compiled.export_model().getvalue()
    code_cache.save(entry, blob, max_entries=_CACHED_GRAPHS)
    return OpenVinoSession(compiled)


def _compile(
    path: Path, content: bytes, arithmetic: Arithmetic, size: Size | None, streams: int
) -> Any:
    graph = openvino_core().read_model(content)
    graph.reshape([1, 3, *(size or (-1, -1))])
    metadata = {entry.key: entry.value for entry in parse_model(content, path).metadata_props}
    if arithmetic == "fastest" and quantisation.METADATA_KEY in metadata:
        parameters = quantisation.parameters_from_text(metadata[quantisation.METADATA_KEY])
        quantiser = quantisation.Quantiser(graph)
        if quantiser.tensors.keys() <= parameters.keys():
            quantiser.apply(parameters, weight_bits=quantisation.weight_bits())
    precision: Precision = "f32" if arithmetic == "f32" else "bf16"
    return compile_graph(_taking_pixels(graph), precision, streams)


def _taking_pixels(graph: Any) -> Any:
    """Make a graph take uint8 [N,H,W,3] in place of float32 [N,3,H,W]."""
    openvino = import_openvino()
    editor = openvino.preprocess.PrePostProcessor(graph)
    entry = editor.input()
    entry.tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    entry.model().set_layout(openvino.Layout("NCHW"))
    entry.preprocess().convert_element_type(openvino.Type.f32).scale(255.0)
    return editor.build()
