"""LLVM instructions for loops, addresses and arithmetic on vectors of any length."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from llvmlite import ir

Value: TypeAlias = Any
FLOAT, INDEX, INT32, BYTE = ir.FloatType(), ir.IntType(64), ir.IntType(32), ir.IntType(8)
POINTER = ir.PointerType()

_MAY_FUSE = ("contract",)
_MANTISSA_BITS = 23
_ROOT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))


def _polynomial(function: Callable[[Any], Any], low: float, high: float, degree: int) -> Any:
    """Fit a polynomial to a function, and return its coefficients, highest power first."""
    fit = np.polynomial.Chebyshev.interpolate(function, degree, domain=[low, high])
    return fit.convert(kind=np.polynomial.Polynomial).coef[::-1]


# Both leave out the constant term, so that exp2(0) and log2(1) are exact.
_EXP2 = _polynomial(lambda x: np.expm1(x * np.log(2)) / x, -0.5, 0.501, 4)
_LOG2 = _polynomial(lambda x: np.log1p(x) / np.log(2) / x, 0.5**0.5 - 1, 2**0.5 - 1, 7)


def index(value: Value) -> Value:
    return INDEX(int(value)) if isinstance(value, int) else value


def _literal(kind: ir.Type, text: str) -> Value:
    """Make a constant from text, since llvmlite would spell a vector out lane by lane."""
    value = ir.FormattedConstant(INT32, text)
    value.type = kind
    return value


class _Shuffle(ir.ShuffleVector):  # type: ignore[misc]
    """A shuffle without llvmlite's lane-by-lane checks, which take longer than compiling does."""

    __init__ = ir.Instruction.__init__


class _Bfloat16(ir.HalfType):  # type: ignore[misc]
    def __new__(cls) -> Self:
        return object.__new__(cls)

    def __str__(self) -> str:
        return "bfloat"


@dataclass
class Loop:
    counter: Value
    carried: list[Value]
    """The loop's variables. The body sets their next values, which are the results at its end."""


class Builder(ir.IRBuilder):  # type: ignore[misc]
    """A builder for vectors of several registers. LLVM splits them, which unrolls the loop."""

    @contextmanager
    def loop(
        self, start: Value, stop: Value, step: int = 1, carried: Sequence[Value] = ()
    ) -> Iterator[Loop]:
        """Count from `start` to below `stop`. The body runs at least once."""
        before, body = self.block, self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        initial = [index(start), *carried]
        phis = [self.phi(value.type) for value in initial]
        state = Loop(phis[0], phis[1:])
        yield state
        following = self.add(phis[0], index(step))
        for phi, first, then in zip(phis, initial, [following, *state.carried], strict=True):
            phi.add_incoming(first, before)
            phi.add_incoming(then, self.block)
        after = self.append_basic_block()
        self.cbranch(self.below(following, stop), body, after)
        self.position_at_end(after)

    def below(self, a: Value, b: Value) -> Value:
        return self.icmp_signed("<", index(a), index(b))

    def minimum(self, a: Value, b: Value) -> Value:
        return self.select(self.below(a, b), index(a), index(b))

    def maximum(self, a: Value, b: Value) -> Value:
        return self.select(self.below(a, b), index(b), index(a))

    def plus(self, a: Value, b: Value) -> Value:
        return a if isinstance(b, int) and b == 0 else self.add(a, index(b))

    def times(self, a: Value, b: Value) -> Value:
        return a if isinstance(b, int) and b == 1 else self.mul(a, index(b))

    def at(self, pointer: Value, offset: Value, element: Any = FLOAT) -> Value:
        if isinstance(offset, int) and offset == 0:
            return pointer
        return self.gep(pointer, [index(offset)], source_etype=element)

    def get(self, pointer: Value, offset: Value = 0, element: Any = FLOAT) -> Value:
        return self.load(self.at(pointer, offset, element), typ=element)

    def get_vector(self, pointer: Value, offset: Value, length: int, element: Any = FLOAT) -> Value:
        vector = ir.VectorType(element, length)
        return self.load(self.at(pointer, offset, element), typ=vector, align=1)

    def put(self, value: Value, pointer: Value, offset: Value = 0) -> None:
        element = getattr(value.type, "element", value.type)
        self.store(value, self.at(pointer, offset, element), align=1)

    def prefetch(self, pointer: Value, *, level: int = 2) -> None:
        """Start fetching a line of data into that level of the cache. Any address is safe."""
        self.intrinsic("prefetch", ir.VoidType(), pointer, INT32(0), INT32(4 - level), INT32(1))

    def room(self, element: Any, count: int) -> Value:
        """Allocate space on the stack."""
        with self.goto_block(self.function.entry_basic_block):
            self.position_at_start(self.function.entry_basic_block)
            space = self.alloca(element, count)
        space.type = POINTER
        return space

    def table(self, numbers: Any) -> Value:
        """Store constant floats with the code, and return their address."""
        content = bytearray(np.asarray(numbers, np.float32).tobytes())
        kind = ir.ArrayType(BYTE, len(content))
        table = ir.GlobalVariable(self.module, kind, self.module.get_unique_name("table"))
        table.initializer, table.global_constant = kind(content), True
        table.linkage, table.align, table.type = "private", 64, POINTER
        return table

    def intrinsic(self, name: str, result: Any, *arguments: Value) -> Value:
        """Call `llvm.<name>`; LLVM itself corrects the suffix that names the types."""
        suffix = f"v{getattr(arguments[-1].type, 'count', 0)}"
        return self._call_llvm(f"{name}.{suffix}", result, *arguments)

    def _call_llvm(self, name: str, result: Any, *arguments: Value) -> Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        full_name = f"llvm.{name}"
        function = self.module.globals.get(full_name) or ir.Function(
            self.module, signature, full_name
        )
        return self.call(function, arguments)

    def splat(self, value: Value, length: int, element: Any = FLOAT) -> Value:
        if isinstance(value, int | float):
            return _literal(ir.VectorType(element, length), f"splat ({element(value)})")
        single = self.bitcast(value, ir.VectorType(value.type, 1))
        return self.permute(single, [0] * length)

    def counting(self, start: Value, length: int) -> Value:
        """Emit the vector of floats `start`, `start` + 1, and so on."""
        steps = ir.VectorType(FLOAT, length)([float(lane) for lane in range(length)])
        return self.fadd(self.splat(self.sitofp(start, FLOAT), length), steps)

    def permute(self, vector: Value, lanes: Sequence[int], second: Value = None) -> Value:
        listed = f"<{', '.join(f'i32 {lane}' for lane in lanes)}>"
        mask = _literal(
            ir.VectorType(INT32, len(lanes)), listed if any(lanes) else "zeroinitializer"
        )
        operands = [vector, second or _literal(vector.type, "poison"), mask]
        kind = ir.VectorType(vector.type.element, len(lanes))
        shuffled = _Shuffle(self.block, kind, "shufflevector", operands)
        self._insert(shuffled)
        return shuffled

    def join(self, parts: Sequence[Value]) -> Value:
        """Concatenate vectors, repeating the last until their number is a power of two."""
        joined = list(parts)
        while len(joined) > 1:
            joined += joined[-1:] * (len(joined) % 2)
            both = range(2 * joined[0].type.count)
            joined = [
                self.permute(a, both, b) for a, b in zip(joined[::2], joined[1::2], strict=True)
            ]
        return joined[0]

    def interleave(self, parts: Sequence[Value]) -> Value:
        length = parts[0].type.count
        order = [part * length + lane for lane in range(length) for part in range(len(parts))]
        return self.permute(self.join(parts), order)

    def apply(self, op: str, *operands: Value | float) -> Value:
        """Emit one of the planes' pointwise operations. Numbers may stand for vectors."""
        kind = next(operand.type for operand in operands if not isinstance(operand, int | float))
        a, *rest = (
            self.splat(float(value), kind.count) if isinstance(value, int | float) else value
            for value in operands
        )
        zero = self.splat(0.0, kind.count)
        match op:
            case "add" | "sub" | "mul" | "div":
                return getattr(self, f"f{op}")(a, *rest, flags=_MAY_FUSE)
            case "min" | "max":
                return self.select(self.fcmp_ordered("<>"[op == "max"], a, *rest), a, *rest)
            case "less":
                return self.select(
                    self.fcmp_ordered("<", a, *rest), self.splat(1.0, kind.count), zero
                )
            case "where":
                return self.select(self.fcmp_ordered("!=", a, zero), *rest)
            case "abs" | "sqrt":
                return self.intrinsic("fabs" if op == "abs" else op, kind, a)
            case "exp2":
                return self._exp2(a)
        assert op == "log2"
        return self._log2(a)

    def pack_bf16(self, first: Value, second: Value) -> Value:
        """Round two vectors to bfloat16, and pack them into the two halves of each float."""
        length = first.type.count
        integers, half_a_step = ir.VectorType(INT32, length), self.splat(2**15, length, INT32)
        low, high = (self.add(self.bitcast(v, integers), half_a_step) for v in (first, second))
        low = self.lshr(low, self.splat(16, length, INT32))
        high = self.and_(high, self.splat(-(2**16), length, INT32))
        return self.bitcast(self.or_(low, high), first.type)

    def dot_bf16(self, a: Value, b: Value, total: Value) -> Value:
        """Add the dot products of packed bfloat16 values to `total`. This needs AVX-512 BF16."""
        floats, halves = ir.VectorType(FLOAT, 16), ir.VectorType(_Bfloat16(), 32)
        sums = []
        for start in range(0, total.type.count, 16):
            before, *pairs = (self.permute(v, range(start, start + 16)) for v in (total, a, b))
            factors = (self.bitcast(pair, halves) for pair in pairs)
            sums.append(self._call_llvm("x86.avx512bf16.dpbf16ps.512", floats, before, *factors))
        return self.join(sums)

    def multiply_add(self, a: Value | float, b: Value | float, c: Value | float) -> Value:
        return self.apply("add", self.apply("mul", a, b), c)

    def lerp(self, start: Value, end: Value, weight: Value) -> Value:
        return self.multiply_add(self.apply("sub", end, start), weight, start)

    def _series(self, x: Value, coefficients: Any, constant: Value | float) -> Value:
        total = coefficients[0]
        for coefficient in [*coefficients[1:], constant]:
            total = self.multiply_add(total, x, coefficient)
        return total

    def _exp2(self, x: Value) -> Value:
        length = x.type.count
        x = self.apply("min", self.apply("max", x, -100), 126)
        # Adding 1.5 × 2²³ rounds, and leaves the whole number in the lowest bits.
        rounder = 1.5 * 2**_MANTISSA_BITS
        shifted = self.apply("add", x, rounder)
        fraction = self.apply("sub", x, self.apply("sub", shifted, rounder))
        integers = ir.VectorType(INT32, length)
        power = self.shl(self.bitcast(shifted, integers), self.splat(_MANTISSA_BITS, length, INT32))
        mantissa = self.bitcast(self._series(fraction, _EXP2, 1), integers)
        return self.bitcast(self.add(mantissa, power), x.type)

    def _log2(self, x: Value) -> Value:
        length = x.type.count
        bits, shift = (
            self.bitcast(x, ir.VectorType(INT32, length)),
            self.splat(_MANTISSA_BITS, length, INT32),
        )
        power = self.ashr(self.sub(bits, self.splat(_ROOT_HALF_BITS, length, INT32)), shift)
        mantissa = self.bitcast(self.sub(bits, self.shl(power, shift)), x.type)
        result = self._series(self.apply("sub", mantissa, 1), _LOG2, self.sitofp(power, x.type))
        return self.select(
            self.fcmp_ordered(">", x, self.splat(0.0, length)), result, self.splat(-1e30, length)
        )
