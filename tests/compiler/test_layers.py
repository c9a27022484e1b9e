"""Each operator of the fused engine, and random graphs of them, against PyTorch."""

import random
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from unmurk import memory
from unmurk.backends.engine import Engine, EngineOptions
from unmurk.compiler import Unsupported
from unmurk.networks.storage import save_network


class Output(NamedTuple):
    restored: torch.Tensor


class Graph(nn.Module):
    task, architecture = "lowlight", "test"

    def __init__(self, function, *parts, size_multiple=1):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)
        self.size_multiple, self.settings = size_multiple, {}

    def forward(self, image):
        return Output(self.function(image, *self.parts))


def chain(*layers, size_multiple=1):
    body = nn.Sequential(*layers)
    return Graph(lambda x, body: 0.5 + 0.4 * body(x), body, size_multiple=size_multiple)


def conv(inputs=3, outputs=3, kernel=3, **options):
    return nn.Conv2d(inputs, outputs, kernel, **{"padding": "same", **options})


def up(factor, mode="bilinear"):
    return nn.Upsample(scale_factor=factor, mode=mode)


def resize(x, size):
    return F.interpolate(x, size=size, mode="bilinear")


def mean(x):
    return x.mean((2, 3), keepdim=True)


def batch_norm():
    layer = nn.BatchNorm2d(3)
    for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        nn.init.uniform_(values, 0.5, 1)
    return nn.Sequential(layer, nn.Tanh())


def reorder(x):
    red, rest = x.split([1, 2], 1)
    green, blue = rest.chunk(2, 1)
    return torch.cat([blue, x[:, 1].unsqueeze(1) * red, green], 1)[:, [1, 0, 2]]


GRAPHS = {
    "identity": lambda: Graph(lambda x: x + 0),
    "zero and edge borders on one plane": lambda: Graph(
        lambda x, a, b: 0.5 + (a(x) + b(x)) / 4,
        conv(),
        conv(padding=1, padding_mode="replicate"),
    ),
    "kernel shapes": lambda: chain(
        conv(3, 5, 5), conv(5, 4, (1, 7)), conv(4, 4, (3, 1), bias=False), conv(4, 3, dilation=3)
    ),
    "even kernel": lambda: chain(nn.ZeroPad2d((0, 1, 1, 0)), conv(kernel=2, padding=0)),
    "wide": lambda: chain(conv(3, 29), nn.ReLU(), conv(29, 13, 1), conv(13, 3)),
    "groups": lambda: chain(conv(3, 6, groups=3), conv(6, 6, groups=6), conv(6, 3, 1)),
    "stride and deconvolution": lambda: chain(
        conv(3, 8, stride=2, padding=1),
        conv(8, 4, 2, stride=2, padding=0),
        nn.ConvTranspose2d(4, 4, 4, stride=2, padding=1),
        nn.ConvTranspose2d(4, 3, 3, stride=2, padding=1, output_padding=1),
        size_multiple=4,
    ),
    "pools": lambda: chain(
        nn.AvgPool2d(3), nn.MaxPool2d(4), conv(), up(6), up(2, "nearest"), size_multiple=12
    ),
    "sliding pools": lambda: chain(
        conv(),
        nn.MaxPool2d(5, 1, 2),
        nn.AvgPool2d(3, 1, 1),
        nn.AvgPool2d(3, 1, 1, count_include_pad=False),
    ),
    "shrinking": lambda: chain(up(0.25), up(0.5, "nearest"), up(8), size_multiple=8),
    "shuffles": lambda: chain(
        nn.PixelUnshuffle(3), conv(27, 27), nn.PixelShuffle(3), size_multiple=3
    ),
    "space-to-depth": lambda: Graph(
        lambda x, a, b: (
            F.pixel_shuffle(a(F.pixel_unshuffle(x * x, 2)), 2) / 4
            + up(4)(b(F.max_pool2d(x, 4))) * up(8, "nearest")(F.avg_pool2d(x, 8)) / 4
            + F.avg_pool2d(x - up(2)(F.avg_pool2d(x, 2)), 5, 1, 2)
            + 0.4
        ),
        conv(12, 12),
        conv(),
        size_multiple=8,
    ),
    "space-to-depth that an edge rules out": lambda: chain(nn.MaxPool2d(3, 1, 1), size_multiple=2),
    "space-to-depth that an odd step rules out": lambda: chain(
        nn.AvgPool2d(3), up(3), size_multiple=6
    ),
    "thumbnail": lambda: Graph(
        lambda x, a: resize(a(F.avg_pool2d(resize(x, (24, 40)), 2)), x.shape[2:]) * x + 0.4, conv()
    ),
    "channels": lambda: Graph(
        lambda x: reorder(x) * x.amax(1, True) + (x.amin(1, True) + x.sum(1, True)) / 8
    ),
    "one statistic after another": lambda: Graph(
        lambda x, a: (
            (y := a(x - mean(x))) / (1 + y.amax((2, 3), True) - mean(y * y))
            + x.amin((1, 2, 3), True) / 2
            + 0.3
        ),
        conv(),
    ),
    "linear gate": lambda: Graph(
        lambda x, a, b: x * b(a(x.mean((2, 3))).relu()).sigmoid()[:, :, None, None],
        nn.Linear(3, 40),
        nn.Linear(40, 3),
    ),
    "statistic as a channel": lambda: Graph(
        lambda x, a: a(torch.cat([x, mean(x).expand_as(x)], 1)) / 2 + 0.5, conv(6)
    ),
    "batch norm": lambda: chain(conv(), batch_norm()),
    "activations": lambda: Graph(
        lambda x, *layers: sum(layer(x * 12 - 6) for layer in layers) / 60 + 0.2,
        *(nn.PReLU(3), nn.LeakyReLU(1.5), nn.SiLU(), nn.GELU(), nn.ELU(), nn.Hardswish()),
        *(nn.Hardsigmoid(), nn.Softplus(), nn.Tanh(), nn.ReLU6(), nn.Mish()),
    ),
    "powers": lambda: Graph(
        lambda x: (x**0.4 + x**3 + (x + 1) ** -2 + x.sqrt() + (x + 0.1) ** x + x.log1p()) / 6
    ),
    "zero to a small power": lambda: Graph(lambda x: (x - 0.5).relu() ** 0.03),
    "choices": lambda: Graph(
        lambda x: torch.where((x > 0.3) & ~(x >= 0.8), -x + 1, (x - 0.5).abs().clamp(max=0.4))
    ),
}


@pytest.fixture(autouse=True)
def poisoned_memory(monkeypatch):
    """Using a value that was never written then shows in the result."""
    allocate = memory.empty
    monkeypatch.setattr(memory, "empty", lambda *like: (a := allocate(*like), a.fill(1e20))[0])


def check(network, folder, sizes):
    network.eval()
    save_network(network, folder / "graph.onnx", training_data="")
    engine = Engine(
        folder / "graph.onnx", EngineOptions(getattr(network, "size_multiple", 1)), threads=3
    )
    for height, width in sizes:
        image = torch.rand(1, 3, height, width)
        multiple = network.size_multiple
        padded = F.pad(image, (0, -width % multiple, 0, -height % multiple), "replicate")
        with torch.no_grad():
            expected = network(padded).restored[0, :, :height, :width].clamp(0, 1)
        result = engine(image[0].permute(1, 2, 0).numpy())
        np.testing.assert_allclose(result, expected.permute(1, 2, 0), atol=5e-5, rtol=0)
    assert expected.std() > 1e-4, "a flat picture would prove nothing"


@pytest.mark.parametrize("name", GRAPHS)
def test_matches_pytorch(name, tmp_path):
    torch.manual_seed(0)
    check(GRAPHS[name](), tmp_path, [(1, 1), (2, 64), (37, 1), (24, 96), (301, 403)])


def random_graph(seed):
    """Maps at random scales, each made from earlier ones, so that rings hold odd delays."""
    rng = random.Random(seed)
    steps, scales = [], [1]
    for _ in range(rng.randint(5, 12)):
        scale = rng.choice([1, 2, 4, 8])
        inputs = [len(scales) - 1, rng.randrange(len(scales))]
        kernel, border = rng.choice([1, 3, 3, 5]), rng.choice(["zeros", "replicate"])
        layer = conv(6, 3, kernel, padding=kernel // 2, padding_mode=border)
        steps.append((inputs, scale, rng.choice(["bilinear", "nearest"]), rng.random(), layer))
        scales.append(scale)

    def function(x, *layers):
        def rescaled(index, scale, mode):
            if scales[index] > scale:
                return up(scales[index] // scale, mode)(maps[index])
            return F.avg_pool2d(maps[index], scale // scales[index])

        maps = [x]
        for (inputs, scale, mode, chance, _), layer in zip(steps, layers, strict=True):
            first, second = (rescaled(index, scale, mode) for index in inputs)
            made = first + layer(torch.cat([first, second], 1)).tanh()
            maps.append(made - mean(maps[int(chance * 1000) % len(maps)]) if chance < 0.3 else made)
        return 0.3 + rescaled(len(maps) - 1, 1, "bilinear") / 8 + x / 4

    return Graph(function, *(step[-1] for step in steps), size_multiple=8)


@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_match_pytorch(seed, tmp_path):
    torch.manual_seed(seed)
    check(random_graph(seed), tmp_path, [(3, 5), (64, 130), (707, 190)])


@pytest.mark.parametrize(
    ("network", "reason"),
    [
        (chain(nn.InstanceNorm2d(3)), "InstanceNormalization"),
        (chain(conv(padding=1, padding_mode="reflect")), "Pad"),
        (chain(conv(padding=0)), "Conv"),
        (chain(nn.AvgPool2d(2), nn.UpsamplingBilinear2d(scale_factor=2)), "Resize"),
        (chain(conv(dilation=20)), "window"),
        (chain(conv(3, 350), conv(350, 350), conv(350, 3)), "weights"),
        (Graph(lambda x: x.flip(3)), "Slice"),
        (Graph(lambda x: x.transpose(2, 3)), "Transpose"),
        (Graph(lambda x: x * 100 / x.shape[3]), "size"),
        (Graph(lambda x: x[:, :2]), "not a picture"),
        (Graph(lambda x: resize(x, (64, 64))), "photo's size"),
    ],
)
def test_refuses_what_it_would_get_wrong(network, reason, tmp_path):
    save_network(network, tmp_path / "graph.onnx", training_data="")
    with pytest.raises(Unsupported, match=reason):
        Engine(tmp_path / "graph.onnx", EngineOptions())
