import os

import onnx.parser
import pytest

import unmurk.training  # noqa: F401  (stops OpenMP spinning, and must come before PyTorch)

# Each of two anchors puts a box on all the pixels of its colour; the other six stay empty.
_SQUARE_DETECTOR = """
<ir_version: 9, opset_import: ["" : 18]>
squares (float[1, 3, {height}, {width}] images) => (float[1, 6, 8] output0)
<float[2,3,1,1] colours = {{4,-4,-4, -4,4,-4}}, float[2] offsets = {{-1,-1}}, float zero = {{0}},
 float one = {{1}}, float half = {{0.5}}, float far = {{9999}}, int64 across = {{3}},
 int64 down = {{2}}, int64[2] area = {{2,3}}, int64[3] row = {{1,1,2}},
 float[1,2,2] classes = {{0.9,0, 0,0.6}}, int64[6] spare = {{0,0,0, 0,0,6}}>
{{
    excess = Conv(images, colours, offsets)
    is_colour = Greater(excess, zero)
    ones = Where(is_colour, one, one)
    x = CumSum(ones, across)
    y = CumSum(ones, down)
    x_or_0 = Where(is_colour, x, zero)
    y_or_0 = Where(is_colour, y, zero)
    x_or_far = Where(is_colour, x, far)
    y_or_far = Where(is_colour, y, far)
    right = ReduceMax(x_or_0, area)
    bottom = ReduceMax(y_or_0, area)
    first_x = ReduceMin(x_or_far, area)
    first_y = ReduceMin(y_or_far, area)
    ends = Concat<axis = 2>(right, bottom)
    firsts = Concat<axis = 2>(first_x, first_y)
    starts = Sub(firsts, one)
    sums = Add(starts, ends)
    centres = Mul(sums, half)
    sizes = Sub(ends, starts)
    by_anchor = Concat<axis = 2>(centres, sizes)
    flat = Squeeze(by_anchor)
    by_field = Transpose(flat)
    batch_axis = Constant<value = int64[1] {{0}}>()
    boxes = Unsqueeze(by_field, batch_axis)
    seen = Min(right, one)
    seen_row = Reshape(seen, row)
    scores = Mul(classes, seen_row)
    two = Concat<axis = 1>(boxes, scores)
    output0 = Pad(two, spare)
}}
"""


@pytest.fixture(scope="session")
def make_square_detector(tmp_path_factory):
    """Writes a YOLO-shaped ONNX file that finds one red patch (0.9) and one green patch (0.6)."""

    def make(width="w", height="h", producer="unmurk", **metadata):
        model = onnx.parser.parse_model(_SQUARE_DETECTOR.format(width=width, height=height))
        model.producer_name = producer
        onnx.helper.set_model_props(model, metadata)
        path = tmp_path_factory.mktemp("detector") / "squares.onnx"
        onnx.save(model, path)
        return path

    return make


@pytest.fixture(scope="session")
def square_detector(make_square_detector):
    return make_square_detector(names="{0: 'red', 1: 'green'}")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Code compiled for test models must not crowd the user's own out of the cache."""
    with pytest.MonkeyPatch.context() as patch:
        if "UNMURK_CACHE" not in os.environ:
            patch.setenv("UNMURK_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
