"""The files and headers that the routes answer with."""

import json
from pathlib import Path

from fastapi import Response
from fastapi.responses import FileResponse

from unmurk.errors import UsageError
from unmurk.media import formats
from unmurk.pipeline.sources import Source
from unmurk.sinks.condition_ranges import describe
from unmurk.sinks.outcome import Outcome
from unmurk.web.schemas import RestoreOptions

_MAX_BYTES_SENT_WHOLE = 1_000_000


def output_for(source: Source, options: RestoreOptions) -> tuple[Path, str]:
    """Where the result goes, and its media type."""
    photo_formats = formats.PHOTO_FORMAT_OF_SUFFIX
    if options.format:
        suffix = f".{options.format}"
    elif source.kind == "video":
        suffix = ".png" if options.stack else ".mp4"
    else:
        own = formats.photo_format(formats.first_bytes(source.path))
        # A camera's raw file has none, and is refused when it is read.
        suffix = next((s for s, name in photo_formats.items() if name == own), ".tif")
    output = source.path.with_name(f"restored{suffix}")
    if suffix in photo_formats:
        return output, f"image/{photo_formats[suffix].lower()}"
    if source.kind == "photo" or options.stack:
        what = "photo" if source.kind == "photo" else "stack"
        raise UsageError(f"format: a {what} cannot be written as {options.format}")
    return output, f"video/{formats.VIDEO_CONTAINER_OF_SUFFIX[suffix]}"


def with_file(path: Path, headers: dict[str, str], media_type: str) -> Response:
    """A response with the file. A small one is sent whole, which saves trips to a thread."""
    if path.stat().st_size > _MAX_BYTES_SENT_WHOLE:
        return _FileAnswer(path, headers=headers, media_type=media_type)
    return Response(path.read_bytes(), headers=headers, media_type=media_type)


class _FileAnswer(FileResponse):
    chunk_size = _MAX_BYTES_SENT_WHOLE // 2


def work_headers(seconds: float, warnings: list[str]) -> dict[str, str]:
    """The headers that say how long a job took, and what it warned of."""
    headers = {"Server-Timing": f"work;dur={1000 * seconds:.1f}"}
    return headers | ({"Unmurk-Warnings": json.dumps(warnings)} if warnings else {})


def clip_header(outcome: Outcome, size: tuple[int, int]) -> str:
    """The value of `Unmurk-Clip`."""
    clip = {"width": size[0], "height": size[1], "frames": outcome.frame_count}
    end = round(outcome.ranges[-1].end, 4)
    return json.dumps(clip | {"end": end, "summary": describe(outcome.ranges)})
