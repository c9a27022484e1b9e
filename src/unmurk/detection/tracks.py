"""A track: what is known of one object's motion and label, and whether it is there at all."""

import math
from collections import defaultdict, deque
from typing import NamedTuple, TypeAlias

Box: TypeAlias = tuple[float, float, float, float]

SURE_CONFIDENCE = 0.8
MIN_EVIDENCE = 0.5
MIN_LABEL_SECONDS = 0.25
MIN_LABEL_SHARE = 0.9
VELOCITY_SECONDS = 1.0
LOST_SECONDS, MAX_PARKED_LOST_SECONDS = 3.0, 60.0
EDGE_LOST_SECONDS = 1.0
MAX_STILL_SHIFT = 0.3
BASE_REACH, REACH_PER_SECOND, MAX_REACH = 0.5, 0.5, 1.5
MAX_SIZE_RATIO = 1.8
HEIGHT_SECONDS, MAX_HEIGHT_CHANGE = 2.0, 0.12
# A box below this share of a person's height shows only part of them, unless it stays that small.
MIN_WHOLE_SHARE, MAX_HIDDEN_SECONDS = 0.75, 6.0


class Sighting(NamedTuple):
    """One object's box in one frame."""

    xyxy: Box
    time: float
    confidence: float
    is_at_edge: bool
    """Whether the picture's edge cuts the box."""
    ground: float | None = None
    """The row on which the object stands, if the box's bottom edge cannot be trusted."""

    @property
    def size(self) -> tuple[float, float]:
        left, top, right, bottom = self.xyxy
        return max(right - left, 1), max(bottom - top, 1)

    @property
    def centre(self) -> tuple[float, float]:
        left, top, right, bottom = self.xyxy
        return (left + right) / 2, (top + bottom) / 2

    @property
    def feet(self) -> tuple[float, float]:
        """The middle of the box's bottom edge, where the object meets the ground."""
        left, _, right, bottom = self.xyxy
        return (left + right) / 2, bottom if self.ground is None else self.ground

    def distance(self, point: tuple[float, float]) -> float:
        """How far a point is from the centre, in units of the box's size."""
        return math.dist(self.centre, point) / math.sqrt(math.prod(self.size))


class TrackedObject:
    """One object, from its first sighting until it has been out of sight for too long."""

    def __init__(self, first: Sighting, *, is_person: bool) -> None:
        self.first = self.last = first
        self.is_person = is_person
        self.id: int | None = None
        """Given once there is enough evidence that the object is real."""
        self.is_settled = False
        """Whether it has an id, and its label will change no more."""
        self.class_id = 0
        self.match_id: int | None = None
        """The id under which the frame-to-frame matcher knows it."""
        self.sighting_count = 0
        self.lost_seconds = 0.0
        """For how long it has been looked for in vain."""
        self._resting = first
        self._recent: deque[Sighting] = deque()
        self._votes: defaultdict[int, float] = defaultdict(float)
        self._evidence = 0.0
        self._heights: deque[tuple[float, float]] = deque()
        self._trusted_time = self._cut_time = first.time

    def add(self, seen: Sighting, votes: dict[int, float], evidence: float) -> None:
        """Take a sighting, with the confidence of each label, and its evidence of being real."""
        self.last, self.lost_seconds = self._grounded(seen) if self.is_person else seen, 0.0
        self.sighting_count += 1
        if seen.is_at_edge:
            self._cut_time = seen.time
        self._evidence += evidence
        self._recent.append(seen)
        while len(self._recent) > 2 and seen.time - self._recent[1].time >= VELOCITY_SECONDS:
            self._recent.popleft()
        if self._resting.distance(seen.centre) > MAX_STILL_SHIFT:
            self._resting = seen
        if not self.is_settled:
            for class_id, confidence in votes.items():
                self._votes[class_id] += confidence**3  # A sure label outweighs several guesses.
            self.class_id = max(self._votes, key=self._votes.__getitem__)

    def _grounded(self, seen: Sighting) -> Sighting:
        """Place a person's feet while the box is suddenly of another height.

        That happens when their legs are hidden, or the box takes in someone else. The feet then
        move only as far as the box's top and bottom edges agree.
        """
        if seen.is_at_edge:
            return seen
        (_, top, _, bottom), heights = seen.xyxy, self._heights
        if heights and seen.time - heights[-1][0] > MAX_HIDDEN_SECONDS:
            heights.clear()
        is_whole = not heights or seen.size[1] > MIN_WHOLE_SHARE * self._usual_height
        if is_whole:
            heights.append((seen.time, seen.size[1]))
            while seen.time - heights[0][0] > HEIGHT_SECONDS:
                heights.popleft()
        usual = self._usual_height
        if abs(seen.size[1] / usual - 1) <= MAX_HEIGHT_CHANGE:
            self._trusted_time = seen.time
        elif not is_whole or seen.time - self._trusted_time <= HEIGHT_SECONDS / 2:
            guesses = bottom, top + usual, self.last.feet[1]
            return seen._replace(ground=sorted(guesses)[1])
        return seen

    @property
    def _usual_height(self) -> float:
        return sorted(height for _, height in self._heights)[len(self._heights) // 2]

    @property
    def is_real(self) -> bool:
        """Whether the detector was sure enough in all, or it has travelled as no mistake does."""
        has_travelled = self.sighting_count >= 5 and self.first.distance(self.last.centre) > 1
        return self._evidence >= MIN_EVIDENCE or has_travelled

    @property
    def has_clear_label(self) -> bool:
        """Whether more sightings are unlikely to change the label. Part of an object misleads."""
        if self._votes[self.class_id] < MIN_LABEL_SHARE * sum(self._votes.values()):
            return False
        is_seen_whole = self.last.time - self._cut_time >= MIN_LABEL_SECONDS
        return self.last.confidence >= SURE_CONFIDENCE or (
            is_seen_whole and not self.last.is_at_edge
        )

    def is_gone(self, time: float) -> bool:
        """Whether to give it up. A parked object is awaited for as long as it stood, to a limit."""
        if self._is_parked:
            return self.lost_seconds > min(self._still_seconds, MAX_PARKED_LOST_SECONDS)
        is_brief = self.last.is_at_edge or self.id is None
        limit = EDGE_LOST_SECONDS if is_brief else LOST_SECONDS
        return self.lost_seconds > 0 and time - self.last.time > limit

    def mismatch(self, seen: Sighting) -> float:
        """How badly a box fits the object's course and size. Above 1, it is another object."""
        ratio = math.sqrt(math.prod(seen.size) / math.prod(self.last.size))
        if not 1 / MAX_SIZE_RATIO < ratio < MAX_SIZE_RATIO:
            return math.inf
        if self._is_parked and self.lost_seconds > LOST_SECONDS:
            return seen.distance(self.last.centre) / MAX_STILL_SHIFT
        elapsed, earlier = seen.time - self.last.time, self._recent[0]
        ahead = elapsed / max(self.last.time - earlier.time, VELOCITY_SECONDS / 4)
        (x, y), (old_x, old_y) = self.last.centre, earlier.centre
        # It may have gone on, or slowed down.
        expected = ((x + (x - old_x) * ahead * s, y + (y - old_y) * ahead * s) for s in (1, 0.5))
        reach = min(BASE_REACH + REACH_PER_SECOND * elapsed, MAX_REACH)
        return min(map(seen.distance, expected)) / (reach if len(self._recent) > 1 else MAX_REACH)

    @property
    def _still_seconds(self) -> float:
        return self.last.time - self._resting.time

    @property
    def _is_parked(self) -> bool:
        return self.id is not None and self._still_seconds > LOST_SECONDS
