"""Timing our models and other ONNX files side by side, on one picture in one run."""

import importlib.util
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from unmurk.backends.interface import Precision
from unmurk.backends.onnx_file import explained, free_size, read_model
from unmurk.backends.openvino import openvino_core
from unmurk.backends.sessions import Backend, open_session
from unmurk.errors import UnmurkError
from unmurk.image.pixels import Rgb8
from unmurk.models.loader import choose_model
from unmurk.models.metadata import read_info
from unmurk.restoration.restorer import restore

if TYPE_CHECKING:
    import onnx

ROUNDS = 3
OURS = "unmurk"


@dataclass
class Contender:
    model: str
    runtime: str
    size: tuple[int, int]
    """The width and height of what it is given."""
    run: Callable[[], object]
    seconds: list[float] = field(default_factory=list)

    @property
    def milliseconds(self) -> float:
        return 1000 * statistics.median(self.seconds)


def murky_picture(width: int, height: int) -> Rgb8:
    """Dim noise. The content makes no difference to a network's speed."""
    return np.random.default_rng(0).integers(0, 64, (height, width, 3), np.uint8)


def ours(model: str, picture: Rgb8) -> Contender:
    """The whole public call: 8-bit pixels in, and 8-bit pixels or boxes out."""
    choice = choose_model(model)
    run: Callable[[], object] = partial(restore, picture, model=model)
    if choice.task == "detect" or (choice.path and _output_rank(read_model(choice.path)) == 3):
        from unmurk.detection.detector import detect

        run = partial(detect, picture, model=model)
    run()
    return Contender(choice.name, OURS, (picture.shape[1], picture.shape[0]), run)


def bare(path: Path, name: str, picture: Rgb8) -> Iterator[Contender]:
    """The graph alone on each general runtime: float32 in and out, with nothing converted.

    A restorer gets the picture's size even if it declares another. Other graphs keep theirs.
    """
    graph, info = read_model(path), read_info(path)
    makes_picture = _output_rank(graph) == 4
    declared = free_size(graph, path)
    multiple = info.size_multiple if info else 1
    size = [-(-side // multiple) * multiple for side in picture.shape[:2]]
    tries: list[tuple[Path | bytes, Sequence[int]]] = [(path, declared or (640, 640))]
    if makes_picture:
        tries.insert(0, (graph.SerializeToString(), size))

    for label, backend, precision in _runtimes():
        for attempt, (model, (height, width)) in enumerate(tries, 1):
            batch = np.resize(picture, (1, 3, height, width)).astype(np.float32) / 255
            try:
                with explained(path, f"run on {label}"):
                    session = open_session(
                        model, backend=backend, precision=precision, shape=batch.shape
                    )
                    session(batch)
            except UnmurkError:
                if attempt == len(tries):
                    raise
            else:
                yield Contender(name, label, (width, height), partial(session, batch))
                break


def turns(contenders: Sequence[Contender], seconds: float) -> list[Callable[[], None]]:
    """Call these in order. Taking turns spreads the machine's moods over all contenders."""
    return [partial(_turn, each, seconds / ROUNDS) for _ in range(ROUNDS) for each in contenders]


def _output_rank(model: "onnx.ModelProto") -> int:
    """4 for a picture, and 3 for boxes."""
    return sum(len(first.type.tensor_type.shape.dim) for first in model.graph.output[:1])


def _turn(contender: Contender, seconds: float) -> None:
    # The runtime before may still be spinning its threads, and has the caches.
    time.sleep(min(seconds, 0.1))
    contender.run()
    deadline = time.perf_counter() + seconds
    while True:
        started = time.perf_counter()
        contender.run()
        contender.seconds.append(time.perf_counter() - started)
        if time.perf_counter() >= deadline:
            return


def _runtimes() -> Iterator[tuple[str, Backend, Precision]]:
    if importlib.util.find_spec("onnxruntime"):
        yield "ONNX Runtime", "onnxruntime", "f32"
    if importlib.util.find_spec("openvino"):
        yield "OpenVINO f32", "openvino", "f32"
        if "BF16" in openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
            yield "OpenVINO bf16", "openvino", "bf16"
