"""The sink that posts each event to a URL, from a thread of its own."""

import base64
import logging
import threading
import time
import uuid
from collections import deque
from contextlib import ExitStack
from http.client import HTTPException
from typing import NamedTuple
from urllib import request
from urllib.parse import quote, unquote, urlsplit

from unmurk.detection.events import Event
from unmurk.errors import UnmurkError, UsageError
from unmurk.media.addresses import stream_name
from unmurk.media.certificates import tls_context
from unmurk.sinks.sink import Report

MAX_WAITING = 50_000
MAX_AGE_SECONDS = 3600.0
TIMEOUT_SECONDS = 30.0
FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 0.25, 2.0
CLOSING_SECONDS = 8.0  # Less than the command's watchdog and `docker stop` allow.
# 404 is what a proxy or a receiver that is still starting may answer.
_RETRIED_STATUSES = (404, 408, 425, 429)

log = logging.getLogger("unmurk")


class _Message(NamedTuple):
    body: bytes
    key: str
    deadline: float


class _Failure(NamedTuple):
    cause: str
    is_final: bool


class WebhookSink(Report):
    """Posts events in order, and tries each again, under the same key, until it is taken.

    Closing it raises UnmurkError if any event was given up.
    """

    def __init__(self, url: str, stop: threading.Event) -> None:
        self._name, self._stop = f"webhook {stream_name(url)}", stop
        self._url, self._headers = _split_login(url)
        # Not `build_opener`, which would follow a redirect with a GET that has no body.
        self._opener = request.OpenerDirector()
        self._opener.add_handler(request.ProxyHandler())
        self._opener.add_handler(request.HTTPHandler())
        self._opener.add_handler(request.HTTPSHandler(context=tls_context()))
        self._waiting: deque[_Message] = deque()
        self._changed, self._is_closed = threading.Condition(), False
        self._lost, self._cause = 0, "no answer in time"

    def open(self, stack: ExitStack) -> None:
        threading.Thread(target=self._deliver_all, daemon=True).start()
        stack.callback(self._close)

    def write_event(self, event: Event) -> None:
        deadline = time.monotonic() + MAX_AGE_SECONDS
        message = _Message(event.json_line().encode(), str(uuid.uuid4()), deadline)
        with self._changed:
            if len(self._waiting) < MAX_WAITING:
                self._waiting.append(message)
                self._changed.notify_all()
            else:
                self._give_up(f"more than {MAX_WAITING} events were waiting")

    def finish(self) -> None:
        self._drain()
        if message := self._losses():
            raise UnmurkError(message)

    def _close(self) -> None:
        if not self._is_closed:  # The run failed, or was interrupted.
            self._drain()
            if message := self._losses():
                log.error("%s", message)

    def _losses(self) -> str | None:
        lost = self._lost + len(self._waiting)
        return f"{self._name}: {self._cause}; events not delivered: {lost}" if lost else None

    def _drain(self) -> None:
        """Wait while events are being taken, but once the run is stopped, only for a while."""
        with self._changed:
            try:
                deadline = time.monotonic() + CLOSING_SECONDS
                while self._waiting and self._changed.wait(deadline - time.monotonic()):
                    if not self._stop.is_set():
                        deadline = time.monotonic() + CLOSING_SECONDS
            finally:
                self._is_closed = True
                self._changed.notify_all()

    def _deliver_all(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while message := self._next():
            failure = self._post(message)
            if failure and not failure.is_final and time.monotonic() < message.deadline:
                if pause == FIRST_PAUSE_SECONDS:
                    log.warning("%s: %s; trying again", self._name, failure.cause)
                self._cause = failure.cause
                time.sleep(pause)
                pause = min(2 * pause, MAX_PAUSE_SECONDS)
                continue
            with self._changed:
                self._waiting.popleft()
                if failure:
                    self._give_up(failure.cause)
                elif pause > FIRST_PAUSE_SECONDS:
                    log.info("%s: delivering again", self._name)
                    pause = FIRST_PAUSE_SECONDS
                self._changed.notify_all()

    def _next(self) -> _Message | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closed)
            return None if self._is_closed else self._waiting[0]

    def _give_up(self, cause: str) -> None:
        self._lost, self._cause = self._lost + 1, cause
        if self._lost.bit_count() == 1:  # Ever more rarely, so as not to flood the log.
            log.warning("%s: %s; events given up so far: %d", self._name, cause, self._lost)

    def _post(self, message: _Message) -> _Failure | None:
        headers = self._headers | {"Idempotency-Key": message.key}
        try:
            post = request.Request(self._url, message.body, headers)
            with self._opener.open(post, timeout=TIMEOUT_SECONDS) as response:
                status = response.status
        except (OSError, HTTPException, ValueError) as error:
            # The errors' own texts may quote the address.
            cause = getattr(getattr(error, "reason", None), "strerror", None)
            return _Failure((cause or "no usable answer").lower(), is_final=False)
        if 200 <= status < 300:
            return None
        is_final = status < 500 and status not in _RETRIED_STATUSES
        return _Failure(f"the server answered {status}", is_final)


def _split_login(url: str) -> tuple[str, dict[str, str]]:
    """The URL without its login, and the headers of each request, which carry that."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UsageError("the webhook must be an http:// or https:// URL")
    headers = {"Content-Type": "application/json", "User-Agent": "unmurk"}
    if parts.username is not None:
        login = unquote(f"{parts.username}:{parts.password or ''}").encode()
        headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    plain = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    return quote(plain, safe="%/:=&?~#+!$,;'@()*[]"), headers
