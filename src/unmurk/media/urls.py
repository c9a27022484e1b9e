"""Opening a URL, and telling a live stream from a video that has an end."""

import math
import threading
import time
import zlib
from contextlib import suppress
from functools import partial

import av
from av.container import InputContainer

from unmurk.concurrency.waiting import AbandonedError, call_unless
from unmurk.errors import UnmurkError
from unmurk.media.addresses import NETWORK_SCHEMES
from unmurk.media.certificates import authorities_file, trusts_any_certificate, untrusted
from unmurk.media.live import TIMEOUT_SECONDS, LiveReader, NetworkFeed, no_picture
from unmurk.media.video_reading import VideoReader, frame_rate, main_video_stream, open_container

# These go on to open other addresses, whose certificates FFmpeg would not check.
_PLAYLIST_FORMATS = {"hls", "dash", "concat"}
# These have no header, so a quick probe can miss a file's sound, or the times of its first packets.
_HEADERLESS_FORMATS = {"mpegts", "mpeg", "flv", "hls"}
_QUICK_PROBE = {"analyzeduration": "500000", "fpsprobesize": "3"}
_PACE_WINDOW_SECONDS = 0.5
_MAX_LIVE_PACE = 2
_MAX_LIVE_BURST_SECONDS = 60
_MAX_PREVIEW_BYTES = 100_000_000
_COMPARED_PACKETS = 12


def open_url(
    url: str, name: str, until: threading.Event, patience: float = math.inf
) -> LiveReader | VideoReader:
    """A reader for `url`. A video that has an end is read like a file: every frame, once.

    It is an error if `until` is set, or `patience` seconds pass, before the first picture.
    """
    scheme, _, rest = url.partition("://")
    if scheme.lower() == "srt":
        raise UnmurkError(f"{name}: SRT is not supported; relay it as RTSP, with MediaMTX, say")
    if scheme.lower() not in NETWORK_SCHEMES:
        schemes = ", ".join(f"{known}://" for known in NETWORK_SCHEMES)
        raise UnmurkError(f"{name}: the address must begin with one of {schemes}")
    deadline = time.monotonic() + patience
    with suppress(AbandonedError):
        opened = call_unless(
            lambda: until.is_set() or time.monotonic() > deadline,
            partial(_open, f"{scheme.lower()}://{rest}", name),
        )
        if isinstance(opened, VideoReader):
            return opened
        return LiveReader(opened.feed(), opened.again, name, until, deadline)
    raise no_picture(name)


def _open(url: str, name: str) -> "VideoReader | _Connection":
    container = _connect(url, name, _QUICK_PROBE)
    is_stills = container.format.name == "image2" or container.format.name.endswith("_pipe")
    # The size of a playlist is only that of its text.
    has_end = (container.size or 0) > 0 and container.format.name != "hls"
    if is_stills and has_end:
        container.close()
        raise UnmurkError(f"{name}: a photo, not a stream; download it first")
    if has_end or (container.duration and not is_stills):
        if container.format.name in _HEADERLESS_FORMATS and url.startswith("http"):
            container.close()
            container = _connect(url, name, {})
        return VideoReader(container, name)
    connection = _Connection(url, name, container)
    if not connection.outruns_clock:
        return connection
    # A camera may send a burst and then drop, but only a file starts the same way twice.
    container.close()
    second = _Connection(url, name, _connect(url, name, _QUICK_PROBE))
    if not second.starts_like(connection):
        return second
    second.container.close()
    return VideoReader(_connect_with_fetcher(url, name, {}), name)


class _Connection:
    """A connection of unknown length. Over HTTP, its start is read ahead to see if it is a file."""

    def __init__(self, url: str, name: str, container: InputContainer) -> None:
        self._url, self._name, self.container = url, name, container
        self._preview: list[av.Packet[av.VideoStream]] = []
        format = container.format.name
        may_be_file = url.startswith("http") and not (
            format == "hls" or "jpeg" in format or format.endswith("_pipe")
        )
        self.outruns_clock = may_be_file and self._read_ahead()
        self._start = [(p.pts, zlib.crc32(bytes(p))) for p in self._preview[:_COMPARED_PACKETS]]

    def feed(self) -> NetworkFeed:
        preview, self._preview = self._preview, []
        return NetworkFeed(self.container, self._name, preview)

    def again(self) -> NetworkFeed | None:
        """A new feed; None if the server starts over, as for a file that it sends slowly."""
        container = _connect(self._url, self._name, _QUICK_PROBE)
        connection = _Connection(self._url, self._name, container)
        if not connection.starts_like(self):
            return connection.feed()
        connection.container.close()
        return None

    def starts_like(self, other: "_Connection") -> bool:
        return bool(self._start) and self._start == other._start

    def _read_ahead(self) -> bool:
        """Whether the frames keep coming faster than a camera could make them."""
        stream = main_video_stream(self.container, self._name)
        rate, size = frame_rate(stream), 0
        window_start, count_before = time.monotonic(), 0
        try:
            for packet in self.container.demux(stream):
                if not packet.size:
                    continue
                self._preview.append(packet)
                count, size = len(self._preview), size + packet.size
                if count / rate > _MAX_LIVE_BURST_SECONDS or size > _MAX_PREVIEW_BYTES:
                    break
                elapsed = time.monotonic() - window_start
                if elapsed > _PACE_WINDOW_SECONDS and count >= _COMPARED_PACKETS:
                    if (count - count_before) / rate < _MAX_LIVE_PACE * elapsed:
                        return False
                    window_start, count_before = time.monotonic(), count
        except av.ExitError:  # It fell silent.
            return False
        except (av.FFmpegError, IndexError):  # How FFmpeg reports the end of a connection.
            pass
        return True


def tls_options() -> dict[str, str]:
    """The options without which FFmpeg would send the password to whoever answers."""
    return {"tls_verify": "0" if trusts_any_certificate() else "1", "ca_file": authorities_file()}


def _options() -> dict[str, str]:
    return tls_options() | {
        "rtsp_flags": "prefer_tcp",  # Over UDP, a busy moment loses packets and smears frames.
        "format_whitelist": ",".join(av.formats_available - _PLAYLIST_FORMATS),
    }


def _connect(url: str, name: str, probing: dict[str, str]) -> InputContainer:
    try:
        return open_container(url, name, options=_options() | probing, timeout=TIMEOUT_SECONDS)
    except UnmurkError as error:
        # All that FFmpeg tells of a certificate that it does not trust.
        if url.partition(":")[0].endswith("s") and str(error).endswith("input/output error"):
            raise untrusted(name) from None
        # And this is all that it tells of a format that is not on the list.
        if not (url.startswith("http") and str(error).endswith("invalid argument")):
            raise
    return _connect_with_fetcher(url, name, probing)


def _connect_with_fetcher(url: str, name: str, probing: dict[str, str]) -> InputContainer:
    from unmurk.media.http_fetcher import HttpFetcher  # Python's HTTP and TLS are slow to import.

    options = _options() | probing
    options["format_whitelist"] += ",hls"
    options |= {"http_persistent": "0", "http_multiple": "0"}  # These need FFmpeg's own sockets.
    fetcher = HttpFetcher(name, TIMEOUT_SECONDS)
    return open_container(url, name, options=options, timeout=TIMEOUT_SECONDS, io_open=fetcher)
