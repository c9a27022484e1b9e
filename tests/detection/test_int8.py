import numpy as np
import onnx.parser
import pytest
import torch
from PIL import Image

from unmurk import Detector
from unmurk.backends import cpu_detector, openvino, qdq, quantisation
from unmurk.backends.calibration import measure_parameters, measure_ranges
from unmurk.backends.sessions import default_backend
from unmurk.cli.main import run
from unmurk.evaluation import calibration
from unmurk.files import cache_folder
from unmurk.models.catalog import find_model
from unmurk.networks.folding import adopt_statistics
from unmurk.networks.resnet_yolo import ResnetYolo
from unmurk.networks.storage import save_network
from unmurk.sinks.coco import CocoResults

pytestmark = pytest.mark.skipif(default_backend() != "openvino", reason="int8 needs OpenVINO")

# Every way in which a rounded tensor can travel, with channels of very different ranges.
GRAPH = """<ir_version: 9, opset_import: ["" : 18]>
graph (float[1, 3, h, w] image) => (float[1, 8, ?, ?] out)
<int64[1] from = {8}, int64[1] to = {99}, int64[1] channels = {1}, float[4] twice = {1,1,2,2}>
{
    a0 = Conv<pads = [1,1,1,1]>(image, wa)  a1 = Sigmoid(a0)  a = Mul(a0, a1)
    left, right = Split<axis = 1, num_outputs = 2>(a)
    sliced = Slice(a, from, to, channels)
    b0 = Conv<pads = [1,1,1,1], group = 2>(sliced, wb)  b = Relu(b0)
    residual = Add(left, b)
    pooled = MaxPool<kernel_shape = [2,2], strides = [2,2]>(right)
    doubled = Resize<mode = "nearest">(pooled, "", twice)
    joined = Concat<axis = 1>(a, residual, doubled)
    averaged = AveragePool<kernel_shape = [2,2]>(joined)
    out = Conv(averaged, wc)
}"""


@pytest.fixture
def model(tmp_path, photo):
    rng, graph = np.random.default_rng(0), onnx.parser.parse_model(GRAPH)
    for name, shape in {"wa": (16, 3, 3, 3), "wb": (8, 4, 3, 3), "wc": (8, 32, 1, 1)}.items():
        weights = rng.normal(0, 0.3, shape) * rng.uniform(0.2, 3, (shape[0], 1, 1, 1))
        graph.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype("f4"), name))
    onnx.save(graph, path := tmp_path / "model.onnx")
    parameters = measure_parameters(path, [photo])
    assert set(parameters) == {"image", "a", "residual", "averaged"}
    onnx.helper.set_model_props(
        graph, {quantisation.METADATA_KEY: quantisation.parameters_to_text(parameters)}
    )
    onnx.save(graph, path)
    return path


@pytest.mark.parametrize("usual_size", [False, True])
@pytest.mark.parametrize("eight_bit_weights", [False, True])
def test_int8_is_close_to_float(model, photo, usual_size, eight_bit_weights, monkeypatch):
    if not eight_bit_weights:
        monkeypatch.setattr(quantisation, "weight_bits", lambda: 7)
    exact = cpu_detector.CpuDetector(model, "f32")(photo)
    rounded = cpu_detector.CpuDetector(model)(photo, usual_size=usual_size)
    assert 0.002 < (rounded - exact).std() / exact.std() < 0.04


@pytest.mark.parametrize("name", ["detect", "plain"])
def test_int8_on_onnx_runtime_is_close_to_float(name, photo, tmp_path, monkeypatch):
    source = find_model("detect") if name == "detect" else tmp_path / "plain.onnx"
    if name == "plain":
        torch.manual_seed(0)
        network = ResnetYolo(class_names=["a"], width=8)
        adopt_statistics(network, [torch.rand(2, 3, 64, 64)])
        save_network(network, source, training_data="")
    graph = onnx.load(source)
    ranges = qdq.ranges_to_text(measure_ranges(source, [photo]))
    onnx.helper.set_model_props(graph, {qdq.METADATA_KEY: ranges})
    onnx.save(graph, path := tmp_path / "calibrated.onnx")
    monkeypatch.setattr(cpu_detector, "default_backend", lambda: "onnxruntime")
    exact, rounded = (cpu_detector.CpuDetector(path, kind)(photo) for kind in ("f32", "fastest"))
    assert 0 < np.median(np.abs(rounded - exact)[:4]) < 1
    assert np.abs(rounded - exact)[4:].max() < 0.25


def test_compiled_graphs_are_cached_and_a_damaged_one_is_made_again(model, photo, monkeypatch):
    first = cpu_detector.CpuDetector(model)(photo)
    with monkeypatch.context() as patch:
        patch.delattr(openvino, "compile_graph")
        np.testing.assert_array_equal(cpu_detector.CpuDetector(model)(photo), first)
    (entry,) = (cache_folder() / "openvino").iterdir()
    entry.write_bytes(entry.read_bytes()[:-100] + bytes(100))
    np.testing.assert_array_equal(cpu_detector.CpuDetector(model)(photo), first)


def test_calibrate_writes_a_model_only_if_accuracy_holds(
    random_yolo_file, photo, tmp_path, monkeypatch, capsys
):
    Image.fromarray(photo[:32]).save(tmp_path / "a.png")
    detector = Detector(random_yolo_file, conf=0.3, arithmetic="f32", restore="off")
    labels = CocoResults(detector.class_names)
    labels.add(detector(photo[:32]), file_name="a.png", width=128, height=32)
    labels.write(tmp_path / "labels.json")
    out = tmp_path / "fast.onnx"
    command = ["calibrate", str(random_yolo_file), "--data", str(tmp_path), "-o", str(out)]

    monkeypatch.setattr(calibration, "MAX_MAP50_LOST", -1)
    assert (run(command), out.exists()) == (1, False)
    assert "int8 would cost" in capsys.readouterr().err

    monkeypatch.setattr(calibration, "MAX_MAP50_LOST", 1)
    assert run(command) == 0
    assert onnx.load(out).graph == onnx.load(random_yolo_file).graph
    *_, f32_map50, int8_map50 = capsys.readouterr().out.split()
    assert float(f32_map50) > 90 and float(int8_map50) > 50
