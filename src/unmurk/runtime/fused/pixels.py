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
    y = code.least(code.y, code.plus(code.argument(Job.HEIGHT), -1))
    stride = code.argument(Job.SOURCE_STRIDE)
    source = code.at(code.argument(Job.SOURCE, POINTER), code.mul(y, stride), BYTE)
    rows = [(store.plane.detail, code.row(store, code.y)) for store in stage.stores]
    whole, spare = _whole_blocks(code, block)

    for element in _each_pixel_type(code):
        _copy_tail(code, code.at(source, code.times(whole, 3), element), spare, whole, element)
        with code.loop(0, width, block) as along:
            x = along.counter
            start = code.select(
                code.below(x, whole), code.at(source, code.times(x, 3), element), spare
            )
            colours = _unpack(code, code.get_vector(start, 0, 3 * block, element))
            for channel, row in rows:
                code.put(colours[channel], row, x)

    last = code.plus(width, -1)
    with code.loop(last, padded_width) as beyond:
        for _, row in rows:
            code.put(code.get(row, last), row, beyond.counter)
    code.fill_borders(stage.stores)


def encode(code: RowBuilder, stage: Stage, block: int) -> None:
    width, destination = code.argument(Job.WIDTH), code.argument(Job.DESTINATION, POINTER)
    rows = [code.row(stage.reads[plane, None], code.y) for plane in stage.planes[0].inputs]
    whole, spare = _whole_blocks(code, block)

    with code.if_then(code.below(code.y, code.argument(Job.HEIGHT))):
        for element in _each_pixel_type(code):
            line = code.at(destination, code.times(code.mul(code.y, width), 3), element)
            with code.loop(0, width, block) as along:
                x = along.counter
                start = code.select(
                    code.below(x, whole), code.at(line, code.times(x, 3), element), spare
                )
                code.put(
                    _pack(code, [code.get_vector(row, x, block) for row in rows], element), start
                )
            _copy_tail(code, spare, code.at(line, code.times(whole, 3), element), whole, element)


def _each_pixel_type(code: RowBuilder) -> Iterator[ir.Type]:
    chosen = code.argument(Job.PIXEL_TYPE)
    for number, name in enumerate(PIXEL_TYPES):
        with code.if_then(code.icmp_signed("==", chosen, index(number))):
            yield _ELEMENTS[name]


def _whole_blocks(code: RowBuilder, block: int) -> tuple[Value, Value]:
    """Where they end, and a place for the rest: memory past the caller's row is never touched."""
    return code.and_(code.argument(Job.WIDTH), index(-block)), code.room(FLOAT, 3 * block)


def _copy_tail(
    code: RowBuilder, source: Value, target: Value, whole: Value, element: Value
) -> None:
    count = code.times(code.sub(code.argument(Job.WIDTH), whole), 3)
    with code.if_then(code.below(0, count)), code.loop(0, count) as each:
        code.put(code.get(source, each.counter, element), target, each.counter)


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
