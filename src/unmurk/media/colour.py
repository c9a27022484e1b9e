"""Between decoded video frames and upright RGB pixels."""

import threading
from functools import cache

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc, VideoReformatter
from av.video.reformatter import Interpolation as Sampling

from unmurk.media.arrays import Pixels, to_uint8

# Matrices, as FFmpeg numbers them (ITU-T H.273), and their weights of red and blue.
BT709, BT601, BT2020 = 1, 6, 9
_UNSTATED = (0, 2, 3)
_WEIGHTS = {BT709: (0.2126, 0.0722), 5: (0.299, 0.114), BT601: (0.299, 0.114)}
_WEIGHTS[BT2020] = (0.2627, 0.0593)
UNSUPPORTED_MATRICES = {
    **dict.fromkeys((8, 16, 17), "YCgCo"),
    **dict.fromkeys((10, 13), "constant-luminance"),
    **{11: "SMPTE 2085", 12: "chromaticity-derived", 14: "ICtCp", 15: "IPT"},
}
HDR_CURVES = {int(ColorTrc.SMPTE2084): "PQ", int(ColorTrc.ARIB_STD_B67): "HLG"}
_BT2020_TO_709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_EXACT = Sampling.ACCURATE_RND | Sampling.FULL_CHR_H_INT


class _Scalers(threading.local):
    """FFmpeg's scaler is slow to set up, and serves one thread and one job at a time."""

    def __init__(self) -> None:
        self.to_rgb, self.to_small = VideoReformatter(), VideoReformatter()


_scalers = _Scalers()


def settle_colour_tags(frame: av.VideoFrame) -> None:
    """Fill in a missing matrix and range as players do: BT.709 for HD, BT.601 below it."""
    name = frame.format.name
    if frame.colorspace in _UNSTATED or frame.format.is_rgb:
        is_hd = frame.width >= 1280 or frame.height > 576
        frame.colorspace = BT709 if is_hd and not name.startswith("yuvj") else BT601
    if frame.color_range == ColorRange.UNSPECIFIED:
        is_full = frame.format.is_rgb or name.startswith(("yuvj", "gray", "pal"))
        frame.color_range = ColorRange.JPEG if is_full else ColorRange.MPEG


def is_deep(frame: av.VideoFrame) -> bool:
    return frame.format.components[0].bits > 8 or frame.color_trc in HDR_CURVES


def frame_to_rgb(frame: av.VideoFrame, size: tuple[int, int] | None = None) -> Pixels:
    """Contiguous [H,W,3] as stored, scaled to `size` if given; uint16 for a deep frame."""
    if size is None and _is_plain_420(frame):
        from unmurk.media.colour_kernels import yuv420_to_rgb

        rgb = np.empty((frame.height, frame.width, 3), np.uint8)
        luma, blue, red = _planes(frame)
        full_range = frame.color_range == ColorRange.JPEG
        rows = rgb.reshape(frame.height, -1)
        yuv420_to_rgb(luma, blue, red, *_WEIGHTS[frame.colorspace], full_range, rows)
        return rgb
    converted = (_scalers.to_small if size else _scalers.to_rgb).reformat(
        frame,
        width=size[0] if size else None,
        height=size[1] if size else None,
        format="rgb48le" if is_deep(frame) else "rgb24",
        src_color_range=frame.color_range,
        dst_color_range=ColorRange.JPEG,
        # AREA is the faster, but FFmpeg gets colours wrong with it at 16 bits.
        interpolation=_EXACT | (Sampling.BICUBIC if is_deep(frame) else Sampling.AREA),
        threads=1,
    )
    pixels: Pixels = np.array(converted.to_ndarray(), order="C")
    if frame.color_trc in HDR_CURVES:
        from unmurk.media.colour_kernels import tone_map

        is_wide = frame.color_primaries != ColorPrimaries.BT709
        matrix = _BT2020_TO_709 if is_wide else np.eye(3, dtype=np.float32)
        light_of, code_of = _tone_tables(HDR_CURVES[frame.color_trc])
        tone_map(pixels, light_of, matrix, code_of)
    return pixels


def rgb_to_frame(pixels: Pixels, matrix: int) -> av.VideoFrame:
    """An 8-bit 4:2:0 frame of limited range, from [H,W,3] with even sides."""
    from unmurk.media.colour_kernels import rgb_to_yuv420

    height, width = pixels.shape[:2]
    frame = av.VideoFrame(width, height, "yuv420p")
    rows = np.ascontiguousarray(to_uint8(pixels)).reshape(height, -1)
    rgb_to_yuv420(rows, *_WEIGHTS[matrix], *_planes(frame))
    return frame


def output_matrix(frame: av.VideoFrame) -> int:
    keeps_own = frame.colorspace in _WEIGHTS and frame.color_trc not in HDR_CURVES
    return frame.colorspace if keeps_own else BT709


def can_be_encoded_as_it_is(frame: av.VideoFrame, matrix: int) -> bool:
    is_limited = frame.format.name == "yuv420p" and frame.color_range == ColorRange.MPEG
    return is_limited and _is_plain_420(frame) and frame.colorspace == matrix


def _is_plain_420(frame: av.VideoFrame) -> bool:
    return (
        frame.format.name in ("yuv420p", "yuvj420p")
        and frame.colorspace in _WEIGHTS
        and frame.width % 2 == 0
        and frame.planes[0].line_size > 0
        and not is_deep(frame)
    )


def _planes(frame: av.VideoFrame) -> tuple[Pixels, Pixels, Pixels]:
    luma, blue, red = (np.asarray(plane).reshape(-1, plane.line_size) for plane in frame.planes)
    return luma, blue, red


@cache
def _tone_tables(curve: str) -> tuple[Pixels, Pixels]:
    """The curves of ITU-R BT.2100, with paper white at 203 cd/m², and of an SDR display."""
    code = np.linspace(0, 1, 4096)
    if curve == "PQ":
        root = code ** (1 / 78.84375)
        nits = 10000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** 6.277395
    else:
        upper = (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(code <= 0.5, code**2 / 3, upper) ** 1.2
    code_of = np.linspace(0, 1, 1 << 18) ** (1 / 2.4) * 65535 + 0.5
    return (nits / 203).astype(np.float32), code_of.astype(np.uint16)
