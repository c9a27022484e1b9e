"""Colour conversions that FFmpeg does either slowly or with a bias.

Its fast YUV to RGB path truncates each term, which tints the shadows by up to a level: nothing in
an ordinary frame, but plain to see once a dark one is ten times brighter.
"""

import numpy as np

from unmurk.media.arrays import Pixels
from unmurk.media.compiled import compiled

f32, i32 = np.float32, np.int32


@compiled
def yuv420_to_rgb(
    luma: Pixels, blue: Pixels, red: Pixels, kr: float, kb: float, full_range: bool, rgb: Pixels
) -> None:
    """`rgb` is [H, 3·W], W even; the planes may be wider than the picture."""
    width = rgb.shape[1] // 3
    gain, black, spread = (1.0, 0.0, 2.0) if full_range else (255 / 219, 16.0, 255 / 112)
    kg, one = 1 - kr - kb, 1 << 16
    red_v, blue_u = i32(spread * (1 - kr) * one), i32(spread * (1 - kb) * one)
    green_v, green_u = i32(red_v * kr / kg), i32(blue_u * kb / kg)
    scale, base = i32(gain * one), i32((0.5 - black * gain) * one)
    reds, greens, blues = np.empty(width, i32), np.empty(width, i32), np.empty(width, i32)
    for y in range(rgb.shape[0]):
        if y % 2 == 0:
            us, vs = blue[y // 2], red[y // 2]
            for x in range(width // 2):
                u, v = i32(us[x] - 128), i32(vs[x] - 128)
                reds[2 * x] = reds[2 * x + 1] = base + red_v * v
                greens[2 * x] = greens[2 * x + 1] = base - green_v * v - green_u * u
                blues[2 * x] = blues[2 * x + 1] = base + blue_u * u
        lights, row = luma[y], rgb[y]
        for x in range(width):
            light = scale * lights[x]
            row[3 * x] = min(max(i32(i32(light + reds[x]) >> 16), i32(0)), i32(255))
            row[3 * x + 1] = min(max(i32(i32(light + greens[x]) >> 16), i32(0)), i32(255))
            row[3 * x + 2] = min(max(i32(i32(light + blues[x]) >> 16), i32(0)), i32(255))


@compiled
def rgb_to_yuv420(
    rgb: Pixels, kr: float, kb: float, luma: Pixels, blue: Pixels, red: Pixels
) -> None:
    """`rgb` is uint8 [H, 3·W], H and W even. The result has limited range."""
    width = rgb.shape[1] // 3
    from_red, from_green, from_blue = f32(kr), f32(1 - kr - kb), f32(kb)
    to_u, to_v = f32(112 / 255 / (1 - kb) / 4), f32(112 / 255 / (1 - kr) / 4)
    us, vs = np.empty((2, width), f32), np.empty((2, width), f32)
    for y in range(rgb.shape[0]):
        row, lights, u, v = rgb[y], luma[y], us[y % 2], vs[y % 2]
        for x in range(width):
            r, g, b = f32(row[3 * x]), f32(row[3 * x + 1]), f32(row[3 * x + 2])
            light = from_red * r + from_green * g + from_blue * b
            lights[x] = i32(light * f32(219 / 255) + f32(16.5))
            u[x], v[x] = b - light, r - light
        if y % 2:
            for pair, weight, out in ((us, to_u, blue[y // 2]), (vs, to_v, red[y // 2])):
                above, below = pair[0], pair[1]
                for x in range(width // 2):
                    total = above[2 * x] + above[2 * x + 1] + below[2 * x] + below[2 * x + 1]
                    out[x] = i32(total * weight + f32(128.5))


@compiled
def tone_map(signal: Pixels, light_of: Pixels, to_709: Pixels, code_of: Pixels) -> None:
    """Turn HDR `signal`, uint16 [H,W,3], into SDR in place.

    `light_of` maps 12-bit codes to light, 1 being paper white; `code_of` maps light back.
    """
    knee, last = f32(0.5), f32(len(code_of) - 1)
    for y in range(signal.shape[0]):
        for x in range(signal.shape[1]):
            pixel = signal[y, x]
            r, g, b = light_of[pixel[0] >> 4], light_of[pixel[1] >> 4], light_of[pixel[2] >> 4]
            red = to_709[0, 0] * r + to_709[0, 1] * g + to_709[0, 2] * b
            green = to_709[1, 0] * r + to_709[1, 1] * g + to_709[1, 2] * b
            blue = to_709[2, 0] * r + to_709[2, 1] * g + to_709[2, 2] * b
            # One factor for all three channels rolls highlights off without changing their hue.
            peak = max(red, green, blue, knee)
            over = peak - knee
            scale = (knee + over / (f32(1) + over / (f32(1) - knee))) / peak * last
            pixel[0] = code_of[i32(max(red, f32(0)) * scale)]
            pixel[1] = code_of[i32(max(green, f32(0)) * scale)]
            pixel[2] = code_of[i32(max(blue, f32(0)) * scale)]
