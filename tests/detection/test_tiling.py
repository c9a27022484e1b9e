import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unmurk
from unmurk.detection.detections import Detections
from unmurk.detection.tiling import OVERLAP, find_in_tiles, tile_boxes


@settings(derandomize=True)
@given(st.integers(1, 4096), st.integers(1, 4096), st.integers(64, 1280))
def test_tiles_cover_the_picture_and_overlap(width, height, tile):
    boxes = tile_boxes(width, height, tile)
    for axis, length in enumerate((width, height)):
        starts, ends = np.unique(boxes[:, axis]), np.unique(boxes[:, axis + 2])
        assert (starts[0], ends[-1]) == (0, length)
        assert (ends - starts == min(tile, length)).all()
        assert (ends[:-1] - starts[1:] >= OVERLAP * tile - 1).all()


def blobs(rgb):
    """A detector that misses whatever is under a fiftieth of what it looks at."""
    _, _, stats, _ = cv2.connectedComponentsWithStats(np.ascontiguousarray(rgb[..., 0]))
    boxes = [(x, y, x + w, y + h) for x, y, w, h, _ in stats[1:] if w > max(rgb.shape) / 50]
    return Detections(np.float32(boxes), [0.9] * len(boxes), [0] * len(boxes), ["thing"])


@pytest.mark.parametrize("seed", range(5))
def test_every_object_is_found_once_whatever_seam_it_lies_on(seed):
    random = np.random.default_rng(seed)
    picture, boxes = np.zeros((1500, 2400, 3), np.uint8), set()
    for side in [900, 300, 120, *[20] * 300]:
        left, top = random.integers(0, 2400 - side), random.integers(0, 1500 - side)
        if not picture[max(0, top - 2) : top + side + 2, max(0, left - 2) : left + side + 2].any():
            picture[top : top + side, left : left + side] = 255
            boxes.add((left, top, left + side, top + side))
    found = find_in_tiles(picture, 640, blobs)
    assert len(blobs(picture)) <= 3 < len(boxes)
    assert sorted(map(tuple, found.xyxy.tolist())) == sorted(boxes)


def test_a_small_person_in_a_large_picture_needs_tiles():
    from skimage import data

    picture = np.full((800, 1600, 3), 120, np.uint8)
    picture[400:448, 500:548] = cv2.resize(data.astronaut(), (48, 48), interpolation=cv2.INTER_AREA)
    assert not unmurk.detect(picture, 0.4, classes="person", size=128)
    found = unmurk.detect(picture, 0.4, classes="person", size=128, tile=True)
    np.testing.assert_allclose(found.xyxy[0], [502, 401, 535, 448], atol=10)
