"""Each feature through each interface, on a small and a large input, as a Markdown table.

    python benchmarks/interfaces.py DARK.jpg HAZY.jpg CLEAR.jpg DARK.mp4 [FEATURE...]

Times are from file to file. Python and the server have their models loaded; the command starts
afresh; the page is timed in Chromium, from choosing the file until both sides are shown.
"""

import http.client
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from pipeline import FFMPEG, UNMURK, best_seconds, command, enlarged
from playwright.sync_api import Page, sync_playwright
from server_load import post, serving

import unmurk


class Feature(NamedTuple):
    source: str
    task: str = "restore"
    options: dict[str, Any] = {}  # noqa: RUF012
    output: str = ""
    """The result's suffix, if it is not the source's."""


FEATURES = {
    "brighten": Feature("dark.jpg"),
    "best": Feature("dark.jpg", options={"best": True}),
    "controls": Feature("dark.jpg", options={"exposure": 0.5, "white_balance": True}),
    "dehaze": Feature("hazy.jpg"),
    "both": Feature("dark.jpg", options={"mode": "both"}),
    "leave alone": Feature("clear.jpg"),
    "detect": Feature("dark.jpg", "detect", output=".jsonl"),
    "tile": Feature("dark.jpg", "detect", {"tile": True}, ".jsonl"),
    "draw boxes": Feature("dark.jpg", "detect"),
    "brighten clip": Feature("dark.mp4"),
    "lossless clip": Feature("dark.mp4", options={"lossless": True}, output=".mkv"),
    "still": Feature("dark.mp4", options={"start": 1}, output=".png"),
    "stack": Feature("dark.mp4", options={"start": 1, "stack": 15}, output=".png"),
    "detect in clip": Feature("dark.mp4", "detect", output=".jsonl"),
    "count in clip": Feature("dark.mp4", "detect", {"line": "a=300,0,300,360"}, ".jsonl"),
    "draw on clip": Feature("dark.mp4", "detect"),
}
MODEL_OPTIONS = {"best", "exposure", "white_balance", "mode", "tile"}
NOT_SERVED = {"lossless", "line"}
SIZES = {".jpg": [(640, 480), (4000, 3000)], ".mp4": [(640, 360), (1920, 1080)]}
FRAMES = 60
IS_SHOWN = "() => document.querySelector('#status').innerText.includes('· Looks')"


def sized(original: str, path: Path, width: int, height: int) -> Path:
    if path.suffix == ".jpg":
        enlarged(original, width, height).save(path, quality=92)
    else:
        scale = ["-s", f"{width}x{height}", "-frames:v", str(FRAMES), "-preset", "veryfast"]
        command(*FFMPEG, "-i", original, *scale, path)
    return path


def on_page(page: Page, address: str, source: Path, boxes: bool) -> Any:
    page.goto(f"http://{address}/")
    page.get_by_label("Boxes").set_checked(boxes)

    def choose() -> None:
        page.set_input_files("#file", source)
        page.wait_for_function(IS_SHOWN)
        page.evaluate("() => Promise.all([...document.images].map(image => image.decode()))")

    return choose


def ways(source: Path, feature: Feature, address: str, page: Page) -> list[Any]:
    """The feature's run through each interface that has it."""
    _, task, options, suffix = feature
    output = source.with_name(f"output{suffix or source.suffix}")
    keyword = "json" if suffix == ".jsonl" else "output"
    of_model = {name: value for name, value in options.items() if name in MODEL_OPTIONS}
    keywords = {name: value for name, value in options.items() if name not in MODEL_OPTIONS}
    model = "restorer" if task == "restore" else "detector"
    keywords |= {model: getattr(unmurk, model.title())(**of_model), keyword: output}
    flags = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in (options | {keyword: output}).items()
    ]
    runs = [
        partial(getattr(unmurk, f"{task}_files"), source, overwrite=True, **keywords),
        partial(command, *UNMURK, task, source, *flags, "--overwrite"),
    ]
    boxes = task == "detect" and not suffix
    query = options | ({"boxes": True} if boxes else {"format": "png"} if suffix == ".png" else {})
    route = f"/v1/{'restore' if boxes else task}?{urlencode(query).lower()}"
    if not NOT_SERVED & options.keys():
        runs.append(lambda: post(http.client.HTTPConnection(address), route, source.read_bytes()))
    if not (options or suffix):
        runs.append(on_page(page, address, source, boxes))
    return runs


def main(originals: dict[str, str], features: list[str]) -> None:
    print("| Feature | Input | Python | Command | HTTP | Page |\n|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, serving() as (address, _), sync_playwright() as p:
        page = p.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for feature in features:
            name = FEATURES[feature].source
            for width, height in SIZES[Path(name).suffix]:
                source = sized(originals[name], Path(folder, name), width, height)
                runs = ways(source, FEATURES[feature], address, page)
                rounds = 2 if name.endswith(".mp4") else 3
                # One by one, and the page last, which goes on playing its clip.
                cells = [f"{1000 * best_seconds(run, rounds=rounds)[0]:,.0f}" for run in runs]
                page.goto("about:blank")
                row = [feature, f"{width}×{height}", *cells, "", ""][:6]
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    names = ("dark.jpg", "hazy.jpg", "clear.jpg", "dark.mp4")
    main(dict(zip(names, sys.argv[1:5], strict=True)), sys.argv[5:] or [*FEATURES])
