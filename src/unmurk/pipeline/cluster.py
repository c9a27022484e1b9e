"""Running the jobs of a plan on Ray. Workers read and write the files themselves."""

import logging
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from logging.handlers import QueueHandler
from pathlib import Path
from types import ModuleType

from unmurk.errors import UnmurkError, UsageError
from unmurk.pipeline.batch import Outcomes, is_light, run_here
from unmurk.pipeline.job_files import Job, output_paths
from unmurk.pipeline.options import Models
from unmurk.pipeline.ray_session import ray_session
from unmurk.sinks.locks import remove_leftovers
from unmurk.sinks.outcome import Outcome

_MAX_CPUS_PER_WORKER = 4
_MAX_PHOTOS_PER_TASK = 16
_TASKS_PER_WORKER = 4
_MAX_CRASHES = 3

log = logging.getLogger("unmurk")


@dataclass(frozen=True)
class _Task:
    jobs: dict[int, Job]
    """The jobs, by their places in the plan."""
    crashes: int = 0


def run_on_cluster(
    address: str, load: Callable[[], Models], jobs: list[Job], *, needs_gpu: bool
) -> Outcomes:
    """Yield each job's outcome, in order. Each worker calls `load`, and keeps the models loaded."""
    if stream := next((job.source for job in jobs if job.source.is_stream), None):
        raise UsageError(f"{stream.name}: a cluster takes files and folders, not live sources")
    with ray_session(address) as ray:
        share, worker_count = _worker_share(ray, needs_gpu)
        remote = ray.remote(max_retries=0, max_calls=0, **share)(_work).remote
        waiting = deque(_tasks(jobs, worker_count))
        running: dict[object, _Task] = {}
        finished: dict[int, Outcome] = {}
        for place in range(len(jobs)):
            while place not in finished:
                while waiting and len(running) < _TASKS_PER_WORKER * worker_count:
                    task = waiting.popleft()
                    running[remote(load, [*task.jobs.values()], Path.cwd())] = task
                (ready,), _rest = ray.wait([*running])
                task = running.pop(ready)
                try:
                    outcomes, messages = ray.get(ready)
                except ray.exceptions.RayTaskError as error:
                    raise UnmurkError(f"on a worker: {error.cause}") from error
                except ray.exceptions.RayError:
                    waiting.extendleft(_after_crash(task, finished))
                    continue
                for message in messages:
                    log.log(message.levelno, "%s", message.message)
                finished |= zip(task.jobs, map(_checked, outcomes), strict=True)
            yield finished.pop(place)


def _work(
    load: Callable[[], Models], jobs: list[Job], folder: Path
) -> tuple[list[Outcome], list[logging.LogRecord]]:
    os.chdir(folder)
    messages: queue.Queue[logging.LogRecord] = queue.Queue()
    log.handlers = [QueueHandler(messages)]
    log.setLevel(logging.INFO)
    return list(run_here(jobs, load(), threading.Event())), list(messages.queue)


def _worker_share(ray: ModuleType, needs_gpu: bool) -> tuple[dict[str, int], int]:
    """What each worker reserves, and how many fit. Two on a machine keep its cores busy."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if needs_gpu:
        if not (count := int(sum(node.get("GPU", 0) for node in nodes))):
            raise UsageError("--device cuda: the cluster has no GPU")
        return {"num_gpus": 1}, count
    cpus = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1] or [1]
    each = max(1, min(_MAX_CPUS_PER_WORKER, min(cpus) // 2))
    return {"num_cpus": each}, sum(count // each for count in cpus)


def _tasks(jobs: list[Job], worker_count: int) -> Iterator[_Task]:
    """Group the jobs into tasks: several photos to a task, and each other job alone."""
    most = max(1, min(_MAX_PHOTOS_PER_TASK, len(jobs) // (_TASKS_PER_WORKER * worker_count)))
    for are_light, group in groupby(enumerate(jobs), lambda item: is_light(item[1])):
        items, step = list(group), most if are_light else 1
        yield from (_Task(dict(items[at : at + step])) for at in range(0, len(items), step))


def _after_crash(task: _Task, finished: dict[int, Outcome]) -> Iterator[_Task]:
    """Make a new task of each lost job, so that one that kills its workers fails alone."""
    for place, job in reversed(task.jobs.items()):
        remove_leftovers(output_paths(job))
        if task.crashes + 1 < _MAX_CRASHES:
            # All that the job does not keep was written by the lost attempt.
            yield _Task({place: replace(job, overwrite=True)}, task.crashes + 1)
        else:
            error = f"{job.source.name}: {_MAX_CRASHES} workers died on it"
            finished[place] = Outcome(job.source.name, job.key, error=error)
    log.warning("a worker was lost, with %d files in hand", len(task.jobs))


def _checked(outcome: Outcome) -> Outcome:
    path = outcome.output
    # Listing the folder makes a network file system look again.
    if path and not path.exists() and path not in path.parent.glob("*"):
        outcome.error = f"{path}: written on a worker that does not share this folder"
    return outcome
