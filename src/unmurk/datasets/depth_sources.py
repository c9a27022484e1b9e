"""Where `synth haze` gets depth: the user's maps, a hub model or the built-in estimate."""

import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from unmurk.datasets.depth import estimate_depth
from unmurk.errors import UnmurkError, UsageError, needs_extra
from unmurk.image.pixels import Rgb8, colour_of
from unmurk.media.photos import list_photos, read_still
from unmurk.restoration.filters import Map

# Takes a photo's path and pixels; gives depth of any size, from 0 (near) to 1 (far).
DepthSource: TypeAlias = Callable[[Path, Rgb8], Map]

# Disparity has no scale. It is read as if the farthest point were this many times the nearest.
_DISPARITY_RANGE = 5


def open_depth(name: str | None, *, disparity: bool = False) -> DepthSource:
    """`name` is `hf:MODEL`, a map, a folder of maps named like the photos, or None to estimate."""
    if disparity and (name is None or name.startswith("hf:")):
        raise UsageError("--disparity describes your own depth maps; give them with --depth")
    if name is None:
        return lambda _, rgb: estimate_depth(rgb)
    if name.startswith("hf:"):
        with needs_extra("hf"):
            from unmurk.backends.pytorch.hub_depth import HubDepth

        model = HubDepth(name.removeprefix("hf:"))
        return lambda _, rgb: _normalise(model(rgb), model.gives_disparity)
    find = _map_finder(Path(name))
    return lambda photo, rgb: _normalise(_read_map(find(photo), rgb), disparity)


def _map_finder(place: Path) -> Callable[[Path], Path]:
    if place.is_file():
        return lambda _: place
    by_stem = defaultdict(list)
    for path in (*list_photos(place), *sorted(place.rglob("*.npy"))):
        by_stem[path.stem].append(path)

    def find(photo: Path) -> Path:
        found = by_stem[photo.stem]
        if len(found) > 1:  # Namesakes in subfolders, such as the frames of several videos.
            within = [(path, path.parent.relative_to(place).parts) for path in found]
            parents = photo.absolute().parent.parts
            found = [path for path, parts in within if parts == parents[-len(parts) :]] or found
        if not found:
            raise UnmurkError(f"{photo}: no depth map of that name in {place}")
        if len(found) > 1:
            raise UnmurkError(f"{photo}: both {found[0]} and {found[1]} could be its depth map")
        return found[0]

    return find


def _read_map(path: Path, rgb: Rgb8) -> NDArray[Any]:
    if path.suffix == ".npy":
        try:
            values = np.load(path).astype(np.float32)
        except (OSError, ValueError, EOFError) as error:
            raise UnmurkError(f"{path}: not a readable array of numbers") from error
        values = values.squeeze() if values.ndim > 2 else values
    else:
        colour = colour_of(read_still(path))
        is_grey = np.array_equal(colour[..., 1:], colour[..., :2])
        values = colour[..., 0] if is_grey else colour
    if values.ndim != 2 or not np.isfinite(values).any():
        raise UnmurkError(f"{path}: a depth map needs one number for each pixel, not colours")
    (height, width), (rows, columns) = rgb.shape[:2], values.shape
    if not math.isclose(width / height, columns / rows, rel_tol=0.02 + 1 / min(rows, columns)):
        raise UnmurkError(f"{path}: is {columns}×{rows}, but its photo is {width}×{height}")
    return np.asarray(values)


def _normalise(values: NDArray[Any], is_disparity: bool) -> Map:
    """Stretch to 0..1, apart from a few outliers. What is not a number, often sky, is far."""
    known = np.isfinite(values)
    low, high = np.quantile(values[known], [0.002, 0.998])
    scaled = ((values - low) / (high - low) if high > low else 0.5 * known).clip(0, 1)
    if is_disparity:
        scaled = (1 - scaled) / (1 + (_DISPARITY_RANGE - 1) * scaled)
    return np.where(known, scaled, 1).astype(np.float32)
