"""Listening."""

import contextlib
import logging
import re
import socket

import uvicorn

from unmurk.errors import UnmurkError, UsageError
from unmurk.web.app import Settings, create_app
from unmurk.web.connections import Connection
from unmurk.web.guard import is_loopback

_SHUTDOWN_SECONDS = 5

log = logging.getLogger("unmurk")


def serve(host: str, port: int, settings: Settings) -> None:
    """Print the page's address, and answer until Ctrl-C. Port 0 takes any that is free."""
    if not settings.token and not is_loopback(host):
        raise UsageError(
            f"other machines can reach {host or 'that address'}, so it needs a token: "
            "set UNMURK_TOKEN, for example to what  openssl rand -hex 16  prints"
        )
    if settings.token and not re.fullmatch(r"[!-~]{16,}", settings.token):
        raise UsageError("the token must be at least 16 ASCII characters, without spaces")
    with _listen(host, port) as listener, contextlib.suppress(KeyboardInterrupt):
        config = uvicorn.Config(
            create_app(settings),
            http=Connection,
            ws="none",
            lifespan="off",
            access_log=False,
            log_level="warning",
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        shown = f"[{host}]" if ":" in host else host
        print(f"http://{shown}:{listener.getsockname()[1]}/", flush=True)
        log.info("Open that address in a browser. The API is described at /openapi.json.")
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0].lower()
        raise UnmurkError(f"cannot listen on {host}, port {port}: {cause}") from error
    # Connections inherit this. Without it, a small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
