"""The part of a source that is wanted: a span of time, and a region of the picture."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from unmurk.errors import UnmurkError, UsageError
from unmurk.image.pixels import Pixels

MAX_STACK = 100
Time = float | str
"""Seconds, or text such as `1:02.5`."""
Crop = str | Sequence[int]
"""X, Y, width and height, as numbers or as one text with commas."""

_MAX_SECONDS = 10**8
_CLOCK_TIME = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:\.\d*)?)")


class Region(NamedTuple):
    """A rectangle in the pixels of the upright picture."""

    x: int
    y: int
    width: int
    height: int

    def __str__(self) -> str:
        return ",".join(map(str, self))

    def cut(self, pixels: Pixels) -> Pixels:
        return pixels[self.y : self.y + self.height, self.x : self.x + self.width].copy()

    def check_inside(self, width: int, height: int, name: str) -> None:
        if self.x + self.width > width or self.y + self.height > height:
            raise UnmurkError(
                f"{name}: the crop {self} reaches outside its {width}×{height} pixels"
            )

    @property
    def is_even(self) -> bool:
        """Whether its edges fall between the colour samples of 4:2:0."""
        return not any(value % 2 for value in self)


@dataclass(frozen=True)
class Excerpt:
    """What `--start`, `--end`, `--crop` and `--stack` select. By default it is the whole source."""

    start: float = 0.0
    end: float = math.inf
    crop: Region | None = None
    stack: int | None = None

    @classmethod
    def parse(
        cls,
        start: Time | None = None,
        end: Time | None = None,
        crop: Crop | None = None,
        stack: int | None = None,
    ) -> Self:
        """Check the options as a user gives them."""
        first = 0.0 if start is None else _seconds("start", start)
        last = math.inf if end is None else _seconds("end", end)
        if last <= first:
            raise UsageError(f"end must be later than start, which is {format_time(first)}")
        if stack is not None and stack not in range(1, MAX_STACK + 1):
            raise UsageError(f"stack must be from 1 to {MAX_STACK} frames, not {stack}")
        return cls(first, last, None if crop is None else parse_region(crop), stack)

    @property
    def is_trimmed(self) -> bool:
        return self.start > 0 or self.end < math.inf

    def __str__(self) -> str:
        """The options that were given, as `start=2.0 crop=0,0,64,48`."""
        whole = vars(Excerpt())
        return " ".join(f"{k}={v}" for k, v in vars(self).items() if v != whole[k])


def format_time(seconds: float, decimals: int = 3) -> str:
    """A time as `--start` takes it: `0:12`, `0:12.5` or `1:00:12`."""
    minutes, rest = divmod(round(seconds, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    text = f"{rest:06.3f}".rstrip("0").rstrip(".")
    return f"{hours}:{minutes:02}:{text}" if hours else f"{minutes}:{text}"


def _seconds(name: str, time: Time) -> float:
    if isinstance(time, str) and (parts := _CLOCK_TIME.fullmatch(time.strip())):
        time = 3600 * float(parts[1] or 0) + 60 * float(parts[2]) + float(parts[3])
    try:
        if 0 <= (seconds := float(time)) <= _MAX_SECONDS:
            return seconds
    except (TypeError, ValueError):
        pass
    raise UsageError(f"{name} must be a time such as 12.5, 1:02 or 1:00:02.5, not {time!r}")


def parse_region(crop: Crop) -> Region:
    try:
        numbers = map(int, crop.split(",")) if isinstance(crop, str) else map(operator.index, crop)
        region = Region(*numbers)
        if min(region) >= 0 and min(region.width, region.height) > 0:
            return region
    except (TypeError, ValueError):
        pass
    raise UsageError(f"crop must be X,Y,W,H in whole pixels, such as 600,400,200,80, not {crop!r}")
