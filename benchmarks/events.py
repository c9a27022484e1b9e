"""Tracking, counting and skipping, each against labels or its baseline in the same run.

python benchmarks/events.py PETS DAY_CARS [--model M] [--only STUDY...]

PETS is a folder with val/ and val.json: PETS 2009 S2L1, with a track_id on each box. DAY_CARS is
a 768×432 clip in which four cars pass from top to bottom or back. It needs ffmpeg.

pets    ids and crossings, against the labels
cars    crossings of three lines
skip    what skipping costs on PETS as it is, darkened, and in a corner that is often empty
search  a 1080p recording that is empty nine tenths of the time (run it on idle cores)
"""

import argparse
import json
import subprocess
import tempfile
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
from PIL import Image

import unmurk
from unmurk.datasets.labels import read_labelled
from unmurk.detection.boxes import ious
from unmurk.detection.detector import Detector, Prepared
from unmurk.detection.regions import Line, Point, parse_lines
from unmurk.evaluation.detection import score
from unmurk.media.photos import list_photos, read_rgb

PETS_LINES = {f"x={x}": [x, 0, x, 576] for x in range(144, 720, 24)} | {
    f"y={y}": [0, y, 768, y] for y in range(208, 400, 12)
}
LABEL_JITTER_PIXELS = 4
DARK = "lutyuv=y=16+(val-16)*0.15:u=128+(val-128)*0.15:v=128+(val-128)*0.15,noise=alls=7:allf=t"
CORNER = "crop=256:192:0:224"
FULL_HD = "scale=1920:1080,noise=alls=3:allf=t"


class CountingDetector(Detector):
    """Counts the pictures that it is given, and runs the network only once on each."""

    def __init__(self, model: str | None) -> None:
        super().__init__(model)
        self.calls: list[int] = []
        self._found: dict[int, unmurk.Detections] = {}

    def finish(self, prepared: Prepared) -> unmurk.Detections:
        self.calls.append(key := zlib.crc32(prepared.scaled.tobytes()))
        if key not in self._found:
            self._found[key] = super().finish(prepared)
        return self._found[key]


class Studies:
    def __init__(self, pets: Path, day_cars: Path, model: str | None, work: Path) -> None:
        self._pets, self._day_cars, self._model, self._work = pets, day_cars, model, work
        self._detector = CountingDetector(model)
        self._frames = "-pattern_type", "glob", "-i", pets / "val/*.jpg"
        self._labels = json.loads((pets / "val.json").read_text())["annotations"]

    def pets(self) -> None:
        clip = self._pets_clip("plain", "null")
        frames = [r.detections for r in unmurk.detect_frames(clip, self._detector, track=True)]
        tracks = {pair for found in frames for pair in _ids_and_labels(found)}
        people = sum(label == "person" for _, label in tracks)
        assert len(tracks) == len(dict(tracks)), "an id has two labels"
        print(f"pets: {people} ids for 19 people, and {len(tracks) - people} for other things")
        print(f"  {self._purity(frames):.1%} of boxes with an id are on that id's usual person")
        events = unmurk.detect_events(clip, self._detector, line=PETS_LINES)
        counted = Counter(event.name for event in events if event.label == "person")
        paths = defaultdict(list)
        for label in sorted(self._labels, key=lambda label: label["image_id"]):
            left, top, width, height = label["bbox"]
            paths[label["track_id"]].append((left + width / 2, top + height))
        for margin in (0, LABEL_JITTER_PIXELS):
            true = {
                line.name: sum(_crossings(path, line, margin) for path in paths.values())
                for line in parse_lines(PETS_LINES)
            }
            errors = {name: abs(counted[name] / true[name] - 1) for name in true}
            over = [f"{n} {counted[n]}/{true[n]}" for n in true if errors[n] > 0.1]
            print(
                f"  crossings of {len(true)} lines, against labelled feet that pass by {margin} px:"
                f" {np.mean([*errors.values()]):.1%} off on average, {max(errors.values()):.0%} at"
                f" most; over 10%: {', '.join(over) or 'none'}"
            )

    def cars(self) -> None:
        lines = {f"y={y}": [0, y, 768, y] for y in (144, 216, 288)}
        events = list(unmurk.detect_events(self._day_cars, self._detector, line=lines))
        for name in (*lines, "picture"):
            labels = [event.label for event in events if event.name == name]
            print(f"day-cars, {name}: {len(labels)} ({', '.join(labels)})")

    def skip(self) -> None:
        labelled = read_labelled(self._pets / "val.json")
        cases = {"plain": "null", "dark": DARK, "corner": CORNER, "dark corner": f"{CORNER},{DARK}"}
        for name, filters in cases.items():
            clip = self._pets_clip(name, filters)
            for every_frame in (True, False):
                self._detector.calls.clear()
                results = unmurk.detect_frames(clip, self._detector, every_frame=every_frame)
                frames = [result.detections for result in results]
                line = f"looked at {len(self._detector.calls)} of {len(frames)} frames"
                events = unmurk.detect_events(clip, self._detector, every_frame=every_frame)
                line += f", {sum(event.label == 'person' for event in events)} visits by people"
                if "corner" not in name:
                    line += f", mAP50 {100 * score(labelled, frames).overall.map50:.1f}"
                print(f"pets, {name}, {'every frame' if every_frame else 'skipping'}: {line}")

    def search(self) -> None:
        clip, detector = self._recording(), Detector(self._model)
        list(unmurk.detect_events(clip, detector, end=1))

        def decode() -> str:
            with av.open(clip) as file:
                file.streams.video[0].codec_context.thread_type = "AUTO"
                return f"{sum(1 for _ in file.decode(video=0))} frames"

        def find(every_frame: bool) -> str:
            events = unmurk.detect_events(clip, detector, every_frame=every_frame)
            return f"{sum(event.label == 'person' for event in events)} visits by people"

        alone = _timed("decoding alone", decode)
        every = _timed("every frame", lambda: find(every_frame=True))
        skipping = _timed("skipping", lambda: find(every_frame=False))
        for clock, name in enumerate(("wall clock", "processor time")):
            print(
                f"search, by {name}: {every[clock] / skipping[clock]:.1f}× as fast as every frame,"
                f" {alone[clock] / skipping[clock]:.0%} of the rate of decoding alone"
            )

    def _purity(self, frames: list[unmurk.Detections]) -> float:
        """Few ids prove nothing if one id serves several people."""
        hits: defaultdict[int, Counter[int]] = defaultdict(Counter)
        for label in self._labels:
            found = frames[label["image_id"] - 1]
            left, top, width, height = label["bbox"]
            box = np.array([[left, top, left + width, top + height]], np.float32)
            for track_id, _ in _ids_and_labels(found[ious(box, found.xyxy)[0] > 0.5]):
                hits[track_id][label["track_id"]] += 1
        return sum(max(c.values()) for c in hits.values()) / sum(c.total() for c in hits.values())

    def _pets_clip(self, name: str, filters: str) -> Path:
        return self._encode(name, f"scale=out_range=tv,{filters}", "-framerate", "7", *self._frames)

    def _recording(self) -> Path:
        """Ten parts of ten seconds, at 15 frames a second. Nine show the scene without people."""
        photos, scene = list_photos(self._pets / "val")[::20], self._work / "scene.png"
        Image.fromarray(np.median([*map(read_rgb, photos)], axis=0).astype(np.uint8)).save(scene)
        rate = "-framerate", "15", "-t", "10"
        empty = self._encode("empty", FULL_HD, *rate, "-loop", "1", "-i", scene, crf=23)
        busy = self._encode("busy", FULL_HD, *rate, *self._frames, crf=23)
        parts, whole = self._work / "parts.txt", self._work / "recording.mp4"
        parts.write_text("".join(f"file {p.name}\n" for p in [empty] * 4 + [busy] + [empty] * 5))
        if not whole.exists():
            _ffmpeg("-f", "concat", "-i", parts, "-c", "copy", whole)
        return whole

    def _encode(self, name: str, filters: str, *source: str | Path, crf: int = 18) -> Path:
        if not (path := self._work / f"{name}.mp4").exists():
            codec = "-c:v", "libx264", "-preset", "veryfast", "-crf", str(crf), "-g", "30"
            _ffmpeg(
                *source, "-vf", filters, "-pix_fmt", "yuv420p", "-color_range", "tv", *codec, path
            )
        return path


def _ffmpeg(*arguments: str | Path) -> None:
    subprocess.run(["ffmpeg", "-v", "error", *arguments], check=True)


def _ids_and_labels(found: unmurk.Detections) -> list[tuple[int, str]]:
    pairs = zip(found.track_id.tolist(), found.labels, strict=True)
    return [(track_id, label) for track_id, label in pairs if track_id >= 0]


def _crossings(path: list[Point], line: Line, margin: float) -> int:
    sides = [offset > 0 for offset in map(line.offset, path) if abs(offset) > margin]
    return sum(before != after for before, after in pairwise(sides))


def _timed(name: str, work: Callable[[], str]) -> tuple[float, float]:
    wall, processor = time.perf_counter(), time.process_time()
    result = work()
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    print(f"search, {name}: {wall:.2f} s, {processor:.2f} s of processor time, {result}")
    return wall, processor


def main() -> None:
    names = ["pets", "cars", "skip", "search"]
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("pets", type=Path)
    parser.add_argument("day_cars", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--clips", type=Path, help="a folder that keeps the clips between runs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (work := given.clips or Path(temporary)).mkdir(exist_ok=True)
        studies = Studies(given.pets, given.day_cars, given.model, work)
        for name in given.only:
            getattr(studies, name)()


if __name__ == "__main__":
    main()
