"""Training settings, and the TOML files that hold them."""

import dataclasses
import json
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from unmurk.errors import UnmurkError, UsageError
from unmurk.training.settings import Amount, Count, Positive, PositiveCount, Share, checked

FORMAT_VERSION = 1
BUILT_IN = Path(__file__).with_name("recipes")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings that every task has. Each task's subclass adds its own."""

    epochs: Positive = 100
    minutes: Amount = 0  # if set, the schedule spans this much time instead of `epochs`
    batch_size: Annotated[PositiveCount, Field(le=4096)] = 16  # for each process
    optimizer: Literal["adam", "sgd", "muon"] = "adam"
    learning_rate: Positive = 1e-3
    momentum: Annotated[Share, Field(lt=1)] = 0.9  # Adam's first beta
    weight_decay: Amount = 0
    schedule: Literal["cosine", "linear", "one-cycle", "hold-then-linear"] = "cosine"
    warm_up: Share = 0.02  # share of the run
    clip_norm: Amount = 0  # 0: gradients are not clipped
    average: Share = 0  # decay of the moving average of the weights; 0: none
    validations: PositiveCount = 20
    patience: Count = 0  # stop after this many validations without a better score; 0: never
    keep: Literal["best", "last"] = "best"
    seed: Count = 0
    half: bool = False  # bfloat16, where the processor has it
    cuda_graph: bool = True
    memory_share: Share = 0.3  # of the device's free memory, for each bank of photos
    draws_per_turn: PositiveCount = (
        4  # of each photo, before a bank too small for its set loads others
    )
    start_from: str = ""  # a model to fine-tune
    terms: str = ""  # those of the training data, for the model file

    def __post_init__(self) -> None:
        """Check what depends on several settings."""

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return checked(cls, dict(settings))

    def to_toml(self) -> str:
        settings = {"format": FORMAT_VERSION, **dataclasses.asdict(self)}
        return "".join(
            f"{name} = {json.dumps(value, ensure_ascii=False)}\n"
            for name, value in settings.items()
        )


def built_in_recipes(task: str) -> dict[str, Path]:
    files = sorted(BUILT_IN.glob(f"{task}-*.toml"))
    return {file.stem.removeprefix(f"{task}-"): file for file in files}


def read_settings(task: str, recipe: str | Path) -> dict[str, Any]:
    """The settings in the built-in recipe of that name, or in that file."""
    built_in = built_in_recipes(task)
    path = built_in.get(str(recipe), Path(recipe))
    if not path.is_file():
        raise UsageError(f"{recipe}: no such recipe; give a file or one of {', '.join(built_in)}")
    return read_toml(path)


def read_toml(path: Path) -> dict[str, Any]:
    """A recipe's or a study's table, without its format version."""
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UnmurkError(f"{path}: not a readable TOML file: {error}") from error
    version = settings.pop("format", FORMAT_VERSION)
    if not isinstance(version, int):
        raise UnmurkError(f"{path}: format must be a whole number, not {version!r}")
    if version != FORMAT_VERSION:
        raise UnmurkError(f"{path}: written by a later unmurk; upgrade to read it")
    return settings


def parse_changes(changes: Sequence[str]) -> dict[str, Any]:
    """Settings from `name=value` words. A value that is not TOML is taken as text."""
    settings = {}
    for change in changes:
        name, equals, value = change.partition("=")
        if not equals:
            raise UsageError(f"'{change}' is not of the form name=value")
        try:
            settings[name.strip()] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            settings[name.strip()] = value
    return settings
