"""The first and last stage of a pass: the caller's interleaved pixels to planes, and back."""

from collections.abc import Iterator

from llvmlite import ir

from unmurk.runtime.fused.program import PIXEL_TYPES, Job
from unmurk.runtime.fused.rows import RowBuilder
from unmurk.runtime.fused.schedule import Stage
from unmurk.runtime.fused.vectors import BYTE, FLOAT, INT32, POINTER, Value, index

_ELEMENTS = {"uint8": BYTE, "uint16": ir.IntType(16), "float32": FLOAT}


def decode(code: RowBuilder, stage: Stage, block: int) -> None:
    """Rows and columns beyond the photo repeat its last."""
    width, padded_width = code.argument(Job.WIDTH), code.argument(Job.PADDED_WIDTH)
    source = _source_row(code)
    rows = [(store.plane.detail, code.row(store, code.y)) for store in stage.stores]

    for element in _each_pixel_type(code):
        pixels = _PixelRow(code, source, element, block)
        pixels.fetch_tail()
        with code.loop(0, width, block) as along:
            colours = pixels.read(along.counter)
            for channel, row in rows:
                code.put(colours[channel], row, along.counter)

    last = code.plus(width, -1)
    with code.loop(last, padded_width) as beyond:
        for _, row in rows:
            code.put(code.get(row, last), row, beyond.counter)
    code.fill_borders(stage.stores)


def encode(code: RowBuilder, stage: Stage, block: int) -> None:
    """Below full strength, the result is blended with the source."""
    width, destination = code.argument(Job.WIDTH), code.argument(Job.DESTINATION, POINTER)
    source, strength = _source_row(code), code.argument(Job.STRENGTH, FLOAT)
    rows = [code.row(stage.reads[plane, None], code.y) for plane in stage.planes[0].inputs]

    def write(target: _PixelRow, original: _PixelRow | None) -> None:
        with code.loop(0, width, block) as along:
            colours = [code.get_vector(row, along.counter, block) for row in rows]
            if original:
                pairs = zip(original.read(along.counter), colours, strict=True)
                colours = [code.lerp(*pair, code.splat(strength, block)) for pair in pairs]
            target.write(along.counter, colours)

    with code.if_then(code.below(code.y, code.argument(Job.HEIGHT))):
        for element in _each_pixel_type(code):
            start = code.at(destination, code.times(code.mul(code.y, width), 3), element)
            target = _PixelRow(code, start, element, block)
            with code.if_else(code.fcmp_ordered("==", strength, FLOAT(1))) as (in_full, in_part):
                with in_full:
                    write(target, None)
                with in_part:
                    original = _PixelRow(code, source, element, block)
                    original.fetch_tail()
                    write(target, original)
            target.flush_tail()


class _PixelRow:
    """A row of the caller's. Its last, partial block goes through the stack, to stay in bounds.

    Using a block prefetches the one below it.
    """

    def __init__(self, code: RowBuilder, start: Value, element: ir.Type, block: int) -> None:
        self._code, self._start, self._element, self._block = code, start, element, block
        self._whole = code.and_(code.argument(Job.WIDTH), index(-block))
        self._spare = code.room(element, 3 * block)

    def read(self, x: Value) -> list[Value]:
        code = self._code
        code.prefetch(code.at(self._pixel(x), code.argument(Job.SOURCE_STRIDE), BYTE))
        return _unpack(code, code.get_vector(self._block_at(x), 0, 3 * self._block, self._element))

    def write(self, x: Value, colours: list[Value]) -> None:
        code = self._code
        code.prefetch(self._pixel(code.add(x, code.argument(Job.WIDTH))))
        code.put(_pack(code, colours, self._element), self._block_at(x))

    def fetch_tail(self) -> None:
        self._copy_tail(self._pixel(self._whole), self._spare)

    def flush_tail(self) -> None:
        self._copy_tail(self._spare, self._pixel(self._whole))

    def _pixel(self, x: Value) -> Value:
        return self._code.at(self._start, self._code.times(x, 3), self._element)

    def _block_at(self, x: Value) -> Value:
        return self._code.select(self._code.below(x, self._whole), self._pixel(x), self._spare)

    def _copy_tail(self, source: Value, target: Value) -> None:
        code = self._code
        count = code.times(code.sub(code.argument(Job.WIDTH), self._whole), 3)
        with code.if_then(code.below(0, count)), code.loop(0, count) as each:
            code.put(code.get(source, each.counter, self._element), target, each.counter)


def _source_row(code: RowBuilder) -> Value:
    y = code.least(code.y, code.plus(code.argument(Job.HEIGHT), -1))
    offset = code.mul(y, code.argument(Job.SOURCE_STRIDE))
    return code.at(code.argument(Job.SOURCE, POINTER), offset, BYTE)


def _each_pixel_type(code: RowBuilder) -> Iterator[ir.Type]:
    chosen = code.argument(Job.PIXEL_TYPE)
    for number, name in enumerate(PIXEL_TYPES):
        with code.if_then(code.icmp_signed("==", chosen, index(number))):
            yield _ELEMENTS[name]


def _unpack(code: RowBuilder, pixels: Value) -> list[Value]:
    element, block = pixels.type.element, pixels.type.count // 3
    floats, integers = ir.VectorType(FLOAT, block), ir.VectorType(INT32, block)
    colours = []
    for channel in range(3):
        if element == FLOAT:
            values = code.permute(pixels, range(channel, 3 * block, 3))
            colours.append(code.apply("min", code.apply("max", values, 0), 1))
            continue
        # One shuffle puts each pixel's bytes in a 32-bit lane, for all three channels.
        if element == BYTE:
            lanes = [3 * pixel + min(byte, 2) for pixel in range(block) for byte in range(4)]
            packed = code.bitcast(code.permute(pixels, lanes), integers)
            values = code.and_(packed, code.splat(255 << 8 * channel, block, INT32))
            white = 255 << 8 * channel
        else:
            values = code.zext(code.permute(pixels, range(channel, 3 * block, 3)), integers)
            white = 65535
        # Not fused with what follows, so that every reader sees the same value.
        colours.append(code.fmul(code.sitofp(values, floats), code.splat(1 / white, block)))
    return colours


def _pack(code: RowBuilder, colours: list[Value], element: ir.Type) -> Value:
    if element == FLOAT:
        return code.interleave(colours)
    block = colours[0].type.count
    integers = ir.VectorType(INT32, block)
    white = 2**element.width - 1
    levels = [code.fptosi(code.multiply_add(colour, white, 0.5), integers) for colour in colours]
    if element != BYTE:
        return code.interleave([code.trunc(v, ir.VectorType(element, block)) for v in levels])
    packed = levels[0]
    for channel in (1, 2):
        packed = code.or_(packed, code.shl(levels[channel], code.splat(8 * channel, block, INT32)))
    lanes = [4 * pixel + channel for pixel in range(block) for channel in range(3)]
    return code.permute(code.bitcast(packed, ir.VectorType(BYTE, 4 * block)), lanes)
