import os

import numpy as np
import pytest
import skimage.data
import torch

import unmurk
from unmurk.networks.libreyolo import load_checkpoint, their_name
from unmurk.networks.storage import load_network
from unmurk.runtime.catalog import find_model
from unmurk.runtime.quiet import import_hub


@pytest.fixture
def checkpoint(random_yolo, tmp_path):
    weights = {their_name(name): tensor for name, tensor in random_yolo.state_dict().items()}
    torch.save({"model": weights, "names": {0: "person", 1: "table"}}, tmp_path / "libre.pt")
    return tmp_path / "libre.pt"


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("backbone.stem.2.second.norm.bias", "backbone.elan1.cv3.bn.bias"),
        ("backbone.fine.0.reduce.conv.weight", "backbone.down2.cv.conv.weight"),
        ("top_down.coarse.merge.conv.weight", "backbone.spp.cv5.conv.weight"),
        ("top_down.fine.first.bypass.conv.weight", "neck.elan_up2.cv2.0.cv2.conv.weight"),
        ("bottom_up.middle.second.leave.conv.weight", "neck.elan_down1.cv3.1.conv.weight"),
        (
            "backbone.coarse.1.second.bottlenecks.2.first.shortcut_norm.bias",
            "backbone.elan4.cv3.0.m.2.cv1.conv2.bn.bias",
        ),
        ("head.classes.1.2.bias", "head.cv3.1.2.bias"),
    ],
)
def test_names_are_those_of_the_libreyolo_package(ours, theirs):
    assert their_name(ours) == theirs


def test_detect_coco_is_downloaded_and_converted_once(checkpoint, random_yolo, monkeypatch):
    downloads = []
    monkeypatch.setattr(
        import_hub(), "hf_hub_download", lambda *asked: downloads.append(asked) or checkpoint
    )
    assert unmurk.Detector("detect-coco").class_names == ("person", "table")
    image = torch.rand(1, 3, 64, 96)
    with torch.no_grad():
        expected = random_yolo(image)
        torch.testing.assert_close(load_checkpoint(checkpoint)(image), expected)
        # The model file holds its kernels in half precision.
        converted = load_network(find_model("detect-coco"))(image)
        torch.testing.assert_close(converted, expected, rtol=0.01, atol=0.02)
    assert downloads == [("LibreYOLO/LibreYOLO9s", "LibreYOLO9s.pt")]


def test_a_failed_download_says_what_to_do(monkeypatch):
    def offline(*_):
        raise OSError("no route")

    monkeypatch.setattr(import_hub(), "hf_hub_download", offline)
    with pytest.raises(unmurk.UnmurkError, match="fetch that file and give it as the model"):
        unmurk.Detector("detect-coco")


def test_pickled_code_is_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": MakesFolder()}, tmp_path / "best.pt")
    with pytest.raises(
        unmurk.UnmurkError, match=r"best\.pt: holds pickled code.*export it to ONNX"
    ):
        unmurk.Detector(tmp_path / "best.pt")
    assert not (tmp_path / "ran").exists()


def test_other_checkpoints_are_refused_by_name(tmp_path, checkpoint):
    torch.save({"weight": torch.zeros(1)}, tmp_path / "other.pt")
    (tmp_path / "cut.pt").write_bytes(checkpoint.read_bytes()[:5000])
    with pytest.raises(unmurk.UnmurkError, match=r"other\.pt: not a LibreYOLO checkpoint"):
        unmurk.Detector(tmp_path / "other.pt")
    with pytest.raises(unmurk.UnmurkError, match=r"cut\.pt: .*damaged"):
        unmurk.Detector(tmp_path / "cut.pt")


def test_detr_finds_the_cat():
    cat = np.pad(skimage.data.chelsea(), [(0, 0), (450, 0), (0, 0)], constant_values=255)
    found = unmurk.detect(cat, 0.8, model="hf:facebook/detr-resnet-50", size=480)
    assert found.labels == ["cat"]
    np.testing.assert_allclose(found.xyxy[0], [450, 0, 901, 300], atol=40)
