"""The sink that saves the transmission and increment of a photo's first page."""

from dataclasses import dataclass
from pathlib import Path

from unmurk.frame import Frame
from unmurk.image.pixels import to_uint8
from unmurk.media.photos import write_photo
from unmurk.sinks.sink import Sink


@dataclass
class MapsSink(Sink):
    """Writes each map to the path that is given for its name."""

    paths: dict[str, Path]
    uses_picture = True

    def write(self, frame: Frame) -> None:
        for name, values in frame.maps.items() if frame.index == 0 else ():
            write_photo(self.paths[name], to_uint8(values))
