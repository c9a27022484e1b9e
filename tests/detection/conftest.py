import numpy as np
import pytest
import skimage.data


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UNMURK_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def patches():
    """A grey picture with a red and a green patch, and their boxes."""

    def make(width, height):
        boxes = np.array([[0.1, 0.2, 0.4, 0.9], [0.5, 0.0, 1.0, 0.5]]) * ([width, height] * 2)
        picture = np.full((height, width, 3), 128, np.uint8)
        for (left, top, right, bottom), colour in zip(boxes.astype(int), np.eye(3), strict=False):
            picture[top:bottom, left:right] = 255 * colour
        return picture, boxes.astype(int)

    return make


@pytest.fixture(scope="session")
def photo():
    return np.ascontiguousarray(skimage.data.astronaut()[::4, ::4])


@pytest.fixture(scope="session")
def random_yolo(photo):
    """An untrained YOLOv9t whose outputs depend on the picture, as a trained one's do."""
    import torch

    from unmurk.networks.yolo import YoloV9

    torch.manual_seed(0)
    network = YoloV9(class_names=["person", "café table"], scale="t")
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.2, 0.4)
            torch.nn.init.normal_(layer.bias, 0, 0.3)
    with torch.no_grad():
        for tower in network.head.classes:
            tower[-1].bias.fill_(-1.0)
            tower[-1].weight.mul_(4)
        network(torch.from_numpy(photo).permute(2, 0, 1)[None] / 255)
    return network.eval()


@pytest.fixture(scope="session")
def random_yolo_file(random_yolo, tmp_path_factory):
    from unmurk.networks.storage import save_network

    path = tmp_path_factory.mktemp("yolo") / "random.onnx"
    save_network(random_yolo, path, training_data="nothing")
    return path
