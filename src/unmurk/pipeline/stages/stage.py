"""The base class of all stages, and the joining of stages into a chain."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import TypeAlias

from unmurk.concurrency.overlap import ahead
from unmurk.frame import Consumer, Frame
from unmurk.image.formats import Format

Frames: TypeAlias = Generator[Frame, None, None]


class Stage(Consumer):
    """Takes the frames of one source in order, and gives a frame for each. It may keep state."""

    consumers: Sequence[Consumer] = ()
    """The later stages and the sinks that use the picture which this stage gives."""

    def __call__(self, frame: Frame) -> Frame:
        return frame

    def run(self, frames: Frames) -> Frames:
        """Pass all frames through the stage. Override it to drop, merge or look ahead at frames."""
        with closing(frames):
            yield from map(self, frames)

    def agreed_format(self, frame: Frame) -> Format | None:
        """The pixel format that all consumers want, or None for RGB if they differ."""
        wanted = {consumer.wanted_format(frame) for consumer in self.consumers}
        return wanted.pop() if len(wanted) == 1 else None


class Prefetch(Stage):
    """Moves the stages before it to a thread of their own, which works a few frames ahead."""

    def run(self, frames: Frames) -> Frames:
        return ahead(frames)


def connect(frames: Frames, stages: Sequence[Stage], sinks: Sequence[Consumer]) -> Frames:
    """The frames as they leave the last stage, in the pixel format that `sinks` agree on."""
    for place, stage in enumerate(stages, 1):
        stage.consumers = [later for later in (*stages[place:], *sinks) if later.uses_picture]
        frames = stage.run(frames)
    return frames
