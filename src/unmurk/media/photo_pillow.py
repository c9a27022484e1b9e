"""What libvips has no codec for, through Pillow: BMP, and animated PNG and AVIF."""

import io

from PIL import Image, ImageFile

from unmurk.image.pixels import Pixels, has_alpha, pixels_of_pil
from unmurk.media.photo_metadata import orientation_of
from unmurk.media.photo_record import PageSize, Photo, StoredPhoto, check_size


def open_image(data: bytes, format: str) -> ImageFile.ImageFile:
    """Unlike `Image.open`, this has no pixel limit of its own, which is below a phone's photos."""
    Image.init()
    return Image.OPEN[format][0](io.BytesIO(data), "")


def open_frames(data: bytes, photo: Photo) -> StoredPhoto:
    """Open a file of `photo.format`, adding to the metadata that `photo` has."""
    image = open_image(data, photo.format)
    count, info = getattr(image, "n_frames", 1), image.info
    check_size(count * image.width * image.height, count)
    photo.exif, photo.xmp = photo.exif or info.get("exif"), photo.xmp or info.get("xmp")
    photo.icc_profile = photo.icc_profile or info.get("icc_profile")
    photo.dpi, photo.loop = photo.dpi or info.get("dpi"), info.get("loop", 0)

    def decode() -> list[Pixels]:
        pages = []
        for index in range(count):
            image.seek(index)
            pages.append(pixels_of_pil(image))
            if count > 1:
                photo.durations.append(image.info.get("duration") or 0)
        if photo.format == "BMP" and has_alpha(pages[0]) and not pages[0][..., -1].any():
            return [pages[0][..., :-1].copy()]  # Viewers take an empty alpha channel for padding.
        return pages

    channels = 4 if image.has_transparency_data else 1 if image.mode in ("1", "L") else 3
    size = PageSize(image.width, image.height, channels, orientation_of(photo))
    return StoredPhoto(photo, [size] * count, decode)


def encode_frames(photo: Photo, **options: object) -> bytes:
    first, *others = (Image.fromarray(page) for page in photo.pages)
    if others:
        options |= {"save_all": True, "append_images": others, "duration": photo.durations or 100}
        options["loop"] = 1 if photo.loop is None else photo.loop
    file = io.BytesIO()
    first.save(file, photo.format, **options)
    return file.getvalue()


def open_bmp(data: bytes) -> StoredPhoto:
    return open_frames(data, Photo([], "BMP"))


def encode_bmp(photo: Photo) -> bytes:
    if not has_alpha(photo.pixels):
        return encode_frames(photo, dpi=photo.dpi or (96, 96))
    import cv2  # Pillow would not mark the fourth channel as alpha.

    order = [2, 1, 0, 3] if photo.pixels.shape[2] == 4 else [0, 0, 0, 1]
    return cv2.imencode(".bmp", photo.pixels.take(order, axis=2))[1].tobytes()
