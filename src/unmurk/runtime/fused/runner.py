"""Running a loaded program on the caller's arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unmurk.errors import UnmurkError
from unmurk.runtime import memory
from unmurk.runtime.fused import machine
from unmurk.runtime.fused.plan import Band, make_plan
from unmurk.runtime.fused.program import FIRST_RESULT, MARGIN, Array, Job, Program
from unmurk.runtime.threads import share, usable_cores

Scene = NDArray[np.float32]

MOST_SIDE = 2**17
# Each needs its own rings, and beyond this they only queue for memory.
_MOST_THREADS = 16


class Runner:
    """Any number of threads may call it at once."""

    def __init__(self, program: Program) -> None:
        self._code = machine.LoadedCode(program.code, len(program.passes))
        self._plan = functools.lru_cache(16)(functools.partial(make_plan, program))
        self._scene_pass = program.scene_pass

    def __call__(
        self,
        sources: Sequence[NDArray[Any]],
        results: Sequence[NDArray[Any]],
        number: float,
        steer: Callable[[Scene], Scene] | None = None,
        threads: int | None = None,
    ) -> None:
        """Fill `results`, whose rows must be contiguous. The first source has the full size.

        Each array must have the dtype and channels that the program was compiled for.
        """
        height, width = sources[0].shape[:2]
        if max(height, width) > MOST_SIDE:
            raise UnmurkError(f"a picture may be at most {MOST_SIDE:,} pixels high or wide")
        sources = [array if array[:1].flags.c_contiguous else array.copy() for array in sources]
        threads = threads or min(usable_cores(), _MOST_THREADS)
        plan = self._plan(threads, height, width)
        arena = memory.empty((plan.kept_floats + threads * plan.ring_floats,), np.float32)
        arena[: plan.zero_floats] = 0

        job = plan.job.copy()
        slots = job[Job.ARRAYS : Job.SLABS].reshape(-1, len(Array._fields))
        for slot, array in [*enumerate(sources), *enumerate(results, FIRST_RESULT)]:
            slots[slot] = Array(array.ctypes.data, array.strides[0], *array.shape[:2])
        job[Job.KEPT] = arena[MARGIN:].ctypes.data
        job[Job.NUMBER :].view(np.float32)[0] = number
        job_address, first_ring = job.ctypes.data, arena[plan.kept_floats :].ctypes.data
        # A helper thread holds these, so that they outlive a caller that is interrupted.
        held = (sources, results, arena, job, self._code)

        def run(sweep: int, worker: int, band: Band, _held: object = held) -> None:
            rings = first_ring + worker * plan.ring_floats * arena.itemsize
            self._code.passes[sweep](job_address, rings, *band)

        for sweep, bands in enumerate(plan.bands):
            share(functools.partial(run, sweep), bands, threads)
            if steer and sweep == self._scene_pass:
                arena[plan.scene_offsets] = np.ravel(steer(arena[plan.scene_offsets]))
