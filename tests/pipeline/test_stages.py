"""The chain of stages and sinks, and the sharing of cores."""

import threading
from contextlib import ExitStack, closing

import numpy as np
import pytest

from unmurk import Detector, Restorer, restore_frames
from unmurk.concurrency import scheduler
from unmurk.image.formats import JPEG_MATRIX, Format, format_of
from unmurk.media.photos import write_photo
from unmurk.pipeline.job_files import Job
from unmurk.pipeline.jobs import processed_frames
from unmurk.pipeline.options import Models
from unmurk.pipeline.sources import Source
from unmurk.sinks.sink import Sink

RGB, YUV = Format(), Format("uint8", JPEG_MATRIX)


class Wanting(Sink):
    uses_picture = True

    def __init__(self, format):
        self.wanted_format = lambda _: format


@pytest.fixture(params=["a.png", "a.mp4"])
def first_frame(request, tmp_path, scenes, make_video):
    path = tmp_path / request.param
    make_video(path, [scenes.night]) if path.suffix == ".mp4" else write_photo(path, scenes.night)

    def run(sinks, detector=None):
        job = Job(Source.named(path), "a")
        with closing(job.source.open(threading.Event())) as reader:
            (frame,) = processed_frames(job, Models(Restorer("lowlight"), detector), reader, sinks)
        return frame

    return run


def test_yuv_is_made_only_if_all_that_use_the_picture_want_it(first_frame, square_detector):
    direct = first_frame([Wanting(YUV), Wanting(YUV), Sink()])
    mixed = first_frame([Wanting(YUV), Wanting(None)])
    drawn_on = first_frame([Wanting(YUV)], Detector(square_detector, size=96))
    assert [format_of(frame.changed) for frame in (direct, mixed, drawn_on)] == [YUV, RGB, RGB]
    assert np.abs(direct.image.astype(int) - mixed.image).mean() < 4


def test_nothing_is_restored_if_no_sink_uses_the_picture(first_frame):
    frame = first_frame([Sink()])
    assert frame.changed is None and frame.condition is None


def test_a_sink_is_closed_but_not_finished_after_an_error():
    class Noting(Sink):
        def open(self, stack):
            stack.callback(steps.append, "closed")

        def finish(self):
            steps.append("finished")

    steps = []
    with Noting():
        pass
    with pytest.raises(KeyError), Noting():
        raise KeyError
    assert steps == ["finished", "closed", "closed"]


def test_streams_share_the_cores_and_give_them_back(monkeypatch, tmp_path, scenes):
    monkeypatch.setattr(scheduler, "core_count", lambda: 16)
    write_photo(tmp_path / "a.png", scenes.day)
    shares = []
    with ExitStack() as streams:
        for _ in range(5):
            next(streams.enter_context(closing(restore_frames(tmp_path / "a.png"))))
            shares.append(scheduler.usable_cores())
    assert shares == [16, 8, 4, 4, 2] and scheduler.usable_cores() == 16


def test_the_photos_of_a_batch_split_one_share(monkeypatch):
    def share(_):
        with scheduler.stream():
            return scheduler.usable_cores()

    monkeypatch.setattr(scheduler, "core_count", lambda: 16)
    assert set(scheduler.in_parallel(share, range(20), 4)) == {4}
