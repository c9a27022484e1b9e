"""Drawing boxes and their labels, in proportion to the picture."""

import colorsys
import functools
import math

import cv2
import numpy as np

from unmurk.detection.detections import Detections
from unmurk.image.pixels import Pixels, Rgb8, channel_count, full_scale
from unmurk.media.images import ImageLike, to_pixels

_Box = tuple[int, int, int, int]
_Colour = tuple[int, int, int]

_MIN_TEXT_SIZE = 11
_GOLDEN_RATIO = 0.618034


def draw(image: ImageLike, found: Detections) -> Pixels:
    """A copy of `image` with `found` on it, at the same depth. Grey becomes colour."""
    pixels = np.atleast_3d(to_pixels(image))
    channels = {1: [0, 0, 0], 2: [0, 0, 0, 1]}.get(channel_count(pixels))
    canvas = pixels.copy() if channels is None else pixels.take(channels, axis=2)
    height, width = canvas.shape[:2]
    text_size, line = text_size_for(canvas), line_width(canvas)
    boxes: list[_Box] = found.xyxy.clip(0, [width, height] * 2).round().astype(int).tolist()
    colours = [_colour(class_id) for class_id in found.class_id.tolist()]

    for (left, top, right, bottom), colour in zip(boxes[::-1], colours[::-1], strict=True):
        inside = canvas[top : max(bottom, top + 1), left : max(right, left + 1)]
        for edge in (inside[:line], inside[-line:], inside[:, :line], inside[:, -line:]):
            paint(edge, np.array(colour, np.uint8))

    taken: list[_Box] = []
    for box, colour, texts in zip(boxes, colours, _captions(found), strict=True):
        # A label that would dwarf its box or hide a surer one is shortened, and else left out.
        for text in texts[1:] if box[2] - box[0] < 3 * text_size else texts:
            tag = tag_picture(text, text_size, colour)[:height, :width]
            if spot := _free_spot(box, tag.shape, canvas.shape, taken):
                taken.append(spot)
                paint(canvas[spot[1] : spot[3], spot[0] : spot[2]], tag)
                break
    return canvas


def text_size_for(canvas: Pixels) -> int:
    return max(_MIN_TEXT_SIZE, round(math.sqrt(math.prod(canvas.shape[:2])) / 48))


def line_width(canvas: Pixels) -> int:
    return max(2 if min(canvas.shape[:2]) > 200 else 1, round(text_size_for(canvas) / 8))


def _captions(found: Detections) -> list[tuple[str, str]]:
    track_ids = [-1] * len(found) if found.track_id is None else found.track_id.tolist()
    names = [
        label if track_id < 0 else f"{label} #{track_id}"
        for label, track_id in zip(found.labels, track_ids, strict=True)
    ]
    return [
        (f"{name} {sure:.0%}", name) for name, sure in zip(names, found.confidence, strict=True)
    ]


def _colour(class_id: int) -> _Colour:
    """Light enough for black text, and far in hue from the classes next to it."""
    red, green, blue = colorsys.hls_to_rgb((0.3 + class_id * _GOLDEN_RATIO) % 1, 0.64, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


@functools.lru_cache(maxsize=256)
def tag_picture(text: str, size: int, colour: _Colour) -> Rgb8:
    font, weight, margin = cv2.FontFace("sans"), 500, max(2, size // 4)
    extent = cv2.getTextSize((0, 0), text, (0, 0), font, size, weight)
    tag = np.full((round(1.3 * size), extent[2] + 2 * margin, 3), colour, np.uint8)
    cv2.putText(tag, text, (margin, size), (0, 0, 0), font, size, weight)
    return tag


def _free_spot(
    box: _Box, tag_shape: tuple[int, ...], canvas_shape: tuple[int, ...], taken: list[_Box]
) -> _Box | None:
    """Above the box, else just inside it, else below it."""
    height, width = tag_shape[:2]
    left = min(box[0], canvas_shape[1] - width)
    for top in (box[1] - height, min(box[1], canvas_shape[0] - height), box[3]):
        right, bottom = left + width, top + height
        covers = (left < r and x < right and top < b and y < bottom for x, y, r, b in taken)
        if top >= 0 and bottom <= canvas_shape[0] and not any(covers):
            return left, top, right, bottom
    return None


def paint(region: Pixels, rgb: Rgb8) -> None:
    white = full_scale(region)
    region[..., :3] = rgb if region.dtype == np.uint8 else rgb * (white / 255)
    region[..., 3:] = white
