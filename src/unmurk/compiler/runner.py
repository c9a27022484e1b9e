"""Running a loaded program on the caller's arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unmurk import memory
from unmurk.compiler import machine
from unmurk.compiler.plan import Band, make_plan
from unmurk.compiler.program import FIRST_RESULT, MARGIN, Argument, ArrayArg, Program
from unmurk.concurrency.scheduler import usable_cores
from unmurk.concurrency.threads import share
from unmurk.errors import UnmurkError

MAX_SIDE = 2**17
# Each needs its own rings, and beyond this they only queue for memory.
_MAX_THREADS = 16


class Runner:
    """A loaded program. Any number of threads may call it at once."""

    def __init__(self, program: Program) -> None:
        self._code = machine.LoadedCode(program.code, len(program.passes))
        self._plan = functools.lru_cache(16)(functools.partial(make_plan, program))
        self._global_pass = program.global_pass

    def __call__(
        self,
        sources: Sequence[NDArray[Any]],
        results: Sequence[NDArray[Any]],
        number: float,
        smooth: Callable[[NDArray[np.float32]], NDArray[np.float32]] | None = None,
        threads: int | None = None,
    ) -> None:
        """Fill `results`, whose rows must be contiguous. The first source has the full size.

        Each array must have the dtype and channels that the program was compiled for.
        """
        height, width = sources[0].shape[:2]
        if max(height, width) > MAX_SIDE:
            raise UnmurkError(f"a picture may be at most {MAX_SIDE:,} pixels high or wide")
        sources = [array if array[:1].flags.c_contiguous else array.copy() for array in sources]
        threads = threads or min(usable_cores(), _MAX_THREADS)
        plan = self._plan(threads, height, width)
        arena = memory.empty((plan.rings_offset + threads * plan.ring_floats,), np.float32)
        arena[: plan.zero_floats] = 0

        args = plan.arguments.copy()
        slots = args[Argument.ARRAYS : Argument.SLABS].reshape(-1, len(ArrayArg._fields))
        for slot, array in [*enumerate(sources), *enumerate(results, FIRST_RESULT)]:
            slots[slot] = ArrayArg(array.ctypes.data, array.strides[0], *array.shape[:2])
        args[Argument.MATERIALISED] = arena[MARGIN:].ctypes.data
        args[Argument.NUMBER :].view(np.float32)[0] = number
        args_address, first_ring = (args.ctypes.data, arena[plan.rings_offset :].ctypes.data)
        # A helper thread holds these, so that they outlive a caller that is interrupted.
        held = (sources, results, arena, args, self._code)

        def run(sweep: int, worker: int, band: Band, _held: object = held) -> None:
            rings = first_ring + worker * plan.ring_floats * arena.itemsize
            self._code.passes[sweep](args_address, rings, *band)

        for sweep, bands in enumerate(plan.bands):
            share(functools.partial(run, sweep), bands, threads)
            if smooth and sweep == self._global_pass:
                arena[plan.global_offsets] = np.ravel(smooth(arena[plan.global_offsets]))
