from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest
from PIL import Image

import unmurk
from unmurk.backends import cpu_detector
from unmurk.detection.class_names import COCO_CLASSES
from unmurk.detection.decoding import decode
from unmurk.detection.letterbox import place
from unmurk.models.catalog import find_model


@pytest.mark.parametrize("backend", sorted({cpu_detector.default_backend(), "onnxruntime"}))
@pytest.mark.parametrize("size", [(1920, 1080), (333, 777), (4001, 3001), (40, 30), (2000, 60)])
def test_boxes_are_in_the_pixels_of_the_source(
    make_square_detector, patches, monkeypatch, backend, size
):
    monkeypatch.setattr(cpu_detector, "default_backend", lambda: backend)
    picture, boxes = patches(*size)
    found = unmurk.detect(picture, model=make_square_detector(names="['red', 'green']"))
    assert found.labels == ["red", "green"]
    np.testing.assert_allclose(found.confidence, [0.9, 0.6], atol=0.01)
    np.testing.assert_allclose(found.xyxy, boxes, atol=max(1, max(size) / 640))


def test_every_kind_of_picture_gives_the_same_boxes(square_detector, patches, tmp_path):
    picture, boxes = patches(640, 320)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(picture)).save(tmp_path / "sideways.png", exif=exif)
    kinds = [
        picture / 255,
        picture.astype(np.uint16) * 257,
        np.dstack([picture, picture[..., 0]]),
        picture[..., ::-1].copy()[..., ::-1],
        Image.fromarray(picture),
        Image.open(tmp_path / "sideways.png"),
        tmp_path / "sideways.png",
    ]
    with ThreadPoolExecutor(4) as threads:
        for found in threads.map(unmurk.Detector(square_detector), kinds):
            np.testing.assert_allclose(found.xyxy, boxes)


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ({"conf": 0.7}, ["red"]),
        ({"conf": 0.95}, []),
        ({"classes": " Green"}, ["green"]),
        ({"classes": ["green", "red"], "size": 100}, ["red", "green"]),
    ],
)
def test_options(square_detector, patches, options, labels):
    assert unmurk.detect(patches(320, 240)[0], model=square_detector, **options).labels == labels


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conf": 25}, "conf must lie in 0..1"),
        ({"iou": float("nan")}, "iou must lie in 0..1"),
        ({"size": 10**6}, "size must lie in 32..4096"),
        ({"restore": "yes"}, "restore must be one of auto, off"),
        ({"device": "tpu"}, "device must be one of"),
        ({"classes": "red,blue"}, "no class named 'blue'; there are red, green"),
        ({"model": "lowlight"}, "a lowlight model, not a detector"),
    ],
)
def test_wrong_calls(square_detector, options, message):
    with pytest.raises(unmurk.UsageError, match=message):
        unmurk.Detector(**{"model": square_detector} | options)


def test_restoring_first_shows_the_detector_what_was_too_dark(square_detector, patches):
    dark = patches(320, 240)[0] // 8
    assert unmurk.detect(dark, model=square_detector, restore="off").labels == []
    assert "red" in unmurk.detect(dark, model=square_detector, restore="lowlight").labels


@pytest.mark.parametrize(
    ("producer", "condition", "is_restored"),
    [
        ("pytorch", "hazy", True),
        ("pytorch", "dark", False),
        ("pytorch", "fine", False),
        ("unmurk", "hazy", False),
    ],
)
def test_auto_dehazes_only_for_detectors_that_others_trained(
    make_square_detector, photo, producer, condition, is_restored
):
    pictures = {"hazy": (0.25 * photo + 160).astype(np.uint8), "dark": photo // 10, "fine": photo}
    detector = unmurk.Detector(
        make_square_detector(producer=producer, names="['a', 'b']"), size=128
    )
    seen = detector.prepare(pictures[condition]).scaled
    assert (seen != pictures[condition]).any() == is_restored


def test_suppression_works_within_each_class():
    rows = [
        [50, 50, 40, 40, 0.9, 0.3],
        [52, 50, 40, 40, 0.8, 0.0],  # IoU 0.9 with the first
        [52, 50, 40, 40, 0.0, 0.7],
        [70, 50, 40, 40, 0.6, 0.0],  # IoU 1/3
        [-50, 50, 40, 40, 0.9, 0.0],  # outside
    ]
    output, placement = np.array(rows, np.float32).T, place(128, 128, 128)

    def confidences(**options):
        return decode(output, placement, "ab", **options).confidence.tolist()

    assert confidences() == pytest.approx([0.9, 0.7, 0.6])
    assert confidences(iou=0.3) == pytest.approx([0.9, 0.7])
    assert confidences(iou=0.95, every_class=True) == pytest.approx([0.9, 0.8, 0.7, 0.6, 0.3])


def test_a_foreign_file_keeps_its_own_size_and_takes_a_label_file(make_square_detector, patches):
    model = make_square_detector(width=320, height=160)
    with pytest.raises(unmurk.UnmurkError, match=r"names no classes; list them in squares\.txt"):
        unmurk.Detector(model)
    model.with_suffix(".txt").write_bytes("\ufeffrot\r\ngrün\r\n\r\n".encode())
    picture, boxes = patches(320, 320)
    found = unmurk.detect(picture, model=model)
    assert found.labels == ["rot", "grün"]
    np.testing.assert_allclose(found.xyxy, boxes)


def constant_model(path, output, kind="float", batch=1, **metadata):
    shape = ",".join(map(str, output.shape))
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 18]>
        graph ({kind}[{batch}, 3, 64, 64] images) => ({kind}[{shape}] output0) {{
            darkest = ReduceMin<keepdims = 0>(images)
            output0 = Add(darkest, result)
        }}"""
    )
    values = output.astype(np.float16 if kind == "float16" else np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(values, "result"))
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def one_car():
    output = np.zeros((1, 84, 100))
    output[0, :4, 7], output[0, 4 + COCO_CLASSES.index("car"), 7] = [20, 30, 20, 20], 0.5
    return output


def libreyolo(family="yolo9", **metadata):
    """An export as libreyolo 1.6.0 writes it: corners for boxes, and names as JSON."""
    output = np.zeros((1, 6, 100))
    output[0, :, 7] = [10, 20, 30, 40, 0, 0.5]
    names = '{"0": "bus", "1": "car"}'
    export = {"libreyolo_version": "1.6.0", "model_family": family, "names": names}
    return {"output": output, **export, **metadata}


@pytest.mark.parametrize(
    "export",
    [
        {"output": one_car()},
        {"output": one_car(), "kind": "float16"},
        {
            "output": np.array([[[10, 20, 30, 40, 0.5, 1], [0] * 6]]),
            "names": "{0: 'bus', 1: 'car'}",
            "args": "{'batch': 1, 'nms': True}",
        },
        libreyolo(),
        libreyolo("LIBREYOLO9"),
        libreyolo(nms="true", output=np.array([[[10, 20, 30, 40, 0.5, 1], [0] * 6]])),
    ],
    ids=["unnamed COCO", "half", "with NMS", "LibreYOLO", "LibreYOLO 0.1", "LibreYOLO with NMS"],
)
def test_other_tools_exports(tmp_path, export):
    model = constant_model(tmp_path / "yolo.onnx", **export)
    found = unmurk.detect(np.zeros((64, 64), np.uint8), model=model, restore="off")
    assert (found.labels, found.xyxy.tolist()) == (["car"], [[10, 20, 30, 40]])


@pytest.mark.parametrize(
    ("export", "message"),
    [
        ({"output": np.zeros((1, 300, 85))}, "not a YOLOv8, 9 or 11 detector"),
        ({"output": np.zeros((1, 1000))}, "not a YOLOv8, 9 or 11 detector"),
        ({"output": one_car(), "names": "['car']"}, "not a YOLOv8, 9 or 11 detector"),
        ({"output": one_car(), "task": "pose"}, "a pose model, not a detector"),
        ({"output": one_car(), "batch": 4}, "export it with batch=1"),
        ({"output": one_car(), "names": "print(1)"}, "unreadable class names"),
        (libreyolo("yolox"), "a yolox model; of LibreYOLO's, only YOLOv9"),
        (libreyolo(deepstream="true"), "export it as plain ONNX"),
    ],
)
def test_other_graphs_are_refused_by_name(tmp_path, export, message):
    model = constant_model(tmp_path / "yolo.onnx", **export)
    with pytest.raises(unmurk.UnmurkError, match=rf"yolo\.onnx: .*{message}"):
        unmurk.detect(np.zeros((64, 64), np.uint8), model=model, restore="off")


def test_a_replaced_model_file_is_loaded_again(make_square_detector):
    first, second = (make_square_detector(names=names) for names in ("['a','b']", "['cc','d']"))
    assert unmurk.Detector(first).class_names == ("a", "b")
    second.replace(find_model(first))
    assert unmurk.Detector(first).class_names == ("cc", "d")
