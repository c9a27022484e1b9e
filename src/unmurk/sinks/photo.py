"""The sink that writes a photo in its source's format, with its metadata."""

from collections.abc import Callable, Collection
from pathlib import Path

from unmurk.frame import Frame
from unmurk.image.formats import Format, Yuv
from unmurk.media.edit_record import EditRecord
from unmurk.media.formats import PHOTO_FORMAT_OF_SUFFIX
from unmurk.media.photo_metadata import update_for_upright_pixels
from unmurk.media.photo_writing import encoder_format
from unmurk.media.photos import Photo, copy_photo, write_photo
from unmurk.restoration.condition import Condition
from unmurk.sinks.sink import Sink

RecordFor = Callable[[Collection[Condition]], EditRecord | None]
"""Gives the record of the edit to pictures that were in these conditions."""


class PhotoSink(Sink):
    """Puts the changed pages into `photo` and writes it, or copies `source` if none changed."""

    uses_picture = True

    def __init__(
        self, path: Path, source: Path, photo: Photo, record_for: RecordFor, *, strip: bool
    ) -> None:
        self._record_for = record_for
        self._conditions: list[Condition] = []
        self._path, self._source, self._photo, self._strip = path, source, photo, strip
        self._format, self._is_changed = output_format(source, path, photo), False

    def wanted_format(self, frame: Frame) -> Format | None:
        is_alike = self._format == self._photo.format and not self._is_cropped(frame)
        return encoder_format(self._photo) if is_alike else None

    def write(self, frame: Frame) -> None:
        is_cropped = self._is_cropped(frame)
        self._is_changed |= frame.changed is not None or is_cropped
        if frame.condition and frame.changed is not None:
            self._conditions.append(frame.condition)
        if isinstance(frame.changed, Yuv):
            self._photo.planes = frame.changed
        else:
            self._photo.pages[frame.index] = frame.image  # Frees the old pixels.
        if is_cropped:
            update_for_upright_pixels(self._photo)

    def _is_cropped(self, frame: Frame) -> bool:
        return self._photo.pages[frame.index].shape[:2] != (frame.height, frame.width)

    def finish(self) -> None:
        if self._is_changed or self._format != self._photo.format:
            record = self._record_for(self._conditions) if self._is_changed else None
            write_photo(
                self._path, self._photo, format=self._format, strip=self._strip, record=record
            )
        else:
            copy_photo(self._source, self._path, self._photo, strip=self._strip)


def output_format(source: Path, output: Path, photo: Photo) -> str | None:
    """The format to write a photo in. A PNG named .jpg stays a PNG, unless the suffix changes."""
    asked = PHOTO_FORMAT_OF_SUFFIX.get(output.suffix.lower())
    claimed = PHOTO_FORMAT_OF_SUFFIX.get(source.suffix.lower())
    return asked if asked and asked != claimed else photo.format
