"""Running requests' jobs on a few threads, for as long as their clients wait."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from fastapi import HTTPException, Request

from unmurk.concurrency.scheduler import photos_at_once
from unmurk.errors import UnmurkError, UsageError
from unmurk.frame import Frame
from unmurk.pipeline.job_files import Job
from unmurk.pipeline.jobs import run_job
from unmurk.pipeline.options import Models
from unmurk.sinks.outcome import Outcome
from unmurk.sinks.sink import Report, Sink
from unmurk.web.budget import MemoryBudget, check_length


class Workers:
    """The threads that run requests' jobs, within a memory budget."""

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        # Clips have a thread of their own, so that photos never wait behind them.
        self._pools = {
            "photo": ThreadPoolExecutor(photos_at_once()),
            "video": ThreadPoolExecutor(1),
        }

    async def run(
        self,
        job: Job,
        load: Callable[[], Models],
        request: Request,
        reports: Sequence[Report] = (),
        sinks: Sequence[Sink] = (),
    ) -> tuple[Outcome, float]:
        """The job's outcome, and the seconds that it took once its turn had come.

        The `reports` get every record. The `sinks` get the frames of a clip, but not of a photo.
        """
        stop = threading.Event()
        work = self._pools[job.source.kind].submit(self._timed, job, load, stop, reports, sinks)
        # The body has been read, so the next message is that the client has gone.
        leaving = asyncio.ensure_future(request.receive())
        leaving.add_done_callback(lambda _: stop.set())
        try:
            return await asyncio.wrap_future(work)
        except asyncio.CancelledError:
            raise HTTPException(503, "the server is stopping") from None
        finally:
            leaving.cancel()
            stop.set()
            if not work.cancel():
                wait([work])  # At shutdown: its files must not be removed while it still writes.

    def _timed(
        self,
        job: Job,
        load: Callable[[], Models],
        stop: threading.Event,
        reports: Sequence[Report],
        sinks: Sequence[Sink],
    ) -> tuple[Outcome, float]:
        if stop.is_set():
            raise UnmurkError("the client has gone")
        try:
            models = load()
            with self._budget.admit(job, models, stop) as admitted:
                started = time.perf_counter()
                outcome = run_job(admitted, models, stop, [_LengthLimit(), *reports, *sinks])
                seconds = time.perf_counter() - started
            if outcome.error:
                raise UnmurkError(outcome.error)
        except UsageError:
            raise
        except UnmurkError as error:
            raise UnmurkError(str(error).replace(f"{job.source.path.parent}{os.sep}", "")) from None
        for report in reports:
            for record in outcome.records:
                report.write(record)
        return outcome, seconds


class _LengthLimit(Sink):
    """Refuses a clip that has too many frames."""

    _count = 0

    def write(self, frame: Frame) -> None:
        self._count += 1
        check_length(max(self._count, frame.expected_count or 0))
