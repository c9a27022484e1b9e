"""JPEG files. Ordinary ones go straight to libjpeg-turbo, which is faster than through libvips."""

import re
import struct
from collections.abc import Iterator
from functools import partial

import numpy as np
import simplejpeg

from unmurk import memory
from unmurk.image.pixels import Pixels, channel_count, cmyk_to_rgb, rgb_to_cmyk
from unmurk.media import photo_metadata as metadata
from unmurk.media import vips
from unmurk.media.photo_record import PageSize, Photo, StoredPhoto, UnsupportedPhotoError

_QUALITY = 95
_START, _END = b"\xff\xd8", b"\xff\xd9"
_SCAN, _APP0, _APP1, _APP2, _APP13, _ADOBE, _COMMENT = 0xDA, 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xFE
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_METADATA = frozenset({*range(0xE0, 0xF0), _COMMENT}) - {_ADOBE}
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_JFIF, _ICC, _PHOTOSHOP = b"JFIF\0", b"ICC_PROFILE\0", b"Photoshop 3.0\0"
_XMP, _EXTENDED_XMP = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/"
_LAST_COEFFICIENT = 63
_MAX_SEGMENT_BYTES = 65533
_MAX_STRAY_BYTES = 32  # Many cameras leave a few between the picture and the next marker.


def open_jpeg(data: bytes) -> StoredPhoto:
    photo, frame, scan = Photo([], "JPEG", lossless=False), b"", len(data)
    segments = []
    for marker, start, end in _segments(data):
        if marker == _SCAN:
            scan = end
            break
        segments.append((marker, data[start + 4 : end]))
        frame = frame or (segments[-1][1] if marker in _FRAMES else b"")
    if len(frame) < 9:
        raise ValueError("it has no picture")
    _take_metadata(photo, segments)
    bits, height, width, channels = struct.unpack_from(">BHHB", frame)
    if bits != 8:
        raise UnsupportedPhotoError(f"{bits}-bit JPEG files are not supported")
    orientation = metadata.orientation_of(photo)
    # The coarsest sampling that loses none of the upright picture's colour.
    halved = (frame[7] >> 4 > frame[-2] >> 4, frame[7] & 15 > frame[-2] & 15)
    across, down = halved[::-1] if orientation > 4 else halved
    photo.chroma = "420" if across and down else "422" if across else "444"
    photo.cmyk = channels == 4
    size = PageSize(width, height, channels, orientation)
    return StoredPhoto(photo, [size], partial(_decode, data, scan, size, photo))


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each segment's marker, start and end, up to the end of the first picture."""
    end = len(_START)
    while (found := _MARKER.search(data, end)) and found[0] != _END:
        end = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        yield found[0][1], found.start(), end


def _take_metadata(photo: Photo, segments: list[tuple[int, bytes]]) -> None:
    def bodies(marker: int, prefix: bytes) -> list[bytes]:
        return [s[len(prefix) :] for m, s in segments if m == marker and s.startswith(prefix)]

    # A block that is too long for one segment goes on in the next, without a header of its own.
    first, *others = bodies(_APP1, metadata.EXIF_PREFIX) or [b""]
    photo.exif = first + b"".join(s for s in others if s[:2] not in (b"II", b"MM")) or None
    photo.xmp = next(iter(bodies(_APP1, _XMP)), None)
    photo.icc_profile = b"".join(part[2:] for part in sorted(bodies(_APP2, _ICC))) or None
    metadata.take_photoshop_resources(photo, b"".join(bodies(_APP13, _PHOTOSHOP)))
    if comment := b"\n".join(bodies(_COMMENT, b"")):
        photo.text = {"Comment": comment.decode(errors="surrogateescape")}
    for jfif in bodies(_APP0, _JFIF)[:1]:
        unit, across, down = struct.unpack_from(">BHH", jfif.ljust(7, b"\0"), 2)
        if per_inch := {1: 1, 2: 2.54}.get(unit):
            photo.dpi = (across * per_inch, down * per_inch)
    if bodies(_APP2, b"MPF\0"):
        photo.left_out.append(metadata.EXTRA_PICTURES)
    if bodies(_APP1, _EXTENDED_XMP):
        photo.left_out.append("its extended XMP data")


def _decode(data: bytes, scan: int, size: PageSize, photo: Photo) -> list[Pixels]:
    pixels, complaint = _decode_directly(data, size)
    if pixels is None and data.find(_END, scan) < 0:
        data += _END  # Some writers leave it off a picture that is whole.
        pixels, complaint = _decode_directly(data, size)
        if _means_damage(complaint, data, scan):
            raise ValueError("it is cut short")
    if pixels is None:
        pixels = vips.pixels_of(vips.load("jpeg", data, unlimited=True))
        photo.is_damaged = _means_damage(complaint, data, scan)
    elif photo.cmyk:
        pixels = ~pixels  # Stored inverted, as Photoshop does it.
    photo.is_damaged |= _has_blank_detail_scan(data, scan)
    return [cmyk_to_rgb(pixels, photo.icc_profile) if photo.cmyk else pixels]


def _decode_directly(data: bytes, size: PageSize) -> tuple[Pixels | None, str]:
    """The pixels, or else what the decoder found irregular."""
    room = memory.empty((size.height, size.width, size.pixel_bytes), "uint8")
    space = {1: "GRAY", 4: "CMYK"}.get(size.pixel_bytes, "RGB")
    try:
        pixels: Pixels = simplejpeg.decode_jpeg(data, space, buffer=room)
    except ValueError as error:
        return None, str(error)
    return pixels[..., 0] if space == "GRAY" else pixels, ""


def _means_damage(complaint: str, data: bytes, scan: int) -> bool:
    """Whether libjpeg's first complaint is about the picture, and not only the file's form."""
    if not complaint:
        return False
    stray = re.search(r"(\d+) extraneous bytes before marker 0xd[0-79]", complaint)
    if stray and int(stray[1]) > _MAX_STRAY_BYTES:
        end = data.find(_END, scan)
        return len(set(data[end - _MAX_STRAY_BYTES : end])) > 1  # Or else it is padding.
    if "Corrupt JPEG data" in complaint and "extraneous" not in complaint:
        return True
    # A harmless first complaint hides any later one, but lost disk sectors can still be seen.
    return bytes(512) in data[scan : data.find(_END, scan)].rstrip(b"\0")


def _has_blank_detail_scan(data: bytes, first_scan: int) -> bool:
    """Zeros often decode without complaint in a progressive scan of detail, yet never mean any."""
    if data[first_scan - 2] == _LAST_COEFFICIENT:  # The only scan holds them all.
        return False
    return any(
        marker == _SCAN and data[end - 3] > 0 and bytes(2048) in data[end : _scan_end(data, end)]
        for marker, _, end in _segments(data)
        if end <= len(data)
    )


def _scan_end(data: bytes, start: int) -> int:
    following = _MARKER.search(data, start)
    return following.start() if following else len(data)


def encode_jpeg(photo: Photo) -> bytes:
    pixels = photo.pixels
    if photo.planes:
        jpeg = simplejpeg.encode_jpeg_yuv_planes(*photo.planes.planes, _QUALITY)
    elif photo.cmyk:
        inks = rgb_to_cmyk(pixels, photo.icc_profile)
        jpeg = vips.save("jpeg", inks, cmyk=True, Q=_QUALITY, keep="none")
    else:
        space, chroma = ("RGB", photo.chroma) if channel_count(pixels) == 3 else ("GRAY", "Gray")
        pixels = np.ascontiguousarray(np.atleast_3d(pixels))
        jpeg = simplejpeg.encode_jpeg(pixels, _QUALITY, space, chroma)
    tables = next(start for marker, start, _ in _segments(jpeg) if marker not in _METADATA)
    return b"".join([_START, *_metadata_segments(photo), memoryview(jpeg)[tables:]])


def _metadata_segments(photo: Photo) -> Iterator[bytes]:
    def segment(marker: int, prefix: bytes, body: bytes | None, name: str) -> bytes:
        if not body:
            return b""
        if len(prefix) + len(body) > _MAX_SEGMENT_BYTES:
            photo.left_out.append(f"its {name}, which is too large for JPEG")
            return b""
        return struct.pack(">BBH", 0xFF, marker, 2 + len(prefix) + len(body)) + prefix + body

    density = (min(round(dots), 65535) for dots in photo.dpi or (1, 1))
    jfif = struct.pack(">3B3H", 1, 1, bool(photo.dpi), *density, 0)
    yield segment(_APP0, _JFIF, jfif, "resolution")
    exif = photo.exif
    if exif and len(exif) > _MAX_SEGMENT_BYTES:
        exif = metadata.without_large_tags(exif)
        photo.left_out.append("its largest EXIF tags, which JPEG cannot hold")
    yield segment(_APP1, b"", exif, "EXIF data")
    yield segment(_APP1, _XMP, photo.xmp, "XMP data")
    profile, step = photo.icc_profile or b"", _MAX_SEGMENT_BYTES - len(_ICC) - 2
    step = step if len(profile) <= 255 * step else len(profile)
    starts = range(0, len(profile), step)
    for number, start in enumerate(starts, 1):
        prefix = _ICC + bytes([number, len(starts)])
        yield segment(_APP2, prefix, profile[start : start + step], "colour profile")
    iptc, others = metadata.iptc_resource(photo.iptc), photo.photoshop or b""
    if others and len(_PHOTOSHOP + iptc + others) > _MAX_SEGMENT_BYTES:
        photo.left_out.append("its Photoshop data, which is too large for JPEG")
        others = b""
    yield segment(_APP13, _PHOTOSHOP, iptc + others, "IPTC data")
    comment = photo.text.get("Comment", "").encode(errors="surrogateescape")
    yield segment(_COMMENT, b"", comment, "comment")


def strip_jpeg(data: bytes) -> bytes:
    """The same compressed picture with its colour profile, and nothing else that the file held."""
    parts = [_START]
    for marker, start, end in _segments(data):
        body = data[start + 4 : end]
        is_plain_jfif = body.startswith(_JFIF) and len(body) == 14  # A longer one has a thumbnail.
        if marker == _SCAN:
            parts.append(data[start : _scan_end(data, end)])
        elif marker not in _METADATA or is_plain_jfif or body.startswith(_ICC):
            parts.append(data[start:end])
    return b"".join([*parts, _END])
