import threading

import numpy as np
import pytest

from unmurk import Detector, UnmurkError
from unmurk.concurrency.scheduler import MAX_AT_ONCE
from unmurk.pipeline.api import detect_frames, restore_frames


def test_a_gpu_gets_full_batches_whose_frames_come_back_in_order(
    tmp_path, make_video, square_detector
):
    pictures = np.zeros((3 * MAX_AT_ONCE, 64, 96, 3), np.uint8)
    for index, picture in enumerate(pictures):
        picture[16:32, 2 * index : 2 * index + 16] = (255, 0, 0)
    clip = make_video(tmp_path / "a.mp4", pictures)
    detector = Detector(square_detector, size=96, restore="off")
    alone = [result.json_line() for result in detect_frames(clip, detector)]
    # Like a GPU that waits for a full batch, and then answers its frames from last to first.
    full, answered = threading.Barrier(MAX_AT_ONCE, timeout=30), threading.Condition()
    waiting, find = [], detector.finish

    def find_in_batch(prepared):
        found = find(prepared)
        waiting.append(left := found.xyxy[0, 0])
        full.wait()
        with answered:
            answered.wait_for(lambda: left == max(waiting))
            waiting.remove(left)
            answered.notify_all()
        full.wait()
        return found

    detector.device, detector.finish = "cuda", find_in_batch
    assert [result.json_line() for result in detect_frames(clip, detector)] == alone
    assert len(alone) == len(pictures) and all("red" in line for line in alone)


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
