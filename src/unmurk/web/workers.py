"""Running requests' jobs on a few threads, for as long as their clients wait."""

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from fastapi import HTTPException, Request

from unmurk.concurrency.overlap import photos_at_once
from unmurk.concurrency.threads import at_most_threads, core_count
from unmurk.errors import UnmurkError, UsageError
from unmurk.pipeline.job_files import Job
from unmurk.pipeline.jobs import Hooks, run_job
from unmurk.pipeline.results import Models, Outcome, Record
from unmurk.web.budget import MemoryBudget, check_length


class Workers:
    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        # Clips have a thread of their own, so that photos never wait behind them.
        self._pools = {
            "photo": ThreadPoolExecutor(photos_at_once()),
            "video": ThreadPoolExecutor(1),
        }
        self._in_hand = 0

    async def run(
        self,
        job: Job,
        load: Callable[[], Models],
        request: Request,
        on_record: Callable[[Job, Record], None] | None = None,
    ) -> tuple[Outcome, float]:
        """The job's outcome, and the seconds that it took once its turn had come.

        `on_record` takes the detections of each frame or page, on the job's thread.
        """
        hooks = Hooks(on_record=on_record, on_progress=_check_length)
        is_crowded = job.source.kind == "photo" and self._in_hand >= photos_at_once()
        sharing = at_most_threads(core_count() // (photos_at_once() if is_crowded else 1))
        work = self._pools[job.source.kind].submit(sharing(self._timed), job, load, hooks)
        # The body has been read, so the next message is that the client has gone.
        leaving = asyncio.ensure_future(request.receive())
        leaving.add_done_callback(lambda _: hooks.stop.set())
        self._in_hand += 1
        try:
            return await asyncio.wrap_future(work)
        except asyncio.CancelledError:
            raise HTTPException(503, "the server is stopping") from None
        finally:
            self._in_hand -= 1
            leaving.cancel()
            hooks.stop.set()
            if not work.cancel():
                wait([work])  # At shutdown: its files must not be removed while it still writes.

    def _timed(self, job: Job, load: Callable[[], Models], hooks: Hooks) -> tuple[Outcome, float]:
        if hooks.stop.is_set():
            raise UnmurkError("the client has gone")
        try:
            with self._budget.admit(job, hooks.stop) as admitted:
                started = time.perf_counter()
                outcome = run_job(admitted, load(), hooks)
                seconds = time.perf_counter() - started
            if outcome.error:
                raise UnmurkError(outcome.error)
        except UsageError:
            raise
        except UnmurkError as error:
            raise UnmurkError(str(error).replace(f"{job.source.path.parent}{os.sep}", "")) from None
        while outcome.records and hooks.on_record:
            hooks.on_record(job, outcome.records.pop(0))
        return outcome, seconds


def _check_length(_: Job, done: int, expected: int | None) -> None:
    check_length(max(done, expected or 0))
