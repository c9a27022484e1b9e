"""The machine code that takes values from the caller's rows, and puts values into them."""

from llvmlite import ir

from unmurk.compiler.planes import Grid
from unmurk.compiler.ports import Port
from unmurk.compiler.program import Argument, ArrayArg
from unmurk.compiler.rows import RowBuilder
from unmurk.compiler.vectors import BYTE, FLOAT, INT32, POINTER, Value, index

_ELEMENTS = {"uint8": (BYTE, 1), "uint16": (ir.IntType(16), 2), "float32": (FLOAT, 4)}
_CACHE_LINE = 64
# One shuffle moves this many bytes of each point into or out of a 32-bit lane.
_BYTES_IN_A_LANE = 3


class _Row:
    """A row of one of the caller's arrays. Its end goes through the stack, to stay in bounds.

    Blocks are converted one register's worth at a time, which LLVM shuffles best.
    """

    def __init__(self, code: RowBuilder, port: Port, block: int, lanes: int) -> None:
        self._code, self._port, self._block, self._lanes = code, port, block, min(block, lanes)
        self._element, self._element_bytes = _ELEMENTS[port.dtype]
        first = Argument.ARRAYS + len(ArrayArg._fields) * port.slot
        self._stride, height, self._width = (code.argument(first + field) for field in (1, 2, 3))
        y = code.plus(code.times(code.y, port.factor), port.row)
        self._is_inside = code.below(y, height)
        offset = code.mul(code.minimum(y, code.plus(height, -1)), self._stride)
        self._start = code.at(code.argument(first, POINTER), offset, BYTE)
        self._whole = code.and_(self._width, index(-block * port.factor))
        # The block that the row ends in, and one that stands for all those after it.
        self._spare = code.room(self._element, 2 * block * port.values)

    def _pieces(self, x: Value) -> list[Value]:
        """Emit the addresses of the block at `x`, and prefetch the block below it."""
        code, port = self._code, self._port
        pixel = code.times(x, port.factor)
        direct = self._pixel(self._start, pixel)
        below = code.at(direct, code.times(self._stride, port.factor), BYTE)
        for line in range(0, self._block * port.values * self._element_bytes, _CACHE_LINE):
            code.prefetch(code.at(below, line, BYTE))
        beyond = code.minimum(code.sub(pixel, self._whole), self._block * port.factor)
        is_whole = code.below(pixel, self._whole)
        start = code.select(is_whole, direct, self._pixel(self._spare, beyond))
        points = range(0, self._block, self._lanes)
        return [code.at(start, point * port.values, self._element) for point in points]

    def _pixel(self, row: Value, column: Value) -> Value:
        return self._code.at(row, self._code.times(column, self._port.channels), self._element)

    def _copy_end(self, count: Value, *, to_spare: bool) -> None:
        code = self._code
        with code.if_then(code.below(0, count)), code.loop(0, count) as each:
            column = code.minimum(code.add(self._whole, each.counter), code.plus(self._width, -1))
            ends = self._pixel(self._start, column), self._pixel(self._spare, each.counter)
            source, target = ends if to_spare else reversed(ends)
            for channel in range(self._port.channels):
                code.put(code.get(source, channel, self._element), target, channel)


class SourceRow(_Row):
    """A row to read. Rows and columns beyond the picture repeat its last."""

    def __init__(self, code: RowBuilder, port: Port, block: int, lanes: int, grid: Grid) -> None:
        super().__init__(code, port, block, lanes)
        rest = code.sub(code.times(code.width_of(grid.x), port.factor), self._whole)
        self._copy_end(code.minimum(rest, 2 * block * port.factor), to_spare=True)
        self._values: list[Value] = []

    def read(self, x: Value) -> list[Value]:
        """Emit each of a point's values, in 0..1. All are loaded at the first call."""
        if not self._values:
            length = self._lanes * self._port.values
            pieces = [
                self._unpack(self._code.get_vector(piece, 0, length, self._element))
                for piece in self._pieces(x)
            ]
            self._values = [self._code.join(parts) for parts in zip(*pieces, strict=True)]
        return self._values

    def _unpack(self, stored: Value) -> list[Value]:
        code, lanes, count = self._code, self._lanes, self._port.values
        floats, integers = ir.VectorType(FLOAT, lanes), ir.VectorType(INT32, lanes)
        unpacked = []
        for value in range(count):
            if self._element == BYTE:
                byte = value % _BYTES_IN_A_LANE
                starts = range(value - byte, count * lanes, count)
                order = [start + min(k, count - 1, 2) for start in starts for k in range(4)]
                packed = code.bitcast(code.permute(stored, order), integers)
                white = 255 << 8 * byte
                levels = code.and_(packed, code.splat(white, lanes, INT32))
            else:
                levels = code.permute(stored, range(value, count * lanes, count))
                if self._element == FLOAT:
                    unpacked.append(code.apply("min", code.apply("max", levels, 0), 1))
                    continue
                levels, white = code.zext(levels, integers), 65535
            # Not fused with what follows, so that every reader sees the same value.
            unpacked.append(code.fmul(code.sitofp(levels, floats), code.splat(1 / white, lanes)))
        return unpacked


class ResultRow(_Row):
    """A row to write. What lies beyond the picture is dropped."""

    def __init__(self, code: RowBuilder, port: Port, block: int, lanes: int) -> None:
        super().__init__(code, port, block, lanes)
        self._width, self._whole = (
            code.select(self._is_inside, columns, index(0))
            for columns in (self._width, self._whole)
        )

    def write(self, x: Value, values: list[Value]) -> None:
        code, lanes = self._code, self._lanes
        for number, piece in enumerate(self._pieces(x)):
            points = range(number * lanes, (number + 1) * lanes)
            code.put(self._pack([code.permute(value, points) for value in values]), piece)

    def finish(self) -> None:
        self._copy_end(self._code.sub(self._width, self._whole), to_spare=False)

    def _pack(self, values: list[Value]) -> Value:
        code, lanes, element = self._code, self._lanes, self._element
        if element == FLOAT:
            return code.interleave(values)
        integers, white = ir.VectorType(INT32, lanes), 2**element.width - 1
        levels = [code.fptosi(code.multiply_add(value, white, 0.5), integers) for value in values]
        if element != BYTE:
            return code.interleave([code.trunc(v, ir.VectorType(element, lanes)) for v in levels])
        packed: list[Value] = []
        places = [divmod(value, _BYTES_IN_A_LANE) for value in range(len(values))]
        for level, (_, byte) in zip(levels, places, strict=True):
            shifted = code.shl(level, code.splat(8 * byte, lanes, INT32))
            packed.append(code.or_(packed.pop(), shifted) if byte else level)
        first, *second = (code.bitcast(word, ir.VectorType(BYTE, 4 * lanes)) for word in packed)
        order = [4 * (word * lanes + at) + byte for at in range(lanes) for word, byte in places]
        return code.permute(first, order, *second)
