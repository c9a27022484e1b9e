"""Compiling planes to a program: one function for each stage, and one for each pass."""

import math
from collections import defaultdict
from collections.abc import Sequence

from llvmlite import ir

from unmurk.compiler.kernels import Kernel, block_of
from unmurk.compiler.machine import Processor, assemble, pass_name
from unmurk.compiler.planes import Roots
from unmurk.compiler.program import MARGIN, Pass, Program, Slab
from unmurk.compiler.rows import STAGE_SIGNATURE, Layout, RowBuilder
from unmurk.compiler.schedule import Stage, Store, schedule
from unmurk.compiler.space_to_depth import space_to_depth
from unmurk.compiler.vectors import INDEX, POINTER, index

_PASS_SIGNATURE = ir.FunctionType(ir.VoidType(), [POINTER, POINTER, INDEX, INDEX])
# Roughly, in instructions; anything else counts as one.
_COSTS = {"read": 4, "write": 12, "exp2": 12, "log2": 14, "div": 6, "sqrt": 8, "resample": 16}


def compile_planes(roots: Roots, size_multiple: int, processor: Processor) -> Program:
    axes = {axis for plane in roots.planes() for axis in plane.grid}
    size_multiple = math.lcm(size_multiple, *(axis.step for axis in axes if not axis.fixed))
    roots = roots if size_multiple % 2 else space_to_depth(roots)
    passes = schedule(roots)
    stages = [stage for stages in passes for stage in stages]
    layout = _lay_out(stages, processor)
    module = ir.Module()
    for number, members in enumerate(passes):
        functions = [_stage_function(module, stage, layout, processor) for stage in members]
        _pass_function(ir.Function(module, _PASS_SIGNATURE, pass_name(number)), members, functions)

    whole = {
        store.plane: (number, layout.homes[store])
        for number, members in enumerate(passes)
        for stage in members
        for store in stage.stores
        if store.materialised
    }
    return Program(
        size_multiple=size_multiple,
        overread=4 * MARGIN * (1 + max(p.window.step[1] for s in stages for p in s.planes)),
        slabs=list(layout.slabs),
        passes=[_describe(members) for members in passes],
        global_parameters=[whole[plane][1] for plane in roots.global_parameters],
        global_pass=whole[roots.global_parameters[0]][0] if roots.global_parameters else -1,
        code=assemble(str(module), processor),
    )


def _lay_out(stages: Sequence[Stage], processor: Processor) -> Layout:
    slabs: list[Slab] = []
    homes: dict[Store, tuple[int, int]] = {}
    for stage in stages:
        alike = defaultdict(list)
        for store in stage.stores:
            alike[store.plane.grid, store.ring_rows, store.border, store.reach].append(store)
        for (grid, ring_rows, *_), stores in alike.items():
            homes |= {store: (len(slabs), plane) for plane, store in enumerate(stores)}
            block = block_of(stage, processor) * stage.grid.x.step // grid.x.step
            slabs.append(Slab(*grid, len(stores), ring_rows, block))
    return Layout(slabs, homes)


def _stage_function(
    module: ir.Module, stage: Stage, layout: Layout, processor: Processor
) -> ir.Function:
    function = ir.Function(module, STAGE_SIGNATURE, module.get_unique_name("stage"))
    function.linkage = "internal"
    function.attributes.add("nounwind")
    code = RowBuilder(function, layout)
    Kernel(code, stage, processor).emit()
    code.ret_void()
    return function


def _pass_function(
    function: ir.Function, stages: Sequence[Stage], callees: Sequence[ir.Function]
) -> None:
    """Emit a pass: a function that runs its stages, tick by tick, over a band of rows."""
    function.attributes.add("nounwind")
    code = RowBuilder(function, Layout((), {}))
    top, bottom = function.args[2:]
    spans = []
    for stage in stages:
        step = stage.grid.y.step
        rows = code.times(code.height_of(stage.grid.y), step)
        first = code.maximum(code.plus(top, -stage.above * step), 0)
        spans.append((first, code.minimum(code.plus(bottom, stage.below * step), rows)))

    earliest = max(stage.above * stage.grid.y.step + stage.lead for stage in stages)
    latest = max(stage.below * stage.grid.y.step - stage.lead for stage in stages)
    with code.loop(code.plus(top, -earliest), code.plus(bottom, latest)) as tick:
        for stage, callee, (first, end) in zip(stages, callees, spans, strict=True):
            place, step = code.plus(tick.counter, stage.lead), index(stage.grid.y.step)
            within = code.and_(code.not_(code.below(place, first)), code.below(place, end))
            with code.if_then(code.and_(within, code.below(code.urem(place, step), 1))):
                code.call(callee, [code.call_args, code.rings, code.udiv(place, step)])
    code.ret_void()


def _describe(stages: Sequence[Stage]) -> Pass:
    per_row = per_pixel = total = shared = 0.0
    for stage in stages:
        y, x = stage.grid
        work = sum(
            len(plane.detail.weights) / 4 if plane.op == "conv" else _COSTS.get(plane.op, 1)
            for plane in stage.planes
        ) / (y.step * x.step)
        per_row += work * x.fixed
        per_pixel += 0 if x.fixed else work
        work *= x.fixed or 1000
        total += work
        shared += work * (stage.above + stage.below) * y.step
    alignment = math.lcm(*(stage.grid.y.step for stage in stages))
    return Pass(stages[0].grid.y.fixed, alignment, per_row, per_pixel, shared / total)
