"""Who may use the server."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

DEEPSTACK_PATH = "/v1/vision/detection"
"""The one route that checks the token itself, as its clients send that in their form."""

_ON_EVERY_ANSWER = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; media-src blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def holds_token(headers: Headers, token: str, key: str = "") -> bool:
    """Whether a request has the token as its bearer, or as `key`."""
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    offers = (key, bearer if scheme.lower() == "bearer" else "")
    return any(hmac.compare_digest(o.encode(errors="replace"), token.encode()) for o in offers)


class Guard:
    """Lets through the requests that hold the token or, if none is set, come from this machine.

    A page from the internet also runs on this machine, in its browser. It gives itself away by its
    Origin or, if it has pointed its own name at loopback, by the Host.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_ON_EVERY_ANSWER)
            elif message.get("body") and not message.get("more_body"):
                # Sending waits for the part before. So a request keeps its place in the queue
                # until its answer has left the server's memory.
                await send({**message, "more_body": True})
                message = {"type": "http.response.body"}
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> Response | None:
        headers, only_reads = Headers(scope=scope), scope["method"] in ("GET", "HEAD")
        if self._token:
            if only_reads or scope["path"] == DEEPSTACK_PATH or holds_token(headers, self._token):
                return None
            advice = "send the server's token as 'Authorization: Bearer TOKEN'"
            return JSONResponse({"detail": advice}, 401, {"WWW-Authenticate": "Bearer"})
        host = headers.get("host", "")
        if not _names_this_machine(host):
            advice = "without a token, the server answers only as localhost or 127.0.0.1"
            return JSONResponse({"detail": advice}, 403)
        if not only_reads and headers.get("origin") not in (None, f"http://{host}"):
            return JSONResponse({"detail": "other sites' pages may not use this server"}, 403)
        return None


def _names_this_machine(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
