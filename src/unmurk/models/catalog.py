"""The built-in models, and turning what the user gave as a model into a file."""

import os
from dataclasses import dataclass
from pathlib import Path

from unmurk.errors import UnmurkError, UsageError
from unmurk.files import cache_folder
from unmurk.models import checkpoints
from unmurk.models.metadata import read_info

WEIGHTS_FOLDER = Path(__file__).parent.parent / "weights"


@dataclass(frozen=True)
class BuiltIn:
    name: str
    task: str
    summary: str
    training_data: str
    terms: str
    classical: bool = False
    """Whether it is a method with no weights, and so no file."""
    download: tuple[str, str] | None = None
    """The repository and file on the Hugging Face hub, for weights that we do not ship."""

    @property
    def path(self) -> Path:
        folder = cache_folder() / "models" if self.download else WEIGHTS_FOLDER
        return folder / f"{self.name}.onnx"


_NO_TERMS_STATED = "MIT; the training photos state no terms"
_LOWLIGHT_DATA = "LOL-v1, SICE brackets, darkened COCO and VOC photos"
_LOWLIGHT_TERMS = "MIT; LOL and SICE state no terms, the other photos keep their Flickr licences"

BUILT_IN = {
    model.name: model
    for model in (
        BuiltIn(
            "lowlight",
            "lowlight",
            "the default for dark and backlit photos from any camera",
            _LOWLIGHT_DATA,
            _LOWLIGHT_TERMS,
        ),
        BuiltIn(
            "lowlight-best",
            "lowlight",
            "lowlight with a far stronger denoiser, for --best",
            _LOWLIGHT_DATA,
            _LOWLIGHT_TERMS,
        ),
        BuiltIn(
            "lowlight-lol",
            "lowlight",
            "one tone curve, trained on LOL alone",
            "LOL-v1",
            _NO_TERMS_STATED,
        ),
        BuiltIn("diie", "lowlight", "the published DIIE network", "LOL-v1", _NO_TERMS_STATED),
        BuiltIn("lmcv", "lowlight", "local maximum colour value", "none", "MIT", classical=True),
        BuiltIn(
            "dehaze",
            "dehaze",
            "the default for haze and fog",
            "hazed COCO photos, real fog photos",
            "MIT; the fog photos state no terms, COCO photos keep their Flickr licences",
        ),
        BuiltIn(
            "dehaze-gan",
            "dehaze",
            "a dehazer trained by a GAN and PatchNCE on unpaired photos",
            "VOC photos; hazed COCO photos",
            "MIT; the photos keep their Flickr licences",
        ),
        BuiltIn("dcp", "dehaze", "dark channel prior", "none", "MIT", classical=True),
        BuiltIn(
            "detect",
            "detect",
            "the default detector, for day, night, fog and mounted cameras",
            "ExDark, COCO, VOC, and nine sets of thermal, drone, street and everyday photos",
            "non-commercial research only, as ExDark and several of its other sets are",
        ),
        BuiltIn(
            "detect-open",
            "detect",
            "a much faster, less accurate detector of people and road vehicles",
            "COCO, VOC, HIT-UAV, two sets of street photos; an ImageNet ResNet-18, DETR's labels",
            "MIT; credit its sources as its card does, some under CC BY 4.0; "
            "COCO and VOC photos keep their Flickr licences",
        ),
        BuiltIn(
            "detect-coco",
            "detect",
            "LibreYOLO's YOLOv9s with 80 classes, downloaded on first use",
            "COCO",
            "MIT",
            download=("LibreYOLO/LibreYOLO9s", "LibreYOLO9s.pt"),
        ),
    )
}


def find_model(model: str | os.PathLike[str]) -> Path:
    """Find the file for a built-in name or a path. A built-in name wins over a file's."""
    if isinstance(model, str) and model in BUILT_IN:
        entry = BUILT_IN[model]
        if entry.download:
            return checkpoints.from_hub(*entry.download, entry.path, entry.training_data)
        if entry.classical:
            raise UsageError(f"{model} is a classical method and has no model file")
        return entry.path
    path = Path(model).expanduser()
    if path.is_file():
        return checkpoints.from_file(path) if path.suffix in checkpoints.SUFFIXES else path
    if path.is_dir():
        raise UnmurkError(f"{path}: a folder, not a model file")
    if path.suffix or len(path.parts) > 1 or not isinstance(model, str):
        raise UnmurkError(f"{path}: no such model file")
    raise UsageError(f"{model}: neither a file nor a built-in model ({', '.join(BUILT_IN)})")


def terms_of(path: Path) -> str:
    """The terms of a model file's weights; empty if they are not known."""
    for entry in BUILT_IN.values():
        if entry.path == path:
            return entry.terms
    info = read_info(path)
    return info.terms if info else ""
