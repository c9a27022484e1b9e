"""Running a restorer's graph as fused machine code."""

import collections
import contextlib
import functools
import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unmurk.errors import UnmurkError
from unmurk.runtime import code_cache
from unmurk.runtime.fused import machine
from unmurk.runtime.fused.plan import Band, make_plan
from unmurk.runtime.fused.program import MARGIN, PIXEL_TYPES, Job, Program
from unmurk.runtime.fused.threads import core_count, share, thread_cap
from unmurk.runtime.model_file import parse_model, read_bytes, read_info

Scene = NDArray[np.float32]

MOST_SIDE = 2**17
# Each needs its own rings, and beyond this they only queue for memory.
_MOST_THREADS = 16
# Fresh pages can cost as much as the work on them, so a few arenas up to this size are kept.
_MOST_SPARE_BYTES = 2**27

_compiling = threading.Lock()
_spare_arenas: collections.deque[NDArray[np.float32]] = collections.deque(maxlen=4)
_log = logging.getLogger("unmurk")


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
        self._threads = threads or min(core_count(), _MOST_THREADS)
        with _compiling:
            self._program = _load_or_compile(path, output, keep_colour, processor or machine.host())
            self._code = machine.LoadedCode(self._program.code, len(self._program.passes))
        self._plan = functools.lru_cache(16)(functools.partial(make_plan, self._program))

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
        if max(pixels.shape) > MOST_SIDE:
            raise UnmurkError(f"a picture may be at most {MOST_SIDE:,} pixels high or wide")
        if pixels.strides[1:] != (3 * pixels.itemsize, pixels.itemsize):
            pixels = pixels.copy(order="C")
        threads = min(self._threads, thread_cap.get() or self._threads)
        plan = self._plan(threads, *pixels.shape[:2])
        result = np.empty(pixels.shape, pixels.dtype)
        arena = _take_arena(plan.kept_floats + threads * plan.ring_floats)
        arena[: plan.zero_floats] = 0

        job = plan.job.copy()
        job[Job.SOURCE], job[Job.SOURCE_STRIDE] = pixels.ctypes.data, pixels.strides[0]
        job[Job.DESTINATION] = result.ctypes.data
        job[Job.PIXEL_TYPE] = PIXEL_TYPES.index(pixels.dtype.name)
        job[Job.KEPT] = arena[MARGIN:].ctypes.data
        job[Job.STRENGTH :].view(np.float32)[0] = strength
        job_address, first_ring = job.ctypes.data, arena[plan.kept_floats :].ctypes.data
        # A helper thread holds these, so that they outlive a caller that is interrupted.
        memory = (pixels, result, arena, job, self._code)

        def run(number: int, worker: int, band: Band, _held: object = memory) -> None:
            rings = first_ring + worker * plan.ring_floats * arena.itemsize
            self._code.passes[number](job_address, rings, *band)

        for number, bands in enumerate(plan.bands):
            share(functools.partial(run, number), bands, threads)
            if steer and number == self._program.scene_pass:
                arena[plan.scene_offsets] = np.ravel(steer(arena[plan.scene_offsets]))
        if arena.nbytes <= _MOST_SPARE_BYTES:
            _spare_arenas.append(arena)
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


def _take_arena(count: int) -> NDArray[np.float32]:
    """At least `count` floats that nobody else uses, aligned for the widest vectors."""
    with contextlib.suppress(IndexError):
        if len(spare := _spare_arenas.pop()) >= count:
            return spare
    floats = np.empty(count + MARGIN, np.float32)
    return floats[-floats.ctypes.data // 4 % MARGIN :]
