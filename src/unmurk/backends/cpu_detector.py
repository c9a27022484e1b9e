"""Running a detector's network on the CPU, the fastest way that this host has."""

import threading
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unmurk.backends import openvino
from unmurk.backends.interface import Arithmetic, Session
from unmurk.backends.onnx_file import explained, read_model
from unmurk.backends.quantisation import weight_bits
from unmurk.backends.sessions import default_backend, open_session
from unmurk.concurrency.scheduler import usable_cores
from unmurk.concurrency.threads import core_count
from unmurk.image.pixels import Rgb8, to_planes


class CpuDetector:
    """The network of an ONNX file whose input is RGB [1,3,H,W] in 0..1.

    A calibrated model runs in int8, and others in f32, or on OpenVINO in bf16.
    Callers that each have a share of the cores run side by side, which is faster than in turn.
    """

    def __init__(
        self, path: Path, arithmetic: Arithmetic = "fastest", input_type: type = np.float32
    ) -> None:
        self._path, self._arithmetic, self._input_type = path, arithmetic, input_type
        self._sessions: dict[object, Session] = {}
        self._opening = threading.Lock()

    def __call__(self, rgb: Rgb8, *, usual_size: bool = False) -> NDArray[np.float32]:
        on_openvino = default_backend() == "openvino"
        size = (rgb.shape[0], rgb.shape[1]) if usual_size and on_openvino else None
        key = (size, core_count() // usable_cores() if on_openvino else 1)
        with self._opening, explained(self._path):
            if key not in self._sessions:
                self._sessions[key] = (
                    openvino.open_for_pixels(self._path, self._arithmetic, *key)
                    if on_openvino
                    else self._open_on_onnxruntime()
                )
        batch = rgb[None] if on_openvino else np.asarray(to_planes(rgb[None]), self._input_type)
        with explained(self._path, "run"):
            outputs = self._sessions[key](batch)
        return np.asarray(next(iter(outputs.values()))[0], np.float32)

    def _open_on_onnxruntime(self) -> Session:
        from unmurk.backends import qdq  # It needs onnx, which is slow to import.

        model = read_model(self._path)
        if self._arithmetic != "fastest" or not qdq.is_calibrated(model):
            return open_session(self._path, backend="onnxruntime")
        qdq.quantise(model, weight_bits=weight_bits())
        return open_session(model.SerializeToString(), backend="onnxruntime")
