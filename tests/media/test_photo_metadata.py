import struct

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, IptcImagePlugin

from unmurk.media.photos import Photo, copy_photo, read_photo, read_rgb, write_photo

pillow_heif.register_heif_opener()

PIXELS = np.random.default_rng(0).integers(0, 255, (32, 48, 3), np.uint8)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
IPTC = b"\x1c\x02\x00\0\x02\0\x04\x1c\x02\x74\0\x0dPrivate Owner"
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/" a="Private place"></x:xmpmeta>'
NOTE, NOTE_OFFSET = b"Private offsets from the start of the block", 300
THUMBNAIL = b"\xff\xd8old picture\xff\xd9"
SUFFIXES = [".jpg", ".png", ".webp", ".tif", ".heic", ".avif"]


def directory(entries, following=0):
    packed = b"".join(struct.pack("<HHII", *entry) for entry in entries)
    return struct.pack("<H", len(entries)) + packed + struct.pack("<I", following)


def camera_exif(orientation):
    """Laid out with gaps, as cameras do, so that writing it anew would move the maker note."""
    block = b"II*\0\x08\0\0\0" + directory([(274, 3, 1, orientation), (34665, 4, 1, 100)], 200)
    block = block.ljust(100, b"\0") + directory(
        [(37500, 7, len(NOTE), NOTE_OFFSET), (40962, 4, 1, 48), (40963, 4, 1, 32)]
    )
    block = block.ljust(200, b"\0") + directory([(513, 4, 1, 400), (514, 4, 1, len(THUMBNAIL))])
    return b"Exif\0\0" + (block.ljust(NOTE_OFFSET, b"\0") + NOTE).ljust(400, b"\0") + THUMBNAIL


def camera_jpeg(path, orientation=1):
    resources = b"Photoshop 3.0\0"
    for code, body in ((0x040C, THUMBNAIL + b"\0"), (0x0404, IPTC)):
        resources += struct.pack(">4sHHI", b"8BIM", code, 0, len(body)) + body
    Image.fromarray(PIXELS).save(
        path,
        exif=camera_exif(orientation),
        xmp=XMP,
        icc_profile=SRGB,
        comment=b"Private caf\xe9",
        extra=b"\xff\xed" + struct.pack(">H", len(resources) + 3) + resources + b"\0",
    )
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_metadata_survives_a_trip_through_each_format(tmp_path, caplog, suffix):
    between, back = tmp_path / f"b{suffix}", tmp_path / "c.jpg"
    write_photo(between, read_photo(camera_jpeg(tmp_path / "a.jpg", orientation=6)))
    write_photo(back, read_photo(between))
    assert b"old picture" not in between.read_bytes()
    with Image.open(back) as image:
        assert image.size == (32, 48)
        assert image.info["exif"][6 + NOTE_OFFSET :].startswith(NOTE)
        assert 274 not in image.getexif()
        assert image.getexif().get_ifd(34665) == {37500: NOTE, 40962: 32, 40963: 48}
        assert (image.info["xmp"], image.info["icc_profile"]) == (XMP, SRGB)
        if suffix in (".jpg", ".png", ".tif"):
            assert IptcImagePlugin.getiptcinfo(image)[2, 116] == b"Private Owner"
            assert "IPTC" not in caplog.text
        else:
            assert "without its IPTC data" in caplog.text
        if suffix == ".jpg":
            assert image.info["comment"] == b"Private caf\xe9"


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".gif", ".bmp"])
def test_stripping_leaves_only_the_colour_profile(tmp_path, suffix):
    path = tmp_path / f"b{suffix}"
    write_photo(path, read_photo(camera_jpeg(tmp_path / "a.jpg")), strip=True)
    assert b"Private" not in path.read_bytes()
    photo = read_photo(path)
    assert not (photo.exif or photo.xmp or photo.iptc or photo.text)
    assert photo.icc_profile == (SRGB if suffix in SUFFIXES else None)


@pytest.mark.parametrize("orientation", [1, 6])
def test_an_unchanged_photo_is_stripped_too(tmp_path, orientation):
    source, copy = camera_jpeg(tmp_path / "a.jpg", orientation), tmp_path / "b.jpg"
    source.write_bytes(source.read_bytes() + b"Private trailer")
    copy_photo(source, copy, read_photo(source))
    assert copy.read_bytes() == source.read_bytes()
    copy_photo(source, copy, read_photo(source), strip=True)
    assert b"Private" not in copy.read_bytes()
    assert read_photo(copy).icc_profile == SRGB
    error = np.abs(read_rgb(copy) - read_rgb(source).astype(int)).mean()
    assert error == 0 if orientation == 1 else error < 10


def test_metadata_too_large_for_jpeg_costs_a_warning(tmp_path, caplog):
    exif = Image.Exif()
    exif[271], exif[270] = "Acme", "x" * 80_000
    photoshop = struct.pack(">4sHHI", b"8BIM", 2000, 0, 80_000) + bytes(80_000)
    profile = SRGB + bytes(150_000)
    photo = Photo([PIXELS], "PNG", profile, exif.tobytes(), XMP + b" " * 80_000, IPTC, photoshop)
    write_photo(tmp_path / "a.jpg", photo)
    assert all(name in caplog.text for name in ("EXIF", "XMP", "Photoshop"))
    with Image.open(tmp_path / "a.jpg") as image:
        assert dict(image.getexif()) == {271: "Acme"}
        assert image.info["icc_profile"] == profile
        assert IptcImagePlugin.getiptcinfo(image)[2, 116] == b"Private Owner"


@pytest.mark.parametrize("suffix", [".png", ".webp", ".avif", ".heic", ".tif"])
def test_other_formats_hold_large_metadata(tmp_path, suffix):
    exif = Image.Exif()
    exif[270] = "x" * (64_000 if suffix == ".avif" else 80_000)
    write_photo(tmp_path / f"a{suffix}", Photo([PIXELS], exif=exif.tobytes(), xmp=XMP * 2000))
    with Image.open(tmp_path / f"a{suffix}") as image:
        assert image.getexif()[270] == exif[270]
    assert read_photo(tmp_path / f"a{suffix}").xmp == XMP * 2000
