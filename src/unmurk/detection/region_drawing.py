"""Drawing zones and lines, with their running counts."""

from collections import Counter
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from unmurk.detection.drawing import line_width, paint, tag_picture, text_size_for
from unmurk.detection.events import WHOLE_PICTURE, Tally
from unmurk.detection.regions import Line, Point, Zone
from unmurk.image.pixels import Pixels, full_scale

_ZONE_COLOUR, _LINE_COLOUR = (255, 255, 255), (255, 225, 60)


def draw_regions(
    canvas: Pixels, zones: Sequence[Zone], lines: Sequence[Line], counts: Mapping[Tally, int]
) -> None:
    """Draw on `canvas`, which is RGB or RGBA. Without zones, the picture's visits are shown."""
    totals: Counter[tuple[str, str]] = Counter()
    for tally, count in counts.items():
        totals[tally.name, tally.kind] += count
    captions = (
        [] if zones else [(f"visits: {totals[WHOLE_PICTURE, 'visit']}", (0.0, 0.0), _ZONE_COLOUR)]
    )
    for zone in zones:
        _outline(canvas, zone.points, _ZONE_COLOUR)
        text = f"{zone.name}: {totals[zone.name, 'visit']}"
        captions.append((text, min(zone.points, key=sum), _ZONE_COLOUR))
    for line in lines:
        _outline(canvas, line.points, _LINE_COLOUR)
        both = ", ".join(f"{totals[line.name, way]} {way}" for way in line.directions)
        captions.append((f"{line.name}: {both}", max(line.points, key=sum), _LINE_COLOUR))
    height, width = canvas.shape[:2]
    for text, (x, y), colour in captions:
        tag = tag_picture(text, text_size_for(canvas), colour)[:height, :width]
        left = int(min(max(x, 0), width - tag.shape[1]))
        top = int(min(max(y, 0), height - tag.shape[0]))
        paint(canvas[top : top + tag.shape[0], left : left + tag.shape[1]], tag)


def _outline(canvas: Pixels, points: Sequence[Point], rgb: tuple[int, int, int]) -> None:
    colour = [value * full_scale(canvas) / 255 for value in (*rgb, 255)]
    corners = np.round(points).astype(np.int32)
    cv2.polylines(canvas, [corners], len(points) > 2, colour, line_width(canvas), cv2.LINE_AA)
