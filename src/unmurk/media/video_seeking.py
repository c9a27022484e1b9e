"""Reading a span of a video, with no more decoding than it needs.

A file with an index is entered near the span. Any other is read up to it, but not decoded: its
clock may have jumped on the way, so only the packets before the span can tell where that is.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import takewhile
from typing import TYPE_CHECKING

import av
from av.container import InputContainer
from av.stream import Disposition

from unmurk.errors import UnmurkError
from unmurk.media.excerpt import Excerpt, format_time
from unmurk.media.frames import DecodedFrame
from unmurk.media.video_clock import Packet, as_fraction

if TYPE_CHECKING:
    from av.container import Chapter

_TOLERANCE = Fraction(6, 10_000)  # Results and Matroska round times to a millisecond.
_SEEK_MARGIN_SECONDS = 1  # An index goes by decoding times, and sound may lie before its picture.
_MAX_SOUND_LAG_SECONDS = 5
_MAX_REORDERED_FRAMES = 8
_MAX_HELD_BYTES = 200_000_000


class Span:
    """One reading of an excerpt: give it the stream's packets, and then the frames they make.

    For a still, it gives the frames around the one that is on screen at the excerpt's start.
    """

    def __init__(
        self,
        excerpt: Excerpt,
        stream: av.VideoStream,
        rate: Fraction,
        name: str,
        extra_lead_in: int,
        *,
        is_still: bool,
    ) -> None:
        self._stream, self._rate, self._name = stream, rate, name
        self._still_frames = (excerpt.stack or 1) if is_still else 0
        self._start = Fraction(str(excerpt.start))
        self._end = math.inf if excerpt.end == math.inf else Fraction(str(excerpt.end))
        self._needed_from = self._start - self._still_frames / rate
        self._lead_in = self._needed_from - extra_lead_in
        self.origin = Fraction(0)
        """The source's time of the first frame, where the output's clock begins."""
        self.skipped_count = 0
        """How many frames lie before the first packet that is decoded."""
        self.first_time = Fraction(0)
        """The time of that packet."""
        self.is_cut_off = False
        """Whether decoding stopped before the end of the file."""
        self._has_jumped, self._reached = False, Fraction(0)
        self._uncounted_from: Fraction | None = None
        self._lead_in_times: list[Fraction] = []

    def seek(self, container: InputContainer, zero: Fraction) -> None:
        """Jump to a key frame before the span, in a file whose clock begins at `zero`."""
        stream, target = self._stream, self._lead_in - _SEEK_MARGIN_SECONDS
        is_indexed = any(name in container.format.name for name in ("mp4", "matroska", "avi"))
        if target <= 0 or not (is_indexed and (unit := stream.time_base)):
            return
        with suppress(av.FFmpegError):
            container.seek(int((target + zero) / unit), stream=stream)
            self._has_jumped = True
            # Matroska and fragmented MP4 do not list every frame.
            if not len(stream.index_entries) >= stream.frames > 0:
                self._uncounted_from = (stream.start_time or 0) * unit - zero

    def packets(self, packets: Iterable[Packet], zero: Fraction) -> Iterator[Packet]:
        """The packets from the last key frame before the span to shortly after it."""
        held: list[Packet] = []
        side: list[Packet] = []
        held_bytes = count = overshoot = 0
        is_waiting, has_begun = self._lead_in > 0, False
        stop = self._start if self._still_frames else self._end
        for packet in packets:
            if packet.stream_index != self._stream.index:
                side.append(packet)
            elif has_begun or packet.is_keyframe or not is_waiting:
                if not has_begun and self._has_jumped:
                    count = self.skipped_count = self._count_before(packet, zero)
                time, has_begun = self._time_of(packet, count), True
                self._reached = max(self._reached, time + 1 / self._rate)
                if is_waiting and packet.is_keyframe and time <= self._lead_in:
                    held, held_bytes, self.skipped_count, self._lead_in_times = [], 0, count, []
                    self.first_time = time if count else Fraction(0)
                    side = [kept for kept in side if _is_cover(kept) or _end(kept) > time]
                overshoot += bool(overshoot or time > stop)
                if overshoot <= self._still_frames + _MAX_REORDERED_FRAMES:
                    held.append(packet)
                    held_bytes += packet.size
                else:
                    self.is_cut_off = True
                    if self._still_frames or time > stop + _MAX_SOUND_LAG_SECONDS:
                        break
                if not packet.is_discard:
                    count += 1
                    self._lead_in_times += [time] * (time < self._start + 1)
                is_waiting &= time <= self._lead_in and held_bytes < _MAX_HELD_BYTES
            if not is_waiting:
                yield from (*held, *side)
                held, side = [], []
        yield from (*held, *side)

    def is_early_enough(self, first: list[DecodedFrame]) -> bool:
        """Whether the first frame decoded, if any, leaves none of the wanted ones before it."""
        is_late = not first or first[0].time > self._needed_from + _TOLERANCE
        return not (self.skipped_count and is_late)

    def first_index(self, time: Fraction) -> int:
        """The source's number for the first frame that is decoded, which is shown at `time`."""
        if self._uncounted_from is not None:
            return round((time - self._uncounted_from) * self._rate)
        # Frames that are shown before a key frame may be stored after it, and cannot be decoded.
        lost = sum(other < time - _TOLERANCE for other in self._lead_in_times)
        return self.skipped_count + (lost if self.skipped_count else 0)

    def trim(self, frames: Iterator[DecodedFrame]) -> Iterator[DecodedFrame]:
        """The frames that are wanted, with the sound and subtitles on the output's clock."""
        is_empty = True
        for frame in self._around_start(frames) if self._still_frames else self._inside(frames):
            is_empty = False
            yield frame
        if is_empty and self._start + _TOLERANCE >= self._reached:
            length, start = format_time(float(self._reached)), format_time(float(self._start))
            raise UnmurkError(f"{self._name}: ends at {length}, so it has no frame at {start}")
        if is_empty:
            raise UnmurkError(f"{self._name}: no frame begins between that start and end")

    def chapters(self, chapters: list["Chapter"]) -> Iterator["Chapter"]:
        """The parts of the chapters that lie in the span, on the output's clock."""
        for chapter in chapters:
            unit = chapter["time_base"] or Fraction(1)
            start = max(chapter["start"] * unit, self.origin) - self.origin
            end = min(chapter["end"] * unit, self._end) - self.origin
            if end > start:
                yield {**chapter, "start": round(start / unit), "end": round(end / unit)}

    def _around_start(self, frames: Iterator[DecodedFrame]) -> Iterator[DecodedFrame]:
        window: deque[DecodedFrame] = deque(maxlen=self._still_frames)
        wanted_after, is_reached = self._still_frames // 2, False
        for frame in frames:
            if is_reached and frame.time >= self._end:
                break
            window.append(frame)
            wanted_after -= is_reached
            is_reached = is_reached or is_unfinished_at(frame, float(self._start))
            if is_reached and wanted_after <= 0 and len(window) == window.maxlen:
                break
        yield from window if is_reached else ()

    def _inside(self, frames: Iterator[DecodedFrame]) -> Iterator[DecodedFrame]:
        last: DecodedFrame | None = None
        waiting: list[Packet] = []
        for frame in frames:
            waiting += frame.packets
            if self._start <= frame.time + _TOLERANCE < self._end:
                if last is None:
                    self.origin = frame.time
                else:
                    yield last
                # Packets wait for their own frame, as the last frame decides which are too late.
                frame.packets, waiting = self._due(waiting, frame.time + frame.duration)
                frame.origin, last = self.origin, frame
        if last:
            is_last_of_file = self._end >= self._reached and not self.is_cut_off
            end = math.inf if is_last_of_file else last.time + last.duration
            last.packets += self._due(waiting, end)[0]
            yield last

    def _due(self, packets: list[Packet], end: float | Fraction) -> tuple[list[Packet], ...]:
        """The packets that overlap the span before `end`, moved to its clock; and later ones."""
        due, later = [], []
        for packet in packets:
            unit = as_fraction(packet.time_base)
            if _is_cover(packet):
                due.append(packet)
            elif (packet.pts or 0) * unit >= end:
                later.append(packet)
            elif _end(packet) > self.origin or not self._start:
                stamp = (packet.pts or 0) - round(self.origin / unit)
                if packet.stream and packet.stream.type == "subtitle" and packet.duration:
                    lasts = min(_end(packet), self._end) - self.origin - max(stamp, 0) * unit
                    stamp, packet.duration = max(stamp, 0), round(lasts / unit)
                packet.pts = packet.dts = stamp
                due.append(packet)
        return due, later

    def _time_of(self, packet: Packet, count: int) -> Fraction:
        # AVI stores no display times, and a raw stream no times at all.
        stamp = packet.dts if self._stream.container.format.name == "avi" else packet.pts
        stamp = packet.dts if stamp is None else stamp
        return count / self._rate if stamp is None else stamp * as_fraction(packet.time_base)

    def _count_before(self, packet: Packet, zero: Fraction) -> int:
        stamp = (packet.dts or 0) + round(zero / as_fraction(packet.time_base))
        earlier = takewhile(lambda entry: entry.timestamp < stamp, self._stream.index_entries)
        return sum(not entry.is_discard for entry in earlier)


def is_unfinished_at(frame: DecodedFrame, time: float) -> bool:
    """Whether a frame is on screen at `time`, or later."""
    return frame.time + frame.duration > time + _TOLERANCE


def _is_cover(packet: Packet) -> bool:
    return bool(packet.stream and packet.stream.disposition & Disposition.attached_pic)


def _end(packet: Packet) -> Fraction:
    return ((packet.pts or 0) + (packet.duration or 0)) * as_fraction(packet.time_base)
