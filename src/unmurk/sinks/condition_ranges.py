"""The stretches of a video in which it was dark, hazy or fine, and their wording."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from unmurk.media.excerpt import format_time

_MAX_LISTED = 6
_MOSTLY = 0.8


class ConditionRange(NamedTuple):
    """A stretch of a video with one verdict, in seconds on the source's clock."""

    condition: str
    start: float
    end: float

    def __str__(self) -> str:
        decimals = 0 if self.end - self.start >= 1 else 1 if self.end - self.start >= 0.1 else 3
        start, end = (format_time(time, decimals) for time in (self.start, self.end))
        return f"{self.condition} {start}–{end}"


def describe(ranges: Sequence[ConditionRange]) -> str:
    """Such as `dark 0:00–0:12, fine after` or `mostly fine, dark 0:17–0:18`."""
    if len(ranges) < 2:
        return "".join(map(str, ranges))
    seconds: defaultdict[str, float] = defaultdict(float)
    for condition, start, end in ranges:
        seconds[condition] += end - start
    usual = max(seconds, key=seconds.__getitem__)
    others = [each for each in ranges if each.condition != usual]
    if seconds[usual] >= _MOSTLY * sum(seconds.values()) and others != [ranges[0]]:
        return ", ".join([f"mostly {usual}", *_listed(others)])
    if len(ranges) > _MAX_LISTED:
        return ", ".join(_listed(ranges))
    return ", ".join([*map(str, ranges[:-1]), f"{ranges[-1].condition} after"])


def _listed(ranges: Sequence[ConditionRange]) -> list[str]:
    more = len(ranges) - _MAX_LISTED
    return [*map(str, ranges[:_MAX_LISTED]), *[f"and {more} more"] * (more > 0)]
