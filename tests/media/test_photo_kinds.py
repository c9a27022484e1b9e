"""Less common kinds of photo file: each is read rightly, or refused as what it is."""

import io
import multiprocessing
import struct
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from unmurk.errors import UnmurkError
from unmurk.media.formats import kind_of
from unmurk.media.photos import Photo, read_header, read_photo, read_rgb, write_photo


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)


def jpeg(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("tile", [None, (16, 16)])
@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("kind", ["rgb", "minisblack", "miniswhite"])
def test_tiff_layouts_give_the_same_pixels(tmp_path, kind, planar, tile, dtype):
    pixels = noise(40, 50, 4 if kind == "rgb" else 2, dtype=dtype)
    stored = pixels.copy()
    if kind == "miniswhite":
        stored[..., 0] = ~stored[..., 0]
    tifffile.imwrite(
        tmp_path / "a.tif",
        stored.transpose(2, 0, 1) if planar == "separate" else stored,
        photometric=kind,
        planarconfig=planar,
        tile=tile,
        extrasamples=[2],
        byteorder=">",
        bigtiff=bool(tile),
    )
    assert np.array_equal(read_photo(tmp_path / "a.tif").pixels, pixels)


@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_only_a_channel_marked_as_alpha_is_alpha(tmp_path, planar):
    def read(use):
        stored = np.full((4, 4, 4), 51, np.uint8)
        tifffile.imwrite(
            tmp_path / "a.tif", stored, photometric="rgb", planarconfig=planar, extrasamples=[use]
        )
        return read_photo(tmp_path / "a.tif")

    assert read(0).pixels[0, 0].tolist() == [51, 51, 51]
    assert read(0).left_out == ["its extra channels"]
    assert read(1).pixels[0, 0].tolist() == [255, 255, 255, 51]


@pytest.mark.parametrize("compression", ["zstd", "lzma"])
def test_tiff_compressions_that_libvips_lacks(tmp_path, compression):
    image = Image.fromarray(noise(20, 30, 3))
    image.save(tmp_path / "a.tif", compression=compression, tiffinfo={274: 6})
    assert np.array_equal(read_rgb(tmp_path / "a.tif"), np.rot90(image, -1))
    assert read_header(tmp_path / "a.tif").width == 20


def test_float_colour_and_unlike_pages_survive_in_a_tiff(tmp_path):
    pages = [noise(20, 30, 3).astype(np.float32) / 255, noise(9, 7), noise(5, 6, 4, dtype="u2")]
    write_photo(tmp_path / "a.tif", Photo(pages))
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        for read in ([page.asarray() for page in file.pages], read_photo(tmp_path / "a.tif").pages):
            assert all(np.array_equal(a, b) for a, b in zip(read, pages, strict=True))


@pytest.mark.parametrize("preview_first", [False, True])
def test_a_tiffs_preview_is_not_a_page(tmp_path, preview_first):
    pixels = noise(32, 48, 3)
    pages = [(pixels, 0), (pixels[::4, ::4], 1)]
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for page, kind in reversed(pages) if preview_first else pages:
            file.write(page, subfiletype=kind)
    assert np.array_equal(read_rgb(tmp_path / "a.tif"), pixels)


def test_a_tiff_whose_pages_form_a_loop_ends(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(8, 8))
    data = bytearray((tmp_path / "a.tif").read_bytes())
    struct.pack_into("<I", data, 10 + 12 * data[8], 8)
    (tmp_path / "a.tif").write_bytes(data)
    assert len(read_photo(tmp_path / "a.tif").pages) == 1


@pytest.mark.parametrize("kind", ["dng", "nested", "cr2", "cr3", "orf", "raf", "rw2"])
def test_raw_files_are_known_by_content(tmp_path, kind):
    path = tmp_path / "upload"
    if kind == "dng":
        tifffile.imwrite(path, noise(8, 8, 3), extratags=[(50706, "B", 4, (1, 4, 0, 0))])
    elif kind == "nested":
        with tifffile.TiffWriter(path) as file:
            file.write(noise(8, 8, 3), subfiletype=1, subifds=1)
            file.write(noise(32, 32, dtype=np.uint16))
    else:
        heads = {"cr2": b"II*\0\x10\0\0\0CR\2\0", "cr3": b"\0\0\0\x18ftypcrx \0\0\0\1crx isom"}
        heads |= {"orf": b"IIRO\x08\0", "raf": b"FUJIFILMCCD-RAW ", "rw2": b"IIU\0"}
        path.write_bytes(heads[kind] + bytes(100))
    assert kind_of(path) == "photo"
    for read in (read_photo, read_header):
        with pytest.raises(UnmurkError, match="camera raw"):
            read(path)


def test_16_bit_grey_with_alpha_stays_grey(tmp_path):
    write_photo(tmp_path / "a.png", noise(9, 8, 2, dtype=np.uint16))
    assert (tmp_path / "a.png").read_bytes()[24:26] == bytes([16, 4])
    assert np.array_equal(read_photo(tmp_path / "a.png").pixels, noise(9, 8, 2, dtype=np.uint16))


def test_a_png_with_all_its_pixels_is_read(tmp_path):
    Image.fromarray(noise(9, 8, 3)).save(tmp_path / "a.png", dpi=(300, 300))
    damaged = (tmp_path / "a.png").read_bytes().replace(b"pHYs", b"iCCP")[:-12]
    (tmp_path / "a.png").write_bytes(damaged)
    assert np.array_equal(read_rgb(tmp_path / "a.png"), noise(9, 8, 3))


@pytest.mark.parametrize("range_", ["full", "limited"])
def test_a_grey_avif_stays_grey_at_its_own_levels(tmp_path, range_):
    ramp = np.tile(np.arange(256, dtype=np.uint8), (16, 1))
    Image.fromarray(ramp).save(tmp_path / "a.avif", quality=100, subsampling="4:0:0", range=range_)
    write_photo(tmp_path / "b.avif", read_photo(tmp_path / "a.avif"))
    assert np.abs(read_photo(tmp_path / "b.avif").pixels - ramp.astype(int)).max() <= 3


def test_an_avif_is_cropped_as_it_asks(tmp_path):
    exif = Image.Exif()
    exif[274] = 3
    Image.fromarray(noise(96, 128, 3)).save(tmp_path / "a.avif", exif=exif)
    # Pillow writes no crop, so the box of a turn is swapped for one, which is 31 bytes longer.
    data = bytearray((tmp_path / "a.avif").read_bytes())
    items = data.index(b"iloc") + 10
    places = [data.index(name) - 4 for name in (b"meta", b"iprp", b"ipco")]
    for place in places + [items + 8 + 14 * item for item in range(data[items + 1])]:
        struct.pack_into(">I", data, place, int.from_bytes(data[place : place + 4]) + 31)
    turn = data.index(b"irot") - 4
    data[turn : turn + 9] = struct.pack(">I4s8i", 40, b"clap", 64, 1, 48, 1, 0, 1, 0, 1)
    (tmp_path / "a.avif").write_bytes(data)
    assert read_rgb(tmp_path / "a.avif").shape == (48, 64, 3)
    assert read_header(tmp_path / "a.avif").pixel_count == 48 * 64


@pytest.mark.parametrize("suffix", [".heic", ".avif"])
def test_deep_opaque_alpha_stays_opaque(tmp_path, suffix):
    write_photo(tmp_path / f"a{suffix}", np.full((16, 16, 4), 65535, np.uint16))
    assert (read_photo(tmp_path / f"a{suffix}").pixels[..., 3:] == 65535).all()
    write_photo(tmp_path / "b.jpg", read_photo(tmp_path / f"a{suffix}"))
    assert read_rgb(tmp_path / "b.jpg").min() == 255


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".png"])
@pytest.mark.parametrize("plays", [0, 1, 3])
def test_an_animation_keeps_its_transparency_and_its_count_of_plays(tmp_path, suffix, plays):
    frames = np.zeros((2, 16, 16, 4), np.uint8)
    frames[0, :8] = frames[1, 8:] = 255
    write_photo(tmp_path / f"a{suffix}", Photo(list(frames), durations=[50, 70], loop=plays))
    photo = read_photo(tmp_path / f"a{suffix}")
    assert (photo.loop, photo.durations) == (plays, [50, 70])
    assert np.array_equal(np.array(photo.pages)[..., 3], frames[..., 3])


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("quality", [60, 100])
def test_a_damaged_jpeg_is_reported_and_an_untidy_one_is_not(tmp_path, caplog, quality, options):
    path, whole = tmp_path / "a.jpg", jpeg(noise(300, 400, 3), quality=quality, **options)
    expected = np.asarray(Image.open(io.BytesIO(whole)))
    for untidy in (
        whole[:-2],
        whole + b"trailer",
        whole[:-2] + bytes(900) + whole[-2:],
        whole[:20] + b"junk" + whole[20:],
    ):
        path.write_bytes(untidy)
        assert np.array_equal(read_rgb(path), expected)
    assert "damaged" not in caplog.text
    middle = len(whole) * 2 // 3
    path.write_bytes(whole[:middle] + bytes(4096) + whole[middle + 4096 :])
    assert read_photo(path).is_damaged
    assert "a.jpg: the file is damaged" in caplog.text


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".bmp", ".heic", ".avif"])
def test_the_header_gives_the_decoded_size(tmp_path, suffix):
    write_photo(tmp_path / f"a{suffix}", noise(20, 30, 3, dtype=np.uint16))
    header, photo = read_header(tmp_path / f"a{suffix}"), read_photo(tmp_path / f"a{suffix}")
    assert (header.width, header.height, header.byte_count) == (30, 20, photo.pixels.nbytes)


@pytest.mark.parametrize("start", [b"", b"\x89PNG\r\n\x1a\n", b"II*\0", b"GIF89a"])
def test_libvips_does_not_choose_a_loader_of_its_own(tmp_path, start):
    svg = b'<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"></svg>'
    (tmp_path / "a.png").write_bytes(start + svg)
    with pytest.raises(UnmurkError):
        read_photo(tmp_path / "a.png")


def copy_as_tiff(path):
    write_photo(path.with_suffix(".tif"), read_photo(path))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("suffix", [".png", ".webp", ".avif"])
def test_a_forked_process_reads_and_writes(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write_photo(path, noise(20, 30, 3))
    child = multiprocessing.get_context("fork").Process(target=copy_as_tiff, args=[path])
    child.start()
    child.join(30)
    child.kill()
    assert np.array_equal(read_rgb(tmp_path / "a.tif"), read_rgb(path))


@pytest.mark.parametrize("orientation", [2, 3, 8])
def test_avif_alpha_turns_with_the_picture_even_if_not_marked(tmp_path, orientation):
    image, exif = Image.new("RGBA", (64, 32), (200, 0, 0, 255)), Image.Exif()
    image.paste((0, 0, 200, 0), (0, 0, 24, 16))
    exif[274] = orientation
    image.save(path := tmp_path / "a.avif", exif=exif, quality=100)
    data = bytearray(path.read_bytes())
    box = data.find(b"ipma") - 4
    last = box + int.from_bytes(data[box : box + 4]) - 1  # The alpha's last property: its turn.
    assert data[last] & 0x80
    data[last] = 0
    path.write_bytes(data)
    pixels = read_photo(path).pixels
    assert np.mean((pixels[..., 2] > 100) != (pixels[..., 3] < 128)) < 0.01
