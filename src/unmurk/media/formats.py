"""Telling photos, videos and strays apart."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal

from unmurk.errors import UnmurkError

PHOTO_FORMAT_OF_SUFFIX = {
    suffix: name
    for name, suffixes in {
        "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
        "PNG": ".png .apng",
        "WEBP": ".webp",
        "TIFF": ".tif .tiff",
        "BMP": ".bmp",
        "GIF": ".gif",
        "HEIF": ".heic .heif .hif",
        "AVIF": ".avif",
    }.items()
    for suffix in suffixes.split()
}
VIDEO_SUFFIXES = frozenset(
    re.findall(
        r"\S+",
        ".mp4 .m4v .mov .mkv .webm .avi .ts .mts .m2ts .mpg .mpeg .vob .wmv .asf .flv .3gp .3g2 "
        ".ogv .mxf .y4m .h264 .264 .h265 .265 .hevc .mjpeg .mjpg .dav .dv",
    )
)
VIDEO_CONTAINER_OF_SUFFIX = {
    ".mp4": "mp4",
    ".m4v": "mp4",
    ".mov": "mov",
    ".mkv": "matroska",
    ".webm": "webm",
}
"""What can be written."""
# Most of these begin like a TIFF, and would be read as their own small preview.
RAW_SUFFIXES = frozenset(
    re.findall(r"\S+", ".dng .cr2 .cr3 .nef .nrw .arw .sr2 .orf .rw2 .raf .pef .srw .3fr .iiq .gpr")
) | {".crw", ".mrw", ".x3f", ".erf", ".kdc", ".dcr", ".mos", ".mef", ".rwl", ".srf", ".fff"}
RAW_REFUSAL = "camera raw files are not supported; export it as a TIFF"
# CR2, CR3, CRW, ORF, RW2, RAF, MRW, X3F and IIQ. The others are told from a TIFF by their tags.
_RAW_SIGNATURE = (
    rb"II\*\0....CR\x02|....ftypcrx |II....HEAPCCDR|IIR[OS]\x08\0|MMOR\0\0|IIU\0|FUJIFILMCCD-RAW"
    rb"|\0MRM|FOVb|II\*\0....IIII.waR"
)
_UNREAD_PICTURE_SUFFIXES = RAW_SUFFIXES | frozenset(
    re.findall(r"\S+", ".ppm .pgm .pbm .pnm .pfm .jp2 .j2k .jpx .jxl .exr .hdr .tga .psd .qoi")
)
# Cameras' previews, and sound files, which begin like a photo or a video.
_STRAY_SUFFIXES = frozenset({".thm", ".lrv", ".lrf", ".m4a", ".m4b", ".mka", ".weba"})
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})
_PHOTO_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "WEBP": rb"RIFF....WEBP",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "GIF": rb"GIF8[79]a",
    "AVIF": rb"....ftyp(avi[fs]|m[is]f1(....){1,6}avi[fs])",
    "HEIF": rb"....ftyp(he[iv][cxms]|m[is]f1)",
}
_VIDEO_SIGNATURE = rb"....ftyp(isom|iso\d|mp4\d|qt  |avc1|M4V |3g)|\x1a\x45\xdf\xa3|RIFF....AVI "
# These count only in a file without a suffix, since sound and other data can begin alike.
_WEAK_VIDEO_SIGNATURES = {
    "MP4, MOV": rb"....(ftyp|moov|mdat|wide|free|skip)(?=.*\0)",
    # Packets of 188 or 192 bytes. A recording may begin in the middle of one.
    "TS": rb"(?=.*[\0\xff]).{0,191}?G((.{187}G){4}|(.{191}G){4})",
    "MPEG, H.264, H.265": rb"\0{2,3}\x01[\xba\xb3\x06\x09\x27\x47\x67\x40\x46]",
    "WMV": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "FLV": rb"FLV\x01",
    "Ogg": rb"OggS\0",
    "MXF": rb"\x06\x0e\x2b\x34\x02\x05\x01\x01",
    "Y4M": rb"YUV4MPEG2 ",
    "DAV": rb"DHAV[\xf0\xf1\xfc\xfd]|DAHUA.*\0",
    "DV": rb"\x1f\x07\0[\x3f\xbf]",
}

Kind = Literal["photo", "video"]
log = logging.getLogger("unmurk")


def partial_name(path: Path) -> Path:
    """Where the usable beginning of an output goes when it cannot be finished."""
    return path.with_name(f"{path.stem}.unmurk-partial{path.suffix}")


def first_bytes(path: Path, count: int = 512) -> bytes:
    try:
        if path.exists() and not path.is_file():  # Opening a pipe would wait for its writer.
            raise UnmurkError(f"{path}: not a regular file")
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise UnmurkError(f"{path}: {(error.strerror or 'cannot be read').lower()}") from error


def photo_format(head: bytes) -> str | None:
    """The name of the format that begins with `head`."""
    matches = (name for name, start in _PHOTO_SIGNATURES.items() if re.match(start, head, re.S))
    return next(matches, None)


def is_raw(path: Path, head: bytes) -> bool:
    """Whether the name or the first bytes mark a camera's raw file."""
    return path.suffix.lower() in RAW_SUFFIXES or bool(re.match(_RAW_SIGNATURE, head, re.S))


def kind_of(path: Path) -> Kind | None:
    """What a file holds, by its content; failing that, what its name claims it holds."""
    suffix = path.suffix.lower()
    try:
        head = first_bytes(path, 1024)
    except UnmurkError:
        head = b""  # Whoever goes on to read it reports why.
    if photo_format(head) and suffix not in (".mjpeg", ".mjpg"):
        return "photo"
    if re.match(_RAW_SIGNATURE, head, re.S):
        return "photo"  # So that it is refused as what it is.
    if suffix == ".ts" and head and b"\0" not in head:
        return None  # TypeScript
    if re.match(_VIDEO_SIGNATURE, head, re.S) or suffix in VIDEO_SUFFIXES:
        return "video"
    if not suffix and any(re.match(s, head, re.S) for s in _WEAK_VIDEO_SIGNATURES.values()):
        return "video"
    return "photo" if suffix in PHOTO_FORMAT_OF_SUFFIX else None


def walk_media(
    folder: Path,
    skip: Iterable[Path] = (),
    on_error: Callable[[UnmurkError], None] = log.warning,
) -> Iterator[tuple[Path, Kind]]:
    """The photos and videos under `folder`, in order, without strays and the folders in `skip`."""

    def visit(here: Path, above: frozenset[Path]) -> Iterator[tuple[Path, Kind]]:
        real = here.resolve()
        if real in above:  # A link back up the tree, or the skipped folder.
            return
        try:
            with os.scandir(here) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            on_error(UnmurkError(f"{here}: {(error.strerror or 'cannot be listed').lower()}"))
            return
        for entry in entries:
            path = here / entry.name
            if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
                continue
            if entry.is_dir():
                yield from visit(path, above | {real})
            elif path.suffix.lower() in _UNREAD_PICTURE_SUFFIXES:
                unread[path.suffix.lower()] += 1
            elif (
                (entry.is_file() or not path.exists())  # Broken links count; pipes do not.
                and path.suffix.lower() not in _STRAY_SUFFIXES
                and (kind := kind_of(path))
            ):
                yield path, kind

    unread: Counter[str] = Counter()
    yield from visit(folder, frozenset(path.resolve() for path in skip) - {folder.resolve()})
    if unread:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in unread.most_common())
        log.warning("%s: passed over pictures in unsupported formats: %s", folder, kinds)
