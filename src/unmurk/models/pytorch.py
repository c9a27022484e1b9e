"""Loading that needs PyTorch. This is the only module that imports from a layer above its own."""

from pathlib import Path

from unmurk.backends.pytorch.detector import TorchDetector
from unmurk.backends.pytorch.restorer import TorchRestorer
from unmurk.networks import libreyolo
from unmurk.networks.folding import fold
from unmurk.networks.storage import load_network


def open_restorer(path: Path, device: str) -> TorchRestorer:
    return TorchRestorer(load_network(path), device)


def open_detector(path: Path, device: str, *, half: bool = True) -> TorchDetector:
    network = load_network(path)
    fold(network)
    return TorchDetector(network, device, half=half)


convert_checkpoint = libreyolo.convert
