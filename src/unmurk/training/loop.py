"""The one training loop, for all tasks."""

import copy
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, TypeAlias

import torch
from torch import Tensor

from unmurk.errors import UnmurkError
from unmurk.training import parallel
from unmurk.training.run_folder import Row, RunFolder
from unmurk.training.stepper import EAGER_STEPS, Stepper
from unmurk.training.task import Task

CHECKPOINT_SECONDS = 60
_STEPS_BETWEEN_GPU_READS = 8  # reading a loss makes the host wait for the GPU

log = logging.getLogger("unmurk")

# Called with the steps taken, the share of the run that is done, and the latest validation.
Watcher: TypeAlias = Callable[[int, float, Row], None]


@dataclass
class _State:
    """Where a run stands; saved with the weights."""

    photo_count: int
    step: int = 0
    progress: float = 0
    history: list[Row] = field(default_factory=list)
    kept_row: int = 0
    kept_weights: dict[str, Tensor] = field(default_factory=dict)


class Loop:
    """Trains a task in a run folder, from the checkpoint there if it has one."""

    def __init__(self, task: Task[Any], folder: RunFolder) -> None:
        self._task = task.to(task.device).train()
        self._recipe = task.recipe
        self._folder = folder
        self._stepper = Stepper(task)
        self._photos_per_step = task.recipe.batch_size * parallel.process_count()
        self._state = _State(task.photo_count)
        self._losses: defaultdict[str, list[float]] = defaultdict(list)
        if folder.checkpoint.exists():
            self._resume()

    def run(self, watch: Watcher, started: float) -> Row:
        """Train, write the model file, and return the validation of the weights in it.

        `started` is the `time.monotonic()` from which a recipe's `minutes` count.
        """
        state = self._state
        if self._recipe.start_from and self._recipe.keep == "best" and not state.history:
            parallel.log_once(f"Scoring {self._recipe.start_from} on the validation photos.")
            self._validate()  # So that fine-tuning never hands back something worse.
        if state.progress < 1:
            where = "the GPU" if self._task.device.type == "cuda" else "the CPU"
            parallel.log_once(f"Loading {self._task.photo_count:,} photos to train on {where}.")
        measure_progress, first_step = self._pace(started), state.step
        saved_at = time.monotonic()
        while state.progress < 1:
            losses = self._stepper.step(state.step, state.progress)
            if state.step == first_step:
                parallel.log_once("Training.")
            state.step += 1
            before, state.progress = state.progress, measure_progress()
            validations = self._recipe.validations
            is_due = int(state.progress * validations) > int(before * validations)
            is_cpu = self._task.device.type == "cpu"
            if is_due or is_cpu or state.step % _STEPS_BETWEEN_GPU_READS == 0:
                self._note(losses)
                watch(state.step, state.progress, state.history[-1] if state.history else {})
            if is_due:
                parallel.log_once(f"Validating at step {state.step:,}.")
                self._validate()
            if is_due or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                self._save()
                saved_at = time.monotonic()
        if parallel.rank() > 0:
            return {}
        if not state.history[state.kept_row]["epoch"]:
            log.warning("nothing scored above %s, so its weights are kept", self._recipe.start_from)
        if not self._folder.model.exists():  # An ended run's model may have been calibrated since.
            self._stepper.averaged.load_state_dict(state.kept_weights)
            self._task.export(self._stepper.averaged.cpu(), self._folder.model)
        return state.history[state.kept_row]

    def _pace(self, started: float) -> Callable[[], float]:
        """A function that tells the progress after each step."""
        state, recipe = self._state, self._recipe
        if not recipe.minutes:
            steps = math.ceil(recipe.epochs * self._task.photo_count / self._photos_per_step)
            return lambda: min(1, state.step / steps)
        first_step, done = state.step, state.progress
        deadline = started + (1 - done) * recipe.minutes * 60
        steady_since = started

        def by_clock() -> float:
            nonlocal steady_since
            now = time.monotonic()
            # Loading and compiling happen in the first steps, and must not use up the warm-up.
            if state.step - first_step <= EAGER_STEPS + 1:
                steady_since = now
            share = 1 if now >= deadline else (now - steady_since) / (deadline - steady_since)
            return parallel.as_in_first_process(1 - (1 - done) * (1 - share))

        return by_clock

    def _note(self, losses: dict[str, Tensor]) -> None:
        for name, loss in losses.items():
            value = float(loss)
            if not math.isfinite(value):
                raise UnmurkError(
                    f"{self._folder.path}: the {name} loss became {value} at step "
                    f"{self._state.step}; try a lower learning_rate"
                )
            self._losses[name].append(value)

    def _validate(self) -> None:
        state, stale = self._state, 0
        if parallel.rank() == 0:
            self._folder.pictures.mkdir(exist_ok=True)
            with torch.no_grad():
                scores = self._task.validate(self._stepper.averaged, self._folder.pictures)
            row = {"epoch": state.step * self._photos_per_step / self._task.photo_count}
            row |= {f"score/{name}": float(score) for name, score in scores.items()}
            row |= {f"loss/{name}": fmean(values) for name, values in self._losses.items()}
            state.history.append(row)
            first = f"score/{next(iter(scores))}"
            if self._recipe.keep == "last" or not row[first] < state.history[state.kept_row][first]:
                state.kept_row = len(state.history) - 1
                state.kept_weights = copy.deepcopy(self._stepper.averaged.state_dict())
            self._folder.save_history(state.history)
            # Fine-tuning dips below its start before it gains, so the start does not count here.
            latest_first = [row[first] for row in reversed(state.history) if row["epoch"]]
            stale = latest_first.index(max(latest_first)) if latest_first else 0
        self._losses.clear()
        if 0 < self._recipe.patience <= parallel.as_in_first_process(stale):
            state.progress = 1

    def _save(self) -> None:
        if parallel.rank() == 0:
            self._folder.save_checkpoint({"run": vars(self._state), **self._stepper.state_dict()})

    def _resume(self) -> None:
        checkpoint = self._folder.load_checkpoint()
        self._state = _State(**checkpoint["run"])
        mismatch = UnmurkError(f"{self._folder.path}: began on other data; resume with the same")
        if self._state.photo_count != self._task.photo_count:
            raise mismatch
        try:
            self._stepper.load_state_dict(checkpoint)
        except RuntimeError as error:
            raise mismatch from error
