import numpy as np
import pytest

from unmurk import Detector, UnmurkError
from unmurk.pipeline.api import detect_frames, restore_frames


def test_frames_sent_together_for_a_gpu_come_back_in_order(tmp_path, make_video, square_detector):
    pictures = np.zeros((30, 64, 96, 3), np.uint8)
    for index, picture in enumerate(pictures):
        picture[16:32, 2 * index : 2 * index + 16] = (255, 0, 0)
    clip, detector = make_video(tmp_path / "a.mp4", pictures), Detector(square_detector, size=96)
    alone = [result.json_line() for result in detect_frames(clip, detector)]
    detector.device = "cuda"
    assert [result.json_line() for result in detect_frames(clip, detector)] == alone
    assert len(alone) == 30 and all("red" in line for line in alone)


def test_every_frame_before_the_damage_is_detected_in(tmp_path, make_video, square_detector):
    pictures = np.random.default_rng(0).integers(0, 255, (40, 64, 96, 3), np.uint8)
    clip = make_video(tmp_path / "a.mkv", pictures)
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    counts = []
    for results in (restore_frames(clip), detect_frames(clip, Detector(square_detector, size=96))):
        counts.append(0)
        with pytest.raises(UnmurkError, match="cut short"):
            for _ in results:
                counts[-1] += 1
    assert counts[0] == counts[1] > 10
