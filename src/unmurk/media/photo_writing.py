"""Encoding photo files, keeping all that the format can hold and saying what it cannot."""

import io
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from unmurk.media.arrays import (
    Pixels,
    channel_count,
    convert_by_profile,
    full_scale,
    has_alpha,
    to_uint8,
)
from unmurk.media.large_jpeg import JPEG_PLANES, LARGE_PIXELS, encode_large_jpeg
from unmurk.media.photo_reading import swap_red_and_blue
from unmurk.media.photo_record import Photo
from unmurk.runtime.fused.formats import Format

_JPEG_QUALITY = 95
_MODERN_QUALITY = 92
_PNG_HEADER_BYTES = 33
_LONGEST_SIDE = {"JPEG": 65500, "WEBP": 16383, "GIF": 65535}
_PROFILE_SPACES = {1: b"GRAY", 2: b"GRAY", 3: b"RGB ", 4: b"RGB "}


def fit_to_format(photo: Photo, name: str) -> Photo:
    """The photo as format `name` can hold it, with what that costs added to `left_out`.

    Raises ValueError rather than lose pages or transparency.
    """
    pages, left_out = photo.pages, list(photo.left_out)
    if len(pages) > 1 and name in ("JPEG", "BMP"):
        raise ValueError(f"{name} cannot hold {len(pages)} pages or frames; use .tif or .png")
    if len({page.shape[:2] for page in pages}) > 1 and name not in ("TIFF", "HEIF"):
        raise ValueError(f"{name} cannot hold pages of different sizes; use .tif")
    if max(pages[0].shape[:2]) > _LONGEST_SIDE.get(name, 2**31):
        raise ValueError(f"{name} holds at most {_LONGEST_SIDE[name]} pixels a side; use .png")
    if name == "JPEG" and has_alpha(pages[0]):
        if pages[0][..., -1].min() < full_scale(pages[0]):
            raise ValueError(f"{name} cannot hold its transparency; use .png or .webp")
        pages = [pages[0][..., :-1]]
    holds_deep = name in ("TIFF", "HEIF") or (name in ("PNG", "AVIF") and len(pages) == 1)
    if any(page.dtype != np.uint8 for page in pages) and not holds_deep:
        pages = [to_uint8(page) for page in pages]
        left_out.append(f"its precision beyond 8 bits, which {name} cannot hold")
    elif name != "TIFF":
        pages = [
            (page.clip(0, 1) * 65535.0 + 0.5).astype(np.uint16) if page.dtype.kind == "f" else page
            for page in pages
        ]
    if name == "GIF" and photo.format != "GIF":
        left_out.append("its colours beyond 256, which GIF cannot hold")
    if name in ("BMP", "GIF") and (photo.exif or photo.icc_profile or photo.xmp):
        left_out.append(f"its EXIF data and colour profile, which {name} cannot hold")
    if photo.colour_tags and not photo.icc_profile and name not in ("HEIF", "PNG"):
        left_out.append("its wide-gamut tag, so that its colours may look duller")
    cmyk = photo.cmyk and name in ("JPEG", "TIFF") and channel_count(pages[0]) == 3
    space = b"CMYK" if cmyk else _PROFILE_SPACES[3 if name == "WEBP" else channel_count(pages[0])]
    profile = photo.icc_profile if (photo.icc_profile or b"")[16:20] == space else None
    pages = [page[..., 0] if page.shape[2:] == (1,) else page for page in pages]
    return replace(
        photo, pages=pages, format=name, cmyk=cmyk, icc_profile=profile, left_out=left_out
    )


def encode(photo: Photo, path: Path) -> None:
    """Write a photo that `fit_to_format` has returned."""
    if photo.format == "TIFF":
        _encode_tiff(photo, path)
    elif photo.format == "HEIF":
        _encode_heif(photo, path)
    elif photo.pixels.dtype != np.uint8 or (photo.format == "BMP" and has_alpha(photo.pixels)):
        _encode_with_opencv(photo, path)
    elif _is_large_rgb_jpeg(photo):
        picture, header = photo.planes or photo.pixels, _stand_in(photo)
        encode_large_jpeg(picture, path, header, _JPEG_QUALITY, photo.chroma)
    else:
        first, *others = (_pil_image(photo, page) for page in photo.pages)
        options = _metadata(photo) | _pillow_options(photo)
        if others:
            options |= {"save_all": True, "append_images": others}
            options |= {"duration": photo.durations or 100}
            if photo.loop is not None or photo.format != "GIF":  # A GIF without it plays once.
                options["loop"] = 1 if photo.loop is None else photo.loop
        first.save(path, photo.format, **options)


def encoder_format(photo: Photo) -> Format | None:
    """The planes that the photo's own encoder works on, if it can be given them."""
    is_even = all(side % 2 == 0 for side in photo.pixels.shape[:2])
    return JPEG_PLANES if _is_large_rgb_jpeg(photo) and is_even and photo.chroma == "420" else None


def _is_large_rgb_jpeg(photo: Photo) -> bool:
    is_rgb = channel_count(photo.pixels) == 3 and not photo.cmyk
    return photo.format == "JPEG" and is_rgb and photo.pixels.size >= 3 * LARGE_PIXELS


def _pil_image(photo: Photo, page: Pixels) -> Image.Image:
    image = Image.fromarray(page)
    return convert_by_profile(image, "CMYK", photo.icc_profile) if photo.cmyk else image


def _stand_in(photo: Photo) -> bytes:
    """A one-pixel file with the photo's metadata, for encoders that cannot write any to borrow."""
    file = io.BytesIO()
    Image.new("RGB", (1, 1)).save(file, photo.format, **_metadata(photo), **_pillow_options(photo))
    return file.getvalue()


def _metadata(photo: Photo) -> dict[str, Any]:
    held = {"icc_profile": photo.icc_profile, "exif": photo.exif, "xmp": photo.xmp}
    return {name: value for name, value in held.items() if value}


def _pillow_options(photo: Photo) -> dict[str, Any]:
    options: dict[str, Any] = {"dpi": photo.dpi} if photo.dpi else {}
    subsampling = ":".join(photo.chroma)
    if photo.format == "JPEG":
        options |= {"quality": _JPEG_QUALITY, "subsampling": subsampling}
        options["comment"] = photo.text.get("Comment", "").encode()
    elif photo.format == "AVIF":
        options |= {"quality": _MODERN_QUALITY, "subsampling": subsampling, "speed": 8}
    elif photo.format == "WEBP":
        # In lossless mode, quality is the effort spent.
        options |= {"lossless": photo.lossless, "quality": 20 if photo.lossless else _JPEG_QUALITY}
        options |= {"exact": True, "method": 2}
    elif photo.format == "GIF" and has_alpha(photo.pixels):
        options["disposal"] = 2  # Or each frame would show through the next.
    elif photo.format == "PNG":
        from PIL.PngImagePlugin import PngInfo

        chunks = PngInfo()
        for key, value in photo.text.items():
            chunks.add_text(key, value)
        for kind, content in photo.png_chunks.items():
            chunks.add(kind, content)
        if photo.colour_tags:
            chunks.add(b"cICP", bytes([*photo.colour_tags.values(), 0, 1]))
        if photo.xmp:
            chunks.add_itxt("XML:com.adobe.xmp", photo.xmp)
        options |= {"pnginfo": chunks, "compress_level": 2}
    return options


def _encode_with_opencv(photo: Photo, path: Path) -> None:
    """For 16-bit colour and for a BMP's alpha, which Pillow cannot write."""
    import cv2

    pixels, options = photo.pixels, []
    if channel_count(pixels) == 2:
        pixels = pixels[..., [0, 0, 0, 1]]
    if photo.format == "AVIF":
        bits = 10 if photo.bits <= 10 else 12
        pixels = pixels >> (16 - bits)
        options = [cv2.IMWRITE_AVIF_DEPTH, bits, cv2.IMWRITE_AVIF_QUALITY, _MODERN_QUALITY]
    held = {
        cv2.IMAGE_METADATA_EXIF: (photo.exif or b"").removeprefix(b"Exif\0\0"),
        cv2.IMAGE_METADATA_XMP: photo.xmp,
        cv2.IMAGE_METADATA_ICCP: photo.icc_profile,
    }
    chunks = {kind: np.frombuffer(data, np.uint8) for kind, data in held.items() if data}
    chunks = chunks if photo.format == "AVIF" else {}
    done, encoded = cv2.imencodeWithMetadata(
        f".{photo.format.lower()}",
        swap_red_and_blue(pixels),
        [*chunks],
        [*chunks.values()],
        options,
    )
    if not done:
        raise ValueError(f"the {photo.format} encoder refused it")
    with path.open("wb") as file:
        file.write(encoded.data[:_PNG_HEADER_BYTES])
        if photo.format == "PNG":
            chunked = _stand_in(photo)
            file.write(chunked[_PNG_HEADER_BYTES : chunked.rindex(b"IDAT") - 4])
        file.write(encoded.data[_PNG_HEADER_BYTES:])


def _encode_heif(photo: Photo, path: Path) -> None:
    import pillow_heif

    file = pillow_heif.HeifFile()  # type: ignore[no-untyped-call]
    for page in photo.pages:
        mode = ("L", "LA", "RGB", "RGBA")[channel_count(page) - 1]
        mode += ";16" if page.dtype == np.uint16 else ""
        file.add_frombytes(mode, page.shape[1::-1], page.tobytes())
    file[0].info |= _metadata(photo)
    file.save(
        path,
        quality=80,  # x265's scale: this is finer than a JPEG at 95.
        chroma=int(photo.chroma),
        enc_params={"preset": "veryfast"},
        **photo.colour_tags,
    )


def _encode_tiff(photo: Photo, path: Path) -> None:
    """Pillow's own writer holds neither 16-bit colour nor, when it compresses, EXIF."""
    from PIL import TiffImagePlugin as tiff

    with path.open("w+b") as file, tiff.AppendingTiffWriter(file) as pages:
        for index, page in enumerate(photo.pages):
            tags = tiff.ImageFileDirectory_v2()
            cmyk = photo.cmyk and channel_count(page) == 3
            if cmyk:
                page = np.asarray(_pil_image(photo, to_uint8(page)))
            if index == 0 and photo.exif:
                exif = Image.Exif()
                exif.load(photo.exif)
                for tag in exif:
                    tags[tag] = exif.get_ifd(tag) if tag in (34665, 34853) else exif[tag]
                tags.get(34665, {}).pop(40965, None)  # An offset into the old file.
            channels, rows = channel_count(page), max(1, 2**20 // page[0].nbytes)
            strips = [_tiff_strip(page[top : top + rows]) for top in range(0, len(page), rows)]
            sizes = [len(strip) for strip in strips]
            is_float = page.dtype.kind == "f"
            layout = {
                tiff.IMAGEWIDTH: page.shape[1],
                tiff.IMAGELENGTH: page.shape[0],
                tiff.BITSPERSAMPLE: (8 * page.itemsize,) * channels,
                tiff.SAMPLESPERPIXEL: channels,
                tiff.SAMPLEFORMAT: (3 if is_float else 1,) * channels,
                tiff.PHOTOMETRIC_INTERPRETATION: 5 if cmyk else 2 if channels > 2 else 1,
                tiff.EXTRASAMPLES: has_alpha(page) and not cmyk and 2,
                tiff.COMPRESSION: 8,  # Deflate
                tiff.PREDICTOR: 1 if is_float else 2,
                tiff.ROWSPERSTRIP: rows,
                tiff.STRIPBYTECOUNTS: tuple(sizes),
                tiff.STRIPOFFSETS: tuple(np.cumsum([0, *sizes[:-1]]).tolist()),
                tiff.ICCPROFILE: photo.icc_profile,
                tiff.XMP: photo.xmp,
            }
            if photo.dpi:
                layout |= {tiff.X_RESOLUTION: photo.dpi[0], tiff.Y_RESOLUTION: photo.dpi[1]}
                layout[tiff.RESOLUTION_UNIT] = 2  # Inches
            tags.update({tag: value for tag, value in layout.items() if value})
            tags.save(pages)
            pages.write(b"".join(strips))
            pages.newFrame()


def _tiff_strip(rows: Pixels) -> bytes:
    if rows.dtype.kind != "f":
        rows = np.diff(rows, axis=1, prepend=rows.dtype.type(0))
    return zlib.compress(rows.astype(rows.dtype.newbyteorder("<")).tobytes(), 1)
