"""Getting a program ready to run: from the cache on disk, or else from the compiler."""

import functools
import inspect
import logging
import threading
from collections.abc import Callable, Hashable
from pathlib import Path

from unmurk import code_cache
from unmurk.compiler import machine
from unmurk.compiler.planes import Roots
from unmurk.compiler.program import Program
from unmurk.compiler.runner import Runner

_compiling = threading.Lock()
_log = logging.getLogger("unmurk")


class Variants:
    """The programs that `build` makes of different arguments, each compiled when first needed.

    `source` must hold all that they depend on, besides the arguments and the file of `build`.
    """

    def __init__(
        self,
        build: Callable[..., Roots],
        source: tuple[object, ...] = (),
        size_multiple: int = 1,
        processor: machine.Processor | None = None,
    ) -> None:
        self._build, self._source, self._size_multiple = build, source, size_multiple
        self._processor = processor or machine.host()
        self._runners: dict[tuple[Hashable, ...], Runner] = {}

    def get(self, *arguments: Hashable) -> Runner:
        if arguments not in self._runners:
            with _compiling:
                if arguments not in self._runners:
                    self._runners[arguments] = Runner(self._program(arguments))
        return self._runners[arguments]

    def _program(self, arguments: tuple[Hashable, ...]) -> Program:
        files = [Path(inspect.getfile(self._build)), *sorted(Path(__file__).parent.glob("*.py*"))]
        compiler = [file.read_bytes() for file in files]
        circumstances = (arguments, self._processor, machine.llvm_version())
        entry = code_cache.entry_for("engine", *self._source, circumstances, *compiler)
        if stored := code_cache.load(entry):
            return Program.from_bytes(stored)
        from unmurk.compiler.codegen import compile_planes

        program = compile_planes(self._build(*arguments), self._size_multiple, self._processor)
        if not code_cache.save(entry, program.to_bytes(), max_entries=400):
            _say_not_writable(entry.parent)
        return program


@functools.cache
def _say_not_writable(folder: Path) -> None:
    _log.warning(
        "%s is not writable, so every start compiles; set UNMURK_CACHE to a folder that is.", folder
    )
