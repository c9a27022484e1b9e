"""What a user can name as a source."""

import logging
import math
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, TypeAlias

from unmurk.errors import UsageError
from unmurk.media.addresses import camera_number, is_address, stream_name
from unmurk.media.formats import kind_of
from unmurk.media.photo_pages import PhotoReader
from unmurk.media.photos import read_photo

if TYPE_CHECKING:
    from unmurk.media.live import LiveReader
    from unmurk.media.video_reading import VideoReader

SourceLike = str | int | os.PathLike[str]
Reader: TypeAlias = "PhotoReader | VideoReader | LiveReader"

log = logging.getLogger("unmurk")


@dataclass(frozen=True)
class Source:
    """A photo, video, folder, stream URL or camera."""

    address: str = field(repr=False)
    kind: Literal["photo", "video", "folder", "url", "camera"]
    name: str
    """What results and messages call the source. It holds no secret."""

    @classmethod
    def named(cls, given: SourceLike) -> Self:
        address = str(given) if isinstance(given, int) else os.fspath(given)
        if is_address(address):
            return cls(address, "url", stream_name(address))
        if os.path.isdir(address):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
            return cls(address, "folder", address)
        if (number := camera_number(address)) is not None and not Path(address).is_file():
            return cls(str(number), "camera", f"camera:{number}")
        # Whatever is not a video goes to the photo reader, which says what is wrong with it.
        return cls(address, kind_of(Path(address)) or "photo", address)

    @property
    def is_stream(self) -> bool:
        return self.kind in ("url", "camera")

    @property
    def path(self) -> Path:
        return Path(self.address)

    def open(self, stop: threading.Event, patience: float = math.inf) -> Reader:
        """Open a photo, video, URL or camera.

        Setting `stop` ends a live one, which has `patience` seconds to give its first picture.
        """
        if self.kind == "photo":
            return PhotoReader(read_photo(self.path))
        if self.kind == "url":
            from unmurk.media.urls import open_url

            return open_url(self.address, self.name, stop, patience)
        if self.kind == "camera":
            from unmurk.media.live import open_camera

            return open_camera(int(self.address), self.name, stop, patience)
        from unmurk.media.video_reading import VideoReader

        return VideoReader.from_file(self.path)


def name_sources(given: Sequence[SourceLike], names: str | Sequence[str] | None) -> list[Source]:
    """The sources, under the user's `names`: one for each source, or one for each stream."""
    sources = [Source.named(source) for source in given]
    names = [names] if isinstance(names, str) else list(names or ())
    if not names:
        return sources
    if len(set(names)) < len(names) or not all(name.strip() for name in names):
        raise UsageError("each --name must differ from the others, and none may be blank")
    places = [i for i, s in enumerate(sources) if s.is_stream or len(names) == len(sources)]
    if not places:
        log.warning("--name has no effect: several files keep their own names")
        return sources
    if len(places) != len(names):
        raise UsageError(f"give one --name for each stream, in order: {len(places)} in all")
    for place, name in zip(places, names, strict=True):
        if sources[place].kind == "folder":
            log.warning("--name has no effect on a folder, whose files keep their own names")
        else:
            sources[place] = replace(sources[place], name=name)
    return sources
