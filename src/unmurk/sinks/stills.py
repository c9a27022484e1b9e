"""The sink that writes a video's frames as photos."""

from dataclasses import dataclass
from pathlib import Path

from unmurk.frame import Frame
from unmurk.media.frame_names import frame_path
from unmurk.media.photos import Photo, write_photo
from unmurk.sinks.sink import Sink


@dataclass
class StillsSink(Sink):
    """Writes each frame to `path`, with its number in the place of `%05d` if it `is_numbered`."""

    path: Path
    is_numbered: bool
    uses_picture = True

    def write(self, frame: Frame) -> None:
        path = frame_path(self.path, frame.index) if self.is_numbered else self.path
        write_photo(path, Photo([frame.image]))
