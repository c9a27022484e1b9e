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
from typing import Any

from pipeline import FFMPEG, UNMURK, best_seconds, command, enlarged
from playwright.sync_api import Page, sync_playwright
from server_load import post, serving

import unmurk

# What each takes, and its route.
FEATURES = {
    "brighten": ("dark.jpg", "restore"),
    "dehaze": ("hazy.jpg", "restore"),
    "leave alone": ("clear.jpg", "restore"),
    "detect": ("dark.jpg", "detect"),
    "draw boxes": ("dark.jpg", "restore?boxes=true"),
    "brighten clip": ("dark.mp4", "restore"),
    "detect in clip": ("dark.mp4", "detect"),
    "draw on clip": ("dark.mp4", "restore?boxes=true"),
}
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


def ways(source: Path, route: str, address: str, page: Page) -> list[Any]:
    output = source.with_stem("output")
    task = "restore" if route == "restore" else "detect"
    if route == "detect":
        option, output = "--json", output.with_suffix(".jsonl")
        in_python = partial(unmurk.detect_files, source, json=output, overwrite=True)
    else:
        option = "-o"
        in_python = partial(getattr(unmurk, f"{task}_files"), source, output, overwrite=True)
    return [
        in_python,
        partial(command, *UNMURK, task, source, option, output, "--overwrite"),
        lambda: post(http.client.HTTPConnection(address), f"/v1/{route}", source.read_bytes()),
        *([] if route == "detect" else [on_page(page, address, source, "boxes" in route)]),
    ]


def main(originals: dict[str, str], features: list[str]) -> None:
    print("| Feature | Input | Python | Command | HTTP | Page |\n|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, serving() as (address, _), sync_playwright() as p:
        page = p.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for feature in features:
            name, route = FEATURES[feature]
            for width, height in SIZES[Path(name).suffix]:
                source = sized(originals[name], Path(folder, name), width, height)
                runs = ways(source, route, address, page)
                rounds = 2 if "clip" in feature else 4
                # One by one, and the page last, which goes on playing its clip.
                cells = [f"{1000 * best_seconds(run, rounds=rounds)[0]:,.0f}" for run in runs]
                page.goto("about:blank")
                row = [feature, f"{width}×{height}", *cells, ""][:6]
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    names = ("dark.jpg", "hazy.jpg", "clear.jpg", "dark.mp4")
    main(dict(zip(names, sys.argv[1:5], strict=True)), sys.argv[5:] or [*FEATURES])
