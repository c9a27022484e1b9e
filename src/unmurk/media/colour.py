"""Between decoded video frames and the pictures that models take."""

import threading

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc, VideoReformatter
from av.video.reformatter import Interpolation as Sampling

from unmurk.image.conversion import convert, to_rgb
from unmurk.image.formats import ColourMatrix, Format, Picture, Yuv, arrays_of
from unmurk.image.pixels import Pixels
from unmurk.media.tone_mapping import tone_map

# Matrices, as FFmpeg numbers them (ITU-T H.273), and their weights of red and blue.
BT709, BT601, BT2020, IPT = 1, 6, 9, 15
UNSTATED_MATRICES = (0, 2, 3)
_WEIGHTS = {BT709: (0.2126, 0.0722), 5: (0.299, 0.114), BT601: (0.299, 0.114)}
_WEIGHTS[BT2020] = (0.2627, 0.0593)
UNSUPPORTED_MATRICES = {
    **dict.fromkeys((8, 16, 17), "YCgCo"),
    **dict.fromkeys((10, 13), "constant-luminance"),
    **{11: "SMPTE 2085", 12: "chromaticity-derived", 14: "ICtCp", IPT: "IPT"},
}
HDR_CURVES = {int(ColorTrc.SMPTE2084): "PQ", int(ColorTrc.ARIB_STD_B67): "HLG"}
_EXACT = Sampling.ACCURATE_RND | Sampling.FULL_CHR_H_INT


class _Scalers(threading.local):
    """FFmpeg's scaler is slow to set up, and serves one thread and one job at a time."""

    def __init__(self) -> None:
        self.to_rgb, self.to_small, self.to_sample = (VideoReformatter() for _ in range(3))


_scalers = _Scalers()


def settle_colour_tags(frame: av.VideoFrame) -> None:
    """Fill in a missing matrix and range as players do: BT.709 for HD, BT.601 below it."""
    name = frame.format.name
    if frame.colorspace in UNSTATED_MATRICES or frame.format.is_rgb:
        is_hd = frame.width >= 1280 or frame.height > 576
        frame.colorspace = BT709 if is_hd else BT601  # JPEG's decoder states its own.
    if frame.color_range == ColorRange.UNSPECIFIED:
        is_full = frame.format.is_rgb or name.startswith(("yuvj", "gray", "pal"))
        frame.color_range = ColorRange.JPEG if is_full else ColorRange.MPEG


def is_deep(frame: av.VideoFrame) -> bool:
    return frame.format.components[0].bits > 8 or frame.color_trc in HDR_CURVES


def frame_to_yuv(frame: av.VideoFrame) -> Yuv | None:
    """The frame's own planes, not to be written to, if it is plain 8-bit 4:2:0."""
    is_plain = (
        frame.format.name in ("yuv420p", "yuvj420p")
        and frame.colorspace in _WEIGHTS
        and frame.width % 2 == frame.height % 2 == 0
        and frame.planes[0].line_size > 0
        and not is_deep(frame)
    )
    if not is_plain:
        return None
    coding = ColourMatrix(*_WEIGHTS[frame.colorspace], frame.color_range == ColorRange.JPEG)
    return Yuv(planes_of(frame), coding)


def frame_to_rgb(frame: av.VideoFrame, size: tuple[int, int] | None = None) -> Pixels:
    """Contiguous [H,W,3] as stored, scaled to `size` if given; uint16 for a deep frame."""
    # FFmpeg's fast path truncates, which tints the shadows by up to a level: nothing in an
    # ordinary frame, but plain to see once a dark one is ten times brighter.
    if size is None and (planes := frame_to_yuv(frame)):
        return to_rgb(planes)
    # AREA is the faster, but FFmpeg gets colours wrong with it at 16 bits.
    sampling = Sampling.BICUBIC if is_deep(frame) else Sampling.AREA
    return _scaled(frame, _scalers.to_small if size else _scalers.to_rgb, size, sampling)


def sample_frame(frame: av.VideoFrame, size: tuple[int, int]) -> Pixels:
    """Like `frame_to_rgb`, but picking pixels and not averaging them, at next to no cost."""
    return _scaled(frame, _scalers.to_sample, size, Sampling.POINT)


def _scaled(
    frame: av.VideoFrame, scaler: VideoReformatter, size: tuple[int, int] | None, how: Sampling
) -> Pixels:
    converted = scaler.reformat(
        frame,
        width=size[0] if size else None,
        height=size[1] if size else None,
        format="rgb48le" if is_deep(frame) else "rgb24",
        src_color_range=frame.color_range,
        dst_color_range=ColorRange.JPEG,
        interpolation=_EXACT | how,
        threads=1,
    )
    pixels: Pixels = np.array(converted.to_ndarray(), order="C")
    if frame.color_trc in HDR_CURVES:
        is_wide = frame.color_primaries != ColorPrimaries.BT709
        tone_map([pixels], pixels, HDR_CURVES[frame.color_trc], is_wide)
    return pixels


def encoder_format(matrix: int) -> Format:
    """8-bit 4:2:0 of limited range."""
    return Format("uint8", ColourMatrix(*_WEIGHTS[matrix], full_range=False))


def to_encoder_frame(picture: Picture, matrix: int) -> av.VideoFrame:
    """The sides must be even."""
    planes = arrays_of(convert(picture, encoder_format(matrix)))
    frame = av.VideoFrame(planes[0].shape[1], planes[0].shape[0], "yuv420p")
    for target, plane in zip(planes_of(frame), planes, strict=True):
        target[:] = plane
    return frame


def output_matrix(frame: av.VideoFrame) -> int:
    keeps_own = frame.colorspace in _WEIGHTS and frame.color_trc not in HDR_CURVES
    return frame.colorspace if keeps_own else BT709


def planes_of(frame: av.VideoFrame) -> list[Pixels]:
    """Views of the planes of a frame that has one for each component."""
    dtype = np.uint16 if frame.format.components[0].bits > 8 else np.uint8
    rows = (np.asarray(plane).reshape(-1, plane.line_size).view(dtype) for plane in frame.planes)
    return [values[:, : plane.width] for values, plane in zip(rows, frame.planes, strict=True)]
