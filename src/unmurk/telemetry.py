"""Importing OpenVINO, ONNX Runtime and the hub's client with their usage reporting switched off.

All three report by default. Nothing else in the package may import them directly.
"""

import os
import sys
import threading
from typing import Any

_CONVERTER = "openvino.tools.ovc"
_importing = threading.Lock()


def import_onnxruntime() -> Any:
    # Read once, as the library starts; the later call alone would let its first event through.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def import_openvino() -> Any:
    """Import OpenVINO without its model converter, the only part that sends events."""
    with _importing:
        if "openvino" not in sys.modules:
            modules: dict[str, Any] = sys.modules
            modules[_CONVERTER] = None  # makes its import fail, which openvino allows for
            try:
                import openvino

                vars(openvino)["__getattr__"] = _converter_on_request
            finally:
                del modules[_CONVERTER]
    import openvino.opset13
    import openvino.passes

    return openvino


def _converter_on_request(name: str) -> Any:
    """Keep `openvino.convert_model` working for the program that we are part of."""
    if name != "convert_model":
        raise AttributeError(f"module 'openvino' has no attribute {name!r}")
    from openvino.tools.ovc import convert_model

    return convert_model


def import_hub() -> Any:
    """Import `huggingface_hub`, which Transformers downloads through as well."""
    # Else Transformers asks the hub to convert checkpoints that have no safetensors.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    import huggingface_hub.constants

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    return huggingface_hub
