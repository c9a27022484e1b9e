"""Live cameras: how many fit, how late a republished stream is, and whether a long run holds.

    python benchmarks/cameras.py capacity PETS [--cameras 12 24]
    python benchmarks/cameras.py delay PETS [--rate 10]
    python benchmarks/cameras.py soak PETS [--seconds 60] [--cameras 8]

PETS holds the frames of PETS 2009 S2L1 in val/, and their COCO labels in val.json. Each camera
shows its empty square, which a cut-out person crosses for 4 seconds in every 20. It needs
`mediamtx`, and uses loopback only. Unknown options, such as --size, go to unmurk.
"""

import argparse
import http.server
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import av
import numpy as np
import psutil
from camera_rig import LOOP_SECONDS, WALK_SECONDS, Rig, free_port, make_clip, number_on

Event = dict[str, Any]
Span = tuple[float, float]

UNMURK = [sys.executable, "-m", "unmurk"]
MOMENTS = {"begin": 0, "crossing": WALK_SECONDS / 2, "end": WALK_SECONDS}
"""The second of each loop at which each kind of event happens."""
SETTLING_SECONDS = 4  # Until all cameras are connected, and have sent a key frame.
ENDING_SECONDS = 5  # Until the last visit is known to have ended.
OUTAGE_SECONDS = 3


@contextmanager
def filming(clip: Path, count: int, *, has_sound: bool = False) -> Iterator[Rig]:
    rig = Rig(clip, count, has_sound)
    rig.start()
    try:
        yield rig
    finally:
        rig.kill()


@contextmanager
def watching(
    rig: Rig, height: int, extra: list[str]
) -> Iterator[tuple[psutil.Process, list[tuple[float, Event]]]]:
    """Run `detect` on all cameras. Yields its process, and its events as they arrive."""
    middle = height * 8 // 9
    command = [*UNMURK, "detect", *map(rig.url, rig.names), *(f"--name={n}" for n in rig.names)]
    command += ["--events", "-", "--classes", "person", "--device", "cpu", *extra]
    command += ["--line", f"middle={middle},0,{middle},{height}"]
    command += ["--zone", f"all=0,0,{2 * middle},0,{2 * middle},{height},0,{height}"]
    events: list[tuple[float, Event]] = []
    with (
        (log := rig.clip.with_suffix(".log")).open("w") as messages,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=messages, text=True) as run,
    ):

        def read() -> None:
            for line in run.stdout or ():
                events.append((time.monotonic(), json.loads(line)))

        (reader := threading.Thread(target=read)).start()
        try:
            process = psutil.Process(run.pid)
            while not events:  # The detector may have to be compiled first.
                if run.poll() is not None:
                    raise SystemExit(log.read_text())
                time.sleep(0.2)
            time.sleep(SETTLING_SECONDS)
            yield process, events
        finally:
            run.terminate()
            reader.join()
    if run.returncode:
        print(log.read_text())


def lateness(
    rig: Rig, events: list[tuple[float, Event]], span: Span
) -> dict[tuple[str, str, float], list[float]]:
    """For each camera, kind and moment within `span`, the seconds until each report of it."""
    reports: dict[tuple[str, str, float], list[float]] = defaultdict(list)
    for arrival, event in events:
        kind = "crossing" if event["type"] == "crossing" else "end" if event["end"] else "begin"
        origin = rig.origins[event["source"]]
        loop = (arrival - origin) // LOOP_SECONDS
        reports[event["source"], kind, loop].append(
            (arrival - origin) % LOOP_SECONDS - MOMENTS[kind]
        )
    return {
        (name, kind, moment): reports[name, kind, loop]
        for name, origin in rig.origins.items()
        for loop in range(int((span[1] - origin) // LOOP_SECONDS) + 1)
        for kind, offset in MOMENTS.items()
        if span[0] <= (moment := origin + loop * LOOP_SECONDS + offset) < span[1]
    }


def cpu_seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


def capacity(clip: Path, counts: list[int], height: int, extra: list[str]) -> None:
    """Each count runs for one loop, in which every camera has one event of each kind."""
    for count in counts:
        with filming(clip, count) as rig, watching(rig, height, extra) as (process, events):
            began, used = time.monotonic(), cpu_seconds(process)
            time.sleep(LOOP_SECONDS)
            cores = (cpu_seconds(process) - used) / (time.monotonic() - began)
            memory = process.memory_info().rss / 1e6
            time.sleep(ENDING_SECONDS)
            reports = lateness(rig, list(events), (began, began + LOOP_SECONDS))
        print(f"{count} cameras: {cores:.2f} cores, {memory:.0f} MB")
        for kind in MOMENTS:
            found = [late for (_, of_kind, _), late in reports.items() if of_kind == kind]
            late = [seconds[0] for seconds in found if seconds] or [np.nan]
            extras = sum(len(seconds[1:]) for seconds in found)
            print(
                f"  {kind}: {sum(map(bool, found))} of {count} came, {extras} extra, "
                f"late by a median of {np.median(late):.2f} s and at most {max(late):.2f} s"
            )


def delays_at(rig: Rig, name: str, seconds: float) -> list[float]:
    """For each frame, the seconds from the camera's sending it to a viewer's having it."""
    for _ in range(300):
        with (
            suppress(av.FFmpegError),
            av.open(rig.url(name), options={"rtsp_transport": "tcp"}) as viewer,
        ):
            began, arrivals = time.monotonic(), []
            for packet in viewer.demux(video=0):
                arrivals.append((time.monotonic(), packet))
                if time.monotonic() > began + 1 + seconds:
                    break
            return [  # Decoded afterwards, to leave the cores to unmurk.
                (arrival - rig.origins["cam0"] - number_on(frame) / rig.rate) % LOOP_SECONDS
                for arrival, packet in arrivals
                for frame in _decoded(packet)
                if arrival > began + 1
            ]
        time.sleep(0.2)
    raise SystemExit(f"nothing was published as {name}")


def _decoded(packet: "av.Packet[av.VideoStream]") -> list[av.VideoFrame]:
    with suppress(av.InvalidDataError):  # Before the first key frame.
        return packet.decode()
    return []


def delay(clip: Path, seconds: float, extra: list[str]) -> None:
    """A dark camera with sound: seen directly, then restored, then restored with boxes."""
    with filming(clip, 1, has_sound=True) as rig:
        for name in ("cam0", "restore", "detect"):
            with ExitStack() as stack:
                if name != "cam0":
                    command = [*UNMURK, name, rig.url("cam0"), "-o", rig.url(name), *extra]
                    run = stack.enter_context(subprocess.Popen(command, stdout=sys.stderr))
                    stack.callback(run.terminate)
                delays = delays_at(rig, name, seconds)
            median, high = np.percentile(delays, [50, 95])
            print(
                f"{'direct' if name == 'cam0' else name}: {len(delays) / seconds:.1f} frames a "
                f"second, late by a median of {median:.3f} s, and 95% by under {high:.3f} s"
            )


class Receiver:
    """The webhook's receiver, which can be stopped and started on one port."""

    def __init__(self) -> None:
        self.port = free_port()
        self.events: list[Event] = []

    def start(self) -> None:
        events = self.events

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(204)
                self.end_headers()

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = http.server.HTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def kill(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def soak(clip: Path, count: int, seconds: float, height: int, extra: list[str]) -> None:
    """Kill the receiver and the stream server in turn, for three seconds, up to five times each."""
    (receiver := Receiver()).start()
    extra = [*extra, "--webhook", f"http://127.0.0.1:{receiver.port}/"]
    rounds, blind, memory = int(np.clip(seconds // 60, 1, 5)), [], []
    with filming(clip, count) as rig, watching(rig, height, extra) as (process, events):
        began = time.monotonic()
        for step, victim in enumerate([*(receiver, rig) * rounds, None], 1):
            time.sleep(max(0, began + seconds * step / (2 * rounds + 1) - time.monotonic()))
            memory.append(f"{process.memory_info().rss / 1e6:.0f}")
            if victim:
                killed = time.monotonic()
                victim.kill()
                time.sleep(OUTAGE_SECONDS)
                victim.start()
                blind += [(killed, time.monotonic() + 2 + SETTLING_SECONDS)] * (victim is rig)
        time.sleep(ENDING_SECONDS)
        reports = lateness(rig, list(events), (began, began + seconds))

    written, posted = (
        Counter(json.dumps(event, sort_keys=True) for event in group)
        for group in ((event for _, event in events), receiver.events)
    )
    print(f"{count} cameras for {seconds:g} s; each server was killed {rounds} times")
    print(f"memory at even steps: {', '.join(memory)} MB")
    print(
        f"webhook: of {written.total()} events written, {(written - posted).total()} were lost "
        f"and {(posted - written).total()} doubled"
    )
    times: dict[str, Counter[int]] = defaultdict(Counter)
    for (name, kind, moment), late in reports.items():
        start = moment - MOMENTS[kind]
        is_cut = any(a - WALK_SECONDS - ENDING_SECONDS < start < b for a, b in blind)
        times["near an outage" if is_cut else "in full view"][min(len(late), 2)] += 1
        if len(late) > 1 or not (late or is_cut):
            print(f"{name}: the {kind} at {moment - began:.0f} s came {len(late)} times")
    for when, counts in sorted(times.items()):
        print(f"walks {when}: {counts[1]} events once, {counts[0]} missed, {counts[2]} doubled")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("study", choices=["capacity", "delay", "soak"])
    parser.add_argument("pets", type=Path)
    parser.add_argument("--cameras", type=int, nargs="+")
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--height", type=int, default=720)
    parser.add_argument("--rate", type=int, default=10)
    given, extra = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        brightness = 0.12 if given.study == "delay" else 1
        clip = make_clip(given.pets, Path(folder, "clip.mp4"), given.height, given.rate, brightness)
        if given.study == "capacity":
            capacity(clip, given.cameras or [12, 24], given.height, extra)
        elif given.study == "delay":
            delay(clip, given.seconds or 12, extra)
        else:
            soak(clip, (given.cameras or [8])[0], given.seconds or 60, given.height, extra)


if __name__ == "__main__":
    main()
