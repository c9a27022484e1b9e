"""Training a study's runs, several at once, each as its own `unmurk train`."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict
from pathlib import Path

from unmurk.concurrency.threads import core_count
from unmurk.errors import UnmurkError, UsageError
from unmurk.files import whole_file
from unmurk.studies.study import Run, Study

FORMAT_VERSION = 1


def model_of(run: Run, output: Path) -> Path:
    return output / "runs" / run.name / "model.onnx"


def train_runs(
    study: Study, data: Sequence[Path], output: Path, *, jobs: int = 1, device: str = "auto"
) -> Iterator[Run]:
    """Yield each run once it is trained. Finished ones are kept, and stopped ones go on."""
    for run in study.runs:
        _claim(run, data, model_of(run, output).parent)
    common = [sys.executable, "-m", "unmurk", "train", study.task, "--resume", f"--device={device}"]
    common += [f"--data={folder}" for folder in data]
    environment = {"OMP_NUM_THREADS": str(max(1, core_count() // jobs)), **os.environ}

    def train(run: Run) -> Run:
        model = model_of(run, output)
        if model.exists():
            return run
        words = [*common, f"--output={model.parent}", f"--recipe={run.recipe}"]
        for name, value in run.changes.items():
            words.append(f"--set={name}={json.dumps(value, ensure_ascii=False)}")
        log = model.with_name("log.txt")
        with log.open("wb") as file:
            status = subprocess.call(words, stdout=file, stderr=file, env=environment)
        if status:
            lines = log.read_text(errors="replace").splitlines() or [f"exit status {status}"]
            raise UnmurkError(f"{model.parent}: {lines[-1].removeprefix('error: ')}")
        return run

    pool = ThreadPoolExecutor(jobs)
    try:
        for finished in as_completed([pool.submit(train, run) for run in study.runs]):
            yield finished.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _claim(run: Run, data: Sequence[Path], folder: Path) -> None:
    """Note what `folder` is trained on and how, so that a table never mixes two experiments."""
    plan = {"format": FORMAT_VERSION, **asdict(run), "data": [path.resolve().name for path in data]}
    note, text = folder / "plan.json", json.dumps(plan, sort_keys=True) + "\n"
    is_begun = any((folder / name).exists() for name in ("checkpoint.pt", "model.onnx"))
    if is_begun and note.exists() and note.read_text(errors="replace") != text:
        raise UsageError(f"{folder}: begun with other settings or data; name another output folder")
    with whole_file(note) as partial:
        partial.write_text(text)
