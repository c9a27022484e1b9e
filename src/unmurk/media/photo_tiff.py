"""TIFF files: pixels through libvips, and the pages and EXIF tags that it would not keep."""

from functools import partial

import numpy as np

from unmurk.image.pixels import (
    Pixels,
    channel_count,
    cmyk_to_rgb,
    pixels_of_pil,
    rgb_to_cmyk,
    to_uint8,
    unpremultiply,
)
from unmurk.media import photo_metadata as metadata
from unmurk.media import photo_pillow, vips
from unmurk.media.formats import RAW_REFUSAL
from unmurk.media.photo_record import PageSize, Photo, StoredPhoto, UnsupportedPhotoError
from unmurk.media.tiff_tags import (
    BYTE,
    LONG,
    RATIONAL,
    SHORT,
    UNDEFINED,
    Directory,
    Tag,
    TagReader,
    TagWriter,
)

_SUBFILE_TYPE, _WIDTH, _HEIGHT, _BITS, _COMPRESSION, _PHOTOMETRIC = 254, 256, 257, 258, 259, 262
_STRIP_OFFSETS, _SAMPLES, _SUB_DIRECTORIES, _EXTRA_SAMPLES = 273, 277, 330, 338
_STRIP_SIZES, _PLANAR, _TILE_OFFSETS, _TILE_SIZES, _SAMPLE_FORMAT = 279, 284, 324, 325, 339
_XMP, _IPTC, _PHOTOSHOP, _ICC, _LAYERS, _DNG_VERSION = 700, 33723, 34377, 34675, 37724, 50706
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _CMYK = 0, 1, 2, 5
_PREVIEW_OR_MASK = 0b101
_SENSOR_PHOTOMETRICS = (32803, 34892)
_SENSOR_COMPRESSIONS = (32767, 32769, 32770, 32772, 34713, 65000, 65535)
_PILLOW_COMPRESSIONS = (6, 34925, 50000)  # Old-style JPEG, LZMA and Zstandard.
_CODING_TAGS = (_WIDTH, _HEIGHT, _COMPRESSION, 266, 278, 317, 322, 323, 347)
# Tags that describe how the old file stored its pixels, or that have a field of their own.
_STORAGE_TAGS = frozenset(
    {
        *(254, 255, 256, 257, 258, 259, 262, 263, 266, 273, 277, 278, 279, 280, 281, 284, 288, 289),
        *(292, 293, 297, 317, 320, 322, 323, 324, 325, 330, 332, 333, 334, 338, 339, 340, 341, 347),
        *range(512, 522),
        *(529, 530, 531, 532, 32995, 32996, 32997, 32998, _XMP, _IPTC, _PHOTOSHOP, _ICC, _LAYERS),
    }
)


def open_tiff(data: bytes) -> StoredPhoto:
    reader = TagReader(data)
    chain = reader.chain()
    if not chain or not chain[0].number(_WIDTH):
        raise ValueError("it has no picture")
    if _is_raw(reader, chain):
        raise UnsupportedPhotoError(RAW_REFUSAL)
    pages = {
        index: page
        for index, page in enumerate(chain)
        if page.number(_WIDTH) and not page.number(_SUBFILE_TYPE) & _PREVIEW_OR_MASK
    } or {0: chain[0]}
    first = reader.with_children(next(iter(pages.values())))
    photo = Photo([], "TIFF", cmyk=first.number(_PHOTOMETRIC) == _CMYK)
    _take_metadata(photo, first, TagWriter(reader.order))
    sizes = [_size(page) for page in pages.values()]
    return StoredPhoto(photo, sizes, partial(_decode, data, pages, photo))


def _is_raw(reader: TagReader, chain: list[Directory]) -> bool:
    """Most raw files are TIFFs that begin with a small preview."""
    nested = [reader.directory(offset) for offset in chain[0].numbers(_SUB_DIRECTORIES)[:16]]
    return any(
        _DNG_VERSION in directory.tags
        or directory.number(_PHOTOMETRIC) in _SENSOR_PHOTOMETRICS
        or directory.number(_COMPRESSION) in _SENSOR_COMPRESSIONS
        for directory in chain + nested
    ) or any(directory.number(_WIDTH) > chain[0].number(_WIDTH) for directory in nested)


def _size(page: Directory) -> PageSize:
    is_grey = page.number(_PHOTOMETRIC) in (_WHITE_IS_ZERO, _BLACK_IS_ZERO)
    samples = max(page.number(_SAMPLES, 1), 1 if is_grey else 3)
    if samples > 16 or (is_grey and samples > 2):
        raise UnsupportedPhotoError(f"holds {samples} bands of measurements, not a photo's colours")
    bits = page.number(_BITS, 1)
    if bits not in (1, 2, 4, 8, 16, 32, 64) and (bits, samples) != (12, 1):
        raise UnsupportedPhotoError(f"{bits}-bit TIFF files are not supported; save it as 16-bit")
    is_float = page.number(_SAMPLE_FORMAT) == 3
    pixel_bytes = samples * max((bits + 7) // 8, 4 if is_float else 1)
    orientation = 1 if _needs_pillow(page) else page.number(metadata.ORIENTATION, 1)
    width, height = page.number(_WIDTH), page.number(_HEIGHT)
    if _needs_pillow(page) and page.number(metadata.ORIENTATION) in range(5, 9):
        width, height = height, width  # Pillow turns a TIFF upright by itself.
    return PageSize(width, height, pixel_bytes, orientation if 1 <= orientation <= 8 else 1)


def _take_metadata(photo: Photo, page: Directory, exif: TagWriter) -> None:
    photo.icc_profile, photo.xmp = page.block(_ICC), page.block(_XMP)
    photo.iptc, photo.dpi = page.block(_IPTC), metadata.dpi_of(page)
    metadata.take_photoshop_resources(photo, page.block(_PHOTOSHOP) or b"")
    if _LAYERS in page.tags:
        photo.left_out.append("its Photoshop layers")
    tags = {code: tag for code, tag in page.tags.items() if code not in _STORAGE_TAGS}
    if (page.block(270) or b"").startswith(b'{"shape": '):
        del tags[270]  # tifffile's note of the layout, which may change.
    if tags.keys() - {metadata.ORIENTATION, 282, 283, metadata.RESOLUTION_UNIT}:
        described = Directory(tags, page.children)
        metadata.place_maker_note(exif, described, photo.left_out)
        exif.add(described)
        photo.exif = bytes(exif.data)


def _needs_pillow(page: Directory) -> bool:
    return page.number(_COMPRESSION) in _PILLOW_COMPRESSIONS or page.number(_BITS) == 12


def _decode(data: bytes, pages: dict[int, Directory], photo: Photo) -> list[Pixels]:
    return [
        (_page_from_pillow if _needs_pillow(page) else _page)(data, index, page, photo)
        for index, page in pages.items()
    ]


def _page(data: bytes, index: int, page: Directory, photo: Photo) -> Pixels:
    kind = page.number(_PHOTOMETRIC)
    if page.number(_PLANAR) == 2 and kind in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _CMYK):
        pixels = _joined_planes(data, page)
    else:
        image = vips.load("tiff", data, page=index, unlimited=True)
        if image.interpretation in ("lab", "labs", "labq", "xyz"):
            image = image.colourspace("rgb16" if page.number(_BITS) > 8 else "srgb")
        pixels = _in_range(vips.pixels_of(image))
    bands, is_cmyk = channel_count(pixels), kind == _CMYK
    colours = 4 if is_cmyk else 3 if bands > 2 else 1
    if bands > colours:
        # An extra channel that is not marked as alpha holds something else, such as infrared.
        uses = (page.numbers(_EXTRA_SAMPLES) or [2])[: bands - colours]
        alpha = [colours + place for place, use in enumerate(uses) if use][:1]
        if colours + len(alpha) < bands:
            pixels = pixels.take([*range(colours), *alpha], axis=2)
            _note(photo, "its extra channels")
    if is_cmyk:
        if pixels.dtype != np.uint8:
            _note(photo, "its precision beyond 8 bits, which is not kept for CMYK")
        pixels = to_uint8(pixels)
        pixels = np.dstack([cmyk_to_rgb(pixels[..., :4], page.block(_ICC)), pixels[..., 4:]])
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def _joined_planes(data: bytes, page: Directory) -> Pixels:
    """Decode each channel as a grey page, since libvips refuses or garbles some planar pages."""
    count, writer = page.number(_SAMPLES, 1), TagWriter(TagReader(data).order)
    start = writer.append(data)
    is_tiled = _TILE_OFFSETS in page.tags
    offsets, sizes = (_TILE_OFFSETS, _TILE_SIZES) if is_tiled else (_STRIP_OFFSETS, _STRIP_SIZES)
    for channel in range(count):
        is_negative = channel == 0 and page.number(_PHOTOMETRIC) == _WHITE_IS_ZERO
        grey = {_SAMPLES: 1, _PLANAR: 1, _PHOTOMETRIC: int(not is_negative)}
        grey |= {code: page.number(code, 1) for code in (_BITS, _SAMPLE_FORMAT)}
        tags = {code: tag for code, tag in page.tags.items() if code in _CODING_TAGS}
        tags |= {code: Tag.of(SHORT, [value]) for code, value in grey.items()}
        for code, shift in ((offsets, start), (sizes, 0)):
            values = np.reshape(page.numbers(code), (count, -1))[channel] + shift
            tags[code] = Tag.of(LONG, values.tolist())
        writer.add(Directory(tags))
    file = bytes(writer.data)
    planes = (vips.load("tiff", file, page=channel, unlimited=True) for channel in range(count))
    pixels = _in_range(np.dstack([vips.pixels_of(plane) for plane in planes]))
    if page.numbers(_EXTRA_SAMPLES) == [1]:
        unpremultiply(pixels)
    return pixels


def _page_from_pillow(data: bytes, index: int, page: Directory, photo: Photo) -> Pixels:
    image = photo_pillow.open_image(data, "TIFF")
    image.seek(index)
    pixels = _in_range(np.array(image)) if image.mode in ("I", "F") else pixels_of_pil(image)
    bits = page.number(_BITS)
    if bits > 8 * pixels.itemsize and image.mode != "I":
        _note(photo, "its precision beyond 8 bits, which is not kept for this compression")
    if bits == 12:
        pixels = pixels << 4 | pixels >> 8
    is_negative = pixels.dtype == np.uint16 and page.number(_PHOTOMETRIC) == _WHITE_IS_ZERO
    return ~pixels if is_negative else pixels


def _in_range(pixels: Pixels) -> Pixels:
    if pixels.dtype in (np.uint8, np.uint16):
        return pixels
    kind = pixels.dtype.kind
    if kind == "c" or not (pixels.min() >= 0 and pixels.max() <= (1 if kind == "f" else 65535)):
        raise UnsupportedPhotoError("holds measurements, not 8-bit, 16-bit or 0..1 pixels")
    whole = np.uint8 if pixels.itemsize == 1 else np.uint16
    return pixels.astype(np.float32 if kind == "f" else whole, copy=False)


def _note(photo: Photo, loss: str) -> None:
    if loss not in photo.left_out:
        photo.left_out.append(loss)


def encode_tiff(photo: Photo) -> bytes:
    """libvips encodes each page alone, as it cannot join pages that differ or add EXIF tags."""
    writer, described = TagWriter("<"), _metadata_directory(photo)
    metadata.place_maker_note(writer, described, photo.left_out)
    for index, pixels in enumerate(photo.pages):
        cmyk = photo.cmyk and channel_count(pixels) == 3
        if cmyk:
            pixels = rgb_to_cmyk(to_uint8(pixels), photo.icc_profile)
        predictor = "none" if pixels.dtype.kind == "f" else "horizontal"
        encoded = vips.save(
            "tiff", pixels, cmyk=cmyk, compression="deflate", level=2, predictor=predictor
        )
        tags = TagReader(encoded).chain()[0].tags
        start = writer.append(encoded)
        offsets = [start + offset for offset in tags[_STRIP_OFFSETS].values.tolist()]
        page = Directory({code: tag for code, tag in tags.items() if code in _STORAGE_TAGS})
        page.tags[_STRIP_OFFSETS] = Tag.of(LONG, offsets)
        if index == 0:
            page = Directory(described.tags | page.tags, described.children)
        if photo.icc_profile and channel_count(photo.pages[index]) == channel_count(photo.pixels):
            page.tags[_ICC] = Tag.of(UNDEFINED, photo.icc_profile)
        if photo.dpi:
            across, down = (Tag.of(RATIONAL, [round(dots * 100), 100]) for dots in photo.dpi)
            page.tags |= {metadata.X_RESOLUTION: across, metadata.Y_RESOLUTION: down}
            page.tags[metadata.RESOLUTION_UNIT] = Tag.of(SHORT, [2])  # Inches
        writer.add(page)
    return bytes(writer.data)


def _metadata_directory(photo: Photo) -> Directory:
    main = metadata.exif_directory(photo.exif)
    main.tags = {code: tag for code, tag in main.tags.items() if code not in _STORAGE_TAGS}
    for code, type, block in (
        (_XMP, BYTE, photo.xmp),
        (_IPTC, UNDEFINED, photo.iptc),
        (_PHOTOSHOP, BYTE, photo.photoshop),
    ):
        if block:
            main.tags[code] = Tag.of(type, block)
    return main
