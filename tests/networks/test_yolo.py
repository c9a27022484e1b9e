import copy

import numpy as np
import pytest
import torch
from torch import nn

from unmurk.backends.sessions import open_session
from unmurk.networks.attention import EMA, make_attention
from unmurk.networks.folding import adopt_statistics, fold
from unmurk.networks.storage import load_network, save_network
from unmurk.networks.yolo import YoloV9

NAMES = ["cat", "dog"]


@pytest.fixture(scope="module")
def trained():
    """A network whose every part, attention too, is away from its starting point."""
    torch.manual_seed(0)
    network = YoloV9(class_names=NAMES, scale="t", attention="ema")
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if parameter.squeeze().ndim == 1:
                parameter += 0.3 * torch.randn_like(parameter) + name.endswith("strength")
        for _ in range(3):
            network(torch.rand(2, 3, 64, 64))
    return network.eval()


@pytest.mark.parametrize(("scale", "millions"), [("s", 7.2), ("t", 2.1)])
def test_has_the_published_size(scale, millions):
    network = YoloV9(class_names=list(map(str, range(80))), scale=scale)
    fold(network)
    count = sum(parameter.numel() for parameter in network.parameters())
    assert count / 1e6 == pytest.approx(millions, abs=0.15)


@torch.no_grad()
def test_folding_keeps_the_function(trained):
    network, image = copy.deepcopy(trained).double(), torch.rand(1, 3, 64, 96).double()
    before = network(image)
    fold(network)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in network.modules())
    torch.testing.assert_close(network(image), before, atol=1e-4, rtol=0)


@torch.no_grad()
def test_a_saved_file_runs_at_any_size_and_loads_back(trained, tmp_path):
    save_network(trained, tmp_path / "m.onnx", training_data="noise")
    image = torch.rand(1, 3, 96, 160)
    expected = trained(image)
    assert expected.shape == (1, 6, 12 * 20 + 6 * 10 + 3 * 5)
    (ran,) = open_session(tmp_path / "m.onnx", backend="onnxruntime")(image.numpy()).values()
    loaded = load_network(tmp_path / "m.onnx")(image)
    np.testing.assert_allclose(ran, loaded, rtol=1e-4, atol=1e-3)
    torch.testing.assert_close(loaded, expected, rtol=0.01, atol=0.3)


@torch.no_grad()
def test_after_adopting_statistics_training_mode_gives_the_loaded_function(trained):
    network, images = copy.deepcopy(trained).double(), torch.rand(4, 3, 64, 64).double()
    expected = network(images)
    adopt_statistics(network, [images])
    torch.testing.assert_close(network.train()(images), expected, atol=1e-4, rtol=0)


@torch.no_grad()
def test_statistics_are_adopted_from_every_batch(trained):
    images = torch.rand(4, 3, 64, 64).double() * torch.tensor([1, 1, 0.2, 0.2]).view(4, 1, 1, 1)
    whole, halves = (copy.deepcopy(trained).double() for _ in range(2))
    adopt_statistics(whole, [images])
    adopt_statistics(halves, images.split(2))
    torch.testing.assert_close(halves(images), whole(images), atol=1e-4, rtol=0)
    for name, values in whole.state_dict().items():
        if name.endswith("running_mean"):
            torch.testing.assert_close(halves.state_dict()[name], values)


@pytest.mark.parametrize("kind", ["ema", "se", "ca"])
def test_attention_starts_as_the_identity_and_can_learn(kind):
    attention, features = make_attention(kind, 32), torch.randn(2, 32, 5, 7)
    assert torch.equal(attention(features), features)
    attention(features).square().sum().backward()
    assert attention.strength.grad.abs().min() > 0


@torch.no_grad()
def test_ema_follows_the_papers_steps():
    torch.manual_seed(1)
    ema, features = EMA(8, groups=2), torch.randn(1, 8, 3, 5)
    ema.norm.bias.normal_()
    mix, mix_bias = ema.pointwise.weight[:, :, 0, 0], ema.pointwise.bias[:, None]
    for group, result in zip(features[0].split(4), ema(features)[0].split(4), strict=True):
        rows = (mix @ group.mean(2) + mix_bias).sigmoid()
        columns = (mix @ group.mean(1) + mix_bias).sigmoid()
        first = ema.norm(torch.einsum("chw,ch,cw->chw", group, rows, columns)[None])[0].flatten(1)
        second = ema.spatial(group).flatten(1)
        weights = first.mean(1).softmax(0) @ second + second.mean(1).softmax(0) @ first
        torch.testing.assert_close(result, group * weights.view(3, 5).sigmoid())
