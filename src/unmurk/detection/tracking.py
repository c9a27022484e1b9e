"""Giving each object in a video one box, one id and one label.

TrackTrack (Shim et al., 2025) matches boxes from frame to frame. What it loses, as behind a pole
or across dropped frames, is found again by its course and size.
"""

from dataclasses import replace
from itertools import count

import numpy as np
from trackforge import TRACKTRACK

from unmurk.detection.boxes import areas, intersections, ious
from unmurk.detection.detections import Detections
from unmurk.detection.tracks import Sighting, TrackedObject
from unmurk.errors import UsageError

MIN_CONFIDENCE = 0.35
LABEL_SECONDS = 2.5
_MATCHER_SECONDS = 1.0
_MAX_MATCH_COST = 0.8
_MAX_STEP_SECONDS = 2.0
_DUPLICATE_IOU = 0.6
_PART_SHARE = 0.8
_CROWDED_SHARE, _CROWDED_WEIGHT = 0.25, 0.2
_EDGE_SHARE = 0.012


class Tracker:
    """Follows the objects of one video. Call it on every frame, in order.

    An object is followed once it is `min_confidence` sure; less sure sightings only keep it alive.
    Its id shows once it is clearly there and its label is clear, or `label_seconds` have passed.
    """

    def __init__(
        self,
        frame_rate: float = 30.0,
        *,
        min_confidence: float = MIN_CONFIDENCE,
        label_seconds: float = LABEL_SECONDS,
    ) -> None:
        if not frame_rate > 0:
            raise UsageError(f"frame_rate must be above 0, not {frame_rate}")
        self.tracks: list[TrackedObject] = []
        self._step, self._time = 1 / frame_rate, -1 / frame_rate
        self._min_confidence, self._label_seconds = min_confidence, label_seconds
        self._ids = count(1)
        self._found, self._track_of = Detections.empty(()), dict[int, TrackedObject]()
        # People are matched apart from the rest, so that a rider never trades with a bicycle.
        self._matchers = {
            is_person: TRACKTRACK(
                det_thresh=min_confidence,
                init_thresh=min_confidence,
                match_thresh=_MAX_MATCH_COST,
                min_hits=1,
                track_buffer=max(2, round(_MATCHER_SECONDS * frame_rate)),
            )
            for is_person in (False, True)
        }

    def __call__(
        self, found: Detections, time: float | None = None, size: tuple[int, int] | None = None
    ) -> Detections:
        """`found` with one box for each object, and its lasting `track_id` and label.

        The frame's `time`, in seconds, matters if frames are dropped. With the picture's width and
        height as `size`, objects that leave it are not mistaken for those that enter.
        """
        time = self._time + self._step if time is None else time
        found, votes = _merge_duplicates(found)
        seen, people = _sightings(found, time, size), _are_people(found)
        match_ids = self._match(found, people)
        track_of = self._continued(seen, people, match_ids)
        covered = _covered_shares(found)
        for row in range(len(found)):
            is_new = row not in track_of and seen[row].confidence >= self._min_confidence
            if is_new and covered[row] <= _PART_SHARE:
                track_of[row] = TrackedObject(seen[row], is_person=people[row])
                self.tracks.append(track_of[row])
        for row, track in track_of.items():
            track.match_id = match_ids.get(row, track.match_id)
            evidence = max(0, seen[row].confidence - self._min_confidence)
            weight = _CROWDED_WEIGHT if covered[row] > _CROWDED_SHARE else 1
            track.add(seen[row], votes[row], weight * evidence)
        self._found, self._track_of = found, track_of
        self._advance(time)
        return self._labelled()

    def repeat(self, time: float) -> Detections:
        """The result for a frame in which nothing has changed, and which was not looked at."""
        for track in self._track_of.values():
            track.last = track.last._replace(time=time)
        self._advance(time)
        return self._labelled()

    def _labelled(self) -> Detections:
        found = self._found
        track_id, class_id = np.full(len(found), -1, np.int64), found.class_id.copy()
        for row, track in self._track_of.items():
            if track.id and track.is_settled:
                track_id[row], class_id[row] = track.id, track.class_id
        return replace(found, track_id=track_id, class_id=class_id)

    def _match(self, found: Detections, people: list[bool]) -> dict[int, int]:
        """The matcher's id for each row that it follows."""
        xywh = np.hstack([found.xyxy[:, :2], found.xyxy[:, 2:] - found.xyxy[:, :2]]).tolist()
        confidence, match_ids = found.confidence.tolist(), {}
        for is_person, matcher in self._matchers.items():
            rows = [row for row in range(len(found)) if people[row] == is_person]
            for match_id, *_, place in matcher.update([(xywh[r], confidence[r], 0) for r in rows]):
                if place is not None:
                    match_ids[rows[place]] = match_id
        return match_ids

    def _continued(
        self, seen: list[Sighting], people: list[bool], match_ids: dict[int, int]
    ) -> dict[int, TrackedObject]:
        """The track that each row continues: by the matcher's word, or else by the best fit."""
        now = seen[0].time if seen else 0
        tracks = [track for track in self.tracks if not track.is_gone(now)]
        known = {(track.is_person, track.match_id): track for track in tracks}
        track_of = {
            row: track
            for row, match_id in match_ids.items()
            if (track := known.get((people[row], match_id)))
        }
        taken = set(track_of.values())
        fits = [
            (mismatch, row, track)
            for row in range(len(seen))
            if row not in track_of
            for track in tracks
            if track not in taken and track.is_person == people[row]
            if (mismatch := track.mismatch(seen[row])) <= 1
        ]
        for _, row, track in sorted(fits, key=lambda fit: fit[0]):
            if row not in track_of and track not in taken:
                track_of[row] = track
                taken.add(track)
        return track_of

    def _advance(self, time: float) -> None:
        # While a camera is cut off, nothing is being looked for.
        step, self._time = min(time - self._time, _MAX_STEP_SECONDS), time
        kept = []
        for track in self.tracks:
            if track.last.time < time:
                track.lost_seconds += step
            if track.id is None and track.is_real:
                track.id = next(self._ids)
            if track.id is not None and not track.is_settled:
                is_due = time - track.first.time >= self._label_seconds
                track.is_settled = is_due or track.has_clear_label
            if not track.is_gone(time):
                kept.append(track)
        self.tracks = kept


def _are_people(found: Detections) -> list[bool]:
    return [label.lower() == "person" for label in found.labels]


def _merge_duplicates(found: Detections) -> tuple[Detections, list[dict[int, float]]]:
    """The surest of the boxes on each object, and the confidence of each label that it got."""
    people = np.array(_are_people(found), bool)
    is_same = (ious(found.xyxy, found.xyxy) > _DUPLICATE_IOU) & (people[:, None] == people)
    votes: dict[int, dict[int, float]] = {}
    for row in np.argsort(-found.confidence, kind="stable").tolist():
        owner = next((other for other in np.flatnonzero(is_same[row]) if other in votes), row)
        labels = votes.setdefault(int(owner), {})
        labels.setdefault(int(found.class_id[row]), float(found.confidence[row]))
    rows = sorted(votes)
    return found[rows], [votes[row] for row in rows]


def _covered_shares(found: Detections) -> list[float]:
    """How much of each box lies within a surer one of its class, as a second box on it would."""
    is_surer = found.confidence > found.confidence[:, None]
    rivals = is_surer & (found.class_id == found.class_id[:, None])
    common = (intersections(found.xyxy, found.xyxy) * rivals).max(axis=1, initial=0)
    return list((common / np.maximum(areas(found.xyxy), 1)).tolist())


def _sightings(found: Detections, time: float, size: tuple[int, int] | None) -> list[Sighting]:
    is_at_edge = np.zeros(len(found), bool)
    if size:
        room = np.hstack([found.xyxy[:, :2], size - found.xyxy[:, 2:]])
        is_at_edge = room.min(axis=1) < _EDGE_SHARE * max(size)
    columns = found.xyxy.tolist(), found.confidence.tolist(), is_at_edge.tolist()
    return [
        Sighting(tuple(box), time, confidence, is_cut)
        for box, confidence, is_cut in zip(*columns, strict=True)
    ]
