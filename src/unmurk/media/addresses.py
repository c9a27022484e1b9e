"""Stream URLs and camera numbers, and how to show them without their secrets."""

import hashlib
import os
import re

NETWORK_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "udp", "tcp")

_SCHEME = r"[A-Za-z][\w+.-]+"
_HOST = r"[\w.-]+|\[[0-9A-Fa-f:.]+\]"
_MISTYPED_URL = re.compile(
    rf"""(?:rtsp|rtmp|http|udp|tcp|srt)s?(?::|//)  # rtsp:/camera, rtsp//camera
    | [\w.@-]+:(?![/\\]).*@(?:{_HOST})(?:[:/?]|$)  # user:password@camera
    | (?:[\w.-]+:\d+|\d+(?:\.\d+){{3}})[/?]        # camera:554/path, 10.0.0.2/path
    | [\w.:-]+/.*\?\w+=                            # camera/path?key=value
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_url(source: str) -> bool:
    return re.match(f"{_SCHEME}://", source) is not None


def is_address(source: str) -> bool:
    """Whether `source` is a URL, or is no file and looks like a URL with a mistyped start."""
    return is_url(source) or (bool(_MISTYPED_URL.match(source)) and not os.path.lexists(source))


def camera_number(source: str) -> int | None:
    """0 for `0`, `camera:0` and `/dev/video0`."""
    found = re.fullmatch(r"(?:camera:|/dev/video)?([0-9]{1,2})", source)
    return int(found[1]) if found else None


def stream_name(address: str) -> str:
    """The host and a short digest, such as `camera.local-3fa2c1`. Any other part may be secret.

    The digest leaves out the login, so a new password does not rename the camera.
    """
    # No @ may follow the host: with a / in the password, part of it could pass for the host.
    parts = re.fullmatch(
        rf"(?:{_SCHEME}:/+)?(?:[^/?#]*@)?(?P<rest>(?P<host>{_HOST})(?::\d+)?(?:[/?#][^@]*)?)",
        address,
    )
    host, rest = (parts["host"].strip("[]"), parts["rest"]) if parts else ("stream", address)
    return f"{host}-{hashlib.sha256(os.fsencode(rest)).hexdigest()[:6]}"
