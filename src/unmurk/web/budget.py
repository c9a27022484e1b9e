"""Keeping the server within a memory budget, by what the uploads' headers say they will need."""

import ctypes
import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace

from fastapi import HTTPException

from unmurk.concurrency.threads import core_count
from unmurk.errors import UnmurkError, UsageError
from unmurk.media.formats import PHOTO_FORMAT_OF_SUFFIX
from unmurk.media.photos import read_header
from unmurk.media.video_reading import VideoReader
from unmurk.pipeline.job_files import Job
from unmurk.pipeline.options import Models
from unmurk.pipeline.sources import Source

MAX_FRAMES = 18_000

_MB = 1_000_000
_BASE_BYTES = 800 * _MB  # Python, the models, and the arrays that are kept for reuse.
_BYTES_PER_CLIENT = 2 * _MB  # The buffers of its upload and its answer.
_MIN_WORK_BYTES = 100 * _MB
_MAX_CODEC_THREADS = 48  # x264 takes no more cores than this for a 4K clip.
_FULL_HD = 1920 * 1080
_PROBE_BYTES = 300 * _MB  # Opening a clip may decode its first frame.
_BEST_BYTES = 200 * _MB  # Its larger network, which may have to be compiled first.
_ENCODER_BYTES_PER_PIXEL = {"AVIF": 40, "GIF": 40, "HEIF": 34, "WEBP": 90}


def default_megabytes() -> int:
    """The default budget: enough for a 4K clip, whose codecs hold more frames on more cores."""
    return 2500 + 250 * min(core_count(), _MAX_CODEC_THREADS)


def check_length(frames: int) -> None:
    if frames > MAX_FRAMES:
        raise HTTPException(413, f"longer than the limit of {MAX_FRAMES} frames")


class MemoryBudget:
    """The memory that jobs share. Threads may use it at once."""

    def __init__(self, megabytes: float, clients: int) -> None:
        self._megabytes, self._overhead = megabytes, _BASE_BYTES + clients * _BYTES_PER_CLIENT
        self._total = self.free_bytes = int(megabytes * _MB) - self._overhead
        self._changed = threading.Condition()
        if self._total < _MIN_WORK_BYTES:
            needed = (self._overhead + _MIN_WORK_BYTES) // _MB
            raise UsageError(f"--max-memory must be at least {needed}, with a queue of {clients}")

    @contextmanager
    def admit(self, job: Job, models: Models, stop: threading.Event) -> Iterator[Job]:
        """Wait until there is room for `job`, and yield it as it is to be run."""
        if job.source.kind == "photo":
            file_bytes = job.source.path.stat().st_size  # Finding its header loads it whole.
            with self._reserve(f"a file of {file_bytes // _MB} MB", file_bytes, stop):
                size, needed = _photo_cost(job, models)
        else:
            with self._reserve("a clip", min(_PROBE_BYTES, self._total), stop):
                size, needed, job = _clip_cost(job, models, self._total)
        with self._reserve(size, needed, stop):
            yield job

    @contextmanager
    def _reserve(self, size: str, needed: int, stop: threading.Event) -> Iterator[None]:
        if needed > self._total:
            raise HTTPException(
                413,
                f"too large for this server: {size} needs --max-memory "
                f"{-(-(needed + self._overhead) // _MB)}, and it has {self._megabytes:g} MB",
            )
        with self._changed:
            while needed > self.free_bytes:
                if stop.is_set():
                    raise UnmurkError("the client has gone")
                self._changed.wait(0.2)
            self.free_bytes -= needed
        try:
            yield
        finally:
            if needed > _MIN_WORK_BYTES:
                _return_freed_memory()
            with self._changed:
                self.free_bytes += needed
                self._changed.notify_all()


# The factors below are bytes, somewhat above the peaks that benchmarks/server_memory.py measures.
def _photo_cost(job: Job, models: Models) -> tuple[str, int]:
    """The photo's size in words, and the most memory that its job takes."""
    header = read_header(job.source.path)
    check_length(header.pixel_count // (header.width * header.height))
    per_byte, per_pixel = (5, 8) if job.picture else (3, 5)
    if models.restorer and (models.restorer.exposure or models.restorer.white_balance):
        per_byte += 1
    needed = per_byte * header.byte_count + per_pixel * header.pixel_count
    if job.picture:
        per_pixel = _ENCODER_BYTES_PER_PIXEL.get(PHOTO_FORMAT_OF_SUFFIX[job.picture.suffix], 0)
        needed = max(needed, 2 * header.byte_count + per_pixel * header.width * header.height)
    needed += 2 * job.source.path.stat().st_size + _model_cost(models, header.width, header.height)
    return f"a photo of {header.pixel_count / 1e6:.0f} megapixels", 20 * _MB + needed


def _clip_cost(job: Job, models: Models, total: int) -> tuple[str, int, Job]:
    """The clip's size in words, the most memory that it takes, and its job held to that size."""
    with closing(VideoReader.from_file(job.source.path)) as reader:
        decoder = reader.stream.codec_context
        width, height, format = decoder.width, decoder.height, decoder.format
    is_deep = format is None or format.padded_bits_per_pixel > 16
    threads = min(core_count(), _MAX_CODEC_THREADS)
    if stack := job.excerpt.stack:
        per_pixel = 120 + 8 * threads + stack * (9 if is_deep else 3)
    else:
        per_pixel = 150 + 18 * threads if job.picture else 70 + 8 * threads
    per_pixel += 50 + 4 * threads if is_deep else 0
    fixed = 80 * _MB + _model_cost(models, width, height)
    # Frames may grow midway, so a small clip is given room for full HD if the budget has it.
    pixels = max(width * height, min(_FULL_HD, (total - fixed) // per_pixel))
    source = _BoundedClip(job.source.address, "video", job.source.name, max_pixels=pixels)
    size = f"a {f'stack of {stack} frames' if stack else 'clip'} of {width}×{height}"
    return size, fixed + per_pixel * pixels, replace(job, source=source)


def _model_cost(models: Models, width: int, height: int) -> int:
    """What `best` adds, and the detector's own copies of a picture, which are large with `tile`."""
    seen = math.prod(models.detector.input_size(width, height)) if models.detector and width else 0
    return 16 * seen + (_BEST_BYTES if models.restorer and models.restorer.best else 0)


@dataclass(frozen=True, kw_only=True)
class _BoundedClip(Source):
    """A clip whose decoder refuses frames of more than `max_pixels`."""

    max_pixels: int

    def open(self, stop: threading.Event, patience: float = 0) -> VideoReader:
        reader = VideoReader.from_file(self.path)
        padded = self.max_pixels * 5 // 4  # Decoders count the padding around a frame.
        reader.stream.codec_context.options |= {"max_pixels": str(padded)}
        return reader


def _return_freed_memory() -> None:
    """Give freed memory back to the system, as glibc keeps it for the thread that freed it."""
    with suppress(AttributeError, OSError, TypeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)
