"""`unmurk demo`."""

import os
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from unmurk.cli.options import Overwrite

if TYPE_CHECKING:
    from unmurk.image.pixels import Pixels

SAMPLES = Path(__file__).parent.parent / "samples"
_CAPTIONS = {
    "dark.jpg": "Synthetic darkness. Photo: NASA, public domain",
    "hazy.jpg": "Synthetic haze. Photo: danielbuechele, CC BY 2.0",
}
_CAPTION_HEIGHT = 30


def command(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default, unmurk-demo.jpg."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Restore two bundled samples, find what is in them, and save a before/after picture.

    Boxes are drawn from a confidence of 0.5.

    \b
    Examples:
      unmurk demo
      unmurk demo -o comparison.png
    """
    import numpy as np

    from unmurk.detection.detector import Detector
    from unmurk.detection.results import summary
    from unmurk.files import require_new
    from unmurk.media.photos import read_rgb, write_photo
    from unmurk.pipeline.api import detect_frames

    if output is None:
        names = (Path(f"unmurk-demo-{n}.jpg" if n > 1 else "unmurk-demo.jpg") for n in count(1))
        output = next(name for name in names if overwrite or not os.path.lexists(name))
    require_new(output, overwrite)
    rows = []
    for name, credit in _CAPTIONS.items():
        path = SAMPLES / name
        (result,) = detect_frames(path, Detector(conf=0.5), draw=True)
        verdict = f"Judged {result.condition} and restored"
        if result.detections:
            verdict += f"; found {summary(result.detections)}"
        print(f"{path}: {verdict.lower()}")
        before, after = read_rgb(path), result.image
        rows.append(np.hstack([_captioned(before, credit), _captioned(after, verdict)]))
    write_photo(output, np.vstack(rows))
    print(f"Before and after: {output.absolute()}")


def _captioned(picture: "Pixels", caption: str) -> "Pixels":
    import numpy as np
    from PIL import Image, ImageDraw

    strip = Image.new("RGB", (picture.shape[1], _CAPTION_HEIGHT), "white")
    ImageDraw.Draw(strip).text(
        (8, _CAPTION_HEIGHT / 2), caption, "black", anchor="lm", font_size=16
    )
    return np.vstack([picture, np.asarray(strip)])
