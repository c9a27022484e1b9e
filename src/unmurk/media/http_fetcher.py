"""Fetching over HTTP on FFmpeg's behalf, where its own client falls short.

For HLS, it applies its TLS options to the first playlist only: for all that follows, version 8
checks no certificate, and version 9 ignores the authorities that it was given. And it takes the
end of a file of unstated length for an error.
"""

import io
import re
import ssl
import tempfile
from collections.abc import Mapping
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urljoin, urlsplit

import av

from unmurk.errors import UnmurkError
from unmurk.media.certificates import tls_context, untrusted

MAX_BUFFERED_BYTES = 256_000_000
_PLAYLIST_START = b"#EXTM3U"
_PLAYLIST_LINK = re.compile(r'^[^#\s][^\r\n]*|(?<=URI=")[^"]+', re.MULTILINE)
_FAILURES = (OSError, HTTPException, ValueError, av.FFmpegError)


class HttpFetcher:
    """PyAV's `io_open` for one connection to a stream. It keeps the login and the cookies."""

    def __init__(self, name: str, timeout: float) -> None:
        self._name, self._timeout, self._has_failed = name, timeout, False
        self._logins = request.HTTPPasswordMgrWithDefaultRealm()
        # Not `build_opener`, with which a playlist could name local files.
        self._opener = request.OpenerDirector()
        for handler in (
            request.ProxyHandler(),
            request.HTTPHandler(),
            request.HTTPSHandler(context=tls_context()),
            request.DataHandler(),
            request.UnknownHandler(),
            request.HTTPCookieProcessor(),
            request.HTTPBasicAuthHandler(self._logins),
            request.HTTPDigestAuthHandler(self._logins),
            request.HTTPRedirectHandler(),
            request.HTTPDefaultErrorHandler(),
            request.HTTPErrorProcessor(),
        ):
            self._opener.add_handler(handler)
        self._opener.addheaders = [("User-Agent", "unmurk")]

    def __call__(self, url: str, _flags: int, options: Mapping[str, str]) -> "io.BytesIO | _Body":
        try:
            if not self._has_failed:
                return self._open(url, options)
        except _FAILURES as error:
            self.fail(error)
        return io.BytesIO()

    def fail(self, error: Exception) -> None:
        """Raise for the first failure only: PyAV prints each error that another one displaces."""
        if isinstance(error, HTTPError):
            error.close()
        if self._has_failed:
            return
        self._has_failed = True
        cause = error.reason if isinstance(error, URLError) else error
        if isinstance(cause, ssl.SSLError):
            raise untrusted(self._name) from None
        # The errors' own texts may quote the address.
        if isinstance(error, HTTPError):
            why = f"the server answered {error.code}"
        else:
            why = (getattr(cause, "strerror", None) or "no usable answer").lower()
        raise UnmurkError(f"{self._name}: part of the stream cannot be fetched: {why}") from None

    def _open(self, url: str, options: Mapping[str, str]) -> "io.BytesIO | _Body":
        plain_url = re.sub(r"^crypto[+:]", "", url)
        response = self._get(plain_url, options)
        if plain_url != url:
            return io.BytesIO(_decrypted(_read_whole(response), options["key"], options["iv"]))
        if url.startswith("data:"):
            return io.BytesIO(_read_whole(response))
        if not response.peek().startswith(_PLAYLIST_START):
            return _Body(response, self)
        # FFmpeg does not learn of a redirect, so it would look for segments in the wrong place.
        playlist = _read_whole(response).decode(errors="surrogateescape")
        playlist = _PLAYLIST_LINK.sub(lambda link: urljoin(response.url, link[0]), playlist)
        return io.BytesIO(playlist.encode(errors="surrogateescape"))

    def _get(self, url: str, options: Mapping[str, str]) -> HTTPResponse:
        parts = urlsplit(url)
        if parts.username is not None:
            parts, login = parts._replace(netloc=parts.netloc.rpartition("@")[2]), parts
            user, password = unquote(login.username or ""), unquote(login.password or "")
            self._logins.add_password(None, f"{parts.scheme}://{parts.netloc}", user, password)
        headers = {}
        if end := int(options.get("end_offset", 0)):
            headers["Range"] = f"bytes={options.get('offset', 0)}-{end - 1}"
        escaped = quote(parts.geturl(), safe="%/:=&?~#+!$,;'@()*[]")
        response: HTTPResponse = self._opener.open(
            request.Request(escaped, headers=headers), timeout=self._timeout
        )
        return response


class _Body:
    """A segment or file that is read as it arrives."""

    def __init__(self, response: HTTPResponse, fetcher: HttpFetcher) -> None:
        self._response, self._fetcher = response, fetcher

    def read(self, size: int) -> bytes:
        try:
            return self._response.read1(size)
        except _FAILURES as error:
            self._fetcher.fail(error)
        return b""

    def close(self) -> None:
        self._response.close()


def _read_whole(response: HTTPResponse) -> bytes:
    with response:
        content = response.read(MAX_BUFFERED_BYTES + 1)
    if len(content) > MAX_BUFFERED_BYTES:
        raise OSError(0, f"larger than the limit of {MAX_BUFFERED_BYTES // 10**6} megabytes")
    return content


def _decrypted(segment: bytes, key: str, iv: str) -> bytes:
    """An AES-128 segment in the clear. FFmpeg's cipher is reached only through its protocols."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "segment")).write_bytes(segment)
        with av.open(f"crypto:file:{path}", "r", "data", options={"key": key, "iv": iv}) as file:
            return b"".join(bytes(packet) for packet in file.demux())
