"""Running a restorer's graph as fused machine code."""

import collections
import contextlib
import functools
import itertools
import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unmurk.runtime import code_cache
from unmurk.runtime.fused import machine
from unmurk.runtime.fused.program import MARGIN, PIXEL_TYPES, POINT, Job, Pass, Place, Program
from unmurk.runtime.fused.threads import core_count, run_together
from unmurk.runtime.model_file import parse_model, read_bytes, read_info

Scene = NDArray[np.float32]
Band = tuple[int, int]

# Operations that take about as long as waking a thread.
_LEAST_SHARED_WORK = 1e6
# More bands than threads even out their speeds, while the overlap stays a small part of a band.
_MOST_BANDS_PER_THREAD = 8
_ROWS_PER_OVERLAP = 25

_compiling = threading.Lock()
_log = logging.getLogger("unmurk")


class _Plan(NamedTuple):
    """What depends only on the photo's size."""

    job: NDArray[np.int64]
    kept_floats: int
    zero_floats: int
    ring_floats: int
    scene_offsets: NDArray[np.intp]
    bands: list[list[Band]]


class Engine:
    """One output of one model file, compiled. Any number of threads may call it at once.

    Raises `Unsupported` for a graph that it cannot run. `output` names a map to draw instead of
    the restored picture. With `keep_colour`, each pixel takes only its brightness from the
    network, and keeps its hue and saturation.
    """

    def __init__(
        self,
        path: Path,
        output: str | None = None,
        *,
        keep_colour: bool = False,
        threads: int | None = None,
        processor: machine.Processor | None = None,
    ) -> None:
        self._threads = threads or core_count()
        with _compiling:
            self._program = _load_or_compile(path, output, keep_colour, processor or machine.host())
            self._code = machine.LoadedCode(self._program.code, len(self._program.passes))
        self._plan = functools.lru_cache(16)(functools.partial(_plan, self._program, self._threads))

    def __call__(
        self,
        pixels: NDArray[Any],
        strength: float = 1.0,
        steer: Callable[[Scene], Scene] | None = None,
    ) -> NDArray[Any]:
        """A new [H,W,3] array from `pixels` [H,W,3] in uint8, uint16 or float32 (0..1).

        `steer` is given the graph's scene [K] and returns the one to use.
        """
        if pixels.shape[2:] != (3,) or not pixels.size or pixels.dtype not in PIXEL_TYPES:
            raise ValueError(f"cannot restore {pixels.dtype} pixels of shape {pixels.shape}")
        if pixels.strides[1:] != (3 * pixels.itemsize, pixels.itemsize):
            pixels = pixels.copy(order="C")
        plan = self._plan(*pixels.shape[:2])
        result = np.empty(pixels.shape, pixels.dtype)
        arena = _aligned_floats(plan.kept_floats + self._threads * plan.ring_floats)
        arena[: plan.zero_floats] = 0

        job = plan.job.copy()
        job[Job.SOURCE], job[Job.SOURCE_STRIDE] = pixels.ctypes.data, pixels.strides[0]
        job[Job.DESTINATION] = result.ctypes.data
        job[Job.PIXEL_TYPE] = PIXEL_TYPES.index(pixels.dtype.name)
        job[Job.KEPT] = arena[MARGIN:].ctypes.data
        job[Job.STRENGTH :].view(np.float32)[0] = strength
        job_address, rings = job.ctypes.data, arena[plan.kept_floats :].ctypes.data

        def work(run: machine.PassFunction, bands: collections.deque[Band], *rest: Any) -> None:
            with contextlib.suppress(IndexError):
                while True:
                    run(job_address, rings + 4 * plan.ring_floats * rest[-1], *bands.popleft())

        # A helper holds these, so that they outlive a caller that is interrupted.
        memory = (pixels, result, arena, job)
        for number, (run, bands) in enumerate(zip(self._code.passes, plan.bands, strict=True)):
            if len(bands) == 1:
                run(job_address, rings, *bands[0])
            else:
                shared = functools.partial(work, run, collections.deque(bands), memory, self._code)
                run_together(shared, min(self._threads, len(bands)))
            if steer and number == self._program.scene_pass:
                arena[plan.scene_offsets] = np.ravel(steer(arena[plan.scene_offsets]))
        return result


def _load_or_compile(
    path: Path, output: str | None, keep_colour: bool, processor: machine.Processor
) -> Program:
    content = read_bytes(path)
    compiler = [source.read_bytes() for source in sorted(Path(__file__).parent.glob("*.py*"))]
    circumstances = (output, keep_colour, processor, machine.llvm_version())
    entry = code_cache.entry_for("engine", content, circumstances, *compiler)
    if stored := code_cache.load(entry):
        return Program.from_bytes(stored)
    from unmurk.runtime.fused.compiler import compile_planes
    from unmurk.runtime.fused.importer import import_graph

    info = read_info(path)
    roots = import_graph(parse_model(content, path), output, keep_colour)
    variant = output or ("brightness" if keep_colour else None)
    name = f"{path.stem} ({variant})" if variant else path.stem
    _log.info("Compiling %s for this processor; this happens once.", name)
    program = compile_planes(roots, info.size_multiple if info else 1, processor)
    if not code_cache.save(entry, program.to_bytes(), most_entries=200):
        _log.warning(
            "%s is not writable, so every start compiles; set UNMURK_CACHE to a folder that is.",
            entry.parent,
        )
    return program


def _plan(program: Program, threads: int, height: int, width: int) -> _Plan:
    padded = [_round_up(size, program.size_multiple) for size in (height, width)]
    widest = max(_round_up(slab.x.extent(padded[1]), slab.block) for slab in program.slabs)
    zero_floats = _round_up(widest, MARGIN) + 2 * MARGIN
    # Offsets count from the first zero that is not a margin.
    used = {"kept": zero_floats, "rings": MARGIN}
    places = []
    for slab in program.slabs:
        row_stride = 1
        if slab.x != POINT:
            row_stride = _round_up(_round_up(slab.x.extent(padded[1]), slab.block), MARGIN)
            # An odd number of cache lines keeps rows from crowding the same cache sets.
            row_stride = (row_stride + 2 * MARGIN) | MARGIN
        plane_stride = row_stride * (slab.ring_rows or slab.y.extent(padded[0]))
        plane_stride |= 0 if slab.x == POINT else MARGIN
        arena = "rings" if slab.ring_rows else "kept"
        places.append(Place(used[arena], plane_stride, row_stride))
        used[arena] += _round_up(slab.planes * plane_stride, MARGIN) + MARGIN

    job = np.concatenate([np.zeros(Job.SLABS, np.int64), np.ravel(places)])
    job[[Job.HEIGHT, Job.WIDTH, Job.PADDED_HEIGHT, Job.PADDED_WIDTH]] = height, width, *padded
    scene = [
        places[slab].offset + places[slab].plane_stride * plane for slab, plane in program.scene
    ]
    return _Plan(
        job,
        used["kept"] + MARGIN,
        zero_floats,
        used["rings"] + program.overread,
        MARGIN + np.array(scene, np.intp),
        [_bands(sweep, threads, *padded) for sweep in program.passes],
    )


def _bands(sweep: Pass, threads: int, height: int, width: int) -> list[Band]:
    rows = sweep.fixed_rows or height
    work = rows * (sweep.work_per_row + sweep.work_per_pixel * width)
    units = rows // sweep.alignment
    workers = int(min(threads, work / _LEAST_SHARED_WORK, 2 * rows / (sweep.overlap + 1)))
    each = rows / max(1, workers) / (_ROWS_PER_OVERLAP * (sweep.overlap + 1))
    count = 1 if workers < 2 else workers * max(1, min(int(each), _MOST_BANDS_PER_THREAD))
    count = min(count, units)
    edges = [units * band // count * sweep.alignment for band in range(count + 1)]
    return list(itertools.pairwise(edges))


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _aligned_floats(count: int) -> NDArray[np.float32]:
    floats = np.empty(count + MARGIN, np.float32)
    return floats[-floats.ctypes.data // 4 % MARGIN :]
