"""A study's TOML file: its rows, and the training runs that they need."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

from unmurk.errors import UnmurkError, UsageError, needs_extra
from unmurk.training.recipe import read_settings, read_toml

BUILT_IN = Path(__file__).with_name("built_in")

Setting: TypeAlias = Literal["full", "reduced"]
TaskName: TypeAlias = Literal["lowlight", "dehaze", "detect"]


@dataclass(frozen=True)
class Scoring:
    """How models are scored on labelled photos."""

    restorer: str = "none"  # In a study of detectors: what runs first. A model, or "auto".
    detector: str = "detect"  # In a study of restorers: what runs after.
    classes: str = ""
    size: int = 640


@dataclass(frozen=True)
class Row:
    """One line of the table. It is trained unless it names a `model` or is `like` another row."""

    name: str
    group: str = ""
    model: str = ""
    like: str = ""  # An earlier row, whose trained models it scores in another way.
    baseline: bool = False  # Trained once for each seed; the other rows are compared with it.
    set: dict[str, Any] = field(default_factory=dict)  # Changes to the recipe, or `recipe` itself.
    score: Scoring = Scoring()
    published: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    """One training: its folder's name, and its recipe with the changes to it."""

    name: str
    recipe: str
    changes: dict[str, Any]


@dataclass(frozen=True)
class Study:
    task: TaskName
    title: str
    rows: list[Row]
    seeds: int = 3
    score: Scoring = Scoring()
    settings: dict[str, Any] = field(default_factory=dict)  # What all runs change in the recipe.

    def runs_of(self, row: Row) -> list[Run]:
        """The runs whose models `row` scores; none if it names a model."""
        if row.model:
            return []
        if row.like:
            return self.runs_of(next(other for other in self.rows if other.name == row.like))
        changes = self.settings | row.set
        recipe, first = changes.pop("recipe", "default"), changes.get("seed", 0)
        return [
            Run(f"{_slug(row.name)}-seed{seed}", recipe, changes | {"seed": seed})
            for seed in range(first, first + (self.seeds if row.baseline else 1))
        ]

    @property
    def runs(self) -> list[Run]:
        return list({run.name: run for row in self.rows for run in self.runs_of(row)}.values())


def built_in_studies() -> dict[str, Path]:
    return {file.stem: file for file in sorted(BUILT_IN.glob("*.toml"))}


def read_study(name: str, setting: Setting, changes: Mapping[str, Any]) -> Study:
    """The built-in study of that name, or the one in that file, with `changes` to every run."""
    path = built_in_studies().get(name, Path(name))
    if not path.is_file():
        known = ", ".join(built_in_studies())
        raise UsageError(f"{name}: no such study; give a file or one of {known}")
    table = read_toml(path)
    try:
        kinds = {"task": str, "title": str, "seeds": int, "score": dict, "row": list}
        _check(table, kinds | dict.fromkeys(get_args(Setting), dict))
        score = _read_scoring(table.get("score", {}), Scoring())
        study = Study(
            table["task"],
            table.get("title", path.stem),
            [_read_row(entry, setting, score) for entry in table["row"]],
            table.get("seeds", 3),
            score,
            table.get(setting, {}) | dict(changes),
        )
        _check_rows(study)
    except KeyError as error:
        raise UnmurkError(f"{path}: {error} is missing") from error
    except UsageError:
        raise
    except ValueError as error:
        raise UnmurkError(f"{path}: {error}") from error
    return study


def _read_scoring(table: Any, defaults: Scoring) -> Scoring:
    _check(table, {name: type(value) for name, value in vars(defaults).items()})
    return replace(defaults, **table)


def _read_row(entry: Any, setting: Setting, score: Scoring) -> Row:
    """A row may have `full` and `reduced` tables of its own, which add to its `set`."""
    kinds = {name: type(value) for name, value in vars(Row("")).items()} | {"score": dict}
    _check(entry, kinds | dict.fromkeys(get_args(Setting), dict))
    members = {name: value for name, value in entry.items() if name in kinds}
    members["set"] = entry.get("set", {}) | entry.get(setting, {})
    members["score"] = _read_scoring(entry.get("score", {}), score)
    if not all(type(value) in (int, float) for value in entry.get("published", {}).values()):
        raise ValueError("published scores must be numbers")
    return Row(**members | {"name": entry["name"]})


def _check(table: Any, kinds: dict[str, type]) -> None:
    if not isinstance(table, dict):
        raise ValueError("each row must be a [[row]] table")
    for name, value in table.items():
        if name not in kinds:
            raise ValueError(f"no key '{name}'; there are: {', '.join(kinds)}")
        if type(value) is not kinds[name]:
            raise ValueError(f"'{name}' must be of type {kinds[name].__name__}, not {value!r}")


def _check_rows(study: Study) -> None:
    if study.task not in get_args(TaskName):
        raise ValueError(f"task must be one of {', '.join(get_args(TaskName))}")
    if study.seeds < 1 or not study.rows or sum(row.baseline for row in study.rows) > 1:
        raise ValueError("a study needs a seed, a row, and at most one baseline")
    for place, row in enumerate(study.rows):
        earlier = study.rows[:place]
        if _slug(row.name) in (_slug(other.name) for other in earlier):
            raise ValueError(f"'{row.name}' is too like the name of an earlier row")
        if row.like and row.like not in (other.name for other in earlier if not other.model):
            raise ValueError(f"'{row.name}' is like '{row.like}', which is no earlier, trained row")
        if not (row.model or row.like):
            _check_recipe(study.task, study.settings | row.set, row.name)


def _check_recipe(task: TaskName, changes: dict[str, Any], row_name: str) -> None:
    """A slip in the last row must not wait until all the others are trained."""
    with needs_extra("train"):
        from unmurk.training.launch import task_type

    try:
        settings = read_settings(task, str(changes.pop("recipe", "default")))
        task_type(task).recipe_type.from_settings(settings | changes)
    except UsageError as error:
        raise ValueError(f"'{row_name}': {error}") from error


def _slug(name: str) -> str:
    return "-".join(re.findall(r"\w+", name.casefold()))
