"""The sink that writes a video's frames as photos."""

from dataclasses import dataclass
from pathlib import Path

from unmurk.frame import Frame
from unmurk.media.edit_record import EditRecord
from unmurk.media.frame_names import frame_path
from unmurk.media.photos import write_photo
from unmurk.sinks.photo import RecordFor
from unmurk.sinks.sink import Sink


@dataclass
class StillsSink(Sink):
    """Writes each frame to `path`, with its number in the place of `%05d` if it `is_numbered`."""

    path: Path
    record_for: RecordFor
    is_numbered: bool
    uses_picture = True

    def write(self, frame: Frame) -> None:
        path = frame_path(self.path, frame.index) if self.is_numbered else self.path
        if record := self.record_for([frame.condition] if frame.condition else []):
            record = EditRecord(f"{record.settings} frame={frame.index} time={frame.time:.3f}")
        write_photo(path, frame.image, record=record)
