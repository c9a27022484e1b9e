"""Validating a restorer on pairs while it trains, with sample pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from unmurk.evaluation.fidelity import SSIM_WINDOW, psnr, ssim
from unmurk.image.pixels import Rgb8
from unmurk.media.photos import write_photo

SAMPLES = 4


@torch.no_grad()
def restore_with(network: nn.Module, photo: Rgb8) -> Rgb8:
    """Run a restorer network, on its own device, on one photo of any size."""
    height, width = photo.shape[:2]
    multiple = getattr(network, "size_multiple", 1)
    image = torch.tensor(photo, device=next(network.parameters()).device)
    image = image.permute(2, 0, 1)[None] / 255
    image = functional.pad(image, (0, -width % multiple, 0, -height % multiple), mode="replicate")
    restored = network(image)[0][0, :, :height, :width]
    pixels: Rgb8 = (restored.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).cpu().numpy()
    return np.ascontiguousarray(pixels)


def validate_pairs(
    network: nn.Module, pairs: Sequence[tuple[Rgb8, Rgb8]], pictures: Path, name: str = "pair"
) -> dict[str, float]:
    """Mean PSNR and SSIM. A few of the pairs are saved as `degraded | restored | reference`."""
    shown = range(0, len(pairs), -(-len(pairs) // SAMPLES))
    scores = []
    for index, pair in enumerate(pairs):
        degraded, reference = map(_large_enough, pair)
        restored = restore_with(network, degraded)
        scores.append((psnr(restored, reference), ssim(restored, reference)))
        if index in shown:
            strip = np.hstack([degraded, restored, reference])
            write_photo(pictures / f"{name}-{shown.index(index) + 1}.jpg", strip)
    return dict(zip(("psnr", "ssim"), np.mean(scores, 0).tolist(), strict=True))


def _large_enough(photo: Rgb8) -> Rgb8:
    """Mirrored to fill SSIM's window, so that a stray icon does not end a run."""
    below, right = (max(0, SSIM_WINDOW - side) for side in photo.shape[:2])
    return np.pad(photo, ((0, below), (0, right), (0, 0)), mode="symmetric")
