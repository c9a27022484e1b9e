"""The detection route of DeepStack and CodeProject.AI, which video recorders call."""

import asyncio
import tempfile
from collections.abc import Callable
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException as Refusal
from starlette.requests import ClientDisconnect

from unmurk.detection.detections import Detections
from unmurk.detection.detector import Detector
from unmurk.errors import UnmurkError, UsageError
from unmurk.media.formats import kind_of
from unmurk.pipeline.job_files import Job
from unmurk.pipeline.options import Models, Options
from unmurk.pipeline.sources import Source
from unmurk.web.guard import DEEPSTACK_PATH, holds_token
from unmurk.web.uploads import NAME, Uploads
from unmurk.web.workers import Workers

DEFAULT_CONFIDENCE = 0.4
# Frigate, which sends no min_confidence, has room for this many, and fails at one more.
MAX_DEFAULT_PREDICTIONS = 20
MAX_MEGABYTES = 25  # The key may follow the image, so anyone can send this much.

_MAX_FIELDS, _MAX_FIELD_BYTES = 16, 4096
_FIELDS = {
    "image": {"type": "string", "format": "binary"},
    "min_confidence": {"type": "number", "minimum": 0, "maximum": 1, "default": DEFAULT_CONFIDENCE},
    "api_key": {"type": "string", "description": "The server's token, if it has one."},
}
_FORM = {"type": "object", "properties": _FIELDS, "required": ["image"]}


class Prediction(BaseModel):
    label: str
    confidence: float
    x_min: int
    y_min: int
    x_max: int
    y_max: int


class Predictions(BaseModel):
    success: bool = True
    predictions: list[Prediction] = Field(description="The most confident first.")
    count: int
    inferenceMs: int
    processMs: int


class Failure(BaseModel):
    success: bool = False
    error: str


class Forms(Uploads):
    """Reads forms in a queue of their own, so that clients without the key fill no other."""

    def __init__(self, max_megabytes: float, max_at_once: int, token: str | None) -> None:
        super().__init__(min(max_megabytes, MAX_MEGABYTES), max_at_once)
        self._token = token

    def place(self) -> asyncio.Semaphore:
        """A place in the queue, to hold until the answer is ready."""
        if self._places.locked():
            raise HTTPException(503, "the queue is full; try again shortly", {"Retry-After": "1"})
        return self._places

    async def save(self, request: Request, path: Path) -> float | None:
        """Check the form's key, save its image as `path`, and return its `min_confidence`."""
        self._check_size(int(request.headers.get("content-length", 0)))
        form = await self._read(request)
        try:
            key, image = str(form.get("api_key", "")), form.get("image")
            if self._token and not holds_token(request.headers, self._token, key):
                raise HTTPException(401, "send the server's token as the field api_key")
            if not isinstance(image, UploadFile):
                raise UsageError("send a form with a photo as the file named image")
            path.write_bytes(await image.read())
            if kind_of(path) != "photo":
                raise UsageError("image is not a photo")
            return _confidence(str(form.get("min_confidence", "")))
        finally:
            await form.close()

    async def _read(self, request: Request) -> FormData:
        try:
            return await self._limited(request).form(
                max_files=1, max_fields=_MAX_FIELDS, max_part_size=_MAX_FIELD_BYTES
            )
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "the upload stopped before its end") from None
        except ValueError:
            raise UsageError("the form is damaged") from None


def add_deepstack_route(
    app: FastAPI, forms: Forms, workers: Workers, new_detector: Callable[[float], Detector]
) -> None:
    """Add the route. `new_detector` gives a detector that keeps objects of a least confidence."""

    async def predict(request: Request, path: Path) -> Predictions:
        asked = await forms.save(request, path)
        confidence = DEFAULT_CONFIDENCE if asked is None else asked
        # Asking for a report makes the outcome keep its records. No file is written.
        job = Job(Source(str(path), "photo", NAME), NAME, options=Options(json=Path("-")))
        outcome, seconds = await workers.run(
            job, lambda: Models(None, new_detector(confidence)), request
        )
        found = outcome.records[0].detections
        assert found is not None
        listed = list_predictions(found, asked)
        took = round(1000 * seconds)
        return Predictions(predictions=listed, count=len(listed), inferenceMs=took, processMs=took)

    @app.post(
        DEEPSTACK_PATH,
        responses={200: {"model": Predictions}, "4XX": {"model": Failure}},
        openapi_extra={"requestBody": {"content": {"multipart/form-data": {"schema": _FORM}}}},
    )
    async def detection(request: Request) -> Response:
        """Find objects for Frigate, Blue Iris, Agent DVR or Home Assistant, as DeepStack does."""
        try:
            async with forms.place():
                with tempfile.TemporaryDirectory(prefix="unmurk-") as folder:
                    return JSONResponse((await predict(request, Path(folder, NAME))).model_dump())
        except Refusal as refusal:
            failure = Failure(error=refusal.detail)
            return JSONResponse(failure.model_dump(), refusal.status_code, refusal.headers)
        except UnmurkError as error:
            return JSONResponse(Failure(error=str(error)).model_dump(), 400)


def _confidence(text: str) -> float | None:
    try:
        value = float(text) if text else None
        if value is None or 0 <= value <= 1:
            return value
    except ValueError:
        pass
    raise UsageError("min_confidence must be a number from 0 to 1")


def list_predictions(found: Detections, min_confidence: float | None) -> list[Prediction]:
    """The most confident first, since Frigate stops at the first that is under 0.4."""
    rows = zip(found.labels, found.confidence.tolist(), found.xyxy.round().tolist(), strict=True)
    return [
        Prediction(label=label, confidence=sure, x_min=left, y_min=top, x_max=right, y_max=bottom)
        for label, sure, (left, top, right, bottom) in sorted(rows, key=lambda row: -row[1])
    ][: MAX_DEFAULT_PREDICTIONS if min_confidence is None else None]
