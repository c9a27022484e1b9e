"""Taking an upload into a folder that lasts as long as its request."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect
from starlette.types import Message

from unmurk.media.formats import kind_of
from unmurk.pipeline.sources import Source

NAME = "upload"
_PATIENCE_SECONDS = 30  # For each piece, so that a stalled client gives up its place in the queue.


class Uploads:
    def __init__(self, most_megabytes: float, most_at_once: int) -> None:
        self._most_megabytes, self._places = most_megabytes, asyncio.Semaphore(most_at_once)

    async def __call__(self, request: Request) -> AsyncIterator[Source]:
        """The body, or a form's one file. Whatever is written beside it is removed with it."""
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
                kind = kind_of(path)
                if kind is None:
                    raise HTTPException(
                        415,
                        "send the bytes of a photo (JPEG, PNG, WebP, TIFF, BMP, GIF, HEIC, AVIF) "
                        "or of a clip (MP4, MOV, MKV, WebM, AVI)",
                    )
                yield Source(str(path), kind, NAME)

    def _check_size(self, byte_count: int) -> None:
        if byte_count > self._most_megabytes * 1e6:
            raise HTTPException(413, f"larger than the limit of {self._most_megabytes:g} MB")

    def _limited(self, request: Request) -> Request:
        received = 0

        async def receive() -> Message:
            nonlocal received
            async with asyncio.timeout(_PATIENCE_SECONDS):
                message = await request.receive()
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        return Request(request.scope, receive)


async def _save(request: Request, path: Path) -> None:
    with path.open("wb") as file:
        if not request.headers.get("content-type", "").startswith("multipart/form-data"):
            async for piece in request.stream():
                file.write(piece)
            return
        async with request.form(max_files=1) as form:
            parts = [part for _, part in form.multi_items()]
            if len(parts) != 1 or not isinstance(parts[0], UploadFile):
                raise HTTPException(400, "a form must hold just one file; options go in the query")
            await run_in_threadpool(shutil.copyfileobj, parts[0].file, file)
