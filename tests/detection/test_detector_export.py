import numpy as np
import onnx
import pytest
import torch

import unmurk
from unmurk.backends.sessions import open_session
from unmurk.detection.export import export_detector
from unmurk.image.pixels import to_planes


@pytest.fixture(scope="module")
def exported(random_yolo_file, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "detector.onnx"
    export_detector(random_yolo_file, path, 128)
    return path


def test_the_file_has_the_form_that_other_programs_expect(exported):
    model = onnx.load(exported)
    onnx.checker.check_model(model, full_check=True)
    assert [
        onnx.helper.printable_value_info(port) for port in (*model.graph.input, *model.graph.output)
    ] == ["%images[FLOAT, 1x3x128x128]", "%output0[FLOAT, 1x6x336]"]
    assert {node.domain for node in model.graph.node} == {""}
    assert not {node.op_type for node in model.graph.node} & {"Cast", "Range", "Shape"}
    assert exported.with_suffix(".txt").read_text("utf-8") == "person\ncafé table\n"


def test_it_computes_what_the_network_does(exported, random_yolo, photo):
    batch = to_planes(photo[None])
    output = open_session(exported, backend="onnxruntime")(batch)["output0"]
    with torch.no_grad():
        expected = random_yolo(torch.from_numpy(batch)).numpy()
    np.testing.assert_allclose(output[:, :4], expected[:, :4], atol=0.3)
    np.testing.assert_allclose(output[:, 4:], expected[:, 4:], atol=0.01)


def test_opencv_reads_it(exported, photo):
    import cv2

    network = cv2.dnn.readNetFromONNX(exported)
    network.setInput(cv2.dnn.blobFromImage(photo, 1 / 255))
    expected = open_session(exported, backend="onnxruntime")(to_planes(photo[None]))["output0"]
    np.testing.assert_allclose(network.forward(), expected, atol=0.01)


def test_we_read_it_back(exported, random_yolo_file, photo):
    options = {"size": 128, "arithmetic": "f32", "restore": "off", "conf": 0.4}
    again, first = (unmurk.Detector(m, **options)(photo) for m in (exported, random_yolo_file))
    assert len(first) and again.labels == first.labels
    np.testing.assert_allclose(again.xyxy, first.xyxy, atol=0.01)


def test_a_size_must_fit_the_strides(random_yolo_file, tmp_path):
    with pytest.raises(unmurk.UsageError, match="multiple of 32"):
        export_detector(random_yolo_file, tmp_path / "out.onnx", 300)
    assert not list(tmp_path.glob("out*"))
