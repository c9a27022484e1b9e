"""A compiler from an ONNX graph, or from arithmetic on planes, to machine code that streams rows.

Other packages use only the names here. docs/architecture.md describes the steps.
"""

from typing import TYPE_CHECKING

from unmurk.compiler.bf16_packing import pack_bf16
from unmurk.compiler.formulas import absolute, choose, clip, combine, exp, lerp, power
from unmurk.compiler.function import FusedFunction
from unmurk.compiler.layers import pool, resize, taps
from unmurk.compiler.machine import Processor, host
from unmurk.compiler.planes import (
    FULL,
    Grid,
    Plane,
    Roots,
    Window,
    constant,
    given_parameters,
    recomputed,
)
from unmurk.compiler.ports import NUMBER, Port
from unmurk.compiler.program import FIRST_RESULT, Axis, NoSuchOutput, Unsupported
from unmurk.compiler.programs import Variants

if TYPE_CHECKING:
    import onnx

    from unmurk.compiler.importer import Imported

__all__ = [
    "FIRST_RESULT", "FULL", "NUMBER", "Axis", "FusedFunction", "Grid", "NoSuchOutput", "Plane",
    "Port", "Processor", "Roots", "Unsupported", "Variants", "Window", "absolute", "choose", "clip",
    "combine", "constant", "exp", "given_parameters", "host", "import_graph", "lerp", "pack_bf16",
    "pool", "power", "recomputed", "resize", "taps",
]  # fmt: skip


def import_graph(model: "onnx.ModelProto", image: list[Plane], output: str | None) -> "Imported":
    """Apply a graph to `image`, and return one output's colours and the global parameters."""
    from unmurk.compiler import importer  # It needs onnx, which cached code does without.

    return importer.import_graph(model, image, output)
