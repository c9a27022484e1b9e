import numpy as np

from unmurk.networks.dehazer import Dehazer
from unmurk.training.paired_validation import validate_pairs


def test_photos_smaller_than_ssims_window_are_scored(tmp_path):
    pairs = [(np.full((*shape, 3), 99, np.uint8),) * 2 for shape in ((1, 1), (3, 40))]
    scores = validate_pairs(Dehazer().eval(), pairs, tmp_path)
    assert scores["psnr"] > 5 and 0 < scores["ssim"] <= 1
