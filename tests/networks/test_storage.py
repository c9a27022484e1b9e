import dataclasses

import pytest
import torch

from unmurk.backends.onnx_file import read_model
from unmurk.errors import UnmurkError
from unmurk.models.metadata import read_info, write_model
from unmurk.networks.diie import Diie
from unmurk.networks.lowlight import Lowlight
from unmurk.networks.storage import load_network, save_network


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("storage") / "model.onnx"
    save_network(Diie(correction=False), path, training_data="Nächte")
    return path


@pytest.mark.parametrize("build", [Lowlight, lambda: Diie(correction=False)])
def test_a_network_comes_back_exactly(build, tmp_path):
    network = build()
    for name, weights in network.named_parameters():
        if name.endswith("bias"):  # An exporter likes to merge equal weights.
            torch.nn.init.zeros_(weights)
    save_network(network, tmp_path / "model.onnx", training_data="")
    loaded = load_network(tmp_path / "model.onnx")
    assert network.training and loaded.settings == network.settings
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), rtol=0, atol=0)


def test_the_file_describes_itself(saved):
    info = read_info(saved)
    assert (info.task, info.architecture, info.training_data) == ("lowlight", "diie", "Nächte")
    assert info.parameters == sum(p.numel() for p in Diie(correction=False).parameters())
    assert (info.format_version, info.size_multiple) == (1, 8)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "newer release"),
        ({"architecture": "os:system"}, "not one of unmurk's architectures"),
        ({"settings": {"correction": True}}, "do not fit"),
        ({"settings": {"depth": 3}}, "do not fit"),
        ({"size_multiple": 0}, "damaged"),
        ({"parameters": "many"}, "damaged"),
    ],
)
def test_wrong_metadata_is_named(saved, tmp_path, changes, message):
    info = dataclasses.replace(read_info(saved), **changes)
    write_model(read_model(saved), info, tmp_path / "odd.onnx")
    with pytest.raises(UnmurkError, match=f"odd.onnx: .*{message}"):
        load_network(tmp_path / "odd.onnx")


@pytest.mark.parametrize(
    "spoil", [lambda b: b"", lambda b: b[:-9], lambda b: b[:900], lambda b: b"<html>404</html>"]
)
def test_a_damaged_file_is_named(saved, tmp_path, spoil):
    (tmp_path / "bad.onnx").write_bytes(spoil(saved.read_bytes()))
    with pytest.raises(UnmurkError, match=r"bad\.onnx: not an ONNX model, or damaged"):
        read_info(tmp_path / "bad.onnx")
