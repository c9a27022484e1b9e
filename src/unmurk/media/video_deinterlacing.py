"""Merging the fields of interlaced video into whole frames."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, groupby

import av
import av.filter


def deinterlace(pictures: Iterable[av.VideoFrame], time_base: Fraction) -> Iterator[av.VideoFrame]:
    """Each picture as a whole frame, at the same frame rate."""
    # A filter graph serves one size and pixel format.
    for _, alike in groupby(pictures, lambda p: (p.width, p.height, p.format.name)):
        for picture in alike:
            if picture.interlaced_frame:
                yield from _merge_fields(picture, alike, time_base)  # noqa: B031 (takes the rest)
            else:
                yield picture


def _merge_fields(
    first: av.VideoFrame, rest: Iterable[av.VideoFrame], time_base: Fraction
) -> Iterator[av.VideoFrame]:
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(
            width=first.width, height=first.height, format=first.format, time_base=time_base
        ),
        graph.add("bwdif", "mode=send_frame:deint=interlaced"),
        graph.add("buffersink"),
    ).configure()
    for picture in chain([first], rest, [None]):
        graph.vpush(picture)
        while True:
            try:
                yield graph.vpull()
            except (av.BlockingIOError, av.EOFError):
                break
