"""Decoding photo files. Pillow does it, except where it would cut colour down to 8 bits."""

import importlib
import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile

from unmurk.errors import UnmurkError
from unmurk.media.arrays import Pixels, channel_count, pixels_of_pil, turn_upright
from unmurk.media.formats import RAW_SUFFIXES, first_bytes, photo_format
from unmurk.media.large_jpeg import LARGE_PIXELS, decode_large_jpeg
from unmurk.media.photo_record import MAX_PIXELS, Photo, PhotoHeader

_PLUGINS = {"JPEG": "Jpeg", "PNG": "Png", "WEBP": "WebP", "TIFF": "Tiff"}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Tags that describe how the old file stored its pixels, or that have a field of their own.
_STORAGE_TAGS = (
    *(254, 255, 256, 257, 258, 259, 262, 266, 273, 274, 277, 278, 279, 280, 281, 284, 292, 293),
    *(297, 317, 320, 322, 323, 324, 325, 330, 332, 338, 339, 340, 341, 347, 513, 514, 529, 530),
    *(532, 700, 34675, 37724),
)
_HEAD_BYTES = 1 << 16
_EXTRA_PICTURES = "its embedded extra pictures (preview, depth or HDR gain map)"
_HDR_CURVES = {16: "PQ", 18: "HLG"}


def decode(path: Path, *, metadata: bool) -> Photo:
    head = first_bytes(path, _HEAD_BYTES)
    name = photo_format(head)
    if path.suffix.lower() in RAW_SUFFIXES:
        raise UnmurkError(f"{path}: camera raw files are not supported; export it as a TIFF")
    if name is None:
        cause = "not a JPEG, PNG, WebP, TIFF, BMP, GIF, HEIC or AVIF photo"
        raise UnmurkError(f"{path}: {cause if head else 'the file is empty'}")
    try:
        if name == "HEIF":
            return _decode_heif(path)
        # Image.open would apply Pillow's own pixel limit, which is below a phone's largest photo.
        importlib.import_module(f"PIL.{_PLUGINS.get(name, name.title())}ImagePlugin")
        with path.open("rb") as file:
            image = Image.OPEN[name][0](file, "")
            return _decode_with_pillow(path, image, name, head, metadata)
    except UnmurkError:
        raise
    except MemoryError as error:
        raise UnmurkError(f"{path}: not enough memory to decode it") from error
    except Exception as error:  # On damaged input, decoders raise nearly any type.
        cause = " ".join(str(error).split()) or type(error).__name__
        raise UnmurkError(f"{path}: damaged or unsupported {name} file: {cause}") from error


def decode_header(path: Path) -> PhotoHeader:
    pages = decode(path, metadata=False).pages
    height, width = pages[0].shape[:2]
    pixel_count = sum(page.shape[0] * page.shape[1] for page in pages)
    return PhotoHeader(width, height, pixel_count, sum(page.nbytes for page in pages))


def _check_size(path: Path, pixel_count: int) -> None:
    if pixel_count > MAX_PIXELS:
        raise UnmurkError(f"{path}: larger than the limit of {MAX_PIXELS // 10**6} megapixels")


def _take_colour_tags(photo: Photo, path: Path, primaries: int, curve: int) -> None:
    if curve in _HDR_CURVES:
        raise UnmurkError(f"{path}: HDR ({_HDR_CURVES[curve]}) photos are not supported")
    if primaries > 2:  # Neither sRGB's nor unstated.
        photo.colour_tags = {"color_primaries": primaries, "transfer_characteristics": curve}


def _decode_with_pillow(
    path: Path, image: ImageFile.ImageFile, name: str, head: bytes, metadata: bool
) -> Photo:
    page_count = 1 if name == "JPEG" else getattr(image, "n_frames", 1)
    _check_size(path, image.width * image.height * (1 if name == "TIFF" else page_count))
    photo = Photo([], name, cmyk=image.mode == "CMYK")
    if name in ("PNG", "AVIF") and (
        tags := re.search(rb"colrnclx.(.).(.)|\x04cICP(.)(.)", head, re.S)
    ):
        _take_colour_tags(photo, path, *(ord(tag) for tag in tags.groups() if tag))
    if metadata:
        _describe(photo, image, head)
    pixel_count = 0
    for index in range(page_count):
        image.seek(index)
        pixel_count += image.width * image.height
        _check_size(path, pixel_count)
        if name == "TIFF" and pixel_count > (Image.MAX_IMAGE_PIXELS or MAX_PIXELS):
            Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # This plugin checks again while loading.
        bits = _stored_bits(image, head)
        if bits > 8 and (name == "AVIF" or image.mode in ("RGB", "RGBA")):
            photo.bits = bits
            photo.pages.append(_deep_page(path, image, index, bits))
        else:
            photo.pages.append(_page(path, image, is_last=index == page_count - 1))
        if page_count > 1 and name != "TIFF":
            photo.durations.append(image.info.get("duration") or 0)
        if bits > 8 and photo.cmyk and index == 0:
            photo.left_out.append("its precision beyond 8 bits, which is not kept for CMYK")
    return photo


def _page(path: Path, image: Image.Image, *, is_last: bool) -> Pixels:
    is_large_jpeg = image.format in ("JPEG", "MPO") and image.width * image.height >= LARGE_PIXELS
    if is_large_jpeg and image.mode == "RGB":
        pixels = decode_large_jpeg(path, image.height, image.width)
        if pixels is not None:
            return turn_upright(pixels, _orientation(image))
    image.load()  # A TIFF turns itself upright here, and drops the tag.
    if (turn := _TURNS.get(_orientation(image))) is not None:
        stored, image = image, image.transpose(turn)
        if is_last:
            stored.close()
    if image.mode in ("I", "F"):
        values = np.asarray(image)
        if not (values.min() >= 0 and values.max() <= (1 if image.mode == "F" else 65535)):
            raise UnmurkError(f"{path}: holds measurements, not 8-bit, 16-bit or 0..1 pixels")
    return pixels_of_pil(image)


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Viewers show a photo with unreadable EXIF as it is stored.
        return 1


def _stored_bits(image: Any, head: bytes) -> int:
    if image.format == "PNG":
        return head[24]
    if image.format == "TIFF":
        return int(max(image.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))))
    if image.format == "AVIF" and (found := re.search(rb"pixi\0\0\0\0.(.)", head, re.S)):
        return ord(found[1])
    return 8


def _deep_page(path: Path, image: Image.Image, index: int, bits: int) -> Pixels:
    import cv2

    if image.format == "TIFF" and image.getexif().get(ExifTags.Base.PlanarConfiguration) == 2:
        raise ValueError("16-bit colour must be saved interleaved, not per channel")
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    encoded = np.fromfile(path, np.uint8)
    decoded, pages = cv2.imdecodemulti(encoded, cv2.IMREAD_UNCHANGED, None, (index, index + 1))
    if not decoded or pages[0].dtype != np.uint16:
        raise ValueError(f"its {bits}-bit pixels cannot be decoded")
    pixels: Pixels = swap_red_and_blue(pages[0])
    if bits < 16:
        pixels = pixels << (16 - bits) | pixels >> (2 * bits - 16)
    is_upright = image.format == "TIFF"  # OpenCV has turned it.
    return pixels if is_upright else turn_upright(pixels, _orientation(image))


def swap_red_and_blue(pixels: Pixels) -> Pixels:
    """To or from OpenCV's channel order."""
    channels = channel_count(pixels)
    return pixels if channels < 3 else pixels.take([2, 1, 0, 3][:channels], axis=2)


def _describe(photo: Photo, image: Any, head: bytes) -> None:
    if photo.format == "PNG":
        # Reading `text` would decode the picture; chunks that come after it are rare.
        photo.text = {
            key: value
            for key, value in image.info.items()
            if isinstance(value, str) and not key.startswith(("XML:", "Raw profile"))
        }
        for chunk in re.finditer(rb"\0\0\0([\x01\x04 ])(gAMA|cHRM|sRGB)", head.split(b"IDAT")[0]):
            photo.png_chunks[chunk[2]] = head[chunk.end() : chunk.end() + ord(chunk[1])]
    _take_metadata(photo, image)
    photo.loop = image.info.get("loop")
    if (dpi := image.info.get("dpi")) and min(dpi) > 1:
        photo.dpi = (float(dpi[0]), float(dpi[1]))
    if photo.format == "JPEG":
        photo.lossless = False
        photo.chroma = _jpeg_chroma(image)
        if comment := image.info.get("comment"):
            photo.text = {"Comment": comment.decode(errors="replace")}
        if "mp" in image.info:
            photo.left_out.append(_EXTRA_PICTURES)
    elif photo.format == "WEBP":
        photo.lossless = b"VP8L" in head
    elif photo.format == "AVIF":
        photo.lossless, photo.chroma = False, "420"


def _jpeg_chroma(image: Any) -> str:
    """The coarsest that loses none of the upright picture's colour."""
    across, down = (image.layer[0][axis] > image.layer[-1][axis] for axis in (1, 2))
    across, down = (down, across) if _orientation(image) > 4 else (across, down)
    return "420" if across and down else "422" if across else "444"


def _take_metadata(photo: Photo, image: Image.Image) -> None:
    photo.icc_profile = image.info.get("icc_profile") or None
    xmp = image.info.get("xmp")
    if isinstance(xmp, bytes):
        if re.search(rb'(MotionPhoto|MicroVideo)="1"', xmp):
            photo.left_out.append("its motion clip")
        # The pixels are upright now, and whatever was appended to the old file is gone.
        stale = (
            rb'\s(tiff:Orientation|hdrgm:\w+|\w+:(MotionPhoto|MicroVideo)\w*)="[^"]*"'
            rb"|<(tiff:Orientation|Container:Directory)>.*?</\3>"
        )
        photo.xmp = re.sub(stale, b"", xmp, flags=re.S)
    try:
        stored = image.getexif()
        exif = Image.Exif()
        for tag in stored.keys() - set(_STORAGE_TAGS):
            is_folder = tag in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo)
            exif[tag] = dict(stored.get_ifd(tag)) if is_folder else stored[tag]
        details = exif.get(ExifTags.IFD.Exif, {})
        if ExifTags.IFD.Interop in details:
            details[ExifTags.IFD.Interop] = stored.get_ifd(ExifTags.IFD.Interop)
        if stored.get(ExifTags.Base.Orientation) in (5, 6, 7, 8) and {40962, 40963} <= set(details):
            details[40962], details[40963] = details[40963], details[40962]  # Width and height.
        photo.exif = exif.tobytes() if len(exif) else None
    except Exception:
        photo.left_out.append("its damaged EXIF data")


def _decode_heif(path: Path) -> Photo:
    import pillow_heif

    file = pillow_heif.open_heif(path.read_bytes(), convert_hdr_to_8bit=False)
    _check_size(path, sum(page.size[0] * page.size[1] for page in file))
    info = file.info
    pages = sorted(file, key=lambda page: not page.info["primary"])
    photo = Photo([np.array(page) for page in pages], "HEIF", lossless=False)  # Already upright.
    photo.bits, photo.chroma = info["bit_depth"], "444" if info.get("chroma", 0) > 420 else "420"
    if tags := info.get("nclx_profile"):
        _take_colour_tags(photo, path, tags["color_primaries"], tags["transfer_characteristics"])
    holder = Image.Image()
    holder.info = {name: info[name] for name in ("icc_profile", "exif", "xmp") if info.get(name)}
    _take_metadata(photo, holder)
    if info.get("depth_images") or info.get("aux"):
        photo.left_out.append(_EXTRA_PICTURES)
    return photo
