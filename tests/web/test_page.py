"""The page in a real Chromium."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    # The browser's own services then find no host but ours.
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[only_loopback, "--no-proxy-server"]
        )


@pytest.fixture
def visit(browser):
    """Opens a server's page, and afterwards checks that it asked no one else and did not fail."""
    page = browser.new_page(viewport={"width": 900, "height": 600})
    asked, faults, homes = [], [], []
    page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))

    def open_page(server):
        homes.append(server.url)
        page.goto(server.url)
        return page

    yield open_page
    page.close()
    assert asked and [url for url in asked if not url.startswith(*homes)] == []
    assert faults == []


def brightness(page):
    return np.asarray(Image.open(io.BytesIO(page.locator("figure").screenshot()))).mean()


def test_a_photo_from_choosing_to_downloading(visit, server, media):
    page = visit(server)
    with page.expect_file_chooser() as chooser:
        page.get_by_text("Drop a dark").click()
    chooser.value.set_files(media / "night.jpg")
    expect(page.locator("#status")).to_contain_text("Looks dark: brightened")

    box, levels = page.locator("figure").bounding_box(), []
    for share in (0.1, 0.9):
        page.mouse.move(box["x"] + box["width"] / 2, 300)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] * share, 300, steps=3)
        page.mouse.up()
        levels.append(brightness(page))
    assert levels[0] > 1.5 * levels[1]

    page.get_by_text("Dehaze").click()
    page.get_by_label("Strength").fill("0.5")
    page.get_by_label("Boxes").check()
    expect(page.locator("#status")).to_contain_text("dehazed · found 1 red")
    with page.expect_download() as download:
        page.get_by_text("Download").click()
    query = "mode=dehaze&strength=0.5&boxes=true"
    expected = server.call(f"/v1/restore?{query}", (media / "night.jpg").read_bytes()).body
    assert download.value.suggested_filename == "night-restored.jpg"
    assert download.value.path().read_bytes() == expected


def test_a_dropped_photo_that_browsers_cannot_show(visit, server, media):
    page = visit(server)
    carried = page.evaluate_handle(
        """bytes => {
            const carried = new DataTransfer();
            const content = Uint8Array.from(bytes.match(/../g), pair => parseInt(pair, 16));
            carried.items.add(new File([content], "scan.tif"));
            return carried;
        }""",
        (media / "night.tif").read_bytes().hex(),
    )
    page.dispatch_event("main", "drop", {"dataTransfer": carried})
    expect(page.locator("#before img")).to_have_js_property("naturalWidth", 320)
    expect(page.locator("#download")).to_have_attribute("download", "scan-restored.tif")


def test_a_clip_plays_on_both_sides(visit, server, media):
    page = visit(server)
    page.set_input_files("#file", media / "night.avi")
    for side in ("before", "after"):
        expect(page.locator(f"#{side} video")).not_to_have_js_property("currentTime", 0)
    page.get_by_text("Pause").click()
    expect(page.locator("#before video")).to_have_js_property("paused", True)


def test_a_bad_file_is_named_as_text(visit, server):
    page = visit(server)
    page.set_input_files("#file", {"name": "<b>x.jpg", "mimeType": "image/jpeg", "buffer": b"no"})
    expect(page.locator("#status")).to_contain_text("<b>x.jpg: send the bytes of a photo")
    expect(page.locator("#download[href]")).to_have_count(0)


def test_the_page_asks_for_the_token(visit, strict_server, media):
    page = visit(strict_server)
    page.set_input_files("#file", media / "night.jpg")
    page.get_by_label("Token").fill(strict_server.token)
    page.get_by_text("Continue").click()
    expect(page.locator("#status")).to_contain_text("brightened")
