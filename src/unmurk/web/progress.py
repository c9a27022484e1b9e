"""Following the jobs on clips, for clients that poll their progress."""

from collections.abc import Iterator
from contextlib import contextmanager

from unmurk.frame import Frame
from unmurk.sinks.sink import Sink
from unmurk.web.schemas import Progress


class ProgressSink(Sink):
    """Counts a clip's frames, and notes their size."""

    def __init__(self) -> None:
        self.progress = Progress()
        self.size = (0, 0)

    def write(self, frame: Frame) -> None:
        if not self.progress.frames:
            self.size = frame.width, frame.height
        self.progress = Progress(frames=self.progress.frames + 1, total=frame.expected_count)


class RunningJobs:
    """The progress of each running job, under the name that its client chose."""

    def __init__(self) -> None:
        self._by_name: dict[str | None, ProgressSink] = {}

    @contextmanager
    def follow(self, name: str | None) -> Iterator[ProgressSink]:
        """Yield the sink to give the job, which is listed until the block ends."""
        sink = self._by_name[name] = ProgressSink()
        try:
            yield sink
        finally:
            self._by_name.pop(name, None)

    def progress(self, name: str) -> Progress:
        return self._by_name[name].progress if name in self._by_name else Progress()
