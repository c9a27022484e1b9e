"""A study's TOML file: its rows, and the training runs that they need."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from unmurk.errors import UnmurkError, UsageError, needs_extra
from unmurk.training.recipe import read_settings, read_toml
from unmurk.training.settings import PositiveCount, checked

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


@dataclass(frozen=True, kw_only=True)
class _Tables:
    """The tables of a study's file, or of one of its rows, that are merged before use."""

    set: dict[str, Any] = field(default_factory=dict)
    score: dict[str, Any] = field(default_factory=dict)
    full: dict[str, Any] = field(default_factory=dict)
    reduced: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _StudyFile:
    task: TaskName
    row: list[dict[str, Any]]
    title: str = ""
    seeds: PositiveCount = 3
    score: dict[str, Any] = field(default_factory=dict)
    full: dict[str, Any] = field(default_factory=dict)
    reduced: dict[str, Any] = field(default_factory=dict)


def built_in_studies() -> dict[str, Path]:
    return {file.stem: file for file in sorted(BUILT_IN.glob("*.toml"))}


def read_study(name: str, setting: Setting, changes: Mapping[str, Any]) -> Study:
    """The built-in study of that name, or the one in that file, with `changes` to every run."""
    path = built_in_studies().get(name, Path(name))
    if not path.is_file():
        known = ", ".join(built_in_studies())
        raise UsageError(f"{name}: no such study; give a file or one of {known}")
    try:
        file = checked(_StudyFile, read_toml(path))
        rows = [_read_row(entry, setting, file.score) for entry in file.row]
        settings = getattr(file, setting) | dict(changes)
        score = checked(Scoring, file.score)
        study = Study(file.task, file.title or path.stem, rows, file.seeds, score, settings)
        _check_rows(study)
    except UsageError as error:
        raise UnmurkError(f"{path}: {error}") from error
    return study


def _read_row(entry: dict[str, Any], setting: Setting, score: dict[str, Any]) -> Row:
    """A row may have `full` and `reduced` tables of its own, which add to its `set`."""
    tables = checked(_Tables, {key: entry[key] for key in entry.keys() & vars(_Tables())})
    merged = {"set": tables.set | getattr(tables, setting), "score": score | tables.score}
    return checked(Row, {key: entry[key] for key in entry.keys() - vars(tables)} | merged)


def _check_rows(study: Study) -> None:
    if not study.rows or sum(row.baseline for row in study.rows) > 1:
        raise UsageError("a study needs a row, and at most one baseline")
    for place, row in enumerate(study.rows):
        earlier = study.rows[:place]
        if _slug(row.name) in (_slug(other.name) for other in earlier):
            raise UsageError(f"'{row.name}' is too like the name of an earlier row")
        if row.like and row.like not in (other.name for other in earlier if not other.model):
            raise UsageError(f"'{row.name}' is like '{row.like}', which is no earlier, trained row")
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
        raise UsageError(f"'{row_name}': {error}") from error


def _slug(name: str) -> str:
    return "-".join(re.findall(r"\w+", name.casefold()))
