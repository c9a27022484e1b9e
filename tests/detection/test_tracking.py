"""Tracks and events, from made-up boxes."""

from collections import Counter

import numpy as np
import pytest

from unmurk.detection.detections import Detections
from unmurk.detection.event_finder import EventFinder
from unmurk.detection.regions import parse_lines, parse_zones
from unmurk.detection.tracking import Tracker

NAMES = ("person", "car", "bus", "cup", "bicycle")
SIZE = (640, 480)
YARD = "yard=200,200,400,200,400,480,200,480"


def box(x, y=300, label="person", confidence=0.7, width=30, height=80):
    """An object whose feet are at `x`, `y`."""
    return [x - width / 2, y - height, x + width / 2, y], confidence, NAMES.index(label)


def car(x, label="car", confidence=0.7):
    return box(x, 300, label, confidence, 120, 60)


def follow(frames, *, rate=10, times=None, zone=None, line=None):
    """The (id, label) pairs of each frame, and the events but for the beginnings of visits."""
    tracker, finder = Tracker(rate), EventFinder(parse_zones(zone), parse_lines(line), NAMES)
    shown, events = [], []
    for index, boxes in enumerate(frames):
        found = Detections(*zip(*boxes, strict=True), NAMES) if boxes else Detections.empty(NAMES)
        found = tracker(found, times[index] if times else index / rate, SIZE)
        shown.append(list(zip(found.track_id.tolist(), found.labels, strict=True)))
        events += finder(tracker.tracks)
    return shown, [event for event in events + finder.closing_events() if not event.is_beginning]


def identities(shown):
    return {pair for frame in shown for pair in frame if pair[0] >= 0}


def crossings(frames, line, **options):
    events = follow(frames, line=line, **options)[1]
    return [event.direction for event in events if event.type == "crossing"]


def test_a_car_has_one_box_one_id_and_its_likeliest_label():
    labels = ["cup", "cup", *["car", "car", "bus"] * 15]
    frames = [
        [car(100 + 8 * n, label, 0.7 if label == "car" else 0.5), car(102 + 8 * n, "bus", 0.3)]
        for n, label in enumerate(labels)
    ]
    shown, (visit,) = follow(frames)
    assert {len(frame) for frame in shown} == {1} and identities(shown) == {(1, "car")}
    assert (visit.label, visit.start, visit.end) == ("car", 0, 4.6)


def test_a_rider_and_a_bicycle_stay_two():
    frames = [[box(100 + 5 * n), box(100 + 5 * n, 305, "bicycle")] for n in range(20)]
    assert identities(follow(frames)[0]) == {(1, "person"), (2, "bicycle")}


def test_a_box_on_part_of_an_object_is_no_second_object():
    frames = [[car(200), box(200, 290, "car", 0.6, 40, 30)]] * 20
    assert identities(follow(frames)[0]) == {(1, "car")}


def test_a_stray_box_beside_a_person_is_no_visit():
    frames = [[box(100 + 5 * n, confidence=0.8)] for n in range(20)]
    for n in (10, 11):
        frames[n].append(box(115 + 5 * n))
    assert len(follow(frames)[1]) == 1


def test_wobbling_from_the_start_on_a_line_is_no_crossing():
    assert crossings([[box(301)]] * 10 + [[box(294)]] * 10, "a=300,0,300,480") == []


def test_a_blip_and_a_lasting_doubt_are_no_visits():
    frames = [[box(100, confidence=0.3)]] * 100
    frames[50] = [*frames[50], box(400, confidence=0.95)]
    assert follow(frames)[1] == []


def test_a_faint_object_counts_once_it_has_travelled():
    assert len(follow([[box(100 + 5 * n, confidence=0.36)] for n in range(20)])[1]) == 1


def test_a_crossing_behind_a_pole_keeps_its_id_and_counts():
    frames = [[] if 20 <= n < 40 else [box(100 + 5 * n)] for n in range(60)]
    shown, (crossing, _) = follow(frames, line="a=250,0,250,480")
    assert identities(shown) == {(1, "person")} and crossing.time == 3


def test_a_fast_car_counts_when_frames_are_dropped():
    times = [0, 0.3, 0.4, 0.9, 1.0, 1.3]
    frames = [[car(80 + 370 * time)] for time in times]
    shown, events = follow(frames, rate=30, times=times, line="a=300,0,300,480")
    assert identities(shown) == {(1, "car")} and [e.type for e in events] == ["crossing", "visit"]


def test_one_who_enters_is_not_one_who_left_a_while_ago():
    leaving = [[box(115 - 5 * n)] for n in range(21)]
    assert len(follow([*leaving, *[[]] * 15, *leaving[::-1]])[1]) == 2


def test_a_parked_car_is_one_visit_while_it_is_hidden_or_the_camera_is_down():
    rng = np.random.default_rng(0)
    parked = [[car(300 + rng.normal(0, 2))] if rng.random() < 0.7 else [] for _ in range(300)]
    frames = [[car(300)], *parked, *[[]] * 200, *parked, *[[]] * 5, [car(300)]]
    times = [n / 10 + 600 * (n > 803) for n in range(len(frames))]
    (visit,) = follow(frames, times=times, zone=YARD)[1]
    assert (visit.start, visit.end) == (0, pytest.approx(times[-1]))


def test_nothing_is_kept_of_objects_that_are_gone():
    tracker, finder, counts = Tracker(10), EventFinder((), (), NAMES), Counter()
    for n in range(3000):
        xyxy, confidence, class_id = box(100 + 5 * (n % 100))
        found = Detections([xyxy], [confidence], [class_id], NAMES)
        tracker(found if n % 100 < 20 else found[[]])
        counts.update(event.is_beginning for event in finder(tracker.tracks))
    assert counts == {True: 30, False: 30} and not tracker.tracks and not finder.closing_events()


@pytest.mark.parametrize("line", ["a=300,0,300,480", "a=300,480,300,0", "a=250,0,330,480"])
@pytest.mark.parametrize("seed", range(3))
def test_lingering_on_a_line_is_one_crossing_each_way(line, seed):
    path = [*range(200, 300, 5), *[300] * 100, *range(300, 400, 5), *range(400, 200, -5)]
    jitter = np.random.default_rng(seed).normal(0, 2, (len(path), 2))
    frames = [[box(x + dx, 300 + dy)] for x, (dx, dy) in zip(path, jitter, strict=True)]
    assert crossings(frames, line) == ["right", "left"]


def test_a_line_is_judged_at_the_feet_and_only_between_its_ends():
    frames = [[box(300, 400 - 4 * n)] for n in range(30)]
    assert crossings(frames, "a=0,320,640,320") == ["up"]
    assert crossings(frames[::-1], "a=0,320,640,320") == ["down"]
    assert crossings(frames, "a=0,260,640,260") == crossings(frames, "a=0,320,280,320") == []


@pytest.mark.parametrize("hidden_frames", [6, 40])
def test_hidden_legs_cross_nothing(hidden_frames):
    half = box(300, 275, height=55)
    frames = [[half if 20 <= n < 20 + hidden_frames else box(300)] for n in range(80)]
    assert crossings(frames, "a=0,290,640,290") == []


def test_hovering_at_a_zones_outline_is_one_visit_and_coming_back_is_another():
    hovering = [197, 203] * 20
    path = [*range(150, 250, 5), *range(250, 200, -5), *hovering, *range(200, 100, -5)]
    visits = follow([[box(x)] for x in [*path, *range(100, 250, 5)]], zone=YARD)[1]
    assert [(visit.start, visit.end) for visit in visits] == [(1, 7), (11, 11.9)]
    assert {(visit.name, visit.track_id) for visit in visits} == {("yard", 1)}


def test_a_zone_holds_feet_that_the_edge_cuts_off_but_no_head():
    assert len(follow([[box(300, 480)]] * 10, zone="a=0,400,639,400,639,479,0,479")[1]) == 1
    assert follow([[box(300)]] * 10, zone="a=0,0,640,0,640,280,0,280")[1] == []
