"""Giving the objects in a video ids that last, with ByteTrack (Zhang et al., 2022)."""

from dataclasses import replace

import numpy as np

from unmurk.detection.detections import Detections
from unmurk.errors import needs_extra

_SURE = 0.35
_SECONDS_REMEMBERED = 1.0


class Tracker:
    """Follows the objects of one video. Call it on every frame, in order.

    An object gets an id once it is `min_confidence` sure; less sure sightings only keep ids alive.
    """

    def __init__(self, frame_rate: float = 30.0, *, min_confidence: float = _SURE) -> None:
        with needs_extra("track"):
            from trackforge import BYTETRACK

        self._tracker = BYTETRACK(
            track_thresh=min_confidence,
            det_thresh=min_confidence,
            track_buffer=max(2, round(_SECONDS_REMEMBERED * frame_rate)),
        )

    def __call__(self, found: Detections) -> Detections:
        """`found` with its `track_id` set."""
        xywh = np.hstack([found.xyxy[:, :2], found.xyxy[:, 2:] - found.xyxy[:, :2]])
        sightings = zip(
            xywh.tolist(), found.confidence.tolist(), found.class_id.tolist(), strict=True
        )
        track_ids = np.full(len(found), -1, np.int64)
        for track_id, *_, row in self._tracker.update(list(sightings)):
            if row is not None:
                track_ids[row] = track_id
        return replace(found, track_id=track_ids)
