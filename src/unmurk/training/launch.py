"""Start or resume a training run from a task's name, data and a recipe."""

import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from unmurk.concurrency.threads import core_count
from unmurk.errors import UnmurkError, UsageError
from unmurk.files import whole_file
from unmurk.training import parallel
from unmurk.training.condition.task import ConditionTask
from unmurk.training.dehaze.task import DehazeTask
from unmurk.training.detect.task import DetectTask
from unmurk.training.loop import Loop, Watcher
from unmurk.training.lowlight.task import LowlightTask
from unmurk.training.recipe import Recipe, read_settings
from unmurk.training.run_folder import Row, RunFolder
from unmurk.training.task import Task

_TASKS: dict[str, type[Task[Any]]] = {
    "lowlight": LowlightTask,
    "dehaze": DehazeTask,
    "condition": ConditionTask,
    "detect": DetectTask,
}

log = logging.getLogger("unmurk")


def task_type(task: str) -> type[Task[Any]]:
    if task not in _TASKS:
        raise UsageError(f"no task '{task}'; there are: {', '.join(_TASKS)}")
    return _TASKS[task]


def train(
    task: str,
    data: Sequence[Path],
    run: Path,
    *,
    recipe: str | Path | None = None,
    changes: Mapping[str, Any] | None = None,
    resume: bool = False,
    device: str = "auto",
    watch: Watcher = lambda *_: None,
) -> Row:
    """Train into the folder `run`, leaving `model.onnx` there, and return its validation scores.

    `recipe` is a built-in name or a TOML file, and `changes` override its settings. With `resume`,
    a run goes on under the recipe that it began with.
    """
    started = time.monotonic()
    kind = task_type(task)
    folder = RunFolder(run)
    if folder.model.exists() and not (resume and folder.checkpoint.exists()):
        raise UsageError(f"{run}: already holds a run that has ended; name another folder")
    if folder.checkpoint.exists() and not resume:
        raise UsageError(f"{run}: already holds a run; add --resume, or name another folder")
    if resume and not folder.checkpoint.exists():
        log.info("%s has no checkpoint yet, so the run starts at its first step.", run)
        recipe = recipe or (folder.recipe if folder.recipe.exists() else None)
    settled = _settle_recipe(task, kind.recipe_type, folder, recipe, changes or {})
    with parallel.joined(device) as torch_device:
        torch.manual_seed(settled.seed)
        torch.set_num_threads(min(torch.get_num_threads(), core_count()))
        parallel.log_once(f"Reading {', '.join(map(str, data))}.")
        loop = Loop(kind(settled, data, torch_device), folder)
        with whole_file(folder.recipe) as partial:
            partial.write_text(settled.to_toml(), encoding="utf-8")
        try:
            return loop.run(watch, started)
        except torch.OutOfMemoryError as error:
            raise UnmurkError(f"{run}: out of memory; try a lower batch_size") from error


def _settle_recipe(
    task: str,
    recipe_type: type[Recipe],
    folder: RunFolder,
    recipe: str | Path | None,
    changes: Mapping[str, Any],
) -> Recipe:
    if not folder.checkpoint.exists():
        return recipe_type.from_settings({**read_settings(task, recipe or "default"), **changes})
    begun = recipe_type.from_settings(read_settings(task, folder.recipe))
    asked = recipe_type.from_settings({**read_settings(task, recipe or folder.recipe), **changes})
    for name, value in vars(begun).items():
        if getattr(asked, name) != value:
            raise UsageError(
                f"{folder.path}: this run began with {name} = {value}; "
                "resume it without changing its recipe"
            )
    return begun
