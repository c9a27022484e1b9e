"""Taking an upload into a folder that lasts as long as its request."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException as FormError
from starlette.requests import ClientDisconnect
from starlette.types import Message

from unmurk.media.formats import first_bytes, kind_of, photo_format
from unmurk.pipeline.sources import Source
from unmurk.web import connections

NAME = "upload"
_ONE_FILE = "a form must be whole and hold just one file; options go in the query"


class Uploads:
    def __init__(self, max_megabytes: float, max_at_once: int) -> None:
        self._max_megabytes, self._places = max_megabytes, asyncio.Semaphore(max_at_once)

    async def __call__(self, request: Request) -> AsyncIterator[Source]:
        """Yield the body, or a form's one file, as a source in a folder that is then removed."""
        self._check_size(int(request.headers.get("content-length", 0)))
        if self._places.locked():
            raise HTTPException(503, "the queue is full; try again shortly", {"Retry-After": "1"})
        async with self._places:
            with tempfile.TemporaryDirectory(prefix="unmurk-") as folder:
                path = Path(folder, NAME)
                try:
                    await _save(self._limited(request), path)
                except (TimeoutError, ClientDisconnect):
                    raise HTTPException(408, "the upload stopped before its end") from None
                # With no suffix only the content counts, so a playlist of other files is refused.
                kind = "video" if _is_motion_jpeg(request, path) else kind_of(path)
                if kind is None:
                    raise HTTPException(
                        415,
                        "send the bytes of a photo (JPEG, PNG, WebP, TIFF, BMP, GIF, HEIC, AVIF) "
                        "or of a clip (MP4, MOV, MKV, WebM, AVI, TS, MPEG, WMV and others)",
                    )
                yield Source(str(path), kind, NAME)

    def _check_size(self, byte_count: int) -> None:
        if byte_count > self._max_megabytes * 1e6:
            raise HTTPException(413, f"larger than the limit of {self._max_megabytes:g} MB")

    def _limited(self, request: Request) -> Request:
        received = 0

        async def receive() -> Message:
            nonlocal received
            async with asyncio.timeout(connections.STALL_SECONDS):
                message = await request.receive()
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        return Request(request.scope, receive)


def _is_motion_jpeg(request: Request, path: Path) -> bool:
    """Whether it is a bare stream of JPEGs, which only its client can tell from a photo."""
    is_claimed = request.headers.get("content-type") == "video/x-motion-jpeg"
    return is_claimed and photo_format(first_bytes(path)) == "JPEG"


async def _save(request: Request, path: Path) -> None:
    with path.open("wb") as file:
        if not request.headers.get("content-type", "").startswith("multipart/form-data"):
            async for piece in request.stream():
                file.write(piece)
            return
        try:
            form = await request.form(max_files=1, max_fields=0)  # Fields would stay in memory.
        except (FormError, ValueError) as error:
            if isinstance(error, HTTPException):  # one of ours
                raise
            raise HTTPException(400, _ONE_FILE) from None
        try:
            part = next(iter(form.values()), None)
            if not isinstance(part, UploadFile):
                raise HTTPException(400, _ONE_FILE)
            await run_in_threadpool(shutil.copyfileobj, part.file, file)
        finally:
            await form.close()
