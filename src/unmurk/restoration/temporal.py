"""Restoring video without flicker.

A network decides exposure and airlight from the whole frame, so a blinking light would move them
all over the picture. Here those global parameters follow the new frame only as fast as *most* of
the picture changes: hardly at all in a still scene, within a second when the camera or the lighting
moves, and at once at a cut.
"""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from unmurk.image.conversion import convert
from unmurk.image.formats import Format, Picture, arrays_of, format_of, with_arrays
from unmurk.image.pixels import Pixels, full_scale
from unmurk.restoration.condition import THRESHOLD, Condition, assess
from unmurk.restoration.restorer import Restorer, Treatment
from unmurk.restoration.temporal_denoising import TemporalDenoiser

_STILL_SECONDS = 15.0  # Time constants of the decisions, in a still scene and in a changing one.
_CHANGING_SECONDS = 0.4
_FADE_SECONDS = 1.5
_HYSTERESIS = 0.12
_SWITCH_SECONDS = 0.5
_JUDGING_SECONDS = 0.15
_GRID = (32, 18)


@dataclass(frozen=True)
class Guidance:
    """What the frames so far say about how to restore this one."""

    condition: Condition
    follow: float
    """How far the decisions move towards this frame's own: 0 not at all, 1 all the way."""
    is_cut: bool
    seconds: float
    """The time since the frame before."""


class SceneWatcher:
    """Judges the frames of one video in order, and finds its cuts. Small copies will do."""

    def __init__(self) -> None:
        self._previous: Pixels | None = None
        self._time = self._judged_at = 0.0

    def __call__(self, pixels: Pixels, time: float) -> Guidance:
        layout = _layout(pixels)
        seconds, self._time = min(max(time - self._time, 0.0), 1.0), time
        is_cut = self._previous is None or self._is_cut(layout, self._previous)
        self._previous = layout
        if is_cut or time >= self._judged_at + _JUDGING_SECONDS:
            self._seen, self._judged_at = assess(pixels), time
        scores = np.array(astuple(self._seen))
        if is_cut:
            self._settled, self._scores, self._usual_step = layout, scores, 0.0
            self._needs, self._doubt = scores >= THRESHOLD, np.zeros_like(scores)
            return Guidance(self._seen, 1.0, is_cut, seconds)

        # The median is blind to whatever covers less than half of the picture.
        drift = float(np.median(np.abs(layout - self._settled)))
        urgency = min(max((drift - 0.02) / 0.1, 0.0), 1.0)
        still = min(seconds, 1 / 25) / _STILL_SECONDS
        follow = 1 - math.exp(-still - urgency * seconds / _CHANGING_SECONDS)
        self._settled = self._settled + follow * (layout - self._settled)
        self._scores = self._scores + follow * (scores - self._scores)

        margin = np.where(self._needs, -_HYSTERESIS, _HYSTERESIS)
        disagrees = (self._scores >= THRESHOLD + margin) != self._needs
        self._doubt = np.where(disagrees, self._doubt + seconds, 0)
        self._needs = self._needs ^ (self._doubt >= _SWITCH_SECONDS)
        held = _held_to(self._needs.tolist(), self._scores.tolist())
        return Guidance(held, follow, is_cut, seconds)

    def _is_cut(self, layout: Pixels, previous: Pixels) -> bool:
        """Whether most of the picture jumped: in brightness, or to something unlike it was."""
        step = float(np.median(np.abs(layout - previous)))
        usual, self._usual_step = self._usual_step, 0.7 * self._usual_step + 0.3 * step
        if step < 0.05 + 2 * usual:
            return False
        now, before = layout - layout.mean(), previous - previous.mean()
        likeness = (now * before).sum() / math.sqrt((now**2).sum() * (before**2).sum() + 1e-9)
        return step > 0.3 or bool(likeness < 0.5)


def _held_to(verdicts: Sequence[bool], scores: Sequence[float]) -> Condition:
    """The nearest condition with these verdicts, so that a doubtful case is treated gently."""
    just_below = math.nextafter(THRESHOLD, 0)
    held = (
        max(score, THRESHOLD) if verdict else min(score, just_below)
        for score, verdict in zip(scores, verdicts, strict=True)
    )
    return Condition(*held)


def _layout(pixels: Pixels) -> Pixels:
    """The log brightness of a coarse grid. The offset keeps noise in the blacks from counting."""
    thinned = cv2.resize(pixels, (8 * _GRID[0], 4 * _GRID[1]), interpolation=cv2.INTER_NEAREST)
    cells = cv2.resize(thinned.astype(np.float32), _GRID, interpolation=cv2.INTER_AREA)
    layout: Pixels = np.log(cells.mean(2) / full_scale(pixels) + 0.02)
    return layout


class VideoRestorer:
    """Restores the frames of one video in order, steadily."""

    def __init__(self, restorer: Restorer) -> None:
        self._restorer = restorer
        self._denoise = TemporalDenoiser()
        self._parameters: dict[tuple[Treatment, str], NDArray[np.float32]] = {}
        self._shares: dict[Treatment, float] = {}
        self._conditions: dict[Treatment, Condition] = {}  # The latest that called for each.

    def __call__(
        self, picture: Picture, guidance: Guidance, result: Format | None = None
    ) -> Picture | None:
        """The restored frame, in the format `result` or else its own; None if it needs nothing."""
        restorer, result = self._restorer, result or format_of(picture)
        shares = self._fade(guidance)
        dark_share = sum(share for treatment, share in shares.items() if treatment.brighten)
        averaging = dark_share * restorer.strength * min(restorer.denoise, 1)
        if guidance.is_cut or not averaging:
            self._denoise.reset()
        if not any(map(any, shares)):
            return None
        if averaging:
            picture = self._denoise(picture, averaging)
        blended, total = picture, 0.0
        for treatment, share in shares.items():
            smooth = partial(self._smooth, treatment, guidance.follow)
            condition = self._conditions[treatment]
            report = restorer.report(picture, condition=condition, result=result, smooth=smooth)
            restored = convert(report.pixels, result)
            blended = _mixed(blended, restored, share / (total + share)) if total else restored
            total += share
        return blended

    def _fade(self, guidance: Guidance) -> dict[Treatment, float]:
        """How much of the frame each treatment makes up, as one gives way to the next."""
        wanted = self._restorer.treatment(guidance.condition)
        self._conditions[wanted] = guidance.condition
        step = 1.0 if guidance.is_cut else guidance.seconds / _FADE_SECONDS
        fading = {each: share - step for each, share in self._shares.items() if each != wanted}
        self._shares = {each: share for each, share in fading.items() if share > 0}
        self._shares[wanted] = 1 - sum(self._shares.values())
        self._parameters = {k: v for k, v in self._parameters.items() if k[0] in self._shares}
        return self._shares

    def _smooth(
        self, treatment: Treatment, follow: float, step: str, parameters: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """Move a step's global parameters part of the way towards those of this frame."""
        earlier = self._parameters.get((treatment, step), parameters)
        smoothed = earlier + np.float32(follow) * (parameters - earlier)
        self._parameters[treatment, step] = smoothed
        return smoothed


def _mixed(first: Picture, second: Picture, weight: float) -> Picture:
    pairs = zip(arrays_of(first), arrays_of(second), strict=True)
    return with_arrays(first, [cv2.addWeighted(a, 1 - weight, b, weight, 0) for a, b in pairs])
