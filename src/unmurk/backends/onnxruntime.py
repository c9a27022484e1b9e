"""The ONNX Runtime backend, for processors other than x86."""

import os
from pathlib import Path

from unmurk.concurrency.threads import core_count
from unmurk.errors import needs_extra
from unmurk.image.pixels import Pixels
from unmurk.telemetry import import_onnxruntime


class OnnxRuntimeSession:
    def __init__(self, model: Path | bytes) -> None:
        with needs_extra("bench"):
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

    def __call__(self, *inputs: Pixels) -> dict[str, Pixels]:
        outputs = self._session.run(None, dict(zip(self._input_names, inputs, strict=True)))
        return dict(zip(self._names, outputs, strict=True))
