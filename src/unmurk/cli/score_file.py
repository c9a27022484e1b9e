"""The `--json` option of `unmurk eval`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from unmurk.errors import UsageError
from unmurk.files import whole_file

FORMAT_VERSION = 1

ScoreFileOption = Annotated[
    Path | None, typer.Option("--json", metavar="FILE|-", help="Also write the scores as JSON.")
]


class ScoreFile:
    """A JSON file of scores. It replaces earlier scores but no other file, such as labels."""

    def __init__(self, path: Path | None) -> None:
        self.takes_stdout = str(path) == "-"
        self._path = None if self.takes_stdout else path
        if self._path and self._path.exists() and not _holds_scores(self._path):
            raise UsageError(f"{path}: exists and does not hold scores; choose another name")

    def write(self, task: str, scores: Mapping[str, Any]) -> None:
        report = {"format": FORMAT_VERSION, "task": task, **scores}
        if self.takes_stdout:
            print(json.dumps(report))
        elif self._path:
            with whole_file(self._path) as partial:
                partial.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")


def _holds_scores(path: Path) -> bool:
    try:
        return {"format", "task", "data"} <= set(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return False
