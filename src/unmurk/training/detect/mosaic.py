"""Cutting training pictures from a bank of photos: zoom, shift, flip, mosaic and rotation."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from unmurk.detection.letterbox import PADDING
from unmurk.training.bank import PhotoBank
from unmurk.training.detect.assignment import Objects
from unmurk.training.detect.box_losses import area, intersect
from unmurk.training.detect.recipe import DetectRecipe
from unmurk.training.random_generator import TorchGenerator

_TILE_ZOOM = 0.72  # photos in a mosaic are smaller, or most of their objects would be cut
_AIMED_AT_OBJECT = 0.6
_MIN_VISIBLE_SHARE = 0.25
_MIN_SIDE = 3
_MIN_CAPACITY = 96
_FAR = 1e6  # pixels: outer tiles go on past the picture, to fill its corners when it is rotated


class Layout(NamedTuple):
    """Four tiles meeting at `junction`. A single photo is a first tile that fills the picture.

    A tile shows the point p of its photo at `p * zoom + shift`; a negative zoom flips it. The
    whole mosaic is then rotated about `centre`.
    """

    slots: Tensor  # [N, 4]
    junction: Tensor  # [N, 2]
    regions: Tensor  # [N, 4, 4]
    zoom: Tensor  # [N, 4, 2]
    shift: Tensor  # [N, 4, 2]
    angle: Tensor  # [N], in radians
    centre: float

    def unrotated(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Where points of the picture lie in each mosaic: `[N, *shape of the points]`."""
        return _rotate(x, y, -self.angle.view(-1, *[1] * x.ndim), self.centre)

    def tile_at(self, x: Tensor, y: Tensor) -> Tensor:
        """The tile under each of the points that `unrotated` gave."""
        junction_x, junction_y = self.junction.T.reshape(2, -1, *[1] * (x.ndim - 1))
        return torch.ge(x, junction_x).long() + 2 * torch.ge(y, junction_y).long()

    def slot_at(self, x: Tensor, y: Tensor) -> Tensor:
        """The photo under each point of the picture."""
        return _of_tile(self.slots, self.tile_at(*self.unrotated(x, y)))


def _rotate(x: Tensor, y: Tensor, angle: Tensor, centre: float) -> tuple[Tensor, Tensor]:
    x, y, cos, sin = x - centre, y - centre, angle.cos(), angle.sin()
    return centre + x * cos - y * sin, centre + x * sin + y * cos


def _of_tile(values: Tensor, tile: Tensor) -> Tensor:
    return values.gather(1, tile.flatten(1)).view(tile.shape)


def draw_layout(
    bank: PhotoBank, rng: TorchGenerator, recipe: DetectRecipe, progress: Tensor
) -> Layout:
    count, side = recipe.batch_size, recipe.crop
    slots = bank.pick(count, 4, weights=bank["repeats"])
    is_mosaic = rng.chance(recipe.mosaic, (count, 1)) & (progress < 1 - recipe.calm_end)
    junction = torch.where(is_mosaic, rng.uniform(0.3, 0.7, (count, 2)) * side, side).round()
    corner = torch.arange(4, device=rng.device)
    is_past = torch.stack([corner % 2 == 1, corner >= 2], dim=1)
    near = torch.where(is_past, junction[:, None], 0)
    far = torch.where(is_past, side, junction[:, None])

    zoom = rng.uniform(math.log(recipe.least_zoom), math.log(recipe.most_zoom), (count, 4, 1))
    zoom = (zoom + rng.uniform(-recipe.stretch, recipe.stretch, (count, 4, 2))).exp()
    zoom = zoom * torch.where(is_mosaic, _TILE_ZOOM, 1)[..., None]
    extent = bank["size"][slots] * zoom
    slack = far - near - extent  # negative where the photo is larger than its tile
    aim = (far - near) * rng.uniform(0.2, 0.8, (count, 4, 2)) - _an_object(bank, slots, rng) * zoom
    offset = torch.where(
        rng.chance(_AIMED_AT_OBJECT, (count, 4, 1)),
        aim.clamp(slack.clamp_max(0), slack.clamp_min(0)),
        slack * rng.uniform(0, 1, (count, 4, 2)),
    )
    is_flipped = rng.chance(recipe.flip, (count, 4, 1)) & (corner[:2] == 0)
    tilt = math.radians(recipe.tilt) * rng.uniform(-1, 1, (count,))
    turn = math.pi / 2 * rng.uniform(1, 4, (count,)).floor()
    angle = tilt * rng.chance(recipe.rotation, (count,))
    angle = angle + turn * rng.chance(recipe.quarter_turn, (count,))
    junction = torch.where(is_mosaic, junction, _FAR)
    seam = junction[:, None]
    return Layout(
        slots,
        junction,
        torch.cat([torch.where(is_past, seam, -_FAR), torch.where(is_past, _FAR, seam)], dim=2),
        zoom=torch.where(is_flipped, -zoom, zoom),
        shift=torch.where(is_flipped, far - offset, near + offset),
        angle=angle,
        centre=side / 2,
    )


def _an_object(bank: PhotoBank, slots: Tensor, rng: TorchGenerator) -> Tensor:
    """The centre of a random object in each photo, or of the photo if it has none."""
    is_real = bank["is_real"][slots]
    choice = (rng.uniform(0.1, 1, is_real.shape) * is_real).argmax(2)
    box = bank["xyxy"][slots, choice]
    doubled = torch.where(
        is_real.any(2, keepdim=True), box[..., :2] + box[..., 2:], bank["size"][slots]
    )
    return doubled / 2


def pixel_grid(side: int, device: torch.device) -> tuple[Tensor, Tensor]:
    centres = torch.arange(side, device=device) + 0.5
    return centres.view(1, -1), centres.view(-1, 1)


def paint(pixels: Tensor, sizes: Tensor, layout: Layout, side: int) -> Tensor:
    """Sample `pixels [slots, H, W, 4]` bilinearly into pictures `[N, 4, side, side]` in 0..1."""
    grid = layout.unrotated(*pixel_grid(side, pixels.device))
    tile = layout.tile_at(*grid)
    slot = _of_tile(layout.slots, tile)
    is_inside = torch.ones_like(tile, dtype=torch.bool)
    taps = []
    for axis, centres in enumerate(grid):
        shift, zoom = (
            _of_tile(layout.shift[..., axis], tile),
            _of_tile(layout.zoom[..., axis], tile),
        )
        position, length = (centres - shift) / zoom, sizes[slot, axis]
        is_inside = is_inside & (position >= 0) & (position <= length)
        position = (position - 0.5).clamp_min(0).minimum(length - 1)
        share = position.frac()
        taps.append([(position.floor().long(), 1 - share), (position.ceil().long(), share)])
    # A pixel's four bytes are fetched as one number, which is several times as fast.
    packed = pixels.view(torch.int32)[..., 0]
    bits = torch.arange(0, 32, 8, dtype=torch.int32, device=pixels.device).view(4, 1, 1)
    terms = [
        (packed[slot, y, x][:, None] >> bits & 255) * (across * down)[:, None]
        for x, across in taps[0]
        for y, down in taps[1]
    ]
    return torch.where(is_inside[:, None], sum(terms[1:], terms[0]), PADDING) / 255


def place_objects(bank: PhotoBank, layout: Layout) -> Objects:
    """The objects as the layout shows them. What is mostly cut off is ignored."""
    corners = bank["xyxy"][layout.slots].unflatten(3, (2, 2))
    corners = corners * layout.zoom[:, :, None, None] + layout.shift[:, :, None, None]
    whole = torch.cat([corners.amin(3), corners.amax(3)], dim=3)
    in_tile = intersect(whole, layout.regions[:, :, None])
    picture = F.pad(whole.new_full((2,), 2 * layout.centre), (2, 0))
    shown = intersect(_rotate_boxes(in_tile, layout), picture) * (area(in_tile) > 0)[..., None]
    whole = _rotate_boxes(whole, layout)
    is_clear = (area(shown) >= _MIN_VISIBLE_SHARE * area(whole)) & (
        shown[..., 2:] - shown[..., :2] >= _MIN_SIDE
    ).all(3)
    is_real = (bank["is_real"][layout.slots] & is_clear).flatten(1)
    is_ignored = (area(shown) > 0).flatten(1) & ~is_real

    # The cost of assignment grows with the padding, so keep room for one full photo or so.
    capacity = min(is_real.shape[1], max(_MIN_CAPACITY, whole.shape[2]))
    kept = (2.0 * is_real + is_ignored).topk(capacity).indices
    return Objects(
        xyxy=(shown * (area(shown) > 0)[..., None])
        .flatten(1, 2)
        .take_along_dim(kept[..., None], 1),
        class_id=bank["class_id"][layout.slots].flatten(1).gather(1, kept),
        is_real=is_real.gather(1, kept),
        is_ignored=is_ignored.gather(1, kept),
    )


def _rotate_boxes(xyxy: Tensor, layout: Layout) -> Tensor:
    """Upright boxes around the rotated objects in `xyxy [N, 4, count, 4]`.

    Objects seldom fill their boxes' corners, so each is taken to be between a box and an ellipse.
    """
    angle = layout.angle.view(-1, 1, 1)
    x, y = ((xyxy[..., :2] + xyxy[..., 2:]) / 2).unbind(3)
    middle = torch.stack(_rotate(x, y, angle, layout.centre), dim=3)
    half = (xyxy[..., 2:] - xyxy[..., :2]) / 2
    along, across = half * angle.cos().abs()[..., None], half.flip(3) * angle.sin().abs()[..., None]
    half = (along + across + torch.hypot(along, across)) / 2
    return torch.cat([middle - half, middle + half], dim=3)
