"""Dropping connections that would otherwise hold memory or a place in the queue for ever."""

import asyncio
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALL_SECONDS = 30.0
_MAX_HEAD_BYTES = 2**16


class Connection(HttpToolsProtocol):
    """Uvicorn's HTTP connection, which by itself waits on a client for any length of time."""

    _stall_timer: asyncio.TimerHandle | None = None
    _head_bytes: int | None = 0
    """How much of a request's line and headers has arrived; None while its body arrives."""
    _has_parsed_head = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(cast(asyncio.Transport, transport))
        self.transport.set_write_buffer_limits(0)  # Any unsent byte then pauses the writing.

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._drop_if_stalled(0, self.loop.time())

    def resume_writing(self) -> None:
        self._stop_timer()
        super().resume_writing()

    def data_received(self, data: bytes | memoryview) -> None:
        was_in_head = self._head_bytes is not None
        self._has_parsed_head = False
        super().data_received(data)
        if was_in_head and not self._has_parsed_head:
            self._head_bytes = (self._head_bytes or 0) + len(data)
            if self._head_bytes > _MAX_HEAD_BYTES:
                self.transport.abort()

    def on_headers_complete(self) -> None:
        self._head_bytes, self._has_parsed_head = None, True
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def _drop_if_stalled(self, unsent_before: int, last_progress: float) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent != unsent_before:
            last_progress = self.loop.time()
        if self.loop.time() - last_progress >= STALL_SECONDS:
            self.transport.abort()  # Closing would wait until all is sent.
        else:
            self._stall_timer = self.loop.call_later(
                STALL_SECONDS / 10, self._drop_if_stalled, unsent, last_progress
            )

    def _stop_timer(self) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()
