"""From HDR to standard range, by the curves of ITU-R BT.2100 and of an SDR display."""

from unmurk.compiler import FusedFunction, Plane, Port, choose, clip, combine, exp, power

_PAPER_WHITE_NITS = 203
_KNEE = 0.5
_BT2020_TO_709 = (
    (1.6605, -0.5876, -0.0728),
    (-0.1246, 1.1329, -0.0083),
    (-0.0182, -0.1006, 1.1187),
)


@FusedFunction
def tone_map(signal: Port, curve: str, is_wide: bool) -> list[Plane]:
    """`curve` is PQ or HLG. A signal that `is_wide` has BT.2020's primaries."""
    nits = _pq_nits if curve == "PQ" else _hlg_nits
    light = [nits(code) / _PAPER_WHITE_NITS for code in signal.read()]
    if is_wide:
        light = [combine("add", map(Plane.__mul__, light, row)) for row in _BT2020_TO_709]
    # One factor for all three channels rolls highlights off without changing their hue.
    peak = clip(combine("max", light), low=_KNEE)
    over = peak - _KNEE
    scale = (over / (over / (1 - _KNEE) + 1) + _KNEE) / peak
    return [power(clip(channel * scale, 0, 1), 1 / 2.4) for channel in light]


def _pq_nits(code: Plane) -> Plane:
    root = power(code, 1 / 78.84375)
    return power(clip(root - 0.8359375, low=0) / (root * -18.6875 + 18.8515625), 6.277395) * 10000


def _hlg_nits(code: Plane) -> Plane:
    upper = (exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return power(choose(code, 0.5, below=code * code / 3, otherwise=upper), 1.2) * 1000
