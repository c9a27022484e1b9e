"""Describing the processor, and having LLVM make and load machine code for it."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from unmurk.executable_memory import require_executable_memory

PassFunction = Callable[[int, int, int, int], None]
"""A compiled pass, given the addresses of arguments and rings, and a band's first and end row."""

# ctypes releases the GIL during the call.
_PASS_TYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 2)


class Processor(NamedTuple):
    """A target processor, in LLVM's terms."""

    triple: str
    name: str
    features: str

    @property
    def lanes(self) -> int:
        features = self.features.split(",")
        return 16 if "+avx512f" in features else 8 if "+avx" in features else 4

    @property
    def has_fast_bf16(self) -> bool:
        """Whether bfloat16 dot products are as fast as float products. Only AMD's were timed."""
        return "+avx512bf16" in self.features.split(",") and self.name.startswith("znver")

    @property
    def accumulators(self) -> int:
        """The number of vector registers that may hold sums: three in four."""
        return 12 if self.triple.startswith("x86") and self.lanes < 16 else 24


@functools.cache
def host() -> Processor:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM knows some systems' processors only by name.
        features = ""
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def llvm_version() -> str:
    return str(llvm.llvm_version_info)


def pass_name(number: int) -> str:
    return f"pass{number}"


def assemble(source: str, processor: Processor) -> bytes:
    """Compile LLVM assembly to an object file that refers to nothing outside itself."""
    machine = _target_machine(processor)
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = processor.triple, str(machine.target_data)
        module.verify()
        return bytes(machine.emit_object(module))


class LoadedCode:
    """Machine code in executable memory. Its functions are valid while this object lives."""

    def __init__(self, code: bytes, passes: int) -> None:
        require_executable_memory()
        # llvmlite's own memory manager keeps code and constants within reach of each other.
        self._jit = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""), _target_machine(host()), use_lmm=True
        )
        self._jit.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._jit.finalize_object()
        self.passes: list[PassFunction] = [
            _PASS_TYPE(self._jit.get_function_address(pass_name(number)))
            for number in range(passes)
        ]


def _target_machine(processor: Processor) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(processor.triple).create_target_machine(
        processor.name, processor.features, reloc="pic", codemodel="small", jit=True
    )
