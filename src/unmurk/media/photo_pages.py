"""A photo read as a stream of pages, which offer their pixels as a video's frames do."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from unmurk.image.pixels import Pixels, colour_of
from unmurk.media.photo_record import Photo


@dataclass
class PhotoPage:
    """A photo, or one page or animation frame of it."""

    index: int
    time: float
    pixels: Pixels
    """The upright page, with the channels and depth that the file has."""

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def rgb(self, size: tuple[int, int] | None = None) -> Pixels:
        """The page's colour [H,W,3]. Scaling it to `size` is left to the caller."""
        return self._colour

    upright = sample = rgb

    @cached_property
    def _colour(self) -> Pixels:
        return colour_of(self.pixels)


class PhotoReader:
    """Gives the pages of a photo in order."""

    def __init__(self, photo: Photo) -> None:
        self.photo, self.frame_count = photo, len(photo.pages)

    def __iter__(self) -> Iterator[PhotoPage]:
        time, durations = 0.0, iter(self.photo.durations)
        for index in range(self.frame_count):
            yield PhotoPage(index, time, self.photo.pages[index])
            time += next(durations, 0) / 1000

    def close(self) -> None:
        """Does nothing, as the file was read whole."""
