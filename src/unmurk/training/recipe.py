"""Training settings, and the TOML files that hold them."""

import dataclasses
import json
import math
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin, get_type_hints

from unmurk.errors import UnmurkError, UsageError

FORMAT_VERSION = 1
LARGEST_BATCH = 4096
BUILT_IN = Path(__file__).with_name("recipes")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings that every task has. Each task's subclass adds its own."""

    epochs: float = 100
    minutes: float = 0  # if set, the schedule spans this much time instead of `epochs`
    batch_size: int = 16  # for each process
    optimizer: Literal["adam", "sgd", "muon"] = "adam"
    learning_rate: float = 1e-3
    momentum: float = 0.9  # Adam's first beta
    weight_decay: float = 0
    schedule: Literal["cosine", "linear", "one-cycle", "hold-then-linear"] = "cosine"
    warm_up: float = 0.02  # share of the run
    clip_norm: float = 0  # 0: gradients are not clipped
    average: float = 0  # decay of the moving average of the weights; 0: none
    validations: int = 20
    patience: int = 0  # stop after this many validations without a better score; 0: never
    keep: Literal["best", "last"] = "best"
    seed: int = 0
    half: bool = False  # bfloat16, where the processor has it
    cuda_graph: bool = True
    memory_share: float = 0.3  # of the device's free memory, for each bank of photos
    draws_per_turn: int = 4  # of each photo, before a bank too small for its set loads others
    start_from: str = ""  # a model to fine-tune

    def __post_init__(self) -> None:
        self.require_positive("epochs", "batch_size", "learning_rate", "validations")
        self.require_positive("draws_per_turn")
        self.require_share("momentum", "warm_up", "average", "memory_share")
        if self.batch_size > LARGEST_BATCH:
            raise UsageError(f"batch_size must be at most {LARGEST_BATCH}")
        if self.momentum == 1:
            raise UsageError("momentum must be below 1")

    def require_positive(self, *names: str) -> None:
        for name in names:
            if not getattr(self, name) > 0:
                raise UsageError(f"{name} must be above 0, not {getattr(self, name)}")

    def require_share(self, *names: str) -> None:
        for name in names:
            if not 0 <= getattr(self, name) <= 1:
                raise UsageError(f"{name} must be from 0 to 1, not {getattr(self, name)}")

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        kinds = get_type_hints(cls)
        for name in settings:
            if name not in kinds:
                raise UsageError(f"no setting '{name}'; there are: {', '.join(kinds)}")
        return cls(**{name: _checked(name, value, kinds[name]) for name, value in settings.items()})

    def to_toml(self) -> str:
        settings = {"format": FORMAT_VERSION, **dataclasses.asdict(self)}
        return "".join(
            f"{name} = {json.dumps(value, ensure_ascii=False)}\n"
            for name, value in settings.items()
        )


def _checked(name: str, value: Any, kind: Any) -> Any:
    """`value` as the `kind` that a field declares: a scalar, a Literal or a tuple of one kind."""
    if get_origin(kind) is tuple:
        if isinstance(value, list | tuple):
            return tuple(_checked(name, item, get_args(kind)[0]) for item in value)
        expected = "a list"
    elif get_origin(kind) is Literal:
        if value in get_args(kind):
            return value
        expected = "one of " + ", ".join(map(str, get_args(kind)))
    elif type(value) is kind or (kind is float and type(value) is int):
        if kind is str or 0 <= value < math.inf:
            return kind(value)
        raise UsageError(f"{name} cannot be negative and must be finite, not {value}")
    else:
        expected = {bool: "true or false", int: "a whole number", float: "a number"}.get(
            kind, "text"
        )
    raise UsageError(f"{name} must be {expected}, not {value!r}")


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
