"""Choosing between the CPU and a GPU, without the seconds that importing PyTorch takes."""

import ctypes
import functools
import importlib.util
import sys
from pathlib import Path
from typing import Literal, get_args

from unmurk.errors import UsageError, needs_extra
from unmurk.models.metadata import read_info

Device = Literal["auto", "cpu", "cuda"]

# A CPU has about this many pictures done by the time that PyTorch has started a GPU.
_PICTURES_WORTH_A_GPU = 500
_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


def device_for_work(device: Device, picture_count: float) -> Device:
    """Turn `auto` into the CPU for a task that is too short to repay starting a GPU."""
    return "cpu" if device == "auto" and picture_count < _PICTURES_WORTH_A_GPU else device


def device_for_model(device: Device, path: Path | None = None) -> Literal["cpu", "cuda"]:
    """Turn `auto` into the GPU if there is one that can run the model file, else the CPU."""
    if device not in get_args(Device):
        raise UsageError(f"device must be one of {', '.join(get_args(Device))}, not {device!r}")
    if device == "cpu" or (device == "auto" and not _has_gpu()):
        return "cpu"
    if path and not read_info(path):
        if device == "auto":
            return "cpu"
        raise UsageError(f"{path}: was not made by unmurk, so it runs only on the CPU")
    if not _torch_has_cuda():
        raise UsageError("device 'cuda' needs an NVIDIA GPU and a build of PyTorch for it")
    return "cuda"


@functools.cache
def _has_gpu() -> bool:
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return False
    return importlib.util.find_spec("torch") is not None and _torch_has_cuda()


def _torch_has_cuda() -> bool:
    with needs_extra("train"):
        from unmurk.backends.pytorch import has_cuda
    return has_cuda()
