"""The file of a report: locked while it is written, and marked while it lacks results."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from unmurk.files import require_new
from unmurk.sinks.locks import remove_leftovers, reserved

_UNFINISHED = "The file of this name lacks some results. Run the same command again to finish it.\n"


@dataclass(frozen=True)
class ReportFile:
    """A file that a later run may replace without `overwrite` as long as it is marked."""

    path: Path
    overwrite: bool
    is_repeatable: bool
    """Whether its results can be made again. Those of a live source cannot, so get no mark."""

    def reserve(self, stack: ExitStack) -> None:
        remove_leftovers([self.path])
        stack.enter_context(reserved(self.path.resolve(), self.path))
        require_new(self.path, self.overwrite or self._marker.exists())

    def mark(self, *, is_whole: bool) -> None:
        if is_whole or not self.is_repeatable:
            self._marker.unlink(missing_ok=True)
        else:
            self._marker.write_text(_UNFINISHED)

    @property
    def _marker(self) -> Path:
        return Path(f"{self.path}.unfinished")
