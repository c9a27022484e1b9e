"""One clock for a recording's picture, sound and subtitles.

Cameras join segments, reset their clocks and let them jump. Each stretch of unbroken timestamps is
a segment with one offset, which the picture sets and the other tracks share, so none can drift.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeAlias

import av

if TYPE_CHECKING:
    Packet: TypeAlias = av.Packet[Any]
else:
    Packet = av.Packet

# All in seconds.
MAX_GAP = 10  # FFmpeg, too, takes a longer one in a transport stream for a jump of the clock.
_MAX_JITTER = Fraction(1, 10)
_MAX_REORDERING = 1
_MAX_INTERLEAVING = 2

_MAX_WAITING_PACKETS = 500
_MAX_CANDIDATE_SEGMENTS = 16


def as_fraction(ratio: "av.AVRational | Fraction | int") -> Fraction:
    """One of PyAV's ratios, which from its version 19 on are of a class of their own."""
    return Fraction(ratio.numerator, ratio.denominator)


@dataclass
class _Track:
    segment: int = 0
    offset: Fraction = Fraction(0)
    expected: Fraction | None = None
    """The timestamp that the next packet should have in the source."""
    end: Fraction | None = None
    """Where the last packet ends, on the clock."""
    is_joining: bool = False

    def continues(self, stamp: Fraction) -> bool:
        return self.expected is not None and abs(stamp - self.expected) <= _MAX_JITTER


class Clock:
    """Rewrites the timestamps of one recording's packets to count on from `start` without a break.

    A step back is always closed. A long step forward is closed only if the format `may_jump`.
    """

    def __init__(
        self, video_index: int, start: Fraction, frame_duration: Fraction, *, may_jump: bool
    ) -> None:
        self._video_index, self._frame_duration = video_index, frame_duration
        self._may_jump = may_jump
        self._offsets = [-start]
        self._has_begun = False
        self._decode_time: Fraction | None = None
        self._picture_end = self._sound_end = Fraction(0)
        self._tracks: defaultdict[int, _Track] = defaultdict(_Track)

    def restamp(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        """Each track's packets in order, less the sound that overlaps at a join."""
        waiting: deque[tuple[Packet, Fraction]] = deque()
        for packet in packets:
            if not self._has_begun:
                self._begin(packet)
            if packet.stream_index == self._video_index:
                self._place_picture(packet)
                yield packet
            else:
                waiting.append((packet, self._now))
            while waiting and (len(waiting) > _MAX_WAITING_PACKETS or self._is_ready(*waiting[0])):
                yield from self._place_side(*waiting.popleft())
        for item in waiting:
            yield from self._place_side(*item)

    @property
    def _now(self) -> Fraction:
        return self._decode_time or Fraction(0)

    def _begin(self, packet: Packet) -> None:
        if (stamp := _seconds(packet, packet.pts)) is not None:
            self._has_begun = True
            # FFmpeg's start is the least of all tracks', which may be from a later segment.
            if self._may_jump and abs(stamp + self._offsets[0]) > _MAX_INTERLEAVING:
                self._offsets[0] = -stamp

    def _place_picture(self, packet: Packet) -> None:
        pts, dts = _seconds(packet, packet.pts), _seconds(packet, packet.dts)
        duration = _seconds(packet, packet.duration) or self._frame_duration
        # An edit list brings frames that it has cut out, at any time, for others to refer to.
        if dts is not None and not packet.is_discard:
            if pts is not None and self._may_jump and abs(pts - dts) > MAX_GAP + 16 * duration:
                packet.pts = pts = None  # Damaged.
            if self._is_break(dts + self._offsets[-1], duration, packet.is_keyframe):
                if packet.is_keyframe and pts is not None:
                    offset = max(self._picture_end, self._sound_end - _MAX_JITTER) - pts
                else:
                    offset = self._now + duration - dts
                self._offsets.append(offset)
            self._decode_time = dts + self._offsets[-1]
        ticks = round(self._offsets[-1] / as_fraction(packet.time_base))
        if packet.dts is not None:
            packet.dts += ticks
        if packet.pts is not None and pts is not None:
            packet.pts += ticks
            self._picture_end = max(self._picture_end, pts + self._offsets[-1] + duration)

    def _is_break(self, time: Fraction, duration: Fraction, is_keyframe: bool) -> bool:
        if self._decode_time is None:
            return False
        # Where a container stores no decoding times, FFmpeg's guesses waver between key frames.
        tolerance = max(2 * duration, _MAX_JITTER if is_keyframe else _MAX_REORDERING)
        if time < self._decode_time - tolerance:
            return True
        # If the sound went on, the picture had only paused.
        gap = time - max(self._decode_time + duration, self._sound_end)
        return self._may_jump and gap > MAX_GAP

    def _is_ready(self, packet: Packet, arrival: Fraction) -> bool:
        """Sound may reach a new segment first, and then waits for the picture to get there."""
        stamp = _seconds(packet, packet.pts)
        if stamp is None or self._tracks[packet.stream_index].continues(stamp):
            return True
        return self._now >= arrival + _MAX_INTERLEAVING

    def _place_side(self, packet: Packet, arrival: Fraction) -> Iterator[Packet]:
        track, unit = self._tracks[packet.stream_index], as_fraction(packet.time_base)
        is_sound = packet.stream is not None and packet.stream.type == "audio"
        if packet.is_discard and track.end is not None and track.end > 0:
            return  # Cut out by an edit list. Those before the start prime the decoder.
        duration = (packet.duration or 0) * unit if is_sound else Fraction(0)
        if (stamp := _seconds(packet, packet.pts)) is None:
            stamp = arrival - track.offset if track.expected is None else track.expected
        elif not track.continues(stamp):
            before = track.offset
            self._find_segment(track, stamp, arrival)
            track.is_joining = is_sound and track.offset != before
        track.expected, time = stamp + duration, stamp + track.offset
        if track.is_joining and track.end is not None:
            if time + duration / 2 < track.end:
                return
            # Butted together, the sound is in time even for a player that only counts samples.
            if time - track.end <= duration / 2:
                track.offset, time = track.end - stamp, track.end
        track.end, track.is_joining = time + duration, False
        if is_sound:
            self._sound_end = max(self._sound_end, track.end)
        packet.pts = packet.dts = round(time / unit)
        yield packet

    def _find_segment(self, track: _Track, stamp: Fraction, arrival: Fraction) -> None:
        """Choose the segment that puts `stamp` nearest to the picture that it came with."""
        step_back = 0 if track.expected is None else track.expected - stamp
        count = len(self._offsets)
        is_over = step_back > 0 and track.segment + 1 < count
        segments = range(max(track.segment + is_over, count - _MAX_CANDIDATE_SEGMENTS), count)
        best = min(segments, key=lambda segment: abs(stamp + self._offsets[segment] - arrival))
        time = stamp + self._offsets[best]
        is_far = self._may_jump and not arrival - MAX_GAP <= time <= self._now + MAX_GAP
        if not is_far and (is_over or step_back <= _MAX_REORDERING):
            track.segment, track.offset = best, self._offsets[best]
        elif track.end is not None and track.end > arrival - _MAX_INTERLEAVING:
            track.offset = track.end - stamp  # This track alone has jumped.
        else:
            track.offset = arrival - stamp


def _seconds(packet: Packet, ticks: int | None) -> Fraction | None:
    return None if ticks is None else ticks * as_fraction(packet.time_base)
