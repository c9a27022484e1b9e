import numpy as np

from unmurk import Detector
from unmurk.pipeline.api import detect_frames


def test_frames_sent_together_for_a_gpu_come_back_in_order(tmp_path, make_video, square_detector):
    pictures = np.zeros((30, 64, 96, 3), np.uint8)
    for index, picture in enumerate(pictures):
        picture[16:32, 2 * index : 2 * index + 16] = (255, 0, 0)
    clip, detector = make_video(tmp_path / "a.mp4", pictures), Detector(square_detector, size=96)
    alone = [result.json_line() for result in detect_frames(clip, detector)]
    detector.device = "cuda"
    assert [result.json_line() for result in detect_frames(clip, detector)] == alone
    assert len(alone) == 30 and all("red" in line for line in alone)
