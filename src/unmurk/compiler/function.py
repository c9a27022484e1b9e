"""Loops over pixels that are written as arithmetic on planes, and compiled like a network."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from unmurk.compiler.planes import Plane, Roots
from unmurk.compiler.ports import Port
from unmurk.compiler.program import FIRST_RESULT
from unmurk.compiler.programs import Variants


class FusedFunction:
    """A decorator that compiles a function which returns a result's channels, in 0..1.

    It takes a `Port` for each of up to three sources, and then settings that are fixed in the code.
    `NUMBER` stands for one number that may change from call to call.
    """

    def __init__(self, function: Callable[..., Sequence[Plane]]) -> None:
        self._function = function
        source = (Path(inspect.getfile(function)).read_bytes(), function.__name__)
        self._variants = Variants(self._build, source)

    def __call__(
        self,
        sources: Sequence[NDArray[Any]],
        result: NDArray[Any],
        *settings: Hashable,
        number: float = 0,
    ) -> None:
        """Fill `result`. It may be a source, if that is read only at the point being written."""
        ports = [Port.of(array, slot) for slot, array in enumerate(sources)]
        run = self._variants.get(Port.of(result, FIRST_RESULT), *ports, *settings)
        run(sources, [result], number)

    def _build(self, result: Port, *arguments: Hashable) -> Roots:
        return Roots((result.write(self._function(*arguments)),))
