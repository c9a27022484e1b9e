import os
import zlib

import numpy as np
import pytest
import skimage.data
import torch

import unmurk
from unmurk.models.catalog import find_model
from unmurk.models.metadata import read_info
from unmurk.networks.libreyolo import load_checkpoint
from unmurk.networks.storage import load_network
from unmurk.telemetry import import_hub

# Three of the anchors that libreyolo 1.6.0's LibreYOLO9Model gives for `IMAGE`, with `weights()`
# loaded into it: left, top, right, bottom and two probabilities. One is from each level.
ANCHORS = [30, 105, 124]
THEIR_OUTPUT = [
    [3.1785, -34.3854, 145.4453, 89.7433, 0.0314, 0.1484],
    [-36.7705, -82.6649, 174.3931, 160.278, 0.3969, 0.7565],
    [-198.423, -241.3435, 262.9739, 252.6307, 0.6755, 0.7515],
]
IMAGE = torch.from_numpy(
    skimage.data.astronaut()[:256:4, :384:4].transpose(2, 0, 1)[None] / 255
).float()


def their_shapes():
    """The tensors in a LibreYOLO checkpoint of YOLOv9t with two classes."""
    shapes = {}

    def conv(name, inputs, outputs, kernel=1):
        shapes[f"{name}.conv.weight"] = (outputs, inputs, kernel, kernel)
        for part in ("weight", "bias", "running_mean", "running_var"):
            shapes[f"{name}.bn.{part}"] = (outputs,)

    def elan(name, inputs, width):
        half, quarter = width // 2, width // 4
        conv(f"{name}.cv1", inputs, width)
        conv(f"{name}.cv4", 2 * width, width)
        for branch in (f"{name}.cv2", f"{name}.cv3"):
            conv(f"{branch}.0.cv1", half, quarter)
            conv(f"{branch}.0.cv2", half, quarter)
            conv(f"{branch}.0.cv3", half, half)
            conv(f"{branch}.1", half, half, 3)
            for index in range(3):
                for part, kernel in (("cv1.conv1", 3), ("cv1.conv2", 1), ("cv2", 3)):
                    conv(f"{branch}.0.m.{index}.{part}", quarter, quarter, kernel)

    conv("backbone.conv0", 3, 16, 3)
    conv("backbone.conv1", 16, 32, 3)
    for index, shape in enumerate([(32, 32), (16, 16, 3), (16, 16, 3), (64, 32)], 1):
        conv(f"backbone.elan1.cv{index}", *shape)
    for level, width in enumerate((64, 96, 128)):
        conv(f"backbone.down{level + 2}.cv", width - 32, width, 3)
        elan(f"backbone.elan{level + 2}", width, width)
        for tower, grouped, outputs in (
            (f"head.cv2.{level}", 16, 64),
            (f"head.cv3.{level}", 64, 2),
        ):
            conv(f"{tower}.0", width, 64, 3)
            conv(f"{tower}.1", grouped, 64, 3)
            shapes |= {f"{tower}.2.weight": (outputs, grouped, 1, 1), f"{tower}.2.bias": (outputs,)}
    conv("backbone.spp.cv1", 128, 64)
    conv("backbone.spp.cv5", 256, 128)
    elan("neck.elan_up1", 224, 96)
    elan("neck.elan_up2", 160, 64)
    conv("neck.down1.cv", 64, 48, 3)
    elan("neck.elan_down1", 144, 96)
    conv("neck.down2.cv", 96, 64, 3)
    elan("neck.elan_down2", 192, 128)
    return shapes


def weights():
    """Each tensor is seeded by its name, so two that change places change the output."""
    tensors = {}
    for name, shape in their_shapes().items():
        values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
        if len(shape) == 4:
            values *= 2 / np.sqrt(np.prod(shape[1:]))
        elif name.endswith(("weight", "running_var")):
            values = 1 + values / 4
        tensors[name] = torch.from_numpy(values).float()
    return tensors


@pytest.fixture
def checkpoint(tmp_path):
    torch.save({"model": weights(), "names": {0: "person", 1: "table"}}, tmp_path / "libre.pt")
    return tmp_path / "libre.pt"


def output_as_theirs(network):
    with torch.no_grad():
        centre, size, probabilities = network(IMAGE)[0, :, ANCHORS].split(2)
    return torch.cat([centre - size / 2, centre + size / 2, probabilities]).T.numpy()


def test_a_checkpoint_computes_what_it_does_in_libreyolo(checkpoint):
    np.testing.assert_allclose(
        output_as_theirs(load_checkpoint(checkpoint)), THEIR_OUTPUT, rtol=1e-5, atol=2e-4
    )


def test_detect_coco_is_downloaded_and_converted_once(checkpoint, monkeypatch):
    downloads = []
    monkeypatch.setattr(
        import_hub(), "hf_hub_download", lambda *asked: downloads.append(asked) or checkpoint
    )
    assert unmurk.Detector("detect-coco").class_names == ("person", "table")
    # The model file holds its kernels in half precision.
    converted = output_as_theirs(load_network(find_model("detect-coco")))
    np.testing.assert_allclose(converted, THEIR_OUTPUT, rtol=0.01, atol=0.02)
    assert downloads == [("LibreYOLO/LibreYOLO9s", "LibreYOLO9s.pt")]
    assert not read_info(find_model("detect-coco")).knows_haze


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
