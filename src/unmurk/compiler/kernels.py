"""The machine code of one stage: a loop along a row that keeps its planes in registers."""

import math
from collections.abc import Callable

import numpy as np
from llvmlite import ir

from unmurk.compiler.layers import Filter
from unmurk.compiler.machine import Processor
from unmurk.compiler.pixels import ResultRow, SourceRow
from unmurk.compiler.planes import GATHERING, UNIFORM, Plane, Window
from unmurk.compiler.ports import Port
from unmurk.compiler.program import MARGIN, POINT, Argument
from unmurk.compiler.rows import RowBuilder
from unmurk.compiler.schedule import Stage
from unmurk.compiler.vectors import FLOAT, INDEX, INT32, POINTER, Builder, Value, index

AtColumn = Callable[[Value], Value]
"""A function that emits, inside the loop, a plane's values from the given column on."""


def block_of(stage: Stage, processor: Processor) -> int:
    """The number of columns that one turn of the stage's loop handles."""
    if stage.grid.x == POINT:
        return 1
    outputs = max((plane.detail.outputs for plane in stage.planes if plane.op == "conv"), default=0)
    # A convolution needs eight or more sums in flight to keep the multipliers busy.
    vectors = 1 if not outputs else 4 if outputs * 4 <= processor.accumulators else 2
    if stage.grid.x.fixed:
        while vectors > 1 and (vectors // 2) * processor.lanes >= stage.grid.x.extent(0):
            vectors //= 2
    return vectors * processor.lanes


class Kernel:
    def __init__(self, code: RowBuilder, stage: Stage, processor: Processor) -> None:
        self._code, self._stage, self._processor = code, stage, processor
        self._block = block_of(stage, processor)
        self._row_numbers: dict[tuple[object, ...], tuple[Value, Value]] = {}
        self._source_rows: dict[Port, SourceRow] = {}

    def emit(self) -> None:
        code, stage = self._code, self._stage
        local = set(stage.planes)
        sources: dict[Plane, AtColumn] = {}
        for plane in stage.planes:
            if plane.op in GATHERING or not plane.inputs:
                sources[plane] = getattr(self, f"_{plane.op}")(plane)
                continue
            for source in plane.inputs:
                if source not in local and source not in sources:
                    sources[source] = self._load(source)
        targets = [(store.plane, code.row(store, code.y)) for store in stage.stores]
        results = {
            plane: ResultRow(code, plane.detail, self._block, self._processor.lanes)
            for plane in stage.planes
            if plane.op == "write"
        }

        with code.loop(0, code.width_of(stage.grid.x), self._block) as along:
            values: dict[Plane, Value] = {}
            for plane, row in targets:
                value = self._evaluate(plane, along.counter, sources, values)
                code.put(value, row, code.times(along.counter, value.type.count // self._block))
            for plane, result in results.items():
                parts = [self._evaluate(p, along.counter, sources, values) for p in plane.inputs]
                result.write(along.counter, parts)
        for result in results.values():
            result.finish()
        code.fill_borders(stage.stores)

    def _evaluate(
        self, goal: Plane, x: Value, sources: dict[Plane, AtColumn], values: dict[Plane, Value]
    ) -> Value:
        """Emit a plane's values depth first, so that each is made just before its first use."""
        waiting = [goal]
        while waiting:
            plane = waiting.pop()
            if plane in values:
                continue
            if plane in sources:
                values[plane] = sources[plane](x)
            elif missing := [source for source in plane.inputs if source not in values]:
                waiting += [plane, *reversed(missing)]
            else:
                values[plane] = self._pointwise(plane, [values[p] for p in plane.inputs])
        return values[goal]

    def _pointwise(self, plane: Plane, inputs: list[Value]) -> Value:
        match plane.op:
            case "materialise" | "recompute":
                return inputs[0]
            case "pick":
                return inputs[0][plane.detail]
            case "interleave":
                return self._code.interleave(inputs)
            case "pack_bf16":
                return self._code.pack_bf16(*inputs)
        return self._code.apply(plane.op, *inputs)

    def _everywhere(self, number: Value) -> AtColumn:
        return lambda _: self._code.splat(number, self._block)

    def _constant(self, plane: Plane) -> AtColumn:
        return self._everywhere(plane.detail)

    def _number(self, plane: Plane) -> AtColumn:
        return self._everywhere(self._code.argument(Argument.NUMBER, FLOAT))

    def _read(self, plane: Plane) -> AtColumn:
        port, value = plane.detail
        if port not in self._source_rows:
            row = SourceRow(self._code, port, self._block, self._processor.lanes, plane.grid)
            self._source_rows[port] = row
        return lambda x: self._source_rows[port].read(x)[value]

    def _by_row(self, plane: Plane) -> AtColumn:
        code = self._code
        turn = code.urem(code.y, index(len(plane.detail)))
        return self._everywhere(code.get(code.table(plane.detail), turn))

    def _broadcast(self, plane: Plane) -> AtColumn:
        store = self._stage.reads[plane.inputs[0], None]
        return self._everywhere(self._code.get(self._code.row(store, _TOP)))

    def _reduce(self, plane: Plane) -> AtColumn:
        code, (source,) = self._code, plane.inputs
        store = self._stage.reads[source, None]
        if source.grid.x == POINT and plane.grid == UNIFORM:  # The rows' results lie side by side.
            run = code.row(store, _TOP), code.height_of(source.grid.y)
        else:
            run = code.row(store, code.y), code.width_of(source.grid.x)
        reducer = _reducer(code.module, plane.detail, self._processor.lanes)
        return self._everywhere(code.call(reducer, run))

    def _load(self, source: Plane) -> AtColumn:
        row = self._row(source, Window(), 0)
        return lambda x: self._code.get_vector(row, x, self._block)

    def _tap(self, plane: Plane) -> AtColumn:
        code, window = self._code, plane.window
        row, *others = (self._row(source, window, window.rows[0]) for source in plane.inputs)
        for turn, other in enumerate(others, 1):
            due = code.icmp_signed("==", code.urem(code.y, index(window.repeat)), index(turn))
            row = code.select(due, other, row)
        return lambda x: self._columns(row, x, window.columns[0], window.step[1])

    def _conv(self, plane: Plane) -> AtColumn:
        code, window = self._code, plane.window
        detail: Filter = plane.detail
        rows = [self._row(source, window, dy) for source in plane.inputs for dy in window.rows]
        row_table = code.room(POINTER, len(rows))
        for number, row in enumerate(rows):
            code.put(row, row_table, number)
        weights = np.frombuffer(detail.weights, np.float32).reshape(detail.outputs, -1)
        biases = np.frombuffer(detail.biases, np.float32)
        at_once = self._processor.accumulators // math.ceil(self._block / self._processor.lanes)
        groups = np.array_split(range(detail.outputs), math.ceil(detail.outputs / at_once))

        accumulate = code.dot_bf16 if plane.inputs[0].op == "pack_bf16" else code.multiply_add

        def sums(x: Value, group: list[int]) -> list[Value]:
            table = code.table(weights[group].T)
            initial = [code.splat(float(biases[output]), self._block) for output in group]
            with code.loop(0, len(rows), carried=initial) as each:
                row = code.get(row_table, each.counter, POINTER)
                if window.step[1] == 1 and not plane.grid.x.fixed:  # the next block's lines
                    for ahead in range(self._block, 2 * self._block, MARGIN):
                        code.prefetch(code.at(row, code.plus(x, ahead + MARGIN)), level=1)
                first = code.at(table, code.times(each.counter, len(window.columns) * len(group)))
                for place, column in enumerate(window.columns):
                    inputs = self._columns(row, x, column, window.step[1])
                    for slot, total in enumerate(each.carried):
                        weight = code.splat(code.get(first, place * len(group) + slot), self._block)
                        each.carried[slot] = accumulate(inputs, weight, total)
            return each.carried

        return lambda x: [total for group in groups for total in sums(x, group.tolist())]

    def _resample(self, plane: Plane) -> AtColumn:
        code, block, (source,) = self._code, self._block, plane.inputs
        store = self._stage.reads[source, plane.window.border]
        if plane.detail == "y":
            heights = code.height_of(source.grid.y), code.height_of(plane.grid.y)
            before, weight = (
                code.extract_element(vector, INT32(0))
                for vector in _positions(code, code.y, 1, *heights)
            )
            before = code.zext(before, INDEX)
            after = code.minimum(code.plus(before, 1), code.plus(heights[0], -1))
            rows = code.row(store, before), code.row(store, after)
            return lambda x: code.lerp(
                code.get_vector(rows[0], x, block),
                code.get_vector(rows[1], x, block),
                code.splat(weight, block),
            )

        row = code.row(store, code.y)
        widths = code.width_of(source.grid.x), code.width_of(plane.grid.x)

        def between_columns(x: Value) -> Value:
            before, weight = _positions(code, x, block, *widths)
            # Plain loads, of both neighbours at once: gather instructions are slower on most CPUs.
            pairs = code.splat(0, block, INDEX)
            for lane in map(INT32, range(block)):
                start = code.at(row, code.extract_element(before, lane))
                pairs = code.insert_element(pairs, code.load(start, typ=INDEX, align=4), lane)
            both = code.bitcast(pairs, ir.VectorType(FLOAT, 2 * block))
            left, right = (code.permute(both, range(side, 2 * block, 2)) for side in range(2))
            return code.lerp(left, right, weight)

        return between_columns

    def _row(self, source: Plane, window: Window, offset: int) -> Value:
        """The row of `source` that the window's row `offset` falls on."""
        code = self._code
        key = (source.grid.y, window.step[0], window.repeat, offset)
        if key not in self._row_numbers:
            # Rounding towards zero is wrong only above the top, where the result is clamped.
            wanted = code.plus(code.times(code.y, window.step[0]), offset)
            wanted = code.sdiv(wanted, index(window.repeat))
            inside = code.minimum(
                code.maximum(wanted, 0), code.plus(code.height_of(source.grid.y), -1)
            )
            self._row_numbers[key] = inside, code.icmp_signed("!=", inside, wanted)
        inside, outside = self._row_numbers[key]
        row = code.row(self._stage.reads[source, window.border], inside)
        return code.select(outside, code.zeros(), row) if window.border == "zero" else row

    def _columns(self, row: Value, x: Value, offset: int, step: int) -> Value:
        code, block = self._code, self._block
        if step == 1:
            return code.get_vector(row, code.plus(x, offset), block)
        # Neighbouring taps share the load.
        first = code.plus(code.times(x, step), offset - offset % step)
        run = code.get_vector(row, first, block * step)
        return code.permute(run, range(offset % step, block * step, step))


_TOP = index(0)


def _positions(code: Builder, first: Value, count: int, old: Value, new: Value) -> list[Value]:
    """For each point of a resized axis, the old point before it and its distance from that."""
    old, new = (code.splat(code.sitofp(size, FLOAT), count) for size in (old, new))
    centres = code.apply("add", code.counting(first, count), 0.5)
    places = code.multiply_add(centres, code.apply("div", old, new), -0.5)
    places = code.apply("min", code.apply("max", places, 0), code.apply("sub", old, 1))
    before = code.fptosi(places, ir.VectorType(INT32, count))
    return [before, code.apply("sub", places, code.sitofp(before, places.type))]


def _reducer(module: ir.Module, op: str, lanes: int) -> ir.Function:
    """Emit, once, the function that gives the mean, min or max of a run of floats."""
    if op in module.globals:
        return module.globals[op]
    function = ir.Function(module, ir.FunctionType(FLOAT, [POINTER, INDEX]), op)
    function.linkage = "private"
    code, (run, count) = Builder(function.append_basic_block()), function.args
    combine, neutral = {"mean": ("add", 0.0), "min": (op, math.inf), "max": (op, -math.inf)}[op]
    length, size = 2 * lanes, code.sitofp(count, FLOAT)
    nothing = code.splat(neutral, length)
    with code.loop(0, count, length, [nothing]) as each:
        valid = code.fcmp_ordered(
            "<", code.counting(each.counter, length), code.splat(size, length)
        )
        values = code.select(valid, code.get_vector(run, each.counter, length), nothing)
        each.carried = [code.apply(combine, each.carried[0], values)]
    (total,) = each.carried
    while (length := length // 2) >= 1:
        halves = (code.permute(total, range(start, start + length)) for start in (0, length))
        total = code.apply(combine, *halves)
    result = code.extract_element(total, INT32(0))
    code.ret(code.fdiv(result, size) if op == "mean" else result)
    return function
