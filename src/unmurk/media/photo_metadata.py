"""EXIF, XMP and IPTC blocks: what they say of a photo, and making them fit its changed copy."""

import re
import struct

from unmurk.media.photo_record import Photo, UnsupportedPhotoError
from unmurk.media.tiff_tags import EXIF_DIRECTORY, Directory, Order, Tag, TagReader, TagWriter

EXIF_PREFIX = b"Exif\0\0"
EXTRA_PICTURES = "its embedded extra pictures (preview, depth or HDR gain map)"
ORIENTATION, X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT = 274, 282, 283, 296

_MAKER_NOTE = 37500
_THUMBNAIL_OFFSET, _THUMBNAIL_LENGTH = 513, 514
_MAX_PINNED_OFFSET = 1 << 15
# Other makers' notes hold offsets from the start of the EXIF block, and so cannot be moved.
_MOVABLE_NOTES = (b"Apple iOS", b"Nikon\0\2", b"FUJIFILM", b"OLYMPUS\0", b"OM SYSTEM", b"PENTAX ")
_IPTC_RESOURCE = 0x0404
# Thumbnails of the old picture, and second copies of the profile, EXIF and XMP.
_STALE_RESOURCES = (0x0409, 0x040C, 0x040F, 0x0422, 0x0423, 0x0424)
# The pixels are upright now, and whatever was appended to the old file is gone.
_STALE_XMP = re.compile(
    rb"""\s(tiff:Orientation|hdrgm:\w+|\w+:(?:MotionPhoto|MicroVideo|HasExtendedXMP)\w*)"""
    rb"""=("[^"]*"|'[^']*')"""
    rb"|<(tiff:Orientation|Container:Directory|xmpNote:HasExtendedXMP)>.{0,8192}?</\3>",
    re.S,
)
_HDR_CURVES = {16: "PQ", 18: "HLG"}


def take_colour_tags(photo: Photo, primaries: int, curve: int) -> None:
    if curve in _HDR_CURVES:
        raise UnsupportedPhotoError(f"HDR ({_HDR_CURVES[curve]}) photos are not supported")
    if primaries > 2:  # Neither sRGB's nor unstated.
        photo.colour_tags = {"color_primaries": primaries, "transfer_characteristics": curve}


def exif_directory(exif: bytes | None) -> Directory:
    """The main directory with its children; empty if the block cannot be read."""
    try:
        reader = TagReader((exif or b"").removeprefix(EXIF_PREFIX))
        return reader.with_children(reader.chain()[0])
    except (ValueError, IndexError):
        return Directory()


def orientation_of(photo: Photo) -> int:
    """How the stored pixels are turned, as EXIF numbers it."""
    in_xmp = re.search(rb"""tiff:Orientation(?:=["']|>)([1-8])""", photo.xmp or b"")
    stated = exif_directory(photo.exif).number(ORIENTATION, int(in_xmp[1]) if in_xmp else 1)
    return stated if 1 <= stated <= 8 else 1


def dpi_of(directory: Directory) -> tuple[float, float] | None:
    per_inch = {2: 1, 3: 2.54}.get(directory.number(RESOLUTION_UNIT, 2))
    across, down = directory.numbers(X_RESOLUTION), directory.numbers(Y_RESOLUTION)
    if not (per_inch and len(across) == len(down) == 2 and min(*across, *down) > 0):
        return None
    return across[0] / across[1] * per_inch, down[0] / down[1] * per_inch


def update_for_upright_pixels(photo: Photo) -> None:
    """Take out of the metadata what held only for the old file."""
    if photo.xmp:
        if re.search(rb"""(MotionPhoto|MicroVideo)(=["']|>)1""", photo.xmp):
            photo.left_out.append("its motion clip")
        photo.xmp = _STALE_XMP.sub(b"", photo.xmp)
    if photo.exif:
        try:
            photo.exif = _upright_exif(photo.exif, *photo.pixels.shape[:2])
        except (ValueError, IndexError, BufferError):
            photo.exif = None
            photo.left_out.append("its damaged EXIF data")


def _upright_exif(exif: bytes, height: int, width: int) -> bytes | None:
    """Edited in place, since moving anything would break the offsets in a maker note."""
    data = bytearray(exif.removeprefix(EXIF_PREFIX))
    reader = TagReader(data)
    main, *thumbnails = reader.chain()
    details = reader.with_children(main).children.get(EXIF_DIRECTORY, Directory())
    for directory, values in (
        (main, {256: width, 257: height}),
        (details, {40962: width, 40963: height}),
    ):
        for code, value in values.items():
            if (tag := directory.tags.get(code)) and value < 128 * 256 ** (tag.values.itemsize - 1):
                tag.values[0] = value
    end = len(data)
    for thumbnail in thumbnails:
        start = thumbnail.number(_THUMBNAIL_OFFSET)
        stop = data.rfind(b"\xff\xd9", start, start + thumbnail.number(_THUMBNAIL_LENGTH)) + 2
        if data.startswith(b"\xff\xd8", start) and stop > start > 0:
            data[start:stop] = bytes(stop - start)
            end = end if any(data[stop:]) else min(end, start)
    if thumbnails:
        data[main.link : main.link + 4] = bytes(4)
    if turn := main.tags.pop(ORIENTATION, None):
        _remove_entry(data, reader.order, main, turn)
    return EXIF_PREFIX + data[:end] if main.tags else None


def _remove_entry(data: bytearray, order: Order, directory: Directory, tag: Tag) -> None:
    """Close up the 12-byte entries that follow, and leave all values where they are."""
    end = directory.link + 4
    data[tag.entry : end] = data[tag.entry + 12 : end] + bytes(12)
    count = (directory.link - directory.offset) // 12
    struct.pack_into(f"{order}H", data, directory.offset, count - 1)


def place_maker_note(writer: TagWriter, main: Directory, left_out: list[str]) -> None:
    """Keep the maker note at its old offset in a new block, or leave it out if it cannot move."""
    details = main.children.get(EXIF_DIRECTORY, Directory())
    note = details.tags.get(_MAKER_NOTE)
    if note is None or note.values.nbytes <= 4 or note.values.tobytes().startswith(_MOVABLE_NOTES):
        return
    if len(writer.data) <= note.offset <= _MAX_PINNED_OFFSET:
        writer.pin(note)
    else:
        del details.tags[_MAKER_NOTE]
        left_out.append("its camera maker's notes")


def without_large_tags(exif: bytes) -> bytes:
    """An EXIF block without the maker note and any other tag of several kilobytes."""
    main, writer = exif_directory(exif), TagWriter(">" if b"MM" in exif[:8] else "<")
    for directory in (main, *main.children.values()):
        directory.tags.pop(_MAKER_NOTE, None)
        directory.tags = {c: tag for c, tag in directory.tags.items() if tag.values.nbytes < 8192}
    writer.add(main)
    return EXIF_PREFIX + writer.data


def take_photoshop_resources(photo: Photo, data: bytes) -> None:
    """Split Photoshop's resources into the IPTC record and the rest that still hold."""
    start, kept = 0, []
    while data.startswith(b"8BIM", start) and start + 12 <= len(data):
        code = int.from_bytes(data[start + 4 : start + 6])
        body = start + 10 + (data[start + 6] + 2) // 2 * 2  # After a name, padded to even length.
        size = int.from_bytes(data[body - 4 : body])
        if code == _IPTC_RESOURCE:
            photo.iptc = photo.iptc or data[body : body + size]
        elif code not in _STALE_RESOURCES and body + size <= len(data):
            kept.append(data[start : body + size] + bytes(size % 2))
        start = body + size + size % 2
    photo.photoshop = b"".join(kept) or None


def iptc_resource(iptc: bytes | None) -> bytes:
    """An IPTC record as a Photoshop resource, which is how JPEG and PNG hold it."""
    if not iptc:
        return b""
    return (
        struct.pack(">4sHHI", b"8BIM", _IPTC_RESOURCE, 0, len(iptc)) + iptc + bytes(len(iptc) % 2)
    )
