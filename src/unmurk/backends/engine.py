"""The backend that runs a restorer's graph as our compiler's machine code: the fused engine."""

import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from unmurk import compiler
from unmurk.backends.interface import Smoother
from unmurk.backends.onnx_file import parse_model, read_bytes
from unmurk.compiler import Plane, Roots, clip, combine, lerp
from unmurk.errors import UnmurkError
from unmurk.image import conversion
from unmurk.image.formats import PLAIN, Format, Formats, Picture, arrays_of, checked_size, format_of
from unmurk.image.pixels import Pixels

_log = logging.getLogger("unmurk")


class EngineOptions(NamedTuple):
    """What the compiler needs from a model's metadata."""

    size_multiple: int = 1
    tolerates_bfloat16: bool = False


class CompiledRestorer:
    """A restorer that runs as machine code. Each of its maps is compiled when first drawn."""

    def __init__(
        self, path: Path, options: EngineOptions, keep_colour: bool, formats: Formats
    ) -> None:
        self._path, self._options = path, options
        self.restore = Engine(path, options, keep_colour=keep_colour, formats=formats)
        self._map_engine = functools.cache(self._compile_map)

    def draw(self, pixels: Pixels, name: str) -> Pixels | None:
        engine = self._map_engine(name, format_of(pixels))
        return arrays_of(engine(pixels))[0] if engine else None

    def _compile_map(self, name: str, rgb: Format) -> "Engine | None":
        try:
            return Engine(self._path, self._options, name, formats=(rgb, rgb))
        except compiler.NoSuchOutput:
            return None
        except compiler.Unsupported as reason:
            raise UnmurkError(f"{self._path}: cannot draw its {name}, because {reason}") from reason


class Engine:
    """The machine code for one output of one model file, compiled for each pair of formats.

    Any number of threads may call it at once. Raises `Unsupported` for a graph that it cannot run.
    `output` names a map to draw instead of the restored picture. With `keep_colour`, each pixel
    takes only its brightness from the network, and keeps its hue and saturation.
    """

    def __init__(
        self,
        path: Path,
        options: EngineOptions,
        output: str | None = None,
        *,
        keep_colour: bool = False,
        formats: Formats = PLAIN,
        threads: int | None = None,
        processor: compiler.Processor | None = None,
    ) -> None:
        self._path, self._content, self._threads = path, read_bytes(path), threads
        self._output, self._keep_colour = output, keep_colour
        colour_code = Path(conversion.__file__).read_bytes()
        source = (self._content, options, output, keep_colour, colour_code)
        processor = processor or compiler.host()
        self._may_use_bf16 = options.tolerates_bfloat16 and processor.has_fast_bf16
        self._variants = compiler.Variants(self._build, source, options.size_multiple, processor)
        self._variants.get(*formats)

    def __call__(
        self,
        picture: Picture,
        strength: float = 1.0,
        smooth: Smoother | None = None,
        result: Format | None = None,
    ) -> Picture:
        """Run on `picture`, and return a new one in the format `result`, or else in its own."""
        source = format_of(picture)
        made = (result or source).empty(*checked_size(picture))
        run = self._variants.get(source, result or source)
        run(arrays_of(picture), arrays_of(made), 1 - strength, smooth, self._threads)
        return made

    def _build(self, source: Format, result: Format) -> Roots:
        image = conversion.read_colours(source)
        model = parse_model(self._content, self._path)
        colours, global_parameters = compiler.import_graph(model, image, self._output)
        colours = _recoloured(colours, image) if self._keep_colour else colours
        formats = "" if (source, result) == PLAIN else f"{source} to {result}"
        notes = ", ".join(filter(None, [self._output, "brightness" * self._keep_colour, formats]))
        name = f"{self._path.stem} ({notes})" if notes else self._path.stem
        _log.info("Compiling %s for this processor; this happens once.", name)
        # The number that each call passes is 1 - strength.
        colours = [lerp(new, old, compiler.NUMBER) for new, old in zip(colours, image, strict=True)]
        roots = Roots(conversion.write_colours(colours, result), global_parameters)
        uses_bf16 = self._may_use_bf16 and result.dtype == "uint8"
        return compiler.pack_bf16(roots) if uses_bf16 else roots


def _recoloured(colours: Sequence[Plane], image: Sequence[Plane]) -> list[Plane]:
    """Scale `image` to the brightness of `colours`, as far as no channel passes white."""
    before, after = (conversion.luma_of(planes) + 1e-6 for planes in (image, colours))
    gain = after / clip(before, low=after * combine("max", image))
    return [clip(plane * gain, high=1) for plane in image]
