"""LibreYOLO's PyTorch checkpoints as model files: downloaded and converted once, then cached."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

from unmurk.backends.onnx_file import read_bytes
from unmurk.errors import UnmurkError, needs_extra
from unmurk.files import cache_folder
from unmurk.models.metadata import CONVERTED
from unmurk.telemetry import import_hub

SUFFIXES = (".pt", ".pth")

log = logging.getLogger("unmurk")


def from_hub(repository: str, file_name: str, target: Path, training_data: str) -> Path:
    if target.is_file():
        return target
    convert = _converter()
    log.info("Downloading %s from the Hugging Face hub, once.", repository)
    try:
        checkpoint = import_hub().hf_hub_download(repository, file_name)
    except Exception as error:  # the hub's errors and its HTTP client's share no narrower base
        raise UnmurkError(
            f"cannot download {file_name} from huggingface.co/{repository}; "
            "check the connection, or fetch that file and give it as the model"
        ) from error
    convert(Path(checkpoint), target, training_data + CONVERTED)
    return target


def from_file(checkpoint: Path) -> Path:
    digest = hashlib.sha256(read_bytes(checkpoint)).hexdigest()[:32]
    target = cache_folder() / "models" / digest / f"{checkpoint.stem}.onnx"
    if not target.is_file():
        _converter()(checkpoint, target, "not stated" + CONVERTED)
    return target


def _converter() -> Callable[[Path, Path, str], None]:
    with needs_extra("train"):
        from unmurk.models.pytorch import convert_checkpoint
    return convert_checkpoint
