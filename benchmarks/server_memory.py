"""What the server's jobs take of memory, beside what its budget allows for them. Linux only.

    python benchmarks/server_memory.py FILE[:FORMAT[:OPTION,...]]...

A file is restored to FORMAT, with boxes drawn on it. Without a format, it is only detected.
The options are `best`, `tile`, `stack=N`, and `all` for both modes with exposure and white balance.
"""

import re
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np

from unmurk import Detector, Restorer
from unmurk.media.excerpt import Excerpt
from unmurk.pipeline.job_files import Job
from unmurk.pipeline.jobs import run_job
from unmurk.pipeline.options import Models, Options
from unmurk.pipeline.sources import Source
from unmurk.web.budget import MemoryBudget


def megabytes(field: str) -> float:
    found = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[0]) * 1024 / 1e6


def models_for(options: dict[str, str]) -> Models:
    controls = {"mode": "both", "exposure": 1, "white_balance": True} if "all" in options else {}
    restorer = Restorer(best="best" in options, **controls)
    return Models(restorer, Detector(conf=0.01, tile="tile" in options))


def main() -> None:
    Restorer().load()
    Detector()(np.zeros((360, 640, 3), np.uint8))
    budget = MemoryBudget(1e6, clients=1)
    for argument in sys.argv[1:]:
        name, format, words, *_ = f"{argument}::".split(":")
        options = dict(word.partition("=")[::2] for word in words.split(","))
        models = models_for(options)
        excerpt = Excerpt(stack=int(options["stack"]) if "stack" in options else None)
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, f"out.{format}") if format else None
            job = Job(
                Source.named(name),
                name,
                output,
                Options(json=None if format else Path(folder, "a.jsonl"), excerpt=excerpt),
            )
            before, free = megabytes("VmRSS"), budget.free_bytes
            Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
            with budget.admit(job, models, threading.Event()) as admitted:
                allowed = (free - budget.free_bytes) / 1e6
                outcome = run_job(admitted, models, threading.Event())
        taken = megabytes("VmHWM") - before
        print(
            f"{argument}: {taken:.0f} of {allowed:.0f} MB, from {before:.0f}", outcome.error or ""
        )


if __name__ == "__main__":
    main()
