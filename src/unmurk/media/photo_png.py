"""PNG files: pixels through libvips, and the chunks of metadata that it would drop or change."""

import contextlib
import struct
import zlib
from collections.abc import Iterator

from unmurk.media import photo_metadata as metadata
from unmurk.media import photo_pillow, vips
from unmurk.media.photo_record import PageSize, Photo, StoredPhoto

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"acTL", b"fcTL", b"fdAT")
_XMP_KEY, _RAW_PROFILE = "XML:com.adobe.xmp", "Raw profile type "
_MAX_TEXT_BYTES = 1 << 26
_INCH = 0.0254


def open_png(data: bytes) -> StoredPhoto:
    photo, frame_count = Photo([], "PNG"), 1
    picture, text_room = [memoryview(_SIGNATURE)], _MAX_TEXT_BYTES
    for kind, chunk in _chunks(data):
        if kind == b"acTL":
            frame_count = int.from_bytes(chunk[8:12])
        if kind not in _PICTURE_CHUNKS:
            with contextlib.suppress(ValueError, IndexError, struct.error, zlib.error):
                text_room -= _take_chunk(photo, kind, bytes(chunk[8:-4]), max(text_room, 1))
        elif kind != b"IEND":
            picture.append(chunk)
    # Viewers show a picture whatever is wrong with its other chunks, so decoders get none.
    data = b"".join([*picture, _chunk(b"IEND", b"")])
    if frame_count > 1:
        if data[24] > 8:
            photo.left_out.append("its precision beyond 8 bits, which is not kept for animations")
        return photo_pillow.open_frames(data, photo)
    image = vips.load("png", data)
    orientation = metadata.orientation_of(photo)
    size = PageSize(image.width, image.height, vips.pixel_bytes(image), orientation)
    return StoredPhoto(photo, [size], lambda: [vips.pixels_of(image)])


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk's type, and the whole chunk."""
    start, kind = len(_SIGNATURE), b""
    while start + 8 <= len(data) and kind != b"IEND":
        size, kind = struct.unpack_from(">I4s", data, start)
        yield kind, memoryview(data)[start : start + size + 12]
        start += size + 12


def _take_chunk(photo: Photo, kind: bytes, body: bytes, room: int) -> int:
    """Note what a chunk says. Returns how many bytes it was inflated to, at most `room`."""
    key, _, rest = body.partition(b"\0")
    content = b""
    if kind in (b"gAMA", b"cHRM", b"sRGB"):
        photo.png_chunks[kind] = body
    elif kind == b"cICP":
        metadata.take_colour_tags(photo, body[0], body[1])
    elif kind == b"eXIf":
        photo.exif = body
    elif kind == b"pHYs":
        across, down, is_metric = struct.unpack(">IIB", body)
        photo.dpi = (across * _INCH, down * _INCH) if is_metric else None
    elif kind == b"iCCP":
        photo.icc_profile = content = zlib.decompressobj().decompress(rest[1:], room)
    elif kind in (b"tEXt", b"zTXt", b"iTXt"):
        content = rest[2:].split(b"\0", 2)[2] if kind == b"iTXt" else rest
        if kind == b"zTXt" or (kind == b"iTXt" and rest[0]):
            content = zlib.decompressobj().decompress(content[kind == b"zTXt" :], room)
        if len(content) < room:
            _take_text(photo, key.decode("latin-1"), content, is_utf8=kind == b"iTXt")
        elif room > 1:
            photo.left_out.append(f"its text beyond {_MAX_TEXT_BYTES >> 20} MB")
    return len(content)


def _take_text(photo: Photo, key: str, content: bytes, *, is_utf8: bool) -> None:
    if key == _XMP_KEY:
        photo.xmp = content
    elif key.startswith(_RAW_PROFILE):  # ImageMagick's way: a name, a length, then hexadecimal.
        block = bytes.fromhex(content.split(b"\n", 3)[3].decode())
        name = key.removeprefix(_RAW_PROFILE).lower()
        if block.startswith(b"8BIM"):
            metadata.take_photoshop_resources(photo, block)
        elif name == "iptc":
            photo.iptc = block
        elif name == "xmp":
            photo.xmp = photo.xmp or block
        elif name == "exif" or block.startswith(metadata.EXIF_PREFIX):
            photo.exif = photo.exif or block
    elif key != "exif:Orientation":
        photo.text[key] = content.decode("utf-8" if is_utf8 else "latin-1", "replace")


def encode_png(photo: Photo) -> bytes:
    if len(photo.pages) > 1:
        png = photo_pillow.encode_frames(photo, compress_level=2)
    else:
        png = vips.save("png", photo.pixels, compression=2, filter="paeth", keep="none")
    header, *picture = (chunk for kind, chunk in _chunks(png) if kind in _PICTURE_CHUNKS)
    return b"".join([_SIGNATURE, header, *_metadata_chunks(photo), *picture])


def _metadata_chunks(photo: Photo) -> Iterator[bytes]:
    for kind, body in photo.png_chunks.items():
        if kind != b"sRGB" or not photo.icc_profile:  # A file may have only one of the two.
            yield _chunk(kind, body)
    if photo.icc_profile:
        yield _chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(photo.icc_profile))
    if photo.colour_tags:
        yield _chunk(b"cICP", bytes([*photo.colour_tags.values(), 0, 1]))
    if photo.dpi:
        yield _chunk(b"pHYs", struct.pack(">IIB", *(round(dots / _INCH) for dots in photo.dpi), 1))
    if photo.exif:
        yield _chunk(b"eXIf", photo.exif.removeprefix(metadata.EXIF_PREFIX))
    texts = {key: value.encode(errors="replace") for key, value in photo.text.items()}
    if photo.xmp:
        texts[_XMP_KEY] = photo.xmp
    if iptc := metadata.iptc_resource(photo.iptc):
        texts[f"{_RAW_PROFILE}iptc"] = f"\niptc\n{len(iptc):8}\n{iptc.hex()}\n".encode()
    for key, text in texts.items():
        is_plain = text.isascii() and key != _XMP_KEY
        kind, separator = (b"tEXt", bytes(1)) if is_plain else (b"iTXt", bytes(5))
        yield _chunk(kind, key.encode("latin-1") + separator + text)


def _chunk(kind: bytes, body: bytes) -> bytes:
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)
