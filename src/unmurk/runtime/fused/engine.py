"""Running a restorer's graph as fused machine code, and converting pictures by the same means."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from unmurk.runtime.fused import ends, machine
from unmurk.runtime.fused.formats import (
    PLAIN,
    Format,
    Formats,
    Picture,
    arrays_of,
    checked_size,
    format_of,
)
from unmurk.runtime.fused.planes import Roots
from unmurk.runtime.fused.programs import Variants
from unmurk.runtime.fused.runner import Scene
from unmurk.runtime.model_file import parse_model, read_bytes, read_info

_log = logging.getLogger("unmurk")


class Engine:
    """One output of one model file, compiled now for `formats`, and later for any others.

    Any number of threads may call it at once. Raises `Unsupported` for a graph that it cannot run.
    `output` names a map to draw instead of the restored picture. With `keep_colour`, each pixel
    takes only its brightness from the network, and keeps its hue and saturation.
    """

    def __init__(
        self,
        path: Path,
        output: str | None = None,
        *,
        keep_colour: bool = False,
        formats: Formats = PLAIN,
        threads: int | None = None,
        processor: machine.Processor | None = None,
    ) -> None:
        self._path, self._content, self._threads = path, read_bytes(path), threads
        self._output, self._keep_colour = output, keep_colour
        info, source = read_info(path), (self._content, output, keep_colour)
        processor = processor or machine.host()
        self._may_pair = bool(info and info.tolerates_bfloat16) and processor.has_fast_pairs
        self._variants = Variants(self._build, source, info.size_multiple if info else 1, processor)
        self._variants.get(*formats)

    def __call__(
        self,
        picture: Picture,
        strength: float = 1.0,
        steer: Callable[[Scene], Scene] | None = None,
        result: Format | None = None,
    ) -> Any:
        """A new picture in the format `result`, or else in that of `picture`.

        `steer` is given the graph's scene [K] and returns the one to use.
        """
        source = format_of(picture)
        made = (result or source).empty(*checked_size(picture))
        run = self._variants.get(source, result or source)
        run(arrays_of(picture), arrays_of(made), 1 - strength, steer, self._threads)
        return made

    def _build(self, source: Format, result: Format) -> Roots:
        from unmurk.runtime.fused.importer import import_graph
        from unmurk.runtime.fused.pairs import in_pairs

        image = ends.read_colours(source)
        colours, scene = import_graph(parse_model(self._content, self._path), image, self._output)
        colours = ends.recoloured(colours, image) if self._keep_colour else colours
        formats = "" if (source, result) == PLAIN else f"{source} to {result}"
        notes = ", ".join(filter(None, [self._output, "brightness" * self._keep_colour, formats]))
        name = f"{self._path.stem} ({notes})" if notes else self._path.stem
        _log.info("Compiling %s for this processor; this happens once.", name)
        roots = Roots(ends.write_colours(ends.weakened(colours, image), result), scene)
        return in_pairs(roots) if self._may_pair and result.dtype == "uint8" else roots


def convert(picture: Picture, result: Format) -> Any:
    """`picture` in that format: itself, if it has it already."""
    if format_of(picture) == result:
        return picture
    made = result.empty(*checked_size(picture))
    _conversions.get(format_of(picture), result)(arrays_of(picture), arrays_of(made), 0)
    return made


def _conversion(source: Format, result: Format) -> Roots:
    return Roots(ends.write_colours(ends.read_colours(source), result))


_conversions = Variants(_conversion, ("conversion",))
