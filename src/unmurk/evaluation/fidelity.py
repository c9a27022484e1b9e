"""How close a restored photo is to its reference: PSNR and SSIM on 8-bit RGB."""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from unmurk.datasets.random_generator import Array

# Identical photos have infinite PSNR, which would swallow any mean and is not valid JSON.
HIGHEST_PSNR = 100.0
SSIM_WINDOW = 11
SSIM_SIGMA = 1.5
SSIM_STABILISERS = (0.01**2, 0.03**2)  # For values in 0..1.


def psnr(image: NDArray[np.uint8], reference: NDArray[np.uint8]) -> float:
    """Peak signal-to-noise ratio in dB, at most `HIGHEST_PSNR`."""
    error = cv2.norm(image, reference, cv2.NORM_L2SQR) / image.size
    return min(10 * math.log10(255**2 / error), HIGHEST_PSNR) if error else HIGHEST_PSNR


def ssim(image: NDArray[np.uint8], reference: NDArray[np.uint8]) -> float:
    """Structural similarity of [H,W,C] photos, with Wang et al.'s Gaussian window.

    It equals scikit-image's with `gaussian_weights=True, use_sample_covariance=False`.
    """
    if min(image.shape[:2]) < SSIM_WINDOW:
        raise ValueError(f"SSIM needs at least {SSIM_WINDOW}×{SSIM_WINDOW} pixels")
    channels = range(image.shape[2])
    return float(
        np.mean([_plane_ssim(image[..., c] / 255, reference[..., c] / 255) for c in channels])
    )


def _plane_ssim(x: NDArray[np.floating], y: NDArray[np.floating]) -> float:
    margin = SSIM_WINDOW // 2

    def local_mean(plane: NDArray[np.floating]) -> NDArray[np.floating]:
        blurred = cv2.GaussianBlur(plane, (SSIM_WINDOW, SSIM_WINDOW), SSIM_SIGMA)
        return np.asarray(blurred, np.float64)[margin:-margin, margin:-margin]

    return float(similarity_map(x, y, local_mean).mean())


def similarity_map(x: Array, y: Array, local_mean: Callable[[Array], Array]) -> Array:
    """SSIM at each place, for NumPy arrays or tensors in 0..1."""
    low, high = SSIM_STABILISERS
    mean_x, mean_y = local_mean(x), local_mean(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    covariance, variances = local_mean(x * y) - product, local_mean(x * x + y * y) - squares
    return (2 * product + low) * (2 * covariance + high) / ((squares + low) * (variances + high))
