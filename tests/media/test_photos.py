import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, JpegImagePlugin

from unmurk.errors import UnmurkError, UsageError
from unmurk.media.photos import Photo, list_photos, read_photo, read_rgb, write_photo

pillow_heif.register_heif_opener()

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SUFFIXES = [".jpg", ".png", ".webp", ".tif", ".heic", ".avif"]


def gradient(channels=3, dtype=np.uint8, height=48, width=64):
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    planes = np.dstack([0.1 + 0.8 * x, 0.2 + 0.6 * y, 0.7 - 0.5 * x * y, 1 - 0.9 * y])
    planes = planes[..., {1: 0, 2: [0, 3], 3: [0, 1, 2], 4: [0, 1, 2, 3]}[channels]]
    scale = np.iinfo(dtype).max if dtype != np.float32 else 1
    return np.ascontiguousarray(planes * scale, dtype)


def error(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(float) - b).mean()


def camera_exif(orientation=1):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = orientation, "Acme"
    exif[0x8769] = {0x9003: "2024:05:06 07:08:09"}
    exif[0x8825] = {1: "N"}
    return exif.tobytes()


def assert_has_camera_metadata(path):
    with Image.open(path) as image:
        exif = image.getexif()
        assert exif[0x010F] == "Acme"
        assert exif.get_ifd(0x8769)[0x9003] == "2024:05:06 07:08:09"
        assert exif.get_ifd(0x8825)[1] == "N"
        assert exif.get(0x0112, 1) == 1
        assert image.info["icc_profile"] == SRGB


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_come_upright_and_keep_their_metadata(tmp_path, suffix, orientation):
    source, copy = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    stored = Image.fromarray(gradient())
    stored.save(source, exif=camera_exif(orientation), icc_profile=SRGB, quality=95)
    stored = Image.fromarray(gradient())
    stored.info["exif"] = camera_exif(orientation)
    upright = np.asarray(ImageOps.exif_transpose(stored))

    assert error(read_rgb(source), upright) < 2
    write_photo(copy, read_photo(source))
    assert error(read_rgb(copy), read_rgb(source)) < 1.5
    assert_has_camera_metadata(copy)


@pytest.mark.parametrize("options", [{}, {"progressive": True, "subsampling": 0}])
def test_large_jpegs_are_read_and_written_as_pillow_would(tmp_path, options):
    source, copy = tmp_path / "a.jpg", tmp_path / "b.jpg"
    image = Image.fromarray(gradient()).resize((1801, 1201))
    image.save(source, exif=camera_exif(6), icc_profile=SRGB, dpi=(300, 300), **options)
    with Image.open(source) as image:
        assert np.array_equal(read_rgb(source), ImageOps.exif_transpose(image))
    write_photo(copy, read_photo(source))
    assert_has_camera_metadata(copy)
    with Image.open(copy) as image:
        assert image.info["dpi"] == (300, 300)
        assert error(np.asarray(image), read_rgb(source)) < 0.5
    source.write_bytes(source.read_bytes()[:-5000])
    with pytest.raises(UnmurkError, match="damaged"):
        read_photo(source)


@pytest.mark.parametrize("size", [(64, 48), (1802, 1202)])
@pytest.mark.parametrize(
    ("stored", "orientation", "written"),
    [("4:4:4", 1, 0), ("4:2:2", 1, 1), ("4:2:2", 6, 0), ("4:2:0", 6, 2)],
)
def test_a_jpeg_loses_no_colour_resolution(tmp_path, size, stored, orientation, written):
    image = Image.fromarray(gradient()).resize(size)
    image.save(tmp_path / "a.jpg", subsampling=stored, exif=camera_exif(orientation))
    write_photo(tmp_path / "b.jpg", read_photo(tmp_path / "a.jpg"))
    with Image.open(tmp_path / "b.jpg") as copy:
        assert JpegImagePlugin.get_sampling(copy) == written


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_photos_come_upright(tmp_path, suffix, orientation):
    path, pixels = tmp_path / f"a{suffix}", gradient(dtype=np.uint16)
    write_photo(path, Photo([pixels], exif=camera_exif(orientation)))
    with Image.open(path) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    assert np.array_equal(read_photo(path).pixels >> 8, expected)


@pytest.mark.parametrize(
    ("suffix", "channels", "dtype", "tolerance"),
    [
        *[(".png", channels, np.uint8, 0) for channels in (1, 2, 3, 4)],
        *[(".png", channels, np.uint16, 0) for channels in (1, 3, 4)],
        *[(".tif", channels, np.uint8, 0) for channels in (1, 2, 3, 4)],
        *[(".tif", channels, np.uint16, 0) for channels in (1, 3, 4)],
        (".tif", 1, np.float32, 0),
        (".webp", 4, np.uint8, 0),
        (".bmp", 3, np.uint8, 0),
        (".bmp", 4, np.uint8, 0),
        (".jpg", 1, np.uint8, 0.5),
        (".heic", 4, np.uint8, 1),
        (".heic", 3, np.uint16, 150),
        (".avif", 4, np.uint8, 1),
        (".avif", 3, np.uint16, 200),
    ],
)
def test_channels_and_depth_survive(tmp_path, suffix, channels, dtype, tolerance):
    path, pixels = tmp_path / f"a{suffix}", gradient(channels, dtype)
    write_photo(path, pixels)
    back = read_photo(path).pixels
    assert back.dtype == dtype
    assert error(back, pixels) <= tolerance


@pytest.mark.parametrize("suffix", [".png", ".tif", ".heic", ".avif"])
def test_deep_photos_keep_their_metadata(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write_photo(path, Photo([gradient(dtype=np.uint16)], exif=camera_exif(), icc_profile=SRGB))
    assert_has_camera_metadata(path)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_png_keeps_its_gamma_text_and_resolution(tmp_path, dtype):
    gamma = {b"gAMA": struct.pack(">I", 55556)}
    photo = Photo([gradient(dtype=dtype)], png_chunks=gamma, text={"Title": "夜"}, dpi=(254, 254))
    write_photo(tmp_path / "a.png", photo)
    write_photo(tmp_path / "b.png", read_photo(tmp_path / "a.png"))
    with Image.open(tmp_path / "b.png") as image:
        assert image.info == {"gamma": 0.55556, "Title": "夜", "dpi": (254, 254)}


@pytest.mark.parametrize("suffix", [".png", ".heic"])
def test_gamut_tags_are_kept_or_reported_and_hdr_is_refused(tmp_path, caplog, suffix):
    path, wide = tmp_path / f"a{suffix}", {"color_primaries": 12, "transfer_characteristics": 13}
    write_photo(path, Photo([gradient()], colour_tags=wide))
    assert read_photo(path).colour_tags == wide
    write_photo(tmp_path / "b.jpg", read_photo(path))
    assert "wide-gamut" in caplog.text
    write_photo(path, Photo([gradient()], colour_tags=wide | {"transfer_characteristics": 16}))
    with pytest.raises(UnmurkError, match=r"HDR \(PQ\)"):
        read_photo(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [*SUFFIXES, ".gif", ".bmp"])
def test_random_damage_gives_a_photo_or_a_clear_error(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("unmurk.media.photo_record.MAX_PIXELS", 10_000)
    path, rng = tmp_path / f"a{suffix}", np.random.default_rng(0)
    write_photo(path, Photo([gradient(height=16, width=16)], exif=camera_exif(6)))
    intact, refused = path.read_bytes(), 0
    for _ in range(30):
        damaged = np.frombuffer(intact, np.uint8).copy()
        damaged[rng.integers(0, min(len(intact), 400), 3)] = rng.integers(0, 256, 3)
        path.write_bytes(damaged.tobytes())
        try:
            write_photo(tmp_path / f"b{suffix}", read_photo(path))
        except UnmurkError as error:
            assert str(error).startswith(str(tmp_path)) and "\n" not in str(error)
            refused += 1
    assert refused


def test_deep_tiffs_agree_with_other_programs(tmp_path):
    pixels = gradient(dtype=np.uint16, height=600, width=700)
    write_photo(tmp_path / "ours.tif", pixels)
    assert np.array_equal(tifffile.imread(tmp_path / "ours.tif"), pixels)
    cv2.imwrite(tmp_path / "lzw.tif", pixels[..., ::-1])
    tifffile.imwrite(tmp_path / "big-endian.tif", pixels, byteorder=">")
    tifffile.imwrite(tmp_path / "planar.tif", pixels.transpose(2, 0, 1), photometric="rgb")
    for name in ("lzw", "big-endian", "planar"):
        assert np.array_equal(read_photo(tmp_path / f"{name}.tif").pixels, pixels), name


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("palette.png", "P", {}),
        ("palette.gif", "P", {}),
        ("print.jpg", "CMYK", {"quality": 95}),
        ("print.tif", "CMYK", {}),
        ("progressive.JPG", "RGB", {"progressive": True, "quality": 95}),
        ("misnamed.jpg", "RGB", {"format": "PNG"}),
        ("夜景 ночь", "RGB", {"format": "BMP"}),
    ],
)
def test_kinds_of_photo_read_as_their_colours(tmp_path, name, mode, options):
    image = Image.fromarray(gradient())
    (image.quantize() if mode == "P" else image.convert(mode)).save(tmp_path / name, **options)
    assert error(read_rgb(tmp_path / name), gradient()) < 4
    photo = read_photo(tmp_path / name)
    write_photo(tmp_path / "copy", photo, format=photo.format)
    with Image.open(tmp_path / "copy") as copy:
        assert (copy.mode == "CMYK") == (mode == "CMYK")
        assert error(np.asarray(copy.convert("RGB")), gradient()) < 4


@pytest.mark.parametrize("suffix", [".tif", ".png", ".webp", ".gif", ".avif", ".heic"])
def test_every_page_is_kept(tmp_path, suffix):
    first, *others = (Image.fromarray(gradient() // n) for n in (1, 2, 3))
    source, copy = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    first.save(source, save_all=True, append_images=others, duration=[40, 80, 120], loop=0)
    write_photo(copy, read_photo(source))
    photo = read_photo(copy)
    assert len(photo.pages) == 3
    assert error(photo.pages[2][..., :3], gradient() // 3) < 4
    assert photo.durations == ([] if suffix in (".tif", ".heic") else [40, 80, 120])
    with pytest.raises(UnmurkError, match="3 pages"):
        read_rgb(source)


@pytest.mark.parametrize(
    ("name", "photo", "cause"),
    [
        ("a.jpg", Photo([gradient(4)]), "transparency"),
        ("a.jpg", Photo([gradient(), gradient()]), "2 pages"),
        ("a.png", Photo([gradient(), gradient(width=9)]), "different sizes"),
        ("a.webp", Photo([gradient(height=1, width=17000)]), "16383"),
    ],
)
def test_a_format_that_would_lose_content_is_refused(tmp_path, name, photo, cause):
    with pytest.raises(UnmurkError, match=cause):
        write_photo(tmp_path / name, photo)
    assert not list(tmp_path.iterdir())


def test_lost_precision_is_reported_and_unused_alpha_is_not(tmp_path, caplog):
    opaque = gradient(4)
    opaque[..., 3] = 255
    write_photo(tmp_path / "a.jpg", opaque)
    assert not caplog.text
    write_photo(tmp_path / "b.jpg", gradient(dtype=np.uint16))
    assert "beyond 8 bits" in caplog.text


def test_an_unknown_suffix_is_a_wrong_call(tmp_path):
    with pytest.raises(UsageError):
        write_photo(tmp_path / "a.doc", gradient())


def encoded(format):
    file = io.BytesIO()
    noise = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save(file, format)
    return file.getvalue()


def png_claiming(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return (
        encoded("PNG")[:12] + header + struct.pack(">I", zlib.crc32(header)) + encoded("PNG")[33:]
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("missing.jpg", None, "no such file"),
        ("empty.jpg", b"", "empty"),
        ("page.jpg", b"<html>", "not a JPEG"),
        ("shot.dng", encoded("TIFF"), "camera raw"),
        ("huge.png", png_claiming(20000, 20000), "300 megapixels"),
        ("phone.png", png_claiming(16320, 12240), "damaged"),
        *[
            (f"cut.{format}", encoded(format)[:-900], "damaged")
            for format in ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "HEIF", "AVIF")
        ],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named_with_the_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UnmurkError, match=f"{name}: .*{cause}") as raised:
        read_photo(tmp_path / name)
    assert "\n" not in str(raised.value)


def test_listing_passes_over_strays(tmp_path, caplog):
    photos = ["A.JPG", "no-suffix", "sub/夜.png"]
    strays = ["._A.JPG", ".thumbs/a.jpg", "__MACOSX/a.jpg", "@eaDir/a.jpg", "a.THM", "a.dng"]
    for name in photos + strays:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(encoded("JPEG"))
    (tmp_path / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0")
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    (tmp_path / "sub/scan.ppm").touch()
    assert list_photos(tmp_path) == [tmp_path / name for name in photos]
    assert [message.split(": ")[-1] for message in caplog.messages] == ["1 .dng, 1 .ppm"]
