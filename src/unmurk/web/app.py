"""The routes: thin callers of the pipeline."""

import json
import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TextIO

import numpy as np
from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from unmurk.detection.detector import Detector
from unmurk.errors import UnmurkError, UsageError
from unmurk.frame import Record
from unmurk.media import formats
from unmurk.models.devices import Device
from unmurk.pipeline.job_files import Job
from unmurk.pipeline.options import Models, Options
from unmurk.pipeline.sources import Source
from unmurk.restoration.restorer import Controls, Restorer
from unmurk.sinks.sink import Report
from unmurk.version import VERSION
from unmurk.web import schemas
from unmurk.web.budget import MemoryBudget, default_megabytes
from unmurk.web.deepstack import Forms, add_deepstack_route
from unmurk.web.guard import Guard
from unmurk.web.job_warnings import JobWarnings
from unmurk.web.uploads import NAME, Uploads
from unmurk.web.workers import Workers

_PAGE = Path(__file__).parent / "page"
_RESTORER_OPTIONS = {"mode", "strength", *Controls.__annotations__}
_MAX_BYTES_SENT_WHOLE = 1_000_000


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
    workers, job_warnings = Workers(budget), JobWarnings()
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

        output, media_type = _output_for(source, options.format)
        job = Job(source, source.name, output, Options(strip=options.strip))
        with job_warnings.about(source.path.parent) as warnings:
            outcome, seconds = await workers.run(job, load, request)
        headers = _report(seconds, warnings) | {"Unmurk-Condition": ", ".join(outcome.conditions)}
        if options.boxes:
            headers["Unmurk-Found"] = json.dumps(outcome.most_seen)
        headers["Content-Disposition"] = f'attachment; filename="{output.name}"'
        return _answer(output, headers, media_type)

    @route("/v1/detect", schemas.FOUND)  # type: ignore[untyped-decorator]
    async def detect(
        request: Request,
        source: Annotated[Source, upload],
        options: Annotated[schemas.DetectOptions, Query()],
    ) -> Response:
        """Find people, vehicles and other things."""
        found = source.path.with_name("found.jsonl")
        with (
            found.open("w", encoding="utf-8") as lines,  # A long clip's may not fit in memory.
            job_warnings.about(source.path.parent) as warnings,
        ):
            outcome, seconds = await workers.run(
                Job(source, source.name, options=Options(json=found)),
                lambda: Models(None, settings.new_detector(**options.model_dump())),
                request,
                [_Lines(lines)],
            )
        media_type = "application/json" if outcome.frame_count == 1 else "application/x-ndjson"
        return _answer(found, _report(seconds, warnings), media_type)

    forms = Forms(settings.max_upload, settings.queue, settings.token)
    add_deepstack_route(app, forms, workers, lambda conf: settings.new_detector(conf=conf))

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


def _output_for(source: Source, asked: str | None) -> tuple[Path, str]:
    """Where the result goes, and its media type."""
    if source.kind == "video":
        suffix = f".{asked or 'mp4'}"
        subtype = formats.VIDEO_CONTAINER_OF_SUFFIX.get(suffix)
    else:
        own = formats.photo_format(formats.first_bytes(source.path))
        suffixes = (s for s, name in formats.PHOTO_FORMAT_OF_SUFFIX.items() if name == own)
        suffix = f".{asked}" if asked else next(suffixes)
        subtype = formats.PHOTO_FORMAT_OF_SUFFIX.get(suffix)
    if subtype is None:
        raise UsageError(f"format: a {source.kind} cannot be written as {asked}")
    media_type = f"{'video' if source.kind == 'video' else 'image'}/{subtype.lower()}"
    return source.path.with_name(f"restored{suffix}"), media_type


def _answer(path: Path, headers: dict[str, str], media_type: str) -> Response:
    """A response with the file. A small one is sent whole, which saves trips to a thread."""
    if path.stat().st_size > _MAX_BYTES_SENT_WHOLE:
        return _FileAnswer(path, headers=headers, media_type=media_type)
    return Response(path.read_bytes(), headers=headers, media_type=media_type)


class _FileAnswer(FileResponse):
    chunk_size = _MAX_BYTES_SENT_WHOLE // 2


def _report(seconds: float, warnings: list[str]) -> dict[str, str]:
    headers = {"Server-Timing": f"work;dur={1000 * seconds:.1f}"}
    return headers | ({"Unmurk-Warnings": json.dumps(warnings)} if warnings else {})


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        names = dict.fromkeys(str(problem["loc"][-1]) for problem in error.errors())
        is_detect = request.url.path.endswith("/detect")
        options = schemas.DetectOptions if is_detect else schemas.RestoreOptions
        error = UsageError("; ".join(map(options.explain, names)))
    return JSONResponse({"detail": str(error)}, 400 if isinstance(error, UsageError) else 422)
