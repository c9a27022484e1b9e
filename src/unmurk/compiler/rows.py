"""What every stage's function shares: its arguments, and finding rows in memory."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from llvmlite import ir

from unmurk.compiler.program import Argument, Axis, Place, Slab
from unmurk.compiler.schedule import Store
from unmurk.compiler.vectors import FLOAT, INDEX, POINTER, Builder, Value, index

STAGE_SIGNATURE = ir.FunctionType(ir.VoidType(), [POINTER, POINTER, INDEX])


class Layout(NamedTuple):
    slabs: Sequence[Slab]
    homes: Mapping[Store, tuple[int, int]]
    """The slab of each store, and its plane in that slab."""


class RowBuilder(Builder):
    """Builds a function of a call's arguments, the thread's rings, and a row number `y`.

    Addresses are remembered, so ask for them before the loops that use them.
    """

    def __init__(self, function: ir.Function, layout: Layout) -> None:
        super().__init__(function.append_basic_block())
        self.call_args, self.rings, self.y = function.args[:3]
        self._layout = layout
        self._rows: dict[tuple[int, int], Value] = {}
        self._arguments: dict[tuple[int, str], Value] = {}

    def argument(self, slot: int, kind: ir.Type = INDEX) -> Value:
        if (slot, str(kind)) not in self._arguments:
            address = self.at(self.call_args, slot, INDEX)
            self._arguments[slot, str(kind)] = self.load(address, typ=kind)
        return self._arguments[slot, str(kind)]

    def height_of(self, axis: Axis) -> Value:
        return self._extent(axis, Argument.PADDED_HEIGHT)

    def width_of(self, axis: Axis) -> Value:
        return self._extent(axis, Argument.PADDED_WIDTH)

    def row(self, store: Store, y: Value) -> Value:
        """Emit the address of row `y`, which must be inside the plane."""
        number, plane = self._layout.homes[store]
        slab, place = self._layout.slabs[number], self._place(number)
        if (number, id(y)) not in self._rows:
            arena = self.rings if slab.ring_rows else self.argument(Argument.MATERIALISED, POINTER)
            slot = self.urem(y, index(slab.ring_rows)) if slab.ring_rows else y
            start = self.at(arena, self.add(place.offset, self.mul(slot, place.row_stride)))
            self._rows[number, id(y)] = start
        start = self._rows[number, id(y)]
        return self.at(start, self.times(place.plane_stride, plane)) if plane else start

    def zeros(self) -> Value:
        """Emit the address of a row of zeros, which starts the arena of materialised planes."""
        return self.argument(Argument.MATERIALISED, POINTER)

    def fill_borders(self, stores: Iterable[Store]) -> None:
        """Write what lies to the left and right of row `y`, for all the planes of each slab."""
        for store in stores:
            number, plane = self._layout.homes[store]
            slab = self._layout.slabs[number]
            if plane or not store.reach:
                continue
            first, last = self.row(store, self.y), self.plus(self.width_of(slab.x), -1)
            stride = self._place(number).plane_stride
            with self.loop(0, slab.planes) as each:
                row = self.at(first, self.mul(each.counter, stride))
                for end, outwards in ((row, -1), (self.at(row, last), 1)):
                    value = self.get(end) if store.border == "edge" else FLOAT(0)
                    for distance in range(1, store.reach + 1):
                        self.put(value, end, outwards * distance)

    def _place(self, number: int) -> Place:
        first = Argument.SLABS + len(Place._fields) * number
        return Place(*(self.argument(first + field) for field in range(len(Place._fields))))

    def _extent(self, axis: Axis, padded: Argument) -> Value:
        if axis.fixed:
            return index(axis.extent(0))
        return self.udiv(self.argument(padded), index(axis.step))
