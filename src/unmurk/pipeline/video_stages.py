"""A video frame's way through the pipeline: condition, restorer, detector, drawing."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

from unmurk.concurrency.overlap import MAX_AT_ONCE, ahead, in_parallel
from unmurk.concurrency.threads import at_most_threads, core_count
from unmurk.image.formats import Format, Picture, format_of
from unmurk.image.pixels import to_uint8
from unmurk.pipeline.results import Models, Result

if TYPE_CHECKING:
    from unmurk.detection.detections import Detections
    from unmurk.detection.detector import Detector, Prepared
    from unmurk.media.frames import Frame
    from unmurk.media.live import LiveReader
    from unmurk.media.video_reading import VideoReader
    from unmurk.restoration.temporal import Guidance


@dataclass
class _Decoded:
    frame: Frame
    for_restorer: tuple[Picture, Guidance] | None = None
    for_detector: Prepared | None = None
    found: Detections | None = None


def video_results(
    reader: VideoReader | LiveReader, models: Models, *, draw: bool, to_encode: bool = False
) -> Generator[tuple[Frame, Result], None, None]:
    """Each frame with its result. Decoding, the models and the caller work at the same time.

    Pictures that are only `to_encode` need not come as RGB.
    """
    decoded = _decode(reader, models)
    if reader.is_live:  # A frame that waited in a queue would no longer be the newest.
        return _process(decoded, reader, models, draw, to_encode)
    decoded = ahead(decoded)
    if models.detector:
        decoded = _detect_several_at_once(decoded, models.detector)
    return ahead(_process(decoded, reader, models, draw, to_encode))


def _decode(reader: VideoReader | LiveReader, models: Models) -> Generator[_Decoded, None, None]:
    if models.restorer:
        from unmurk.restoration.temporal import SceneWatcher

        watch = SceneWatcher()
    for frame in reader:
        decoded = _Decoded(frame)
        if models.restorer:
            decoded.for_restorer = frame.upright(), watch(frame.sample(), float(frame.time))
        if detector := models.detector:
            small = to_uint8(frame.rgb(detector.input_size(*frame.size)))
            decoded.for_detector = detector.prepare(small, frame.size)
        yield decoded


def _detect_several_at_once(
    items: Generator[_Decoded, None, None], detector: Detector
) -> Generator[_Decoded, None, None]:
    """On a GPU they run as one batch. On a CPU, no core waits for another after every layer."""
    frames = MAX_AT_ONCE if detector.device == "cuda" else min(MAX_AT_ONCE, core_count())

    def detect(item: _Decoded) -> _Decoded:
        item.found = detector.finish(item.for_detector) if item.for_detector else None
        return item

    with closing(items):
        yield from in_parallel(detect, items, frames)


def _process(
    items: Generator[_Decoded, None, None],
    reader: VideoReader | LiveReader,
    models: Models,
    draw: bool,
    to_encode: bool,
) -> Generator[tuple[Frame, Result], None, None]:
    if models.restorer:
        from unmurk.restoration.temporal import VideoRestorer

        # A file's codecs fill half of the cores; a live frame is wanted as soon as can be.
        threads = core_count() if reader.is_live else core_count() // 2
        restore = at_most_threads(threads)(VideoRestorer(models.restorer).__call__)
    if models.detector:
        from unmurk.detection.drawing import draw as draw_boxes
        from unmurk.detection.tracking import Tracker

        track = Tracker(float(reader.rate)) if models.track else None
    try:
        for item in items:
            frame, condition, changed, found = item.frame, None, None, item.found
            if item.for_restorer:
                picture, guidance = item.for_restorer
                is_last_change = to_encode and not models.detector
                wanted = frame.encoder_format if is_last_change else None
                condition = guidance.condition
                changed = restore(picture, guidance, wanted or Format(format_of(picture).dtype))
            if models.detector and item.for_detector:
                found = models.detector.finish(item.for_detector) if found is None else found
                found = track(found) if track else found
                if draw and found:
                    changed = draw_boxes(frame.rgb() if changed is None else changed, found)
            place = (reader.name, frame.index, float(frame.time), *frame.size)
            yield frame, Result(*place, condition, found, changed, frame.rgb)
    finally:
        items.close()
