"""Running a function of tensors on a device, for any number of threads that each bring a picture.

Pictures that wait at the same time go as one batch. A small network's kernels take longer to launch
than to run, so a batch shape that keeps coming is recorded as a CUDA graph, which is one launch.
"""

import functools
import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unmurk.errors import UnmurkError

Shapes = tuple[tuple[torch.Size, torch.dtype], ...]

_MAX_IN_A_BATCH = 8
_MAX_VALUES_IN_A_BATCH = 3 * 4_200_000  # Larger pictures fill a GPU by themselves.
_MAX_RECORDINGS = 32
_RUNS_BEFORE_RECORDING = 2

# One for all networks: while a graph is being recorded, nothing else may use the GPU.
_running = threading.Lock()


@dataclass(eq=False)
class _Request:
    inputs: list[Tensor]
    answer: Future[NDArray[Any]] = field(default_factory=Future)

    @property
    def shapes(self) -> Shapes:
        return tuple((tensor.shape, tensor.dtype) for tensor in self.inputs)


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


@dataclass
class _Usage:
    runs: int = 0
    recording: _Recording | None = None


class Batched:
    """Runs a function of batched tensors on arrays that each have no batch axis."""

    def __init__(self, function: Callable[..., Tensor], device: torch.device) -> None:
        self._function, self._device = function, device
        self._on_gpu = device.type == "cuda"
        self._waiting: list[_Request] = []
        self._usage = functools.lru_cache(_MAX_RECORDINGS)(lambda shapes, count: _Usage())

    def __call__(self, *arrays: NDArray[Any]) -> NDArray[Any]:
        request = _Request([self._staged(array) for array in arrays])
        self._waiting.append(request)
        with _running:
            if not request.answer.done():
                self._answer(self._take_batch(request))
        try:
            return request.answer.result()
        except torch.OutOfMemoryError as error:
            raise UnmurkError("the GPU has too little memory free; use the CPU") from error

    def _staged(self, array: NDArray[Any]) -> Tensor:
        """Copy an array to page-locked memory, which a GPU reads several times as fast."""
        dtype = getattr(torch, array.dtype.name)
        tensor = torch.empty(array.shape, dtype=dtype, pin_memory=self._on_gpu)
        np.copyto(tensor.numpy(), array)
        return tensor

    def _take_batch(self, first: _Request) -> list[_Request]:
        room = min(_MAX_IN_A_BATCH, _MAX_VALUES_IN_A_BATCH // first.inputs[0].numel())
        alike = (r for r in self._waiting.copy() if r is not first and r.shapes == first.shapes)
        batch = [first, *itertools.islice(alike, max(0, room - 1))]
        del batch[1 << (len(batch).bit_length() - 1) :]  # Powers of two need few recordings.
        for request in batch:
            self._waiting.remove(request)
        return batch

    def _answer(self, batch: Sequence[_Request]) -> None:
        try:
            for request, result in zip(batch, self._run(batch), strict=True):
                request.answer.set_result(result)
        except BaseException as error:
            for request in batch:
                if not request.answer.done():
                    request.answer.set_exception(error)

    @torch.inference_mode()
    def _run(self, batch: Sequence[_Request]) -> NDArray[Any]:
        usage = self._usage(batch[0].shapes, len(batch))
        usage.runs += 1
        if usage.recording:
            inputs = usage.recording.inputs
        else:
            inputs = [
                t.new_empty(len(batch), *t.shape, device=self._device) for t in batch[0].inputs
            ]
        for index, request in enumerate(batch):
            for slots, tensor in zip(inputs, request.inputs, strict=True):
                slots[index].copy_(tensor, non_blocking=True)
        if not usage.recording:
            output = self._function(*inputs).cpu()
            if self._on_gpu and usage.runs > _RUNS_BEFORE_RECORDING:
                usage.recording = self._record(inputs)
            return output.numpy()
        usage.recording.graph.replay()
        output = torch.empty_like(usage.recording.output, device="cpu", pin_memory=True)
        return output.copy_(usage.recording.output).numpy()

    def _record(self, inputs: list[Tensor]) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, _working_memory().id, capture_error_mode="thread_local"):
            return _Recording(graph, inputs, self._function(*inputs))


@functools.cache
def _working_memory() -> Any:
    """The GPU memory that all CUDA graphs share, as they run one at a time."""
    return torch.cuda.MemPool()
