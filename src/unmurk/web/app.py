"""The routes: thin callers of the pipeline."""

import json
import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TextIO

import numpy as np
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from unmurk.detection.detector import Detector
from unmurk.errors import UnmurkError, UsageError
from unmurk.frame import Record
from unmurk.media.excerpt import Excerpt
from unmurk.models.devices import Device
from unmurk.pipeline.job_files import Job
from unmurk.pipeline.options import Models, Options
from unmurk.pipeline.sources import Source
from unmurk.restoration.restorer import Controls, Restorer
from unmurk.sinks.sink import Report
from unmurk.version import VERSION
from unmurk.web import answers, schemas
from unmurk.web.budget import MemoryBudget, default_megabytes
from unmurk.web.deepstack import Forms, add_deepstack_route
from unmurk.web.guard import Guard
from unmurk.web.job_warnings import JobWarnings
from unmurk.web.previews import preview_job
from unmurk.web.progress import RunningJobs
from unmurk.web.uploads import NAME, Uploads
from unmurk.web.workers import Workers

_PAGE = Path(__file__).parent / "page"
_RESTORER_OPTIONS = {"mode", "strength", *Controls.__annotations__}


@dataclass(frozen=True)
class Settings:
    """The choices of the server's owner. No client can name a model, as it may be a path."""

    token: str | None
    model: str | None
    detector: str | None
    size: int | None
    device: Device
    max_upload: float
    queue: int
    max_memory: float | None = None
    """The memory budget in megabytes, or None for the default for this machine's cores."""

    def new_restorer(self, **options: Any) -> Restorer:
        return Restorer(model=self.model, device=self.device, **options)

    def new_detector(self, **options: Any) -> Detector:
        return Detector(self.detector, size=self.size, device=self.device, **options)


def create_app(settings: Settings) -> Guard:
    """Build the app and load its models, so that a wrong one fails now and no client waits."""
    budget = MemoryBudget(settings.max_memory or default_megabytes(), settings.queue)
    settings.new_restorer().load()
    settings.new_detector()(np.zeros((360, 640, 3), np.uint8))
    app = FastAPI(
        title="unmurk",
        version=VERSION,
        docs_url=None,  # Both of these pages load their scripts from other hosts.
        redoc_url=None,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        exception_handlers={UnmurkError: _explain, RequestValidationError: _explain},
    )
    upload = Depends(Uploads(settings.max_upload, settings.queue))
    workers, job_warnings, running = Workers(budget), JobWarnings(), RunningJobs()
    logging.getLogger("unmurk").addHandler(job_warnings)

    def route(path: str, answer: dict[str, Any]) -> Any:
        # The guard checks the token; this only puts it in the description.
        security = [Depends(HTTPBearer(auto_error=False))] if settings.token else []
        responses = {200: answer, **schemas.PROBLEMS}
        return app.post(
            path, responses=responses, openapi_extra=schemas.UPLOAD, dependencies=security
        )

    @route("/v1/restore", schemas.RESTORED)  # type: ignore[untyped-decorator]
    async def restore(
        request: Request,
        source: Annotated[Source, upload],
        options: Annotated[schemas.RestoreOptions, Query()],
    ) -> Response:
        """Brighten a dark photo or clip, or clear a hazy one."""

        def load() -> Models:
            restorer = settings.new_restorer(**options.model_dump(include=_RESTORER_OPTIONS))
            chosen = options.model_dump(include={"conf", "iou", "classes"})
            return Models(restorer, settings.new_detector(**chosen) if options.boxes else None)

        output, media_type = answers.output_for(source, options)
        excerpt = Excerpt.parse(options.start, options.end, options.crop, options.stack)
        job = Job(source, source.name, output, Options(strip=options.strip, excerpt=excerpt))
        with (
            job_warnings.about(source.path.parent) as warnings,
            running.follow(options.progress) as counter,
        ):
            outcome, seconds = await workers.run(job, load, request, sinks=[counter])
        headers = answers.work_headers(seconds, warnings)
        headers["Unmurk-Condition"] = ", ".join(outcome.conditions)
        if media_type.startswith("video/"):
            headers["Unmurk-Clip"] = answers.clip_header(outcome, counter.size)
        if options.boxes:
            headers["Unmurk-Found"] = json.dumps(outcome.most_seen)
        headers["Content-Disposition"] = f'attachment; filename="{output.name}"'
        return answers.with_file(output, headers, media_type)

    @route("/v1/detect", schemas.FOUND)  # type: ignore[untyped-decorator]
    async def detect(
        request: Request,
        source: Annotated[Source, upload],
        options: Annotated[schemas.DetectOptions, Query()],
    ) -> Response:
        """Find people, vehicles and other things."""
        found = source.path.with_name("found.jsonl")
        excerpt = Excerpt.parse(options.start, options.end)
        chosen = options.model_dump(exclude={"start", "end"})
        with (
            found.open("w", encoding="utf-8") as lines,  # A long clip's may not fit in memory.
            job_warnings.about(source.path.parent) as warnings,
        ):
            outcome, seconds = await workers.run(
                Job(source, source.name, options=Options(json=found, excerpt=excerpt)),
                lambda: Models(None, settings.new_detector(**chosen)),
                request,
                [_Lines(lines)],
            )
        media_type = "application/json" if outcome.frame_count == 1 else "application/x-ndjson"
        return answers.with_file(found, answers.work_headers(seconds, warnings), media_type)

    forms = Forms(settings.max_upload, settings.queue, settings.token)
    add_deepstack_route(app, forms, workers, lambda conf: settings.new_detector(conf=conf))

    @route("/v1/preview", schemas.PREVIEW)  # type: ignore[untyped-decorator]
    async def preview(request: Request, source: Annotated[Source, upload]) -> Response:
        """Convert a photo's first page to an upright PNG, which any browser can show."""
        if source.kind != "photo":
            raise HTTPException(415, "send the bytes of a photo")
        job = preview_job(source)
        await workers.run(job, lambda: Models(None), request)
        assert job.picture
        return answers.with_file(job.picture, {}, "image/png")

    @app.get("/v1/progress/{name}")
    async def progress(name: str) -> schemas.Progress:
        """How far the clip is that is being restored with `progress=name`."""
        return running.progress(name)

    @app.get("/v1/health")
    async def health() -> dict[str, str]:
        """Answers once the models are loaded, also while the queue is full."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    app.mount("/page", StaticFiles(directory=_PAGE))
    return Guard(app, settings.token)


@dataclass
class _Lines(Report):
    """Writes the JSON lines of an answer, under a name that says nothing of the server's files."""

    file: TextIO

    def write(self, frame: Record) -> None:
        self.file.write(f"{replace(frame, source=NAME).json_line()}\n")


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        names = dict.fromkeys(str(problem["loc"][-1]) for problem in error.errors())
        is_detect = request.url.path.endswith("/detect")
        options = schemas.DetectOptions if is_detect else schemas.RestoreOptions
        error = UsageError("; ".join(map(options.explain, names)))
    return JSONResponse({"detail": str(error)}, 400 if isinstance(error, UsageError) else 422)
