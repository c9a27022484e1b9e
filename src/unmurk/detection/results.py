"""Detections as text: a summary, JSON lines and YOLO labels."""

import json
from collections import Counter
from typing import Any

import numpy as np

from unmurk.detection.detections import Detections


def summary(found: Detections) -> str:
    """For example "2 car, 1 person"."""
    counts = Counter(found.labels).most_common()
    return ", ".join(f"{count} {label}" for label, count in counts) or "nothing"


def as_records(found: Detections) -> list[dict[str, Any]]:
    """One dictionary for each object, ready for JSON."""
    records: list[dict[str, Any]] = [
        {"label": label, "confidence": round(confidence, 4), "xyxy": [round(v, 1) for v in box]}
        for label, confidence, box in zip(
            found.labels, found.confidence.tolist(), found.xyxy.tolist(), strict=True
        )
    ]
    if found.track_id is not None:
        for record, track_id in zip(records, found.track_id.tolist(), strict=True):
            record["track_id"] = track_id if track_id >= 0 else None
    return records


def json_line(
    found: Detections,
    *,
    source: str,
    width: int,
    height: int,
    frame: int | None = None,
    time: float | None = None,
) -> str:
    """One photo's or frame's result, without the line's end. A photo is frame 0 at time 0."""
    return json.dumps(
        {
            "source": source,
            "frame": frame or 0,
            "time": round(time or 0.0, 6),
            "width": width,
            "height": height,
            "detections": as_records(found),
        }
    )


def yolo_text(found: Detections, width: int, height: int) -> str:
    """A label file: each line is a class, then centre and size as fractions of the picture."""
    start, end = np.hsplit(found.xyxy / [width, height, width, height], 2)
    boxes = np.hstack([(start + end) / 2, end - start])
    return "".join(
        f"{class_id} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n"
        for class_id, (x, y, w, h) in zip(found.class_id, boxes, strict=True)
    )
