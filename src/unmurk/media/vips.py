"""Pixels to and from libvips, the library that decodes and encodes photos."""

from __future__ import annotations

import functools
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Literal, ParamSpec, TypeVar

import numpy as np

from unmurk import memory
from unmurk.concurrency.threads import core_count
from unmurk.image.pixels import Pixels, channel_count

if TYPE_CHECKING:
    from pyvips import Image

Codec = Literal["jpeg", "png", "tiff", "webp", "gif", "heif"]
"""The only loaders that see a file. Left to choose, libvips would also run SVG's and others."""
Fields = Mapping[str, bytes | str | int | list[int] | None]
KEEP_EXIF, KEEP_XMP, KEEP_ICC = 1, 2, 8
"""Flags for a saver's `keep` option."""

_P = ParamSpec("_P")
_R = TypeVar("_R")
_DTYPES = {
    **{"uchar": "u1", "ushort": "u2", "uint": "u4", "char": "i1", "short": "i2", "int": "i4"},
    **{"float": "f4", "double": "f8", "complex": "c8", "dpcomplex": "c16"},
}
_ROWS_PER_FETCH = 16  # The loaders keep only so many rows.
_threads_owner: int | None = None


@functools.cache
def _library() -> ModuleType:
    import pyvips

    pyvips.cache_set_max(0)  # The cache would keep whole photos in memory.
    pyvips.concurrency_set(min(pyvips.concurrency_get(), core_count()))
    module: ModuleType = pyvips
    return module


def _uses_threads(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """After a fork, call `function` in a new process, as libvips's threads are then gone."""

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        global _threads_owner
        _threads_owner = _threads_owner or os.getpid()
        if _threads_owner == os.getpid():
            return function(*args, **kwargs)
        program = (
            "import pickle, sys; sys.path = pickle.load(sys.stdin.buffer);"
            "function, args, kwargs = pickle.load(sys.stdin.buffer);"
            "pickle.dump(function(*args, **kwargs), sys.stdout.buffer)"
        )
        request = pickle.dumps(sys.path) + pickle.dumps((call, args, kwargs))
        command = [sys.executable, "-P", "-c", program]
        done = subprocess.run(command, input=request, capture_output=True)
        if done.returncode:
            raise ValueError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
        result: _R = pickle.loads(done.stdout)
        return result

    return call


def load(codec: Codec, data: bytes, **options: int | str) -> Image:
    """Read the header. The pixels are decoded by `pixels_of`."""
    _library().vips_lib.vips_error_clear()  # Or an earlier file's complaints would be reported.
    loader = getattr(_library().Image, f"{codec}load_buffer")
    return loader(data, access="sequential", **{"fail_on": "error", **options})


def field(image: Image, name: str) -> bytes | None:
    """A block of metadata, if the image has it."""
    return bytes(image.get(name)) if image.get_typeof(name) else None


def pixel_bytes(image: Image) -> int:
    return int(image.bands) * np.dtype(_DTYPES[image.format]).itemsize


def pixels_of(image: Image) -> Pixels:
    """Decode on the calling thread, to [H,W] or [H,W,C] in the image's own sample type."""
    width, height = image.width, image.height
    pixels = memory.empty((height, width, image.bands), _DTYPES[image.format])
    region = _library().Region.new(image)
    for top in range(0, height, _ROWS_PER_FETCH):
        rows = pixels[top : top + _ROWS_PER_FETCH]
        fetched = region.fetch(0, top, width, len(rows))
        rows[:] = np.frombuffer(fetched, pixels.dtype).reshape(rows.shape)
    return pixels[..., 0] if image.bands == 1 else pixels


@_uses_threads
def decode_frames(codec: Codec, data: bytes) -> Pixels:
    """Every frame, one above the other. WebP's loader lays them out on worker threads."""
    return pixels_of(load(codec, data, n=-1))


@_uses_threads
def save(
    codec: Codec,
    pixels: Pixels,
    fields: Fields | None = None,
    *,
    cmyk: bool = False,
    **options: int | str,
) -> bytes:
    """Encode `pixels` with the metadata in `fields`. Raises ValueError if that fails."""
    pyvips = _library()
    names = ("grey16", "rgb16") if pixels.dtype == np.uint16 else ("b-w", "srgb")
    space = "cmyk" if cmyk else names[channel_count(pixels) > 2]
    image = pyvips.Image.new_from_array(np.ascontiguousarray(pixels), interpretation=space).copy()
    kinds = {
        bytes: pyvips.GValue.blob_type,
        str: pyvips.GValue.gstr_type,
        int: pyvips.GValue.gint_type,
        list: pyvips.GValue.array_int_type,
    }
    for name, value in (fields or {}).items():
        if value is not None:
            image.set_type(kinds[type(value)], name, value)
    try:
        return bytes(getattr(image, f"{codec}save_buffer")(**options))
    except pyvips.Error as error:
        raise ValueError(cause_of(error)) from error


def cause_of(error: Exception) -> str:
    """A codec's complaint in one line, without the name of the function that made it."""
    lines = (getattr(error, "detail", None) or "").strip().splitlines()
    if hasattr(error, "detail"):
        return lines[0].split(": ", 1)[-1] if lines else "its pixels cannot be decoded"
    return " ".join(str(error).split()) or type(error).__name__
