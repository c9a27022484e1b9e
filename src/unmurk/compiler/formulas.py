"""ONNX's pointwise operators, written in the few that have machine code."""

import functools
import math
from collections.abc import Callable, Iterable

from unmurk.compiler.planes import Plane, constant, pointwise

_LOG2_E = 1 / math.log(2)


def combine(op: str, planes: Iterable[Plane]) -> Plane:
    """Combine planes point by point, by add, mul, min, max or mean."""
    terms = list(planes)
    if op == "mean":
        return combine("add", terms) * (1 / len(terms))
    return functools.reduce(functools.partial(pointwise, op), terms)


def lerp(start: Plane, end: Plane, weight: Plane | float) -> Plane:
    return start + (end - start) * weight


def clip(x: Plane, low: Plane | float | None = None, high: Plane | float | None = None) -> Plane:
    """Limit a plane's values to a range. NaN becomes `low`."""
    x = x if low is None else pointwise("max", x, low)
    return x if high is None else pointwise("min", x, high)


def choose(x: Plane, limit: float, *, below: Plane, otherwise: Plane) -> Plane:
    return pointwise("where", pointwise("less", x, limit), below, otherwise)


def absolute(x: Plane) -> Plane:
    return pointwise("abs", x)


def exp(x: Plane, factor: float = 1) -> Plane:
    return pointwise("exp2", x * (_LOG2_E * factor))


def _log(x: Plane) -> Plane:
    return pointwise("log2", x) * (1 / _LOG2_E)


def _reciprocal(x: Plane) -> Plane:
    return pointwise("div", 1, x)


def _sigmoid(x: Plane, factor: float = 1) -> Plane:
    return _reciprocal(exp(x, -factor) + 1)


def _leaky(x: Plane, alpha: Plane | float = 0.01) -> Plane:
    slope = alpha if isinstance(alpha, Plane) else constant(alpha)
    if slope.op == "constant":
        return pointwise("max" if slope.detail <= 1 else "min", x, x * slope)
    return clip(x, low=0) + clip(x, high=0) * slope


def power(x: Plane, exponent: Plane | float) -> Plane:
    exponent = exponent if isinstance(exponent, Plane) else constant(exponent)
    if exponent.op == "constant":
        value = exponent.detail
        if value < 0:
            return _reciprocal(power(x, -value))
        if value == 0.5:
            return pointwise("sqrt", x)
        if value.is_integer() and value <= 64:
            return combine("mul", [x] * int(value) or [constant(1)])
    return pointwise("exp2", pointwise("log2", x) * exponent)


def _hard_sigmoid(x: Plane, alpha: float = 0.2, beta: float = 0.5) -> Plane:
    return clip(x * alpha + beta, 0, 1)


def _erf(x: Plane) -> Plane:
    """The error function, by formula 7.1.26 of Abramowitz and Stegun."""
    t = _reciprocal(absolute(x) * 0.3275911 + 1)
    series = t * 1.061405429
    for term in (-1.453152027, 1.421413741, -0.284496736, 0.254829592):
        series = (series + term) * t
    size = constant(1) - series * exp(x * x, -1)
    return choose(x, 0, below=size * -1, otherwise=size)


def _not(x: Plane) -> Plane:
    return constant(1) - x


# Each takes the operator's inputs in order, and its attributes by name. True is 1 and false is 0.
FORMULAS: dict[str, Callable[..., Plane]] = {
    "Abs": absolute,
    "Add": lambda a, b: a + b,
    "And": lambda a, b: a * b,
    "Clip": lambda x, low=None, high=None, **ends: clip(
        x, ends.get("min", low), ends.get("max", high)
    ),
    "Div": lambda a, b: a / b,
    "Elu": lambda x, alpha=1.0: clip(x, low=0) + (exp(clip(x, high=0)) - 1) * alpha,
    "Erf": _erf,
    "Exp": exp,
    "Greater": lambda a, b: pointwise("less", b, a),
    "GreaterOrEqual": lambda a, b: _not(pointwise("less", a, b)),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: x * _hard_sigmoid(x, 1 / 6),
    "LeakyRelu": _leaky,
    "Less": functools.partial(pointwise, "less"),
    "LessOrEqual": lambda a, b: _not(pointwise("less", b, a)),
    "Log": _log,
    "Max": lambda *planes: combine("max", planes),
    "Min": lambda *planes: combine("min", planes),
    "Mul": lambda a, b: a * b,
    "Neg": lambda x: x * -1,
    "Not": _not,
    "Or": functools.partial(pointwise, "max"),
    "Pow": power,
    "PRelu": _leaky,
    "Reciprocal": _reciprocal,
    "Relu": lambda x: clip(x, low=0),
    "Sigmoid": _sigmoid,
    "Softplus": lambda x: clip(x, low=0) + _log(exp(absolute(x), -1) + 1),
    "Sqrt": functools.partial(pointwise, "sqrt"),
    "Sub": lambda a, b: a - b,
    "Tanh": lambda x: _sigmoid(x, 2) * 2 - 1,
    "Where": functools.partial(pointwise, "where"),
}
