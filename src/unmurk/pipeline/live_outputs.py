"""Where a live output goes, and which sources can have one."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote, urlsplit

from unmurk.errors import UsageError
from unmurk.pipeline.options import Options
from unmurk.pipeline.sources import Source


def check_live_output(sources: Sequence[Source], options: Options) -> None:
    """Raise UsageError unless the sources can go to the options' `live_output`."""
    output = options.live_output
    assert output
    if output != "-" and not _is_rtsp(output):
        raise UsageError("the output must be a file, a folder, - or an rtsp:// or rtsps:// address")
    if options.excerpt.stack:
        raise UsageError("--stack makes a photo, which cannot have a live output")
    for source in sources:
        # A missing file counts as a photo, and its reader will say that it is missing.
        if source.kind == "folder" or (source.kind == "photo" and source.path.exists()):
            raise UsageError(f"{source.name}: only a video or a stream can have a live output")
    if len(sources) > 1 and output == "-":
        raise UsageError("only one source can go to standard output")
    if len(sources) > 1 and not (output.endswith("/") and all(s.is_stream for s in sources)):
        raise UsageError(
            "an address takes one source; end it with / to publish several streams by their names"
        )
    if output == "-" and "-" in map(str, options.report_files):
        raise UsageError("the video and JSON lines cannot both go to standard output")
    if output == "-" and sys.stdout.isatty():
        raise UsageError("-o - writes video: pipe it to a player, such as  | ffplay -")


def publishing_address(output: str, source: Source) -> str:
    """The address for one source: `output`, with the source's name after it if it ends in /."""
    name = source.name if source.is_stream else source.path.stem
    return output + quote(name, safe="", errors="replace") if output.endswith("/") else output


def _is_rtsp(address: str) -> bool:
    with suppress(ValueError):  # Its message may quote a part of the password.
        parts = urlsplit(address)
        host = (parts.hostname or "").encode("idna")
        return parts.scheme in ("rtsp", "rtsps") and bool(host) and parts.port != 0
    return False
