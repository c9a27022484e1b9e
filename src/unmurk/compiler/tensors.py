"""ONNX's operators on tensors whose channels are planes."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unmurk.compiler import layers
from unmurk.compiler.formulas import combine
from unmurk.compiler.planes import UNIFORM, Grid, Plane, Window, broadcast, common_grid, constant
from unmurk.compiler.program import Axis, Unsupported

Array = NDArray[Any]
Pair = Sequence[int]


class Tensor(NamedTuple):
    """A value that depends on the photo. `shape` is what it would be at the probe's size."""

    planes: list[Plane]
    shape: tuple[int, ...]
    pads: tuple[int, ...] = (0, 0, 0, 0)
    """The padding at the top, left, bottom and right, which the next window will apply."""
    border: str = "zero"


def require(condition: object) -> None:
    """Raise `Unsupported` unless the condition holds. The importer adds the operator's name."""
    if not condition:
        raise Unsupported


class Operators:
    """The ONNX operators: each capitalised method takes its operator's inputs and attributes.

    The probe's height and width each have a large prime factor, by which sizes that follow the
    photo's are told from fixed ones.
    """

    def __init__(self, primes: tuple[int, int], multiple: int) -> None:
        self._primes = primes
        self._probe = (primes[0] * multiple, primes[1] * multiple)

    def tensor(self, planes: Sequence[Plane], rank: int = 4) -> Tensor:
        grid = common_grid(planes)
        shape = (1, len(planes), *map(Axis.extent, grid, self._probe))
        require(rank == 4 or (rank > 1 and grid == UNIFORM))
        return Tensor(list(planes), shape[:rank])

    def channels(self, value: Tensor | Array, rank: int = 4) -> list[Plane]:
        """The planes of a plain tensor, or of a constant that broadcasts to that rank."""
        if isinstance(value, Tensor):
            require(value == self.tensor(value.planes, rank))
            return value.planes
        shape = (1,) * (rank - value.ndim) + value.shape
        require(shape[1] == value.size)
        return [constant(number) for number in value.flat]

    def pointwise(self, formula: Callable[..., Plane], *inputs: Any, **attributes: Any) -> Tensor:
        rank = max(len(value.shape) for value in inputs if value is not None)
        columns = [[None] if value is None else self.channels(value, rank) for value in inputs]
        count = max(map(len, columns))
        rows = zip(*(column * (count // len(column)) for column in columns), strict=True)
        return self.tensor([formula(*row, **attributes) for row in rows], rank)

    def AveragePool(self, x: Tensor, *, count_include_pad: int = 0, **geometry: Any) -> Tensor:
        window = self._window(x, **geometry)
        pooled = [layers.pool(plane, "mean", window) for plane in self._broadcast(x)]
        if not count_include_pad and any(geometry.get("pads", ())):
            inside = layers.pool(broadcast(constant(1), common_grid(x.planes)), "mean", window)
            pooled = [plane / inside for plane in pooled]
        return self.tensor(pooled)

    def BatchNormalization(
        self, x: Tensor, *statistics: Array, epsilon: float = 1e-5, **_: Any
    ) -> Tensor:
        scale, bias, mean, variance = statistics
        gain = scale / np.sqrt(variance + epsilon)
        terms = zip(self.channels(x), gain, bias - mean * gain, strict=True)
        return self.tensor([plane * factor + offset for plane, factor, offset in terms])

    def Cast(self, x: Tensor, *, to: int) -> Tensor:
        require(to == 1)  # float32
        return x

    def Concat(self, *parts: Tensor | Array, axis: int) -> Tensor:
        rank = len(parts[0].shape)
        require(axis % rank == 1)
        return self.tensor([plane for part in parts for plane in self.channels(part, rank)], rank)

    def Conv(
        self, x: Tensor, weights: Array, biases: Array | None = None, *, group: int = 1, **rest: Any
    ) -> Tensor:
        require(len(x.planes) == group * weights.shape[1])
        window = self._window(x, **{"kernel_shape": weights.shape[2:], **rest})
        biases = np.zeros(len(weights)) if biases is None else biases
        planes = x.planes if window == Window(border="zero") else self._broadcast(x)
        return self.tensor(layers.convolve(planes, weights, biases, window))

    def ConvTranspose(
        self, x: Tensor, weights: Array, biases: Array | None = None, **attributes: Any
    ) -> Tensor:
        kernel, factor = weights.shape[2], attributes["strides"][0]
        pad = attributes.get("pads", [0])[0]
        plain = {
            "auto_pad": b"NOTSET",
            "dilations": [1, 1],
            "group": 1,
            "kernel_shape": [kernel] * 2,
            "output_padding": [factor + 2 * pad - kernel] * 2,
            "pads": [pad] * 4,
            "strides": [factor] * 2,
        }
        require(plain | {"output_padding": [0, 0]} | attributes == plain and kernel >= factor > 1)
        require(weights.shape[3] == kernel)
        self.channels(x)
        biases = np.zeros(weights.shape[1]) if biases is None else biases
        return self.tensor(layers.deconvolve(self._broadcast(x), weights, biases, factor, pad))

    def DepthToSpace(self, x: Tensor, *, blocksize: int, mode: bytes = b"DCR") -> Tensor:
        planes, area = self.channels(x), blocksize**2
        count = len(planes) // area
        groups = (
            planes[index::count] if mode == b"DCR" else planes[index * area : (index + 1) * area]
            for index in range(count)
        )
        return self.tensor([layers.shuffle(group, blocksize) for group in groups])

    def Expand(self, x: Tensor, shape: Array) -> Tensor:
        batch, count, *size = np.broadcast_shapes(x.shape, tuple(shape))
        require(batch == 1)
        planes = self.channels(x) * (count // len(x.planes))
        grid = self._grid(size, common_grid(planes))
        return self.tensor([broadcast(plane, grid) for plane in planes])

    def Flatten(self, x: Tensor, *, axis: int = 1) -> Tensor:
        return self.Reshape(x, np.array([math.prod(x.shape[:axis]), -1]))

    def Gather(self, x: Tensor, indices: Array, *, axis: int = 0) -> Tensor:
        require(axis == 1 and indices.ndim <= 1)
        planes = self.channels(x)
        chosen = self.tensor([planes[index] for index in indices.flat])
        return chosen if indices.ndim else self.Squeeze(chosen, np.array([1]))

    def Gemm(self, x: Tensor, weights: Array, biases: Array, **attributes: Any) -> Tensor:
        require(attributes == {"alpha": 1, "beta": 1, "transB": 1})
        planes = layers.convolve(self.channels(x, 2), weights[..., None, None], biases, Window())
        return self.tensor(planes, 2)

    def GlobalAveragePool(self, x: Tensor) -> Tensor:
        return self._reduce("mean", x, [2, 3])

    def GlobalMaxPool(self, x: Tensor) -> Tensor:
        return self._reduce("max", x, [2, 3])

    def Identity(self, x: Tensor) -> Tensor:
        return x

    def MaxPool(self, x: Tensor, *, storage_order: int = 0, **geometry: Any) -> Tensor:
        # Its padding never wins, which is the same as repeating the edge.
        require(set(geometry.get("dilations", [1])) == {1})
        window = self._window(x, "edge", **geometry)
        return self.tensor([layers.pool(plane, "max", window) for plane in self._broadcast(x)])

    def Pad(
        self, x: Tensor, pads: Array, value: Array | None = None, *, mode: bytes = b"constant"
    ) -> Tensor:
        self.channels(x)
        if not pads.any():
            return x
        before, after = pads.reshape(2, 4).tolist()
        require(not any(before[:2] + after[:2]) and pads.min() >= 0)
        require(mode == b"edge" or (mode == b"constant" and not value))
        shape = tuple(map(sum, zip(x.shape, before, after, strict=True)))
        border = "edge" if mode == b"edge" else "zero"
        return Tensor(x.planes, shape, (*before[2:], *after[2:]), border)

    def ReduceMax(self, *inputs: Any, **attributes: Any) -> Tensor:
        return self._reduce("max", *inputs, **attributes)

    def ReduceMean(self, *inputs: Any, **attributes: Any) -> Tensor:
        return self._reduce("mean", *inputs, **attributes)

    def ReduceMin(self, *inputs: Any, **attributes: Any) -> Tensor:
        return self._reduce("min", *inputs, **attributes)

    def ReduceSum(self, *inputs: Any, **attributes: Any) -> Tensor:
        return self._reduce("add", *inputs, **attributes)

    def Reshape(self, x: Tensor, shape: Array, *, allowzero: int = 0) -> Tensor:
        """Change only the shape. An operator that needs planes refuses any but their own."""
        require(not any(x.pads))
        sizes = [int(size) or x.shape[axis] for axis, size in enumerate(shape)]
        rest = math.prod(x.shape) // abs(math.prod(sizes))
        return x._replace(shape=tuple(rest if size == -1 else size for size in sizes))

    def Resize(
        self,
        x: Tensor,
        _region: Array | None,
        scales: Array | None,
        sizes: Array | None = None,
        **attributes: Any,
    ) -> Tensor:
        mode = attributes.get("mode", b"nearest")
        centres = attributes.get("coordinate_transformation_mode", b"half_pixel")
        linear = mode == b"linear" and centres in (b"half_pixel", b"pytorch_half_pixel")
        nearest = (mode, centres, attributes.get("nearest_mode"))
        require(linear or nearest == (b"nearest", b"asymmetric", b"floor"))
        require(not attributes.get("antialias"))
        wanted = np.multiply(x.shape, np.asarray(scales)) if sizes is None else sizes
        require(tuple(wanted[:2]) == x.shape[:2] and not (wanted % 1).any())
        grid = self._grid(wanted[2:].astype(int).tolist(), common_grid(x.planes))
        return self.tensor([layers.resize(p, grid, linear=linear) for p in self.channels(x)])

    def Slice(
        self,
        x: Tensor,
        starts: Array,
        ends: Array,
        axes: Array | None = None,
        steps: Array | None = None,
    ) -> Tensor:
        rank = len(x.shape)
        planes = self.channels(x, rank)
        for index, axis in enumerate(range(len(starts)) if axes is None else axes % rank):
            part = slice(starts[index], ends[index], 1 if steps is None else steps[index])
            if axis == 1:
                planes = planes[part]
            else:
                require(range(x.shape[axis])[part] == range(x.shape[axis]))
        return self._like(x, planes)

    def SpaceToDepth(self, x: Tensor, *, blocksize: int) -> Tensor:
        subpixels = [layers.unshuffle(plane, blocksize) for plane in self.channels(x)]
        return self.tensor([plane for place in zip(*subpixels, strict=True) for plane in place])

    def Split(self, x: Tensor, split: Array, *, axis: int = 0) -> list[Tensor]:
        planes = self.channels(x, len(x.shape))
        require(axis % len(x.shape) == 1)
        ends = zip(split, np.cumsum(split), strict=True)
        return [self._like(x, planes[end - size : end]) for size, end in ends]

    def Squeeze(self, x: Tensor, axes: Array) -> Tensor:
        return self.Reshape(x, np.delete(x.shape, axes))

    def Transpose(self, x: Tensor, *, perm: list[int]) -> Tensor:
        """Transpose as PyTorch's pixel_unshuffle does, which is the only way supported."""
        _, count, height, width = self.tensor(x.planes).shape
        factor = x.shape[-1]
        require(x.shape == (1, count, height // factor, factor, width // factor, factor))
        require(perm == [0, 1, 3, 5, 2, 4])
        planes = [part for plane in self._broadcast(x) for part in layers.unshuffle(plane, factor)]
        return Tensor(planes, tuple(x.shape[axis] for axis in perm))

    def Unsqueeze(self, x: Tensor, axes: Array) -> Tensor:
        shape = list(x.shape)
        for axis in sorted(np.atleast_1d(axes) % (len(shape) + np.size(axes))):
            shape.insert(axis, 1)
        return self.Reshape(x, np.array(shape))

    def _like(self, x: Tensor, planes: Sequence[Plane]) -> Tensor:
        grid = common_grid(x.planes)
        return self.tensor([broadcast(plane, grid) for plane in planes], len(x.shape))

    def _broadcast(self, x: Tensor) -> list[Plane]:
        grid = common_grid(x.planes)
        return [broadcast(plane, grid) for plane in x.planes]

    def _grid(self, size: Pair, near: Grid) -> Grid:
        def axis(extent: int, prime: int, probe: int, fixed: int) -> Axis:
            base = (
                probe if extent % prime == 0 else fixed if fixed and not fixed % extent else extent
            )
            require(base % extent == 0)
            return Axis(base // extent, 0 if base == probe else base)

        return Grid(*map(axis, size, self._primes, self._probe, (near.y.fixed, near.x.fixed)))

    def _reduce(
        self, op: str, x: Tensor, axes: Any, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        planes = self.channels(x)
        chosen = {int(axis) % 4 for axis in np.ravel(axes)}
        require(chosen == {1} or (chosen - {1} == {2, 3} and op != "add"))
        if 1 in chosen:
            planes = [combine(op, planes)]
        result = self.tensor([layers.reduce(p, op) for p in planes] if 2 in chosen else planes)
        return result if keepdims else self.Squeeze(result, np.array(sorted(chosen)))

    def _window(
        self,
        x: Tensor,
        border: str = "zero",
        *,
        kernel_shape: Pair,
        pads: Sequence[int] = (0, 0, 0, 0),
        strides: Pair = (1, 1),
        dilations: Pair = (1, 1),
        auto_pad: bytes = b"NOTSET",
        ceil_mode: int = 0,
    ) -> Window:
        spans = [(size - 1) * gap + 1 for size, gap in zip(kernel_shape, dilations, strict=True)]
        if auto_pad == b"SAME_UPPER":
            totals = [max(0, span - stride) for span, stride in zip(spans, strides, strict=True)]
            pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
        require(auto_pad != b"SAME_LOWER" and not (any(pads) and any(x.pads)))
        if any(x.pads):
            pads, border = x.pads, x.border
        else:
            self.channels(x)
        offsets = []
        for axis, span in enumerate(spans):
            # The result must cover the same area as the input, at one point for each stride.
            spare = pads[axis] + pads[axis + 2] - span + strides[axis]
            require(0 <= spare < (1 if ceil_mode else strides[axis]))
            offsets.append(tuple(range(-pads[axis], span - pads[axis], dilations[axis])))
        return Window(offsets[0], offsets[1], border, (strides[0], strides[1]))
