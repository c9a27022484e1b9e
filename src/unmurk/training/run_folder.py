"""The files of a training run."""

import csv
import math
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import torch

from unmurk.errors import UnmurkError
from unmurk.files import whole_file

FORMAT_VERSION = 1

# One validation: "epoch", then "loss/NAME" and "score/NAME" for each that the task has.
Row: TypeAlias = dict[str, float]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def recipe(self) -> Path:
        return self.path / "recipe.toml"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.pt"

    @property
    def model(self) -> Path:
        return self.path / "model.onnx"

    @property
    def pictures(self) -> Path:
        return self.path / "samples"

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        with whole_file(self.checkpoint) as partial, partial.open("wb") as file:
            torch.save({"format": FORMAT_VERSION, **state}, file)

    def load_checkpoint(self) -> dict[str, Any]:
        try:
            state: dict[str, Any] = torch.load(self.checkpoint, "cpu", weights_only=True)
        except (OSError, EOFError, RuntimeError, pickle.UnpicklingError) as error:
            raise UnmurkError(f"{self.checkpoint}: damaged, or not an unmurk checkpoint") from error
        if state.get("format") != FORMAT_VERSION:
            raise UnmurkError(f"{self.checkpoint}: not a checkpoint of this version of unmurk")
        return state

    def save_history(self, rows: list[Row]) -> None:
        with (
            whole_file(self.path / "history.csv") as partial,
            partial.open("w", newline="") as file,
        ):
            writer = csv.DictWriter(file, list(rows[-1]))
            writer.writeheader()
            writer.writerows(rows)
        self._draw_curves(rows)

    def _draw_curves(self, rows: list[Row]) -> None:
        from matplotlib.figure import Figure

        names = [name for name in rows[-1] if name != "epoch"]
        columns = min(4, len(names))
        lines = -(-len(names) // columns)
        figure = Figure(figsize=(3.2 * columns, 2.6 * lines))
        figure.subplots_adjust(0.07, 0.2 / lines, 0.98, 1 - 0.12 / lines, 0.35, 0.55)
        for place, name in enumerate(names, start=1):
            axes = figure.add_subplot(lines, columns, place, title=name, xlabel="epoch")
            axes.plot(
                [row["epoch"] for row in rows],
                [row.get(name, math.nan) for row in rows],
                marker=".",
            )
        with whole_file(self.path / "curves.png") as partial:
            figure.savefig(partial)
