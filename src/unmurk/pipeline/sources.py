"""What a user can name as a source."""

import os
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from unmurk.media.addresses import camera_number, is_url, without_secrets
from unmurk.media.formats import kind_of

if TYPE_CHECKING:
    from unmurk.media.live import LiveReader
    from unmurk.media.video_reading import VideoReader

SourceLike = str | int | os.PathLike[str]


@dataclass(frozen=True)
class Source:
    address: str = field(repr=False)
    kind: Literal["photo", "video", "folder", "url", "camera"]
    name: str
    """The address as it may be shown: without a password."""

    @classmethod
    def named(cls, given: SourceLike) -> Self:
        address = str(given) if isinstance(given, int) else os.fspath(given)
        is_mistyped_url = without_secrets(address) != address and not os.path.lexists(address)
        if is_url(address) or is_mistyped_url:
            return cls(address, "url", without_secrets(address))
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

    def open_video(self, stop: threading.Event) -> "VideoReader | LiveReader":
        """Open a video, URL or camera. Setting `stop` ends a live one."""
        if not self.is_stream:
            from unmurk.media.video_reading import VideoReader

            return VideoReader.from_file(self.path)
        from unmurk.media import live

        if self.kind == "url":
            return live.open_url(self.address, stop)
        return live.open_camera(int(self.address), stop)
