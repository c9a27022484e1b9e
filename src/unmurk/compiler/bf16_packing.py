"""Rewriting convolutions to take two channels at once, packed as two bfloat16 values.

A processor with a bfloat16 dot product then multiplies twice as fast. Sums stay in float32.
"""

import numpy as np

from unmurk.compiler.layers import Filter
from unmurk.compiler.planes import Plane, Roots, constant, node

_HALF_A_STEP, _UPPER_HALF = np.uint32(0x8000), np.uint32(0xFFFF0000)


def pack_bf16(roots: Roots) -> Roots:
    new: dict[Plane, Plane] = {}
    for plane in roots.planes():
        inputs, detail = [new[source] for source in plane.inputs], plane.detail
        # On maps of a fixed size there is little to gain, and they decide the exposure.
        if plane.op == "conv" and not plane.grid.x.fixed:
            grid, detail = inputs[0].grid, _packed(detail, len(inputs))
            pairs = zip(inputs[::2], [*inputs[1::2], constant(0)], strict=False)
            inputs = [node("pack_bf16", pair, grid) for pair in pairs]
        new[plane] = node(plane.op, inputs, plane.grid, detail, plane.window)
    return Roots(*(tuple(new[plane] for plane in planes) for planes in roots))


def _packed(detail: Filter, inputs: int) -> Filter:
    bits = np.frombuffer(detail.weights, np.uint32).reshape(detail.outputs, inputs, -1)
    bits = (np.pad(bits, ((0, 0), (0, inputs % 2), (0, 0))) + _HALF_A_STEP) & _UPPER_HALF
    return detail._replace(weights=(bits[:, ::2] >> 16 | bits[:, 1::2]).tobytes())
