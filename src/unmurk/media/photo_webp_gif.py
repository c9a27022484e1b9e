"""WebP and GIF files, still or animated, through libvips."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from unmurk.image.pixels import Pixels
from unmurk.media import vips
from unmurk.media.photo_metadata import EXIF_PREFIX, orientation_of
from unmurk.media.photo_record import PageSize, Photo, StoredPhoto, check_size

_WEBP_QUALITY = 95


def open_webp(data: bytes) -> StoredPhoto:
    # An animation's frame has 16 bytes of place and timing before its own chunk.
    kinds = {body[16:20] if kind == b"ANMF" else kind for kind, body in _chunks(data)}
    return _open("webp", data, Photo([], "WEBP", lossless=b"VP8L" in kinds))


def open_gif(data: bytes) -> StoredPhoto:
    return _open("gif", data, Photo([], "GIF"))


def _open(codec: Literal["webp", "gif"], data: bytes, photo: Photo) -> StoredPhoto:
    image = vips.load(codec, data, n=-1)
    count = image.get_n_pages()
    check_size(image.width * image.height, count)
    photo.icc_profile = vips.field(image, "icc-profile-data")
    photo.exif, photo.xmp = vips.field(image, "exif-data"), vips.field(image, "xmp-data")
    if count > 1:
        photo.durations, photo.loop = image.get("delay"), image.get("loop")
    size = PageSize(image.width, image.height // count, image.bands, orientation_of(photo))
    return StoredPhoto(
        photo, [size] * count, lambda: np.split(vips.decode_frames(codec, data), count)
    )


def encode_webp(photo: Photo) -> bytes:
    quality = 20 if photo.lossless else _WEBP_QUALITY  # Without loss, it is the effort spent.
    pixels, fields = _filmstrip(photo)
    fields = {**fields, "icc-profile-data": photo.icc_profile, "xmp-data": photo.xmp}
    keep = vips.KEEP_ICC | vips.KEEP_XMP | (vips.KEEP_EXIF if photo.exif else 0)
    webp = vips.save(
        "webp", pixels, fields, keep=keep, lossless=photo.lossless, Q=quality, exact=True, effort=2
    )
    # libvips would rewrite EXIF, which garbles maker notes, so its own block is swapped for ours.
    exif = (photo.exif or b"").removeprefix(EXIF_PREFIX)
    chunks = (_chunk(kind, exif if kind == b"EXIF" else body) for kind, body in _chunks(webp))
    return _chunk(b"RIFF", b"WEBP" + b"".join(chunks))


def _chunks(webp: bytes) -> Iterator[tuple[bytes, bytes]]:
    start = 12
    while start + 8 <= len(webp):
        end = start + 8 + int.from_bytes(webp[start + 4 : start + 8], "little")
        yield webp[start : start + 4], webp[start + 8 : end]
        start = end + end % 2


def _chunk(kind: bytes, body: bytes) -> bytes:
    return kind + len(body).to_bytes(4, "little") + body + bytes(len(body) % 2)


def encode_gif(photo: Photo) -> bytes:
    gif = vips.save("gif", *_filmstrip(photo), effort=4, keep_duplicate_frames=True)
    if not (text := photo.text.get("Comment", "").encode(errors="replace")):
        return gif
    blocks = (text[start : start + 255] for start in range(0, len(text), 255))
    comment = b"".join([b"\x21\xfe", *(bytes([len(block)]) + block for block in blocks), b"\0"])
    # It follows the header, any global palette, and any count of loops.
    place = 13 + (3 * 2 ** (gif[10] % 8 + 1) if gif[10] >= 128 else 0)
    place += 19 * gif.startswith(b"\x21\xff\x0bNETSCAPE", place)
    return gif[:place] + comment + gif[place:]


def _filmstrip(photo: Photo) -> tuple[Pixels, vips.Fields]:
    """The frames one above the other, as libvips takes an animation."""
    if len(photo.pages) == 1:
        return photo.pixels, {}
    return np.concatenate(photo.pages), {
        "page-height": len(photo.pixels),
        "delay": [round(duration) for duration in photo.durations] or [100] * len(photo.pages),
        "loop": 1 if photo.loop is None else photo.loop,
    }
