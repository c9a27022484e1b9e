"""Large arrays whose memory is used again. Fresh pages can cost as much as the work on them."""

import collections
import contextlib
import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_ALIGNMENT = 64  # The widest vectors.
_MAX_BYTES = 2**26
_MAX_SPARE_BYTES = 2**28
_MAX_SPARES = 48

_spares: collections.deque[NDArray[np.uint8]] = collections.deque(maxlen=_MAX_SPARES)


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Allocate an aligned array, whose memory is used again once its last view is gone."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    block = _take_spare(size + _ALIGNMENT)
    start = -block.ctypes.data % _ALIGNMENT
    # Through a memoryview, so that views keep this array alive, and not only the block.
    values = np.frombuffer(block.data[start : start + size], dtype)
    if size <= _MAX_BYTES:
        weakref.finalize(values, _put_aside, block).atexit = False
    return values.reshape(shape)


# These take no lock, since the garbage collector may call one in the middle of the other.
def _take_spare(size: int) -> NDArray[np.uint8]:
    with contextlib.suppress(IndexError):
        for _ in range(len(_spares)):
            if size <= len(block := _spares.pop()) <= size * 1.25:
                return block
            _spares.appendleft(block)
    return np.empty(size, np.uint8)


def _put_aside(block: NDArray[np.uint8]) -> None:
    _spares.append(block)
    with contextlib.suppress(IndexError):
        while sum(map(len, _spares.copy())) > _MAX_SPARE_BYTES:
            _spares.popleft()
