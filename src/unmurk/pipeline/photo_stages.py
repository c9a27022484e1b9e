"""A photo's way through the pipeline: condition, restorer, detector, drawing."""

from collections.abc import Callable, Iterator
from functools import partial

from unmurk.image.formats import Format
from unmurk.image.pixels import Pixels, colour_of, to_uint8, with_colour
from unmurk.media.photos import Photo
from unmurk.pipeline.job_files import MAP_NAMES
from unmurk.pipeline.results import Models, Result
from unmurk.restoration.condition import assess

MapSink = Callable[[int, str, Pixels], None]


def photo_results(
    photo: Photo,
    name: str,
    models: Models,
    *,
    draw: bool,
    on_map: MapSink | None = None,
    planes: Format | None = None,
) -> Iterator[Result]:
    """One result for each page. If it is only restored, it comes in the format `planes`."""
    restorer, detector = models.restorer, models.detector
    steady = None
    if restorer and photo.durations and on_map is None:
        from unmurk.restoration.temporal import SceneWatcher, VideoRestorer

        watch, steady = SceneWatcher(), VideoRestorer(restorer)
    time = 0.0
    for index, page in enumerate(photo.pages):
        colour, condition, restored, changed = colour_of(page), None, None, None
        found = detector(to_uint8(colour)) if detector else None
        if steady:
            guidance = watch(colour, time)
            condition, restored = guidance.condition, steady(colour, guidance)
        elif restorer and planes and not (detector or on_map):
            condition = assess(colour)
            if any(restorer.treatment(condition)):
                changed = restorer.treat(colour, condition, planes)
        elif restorer:
            restoration = restorer.report(colour, MAP_NAMES if on_map else ())
            condition = restoration.condition
            restored = restoration.pixels if restoration.models else None
            if on_map:
                for map_name, values in restoration.maps.items():
                    on_map(index, map_name, values)
        if restored is not None:
            changed = with_colour(page, restored)
        if draw and found:
            from unmurk.detection.drawing import draw as draw_boxes

            changed = draw_boxes(page if changed is None else changed, found)
        height, width = page.shape[:2]
        original = partial(photo.pages.__getitem__, index)
        yield Result(name, index, time, width, height, condition, found, changed, original)
        time += photo.durations[index] / 1000 if index < len(photo.durations) else 0
