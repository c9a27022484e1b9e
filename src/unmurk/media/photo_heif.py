"""HEIC files through libheif's binding, as libvips comes without HEVC, and AVIF through libvips."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from unmurk.image.pixels import (
    Pixels,
    channel_count,
    full_scale,
    has_alpha,
    to_uint8,
    turn_upright,
    unpremultiply,
)
from unmurk.media import photo_metadata as metadata
from unmurk.media import photo_pillow, vips
from unmurk.media.photo_record import PageSize, Photo, StoredPhoto

if TYPE_CHECKING:
    from pillow_heif import HeifImage

_LIMITED_RANGE = 1  # As FFmpeg numbers it.
_MAX_AVIF_EXIF_BYTES = 65000
_AVIF_QUALITY = 92
_HEIC_QUALITY = 80  # x265's scale: this is finer than a JPEG at 95.


def open_heic(data: bytes) -> StoredPhoto:
    photo, pages = _open_container(data, "HEIF")
    sizes = [_size(page) for page in pages.values()]
    return StoredPhoto(photo, sizes, lambda: [_finish(np.array(p), p) for p in pages.values()])


def open_avif(data: bytes) -> StoredPhoto:
    if b"avis" in data[8 : int.from_bytes(data[:4])]:  # The brand of an image sequence.
        animation = photo_pillow.open_frames(data, Photo([], "AVIF", lossless=False, chroma="420"))
        if len(animation.sizes) > 1:
            _check_first_frame(data, animation.photo)
            return animation
    photo, pages = _open_container(data, "AVIF")

    (index, page), *others = pages.items()
    if others:  # Viewers show the main picture alone.
        photo.left_out.append(metadata.EXTRA_PICTURES)

    def decode() -> list[Pixels]:
        pixels = vips.pixels_of(vips.load("heif", data, page=index))
        if not page.mode.startswith("RGB") and channel_count(pixels) > 2:
            pixels = pixels.take([0, 3] if channel_count(pixels) == 4 else 0, axis=2)
            if _is_limited_range(data):
                _expand_range(np.atleast_3d(pixels)[..., 0])
        if has_alpha(pixels) and (b"irot" in data or b"imir" in data):
            _turn_alpha(pixels, data)
        return [_finish(pixels, page)]

    return StoredPhoto(photo, [_size(page)], decode)


def _turn_alpha(pixels: Pixels, avif: bytes) -> None:
    """Some writers mark only the colour as turned. libavif turns the alpha too, libheif not."""
    with Image.open(io.BytesIO(avif), formats=["AVIF"]) as image:
        orientation = image.getexif().get(metadata.ORIENTATION, 1)
        alpha = turn_upright(np.array(image.convert("RGBA").getchannel("A")), orientation)
    own = to_uint8(pixels[..., -1]).astype(np.int16)
    if alpha.shape == own.shape and np.abs(own - alpha).max() > 1:
        pixels[..., -1] = alpha.astype(pixels.dtype) * (full_scale(pixels) // 255)


def _is_limited_range(avif: bytes) -> bool:
    """The AV1 stream says so. libheif expands the range of colour pictures, but not of grey."""
    import av

    with av.open(io.BytesIO(avif), "r", format="mov") as file:
        return file.streams.video[0].codec_context.color_range == _LIMITED_RANGE


def _expand_range(grey: Pixels) -> None:
    white, step = full_scale(grey), 256 ** (grey.itemsize - 1)
    levels = (np.arange(white + 1) - 16 * step) * white / (219 * step)
    grey[:] = levels.round().clip(0, white).astype(grey.dtype)[grey]


def _check_first_frame(data: bytes, photo: Photo) -> None:
    try:
        still, _ = _open_container(data, "AVIF")
    except (ValueError, RuntimeError):  # An animation need not have a still picture.
        return
    photo.colour_tags = still.colour_tags
    if still.bits > 8:
        photo.left_out.append("its precision beyond 8 bits, which is not kept for animations")


def _open_container(data: bytes, format: str) -> tuple[Photo, dict[int, HeifImage]]:
    """The metadata, and the pages by their place in the file, with the main one first."""
    import pillow_heif

    file = pillow_heif.open_heif(data, convert_hdr_to_8bit=False)
    info = file.info
    photo = Photo([], format, info.get("icc_profile"), info.get("exif"), info.get("xmp"))
    photo.lossless, photo.bits = False, info["bit_depth"]
    photo.chroma = "444" if info.get("chroma", 0) > 420 else "420"
    if tags := info.get("nclx_profile"):
        metadata.take_colour_tags(photo, tags["color_primaries"], tags["transfer_characteristics"])
    if info.get("depth_images") or info.get("aux"):
        photo.left_out.append(metadata.EXTRA_PICTURES)
    pages = dict(sorted(enumerate(file), key=lambda page: not page[1].info["primary"]))
    if tiling := info.get("tiling"):  # Some writers do not mark a grid's tiles as hidden.
        tile = (tiling["tile_width"], tiling["tile_height"])
        pages = {i: page for i, page in pages.items() if page.info["primary"] or page.size != tile}
    return photo, pages


def _size(page: HeifImage) -> PageSize:
    """libheif turns and crops the picture by itself, and EXIF's orientation does not count."""
    channels = len(page.mode.partition(";")[0])
    return PageSize(*page.size, channels * (2 if ";" in page.mode else 1))


def _finish(pixels: Pixels, page: HeifImage) -> Pixels:
    if pixels.dtype == np.uint16:
        pixels |= pixels >> page.info["bit_depth"]  # So that white is 65535.
    if page.premultiplied_alpha and channel_count(pixels) in (2, 4):
        unpremultiply(pixels)
    return pixels


def encode_heic(photo: Photo) -> bytes:
    import pillow_heif

    file, encoded = pillow_heif.HeifFile(), io.BytesIO()  # type: ignore[no-untyped-call]
    for page in photo.pages:
        mode = ("L", "LA", "RGB", "RGBA")[channel_count(page) - 1]
        mode += ";16" if page.dtype == np.uint16 else ""
        file.add_frombytes(mode, page.shape[1::-1], page.tobytes())
    file[0].info |= _blocks(photo)
    file.save(
        encoded,
        quality=_HEIC_QUALITY,
        chroma=int(photo.chroma),
        enc_params={"preset": "veryfast"},
        **photo.colour_tags,
    )
    return encoded.getvalue()


def encode_avif(photo: Photo) -> bytes:
    is_deep = photo.pixels.dtype == np.uint16
    # libvips writes neither animations nor grey.
    if len(photo.pages) > 1 or (channel_count(photo.pixels) < 3 and not is_deep):
        chroma = ":".join(photo.chroma if channel_count(photo.pixels) > 2 else "400")
        return photo_pillow.encode_frames(
            photo, quality=_AVIF_QUALITY, subsampling=chroma, speed=8, **_blocks(photo)
        )
    if photo.exif and len(photo.exif) > _MAX_AVIF_EXIF_BYTES:
        photo.exif = metadata.without_large_tags(photo.exif)
        photo.left_out.append("its largest EXIF tags")
    # libvips would rewrite EXIF, which garbles maker notes, so it gets filler to make room with.
    exif = (photo.exif or b"").removeprefix(metadata.EXIF_PREFIX)
    fields: vips.Fields = {
        "icc-profile-data": photo.icc_profile,
        "xmp-data": photo.xmp,
        "exif-ifd0-ImageDescription": "x" * len(exif),
    }
    avif = vips.save(
        "heif",
        photo.pixels,
        fields,
        keep=vips.KEEP_ICC | vips.KEEP_XMP | (vips.KEEP_EXIF if exif else 0),
        compression="av1",
        Q=_AVIF_QUALITY,
        effort=1,
        bitdepth=8 if not is_deep else 10 if photo.bits <= 10 else 12,
        subsample_mode="on" if photo.chroma == "420" else "off",
    )
    room = vips.field(vips.load("heif", avif), "exif-data") or b""
    room = room.removeprefix(metadata.EXIF_PREFIX)
    if len(room) < len(exif):
        photo.left_out.append("its EXIF data")
        return avif
    return avif.replace(room, exif.ljust(len(room), b"\0"), 1)


def _blocks(photo: Photo) -> dict[str, bytes]:
    held = {"icc_profile": photo.icc_profile, "exif": photo.exif, "xmp": photo.xmp}
    return {name: block for name, block in held.items() if block}
