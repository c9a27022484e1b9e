"""Running a wide network on 8-bit pictures, the fastest way that this host has.

On OpenVINO that is int8 for a calibrated model, else bf16 or f32. Compiled graphs are cached.
"""

import contextlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from unmurk.runtime import code_cache, int8
from unmurk.runtime.general import (
    OpenVinoSession,
    Precision,
    Session,
    compile_graph,
    default_backend,
    explained,
    open_session,
    openvino_core,
)
from unmurk.runtime.model_file import parse_model, read_bytes
from unmurk.runtime.quiet import import_openvino
from unmurk.runtime.threads import core_count, usable_cores

Arithmetic = Literal["fastest", "bf16", "f32"]
Size = tuple[int, int]

_CACHED_GRAPHS = 24
_PRECISION = "INFERENCE_PRECISION_HINT"


class WideNetwork:
    """An ONNX file whose input is RGB `[1, 3, H, W]` in 0..1. Threads may share it."""

    def __init__(
        self, path: Path, arithmetic: Arithmetic = "fastest", input_type: type = np.float32
    ) -> None:
        self._path, self._arithmetic, self._input_type = path, arithmetic, input_type
        self._sessions: dict[object, Callable[[NDArray[np.uint8]], dict[str, Any]]] = {}
        self._opening = threading.Lock()

    def __call__(self, rgb: NDArray[np.uint8], *, usual_size: bool = False) -> NDArray[np.float32]:
        """The first output, without its batch axis, for `rgb` [H, W, 3].

        A `usual_size` gets a graph of its own, which is faster than the one for every size.
        Callers that each have a share of the cores run side by side, which is faster than in turn.
        """
        on_openvino = default_backend() == "openvino"
        size = (rgb.shape[0], rgb.shape[1]) if usual_size and on_openvino else None
        key = (size, core_count() // usable_cores() if on_openvino else 1)
        with self._opening, explained(self._path):
            if key not in self._sessions:
                self._sessions[key] = self._open_openvino(*key) if on_openvino else self._open()
        with explained(self._path, "run"):
            outputs = self._sessions[key](rgb[None])
        return np.asarray(next(iter(outputs.values()))[0], np.float32)

    def _open(self) -> Callable[[NDArray[np.uint8]], dict[str, Any]]:
        session = open_session(self._path)
        return lambda batch: session(to_planes(batch).astype(self._input_type, copy=False))

    def _open_openvino(self, size: Size | None, streams: int) -> Session:
        core, content = openvino_core(), read_bytes(self._path)
        host = [
            core.get_property("CPU", k) for k in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
        ]
        rewriting_code = [Path(file).read_bytes() for file in (__file__, int8.__file__)]
        version = import_openvino().__version__
        entry = code_cache.entry_for(
            "openvino", content, size, self._arithmetic, host, version, *rewriting_code
        )
        if blob := code_cache.load(entry):
            precision, graph = blob.split(b" ", 1)  # an exported graph forgets its precision
            with contextlib.suppress(RuntimeError):  # made for another processor of the same name
                settings = {_PRECISION: precision.decode(), "NUM_STREAMS": streams}
                return OpenVinoSession(core.import_model(graph, "CPU", settings))
        compiled = self._compile(content, size, streams)
        precision = compiled.get_property(_PRECISION).get_type_name().encode()
        blob = precision + b" " + compiled.export_model().getvalue()
        code_cache.save(entry, blob, most_entries=_CACHED_GRAPHS)
        return OpenVinoSession(compiled)

    def _compile(self, content: bytes, size: Size | None, streams: int) -> Any:
        graph = openvino_core().read_model(content)
        graph.reshape([1, 3, *(size or (-1, -1))])
        metadata = {
            entry.key: entry.value for entry in parse_model(content, self._path).metadata_props
        }
        if self._arithmetic == "fastest" and int8.METADATA_KEY in metadata:
            grids, plan = int8.grids_from_text(metadata[int8.METADATA_KEY]), int8.Plan(graph)
            if plan.tensors.keys() <= grids.keys():
                plan.apply(grids, weight_bits=8 if _has_integer_dot_product() else 7)
        precision: Precision = "f32" if self._arithmetic == "f32" else "bf16"
        return compile_graph(_taking_pixels(graph), precision, streams)


def to_planes(batch: NDArray[np.uint8]) -> NDArray[np.float32]:
    """`[N, H, W, 3]` as a network takes it."""
    planes = np.ascontiguousarray(batch.transpose(0, 3, 1, 2))
    return np.multiply(planes, 1 / 255, dtype=np.float32)


def _taking_pixels(graph: Any) -> Any:
    """`graph` with `to_planes` fused into it."""
    openvino = import_openvino()
    editor = openvino.preprocess.PrePostProcessor(graph)
    entry = editor.input()
    entry.tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    entry.model().set_layout(openvino.Layout("NCHW"))
    entry.preprocess().convert_element_type(openvino.Type.f32).scale(255.0)
    return editor.build()


def _has_integer_dot_product() -> bool:
    """Without VNNI, x86 adds products in 16 bits, which 8-bit weights overflow."""
    from llvmlite.binding import get_host_cpu_features

    features = get_host_cpu_features()
    return bool(features.get("avx512vnni") or features.get("avxvnni"))
