"""Stream URLs and camera numbers, and how to show them without their passwords."""

import re

NETWORK_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "udp", "tcp", "srt")

# Up to the last @, since people do not escape the @, / or # in a password.
_LOGIN = re.compile(r"(?i)((?:rtsp|rtmp|http|udp|tcp|srt)s?:/+|\w://)(?:[^\s/:]*:.*|\S*)@")
_BARE_LOGIN = re.compile(r"(?<![\w:/\\])[\w.-]+:(?![/\\])\S*@(?=[\w.-]+(?:[:/]|$))")
_SECRET = re.compile(
    r"(?i)((?:pass|pwd|pas\b|pw\b|token|key|auth|secret|sig|credential)[\w-]*=)[^&\s]*"
)


def is_url(source: str) -> bool:
    return re.match(r"[A-Za-z][\w+.-]+://", source) is not None


def camera_number(source: str) -> int | None:
    """0 for `0`, `camera:0` and `/dev/video0`."""
    found = re.fullmatch(r"(?:camera:|/dev/video)?([0-9]{1,2})", source)
    return int(found[1]) if found else None


def without_secrets(text: str) -> str:
    """`text` with the login and secret parameters of any address in it taken out."""
    text = _BARE_LOGIN.sub("", _LOGIN.sub(r"\1", text))
    return _SECRET.sub(r"\1***", text) if ":/" in text else text
