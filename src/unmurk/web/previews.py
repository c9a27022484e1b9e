"""Making a photo into one that every browser shows alike."""

import threading
from dataclasses import replace

from unmurk.media.photo_pages import PhotoReader
from unmurk.media.photos import read_photo
from unmurk.pipeline.job_files import Job
from unmurk.pipeline.options import Options
from unmurk.pipeline.sources import Source


def preview_job(photo: Source) -> Job:
    """The job that writes a photo's first page as an upright PNG, without metadata."""
    source = _FirstPage(photo.address, "photo", photo.name)
    return Job(source, photo.name, photo.path.with_name("preview.png"), Options(strip=True))


class _FirstPage(Source):
    """A photo that is read as if it were a PNG of its first page."""

    def open(self, stop: threading.Event, patience: float = 0) -> PhotoReader:
        photo = read_photo(self.path)
        return PhotoReader(replace(photo, pages=photo.pages[:1], durations=[], format="PNG"))
