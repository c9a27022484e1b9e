"""The page in a real Chromium and a real Firefox."""

import io
import os
import re
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)

# Each browser's own services then find no host, and no proxy. Our servers need neither.
CHROMIUM_OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
FIREFOX_OFFLINE = {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5}

WATCH = """
window.faults = [];
addEventListener("error", (event) => faults.push(event.message));
addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
addEventListener("securitypolicyviolation", ({ blockedURI, effectiveDirective }) => {
    // Playwright adds a style element of its own for a screenshot.
    if (blockedURI !== "inline" || effectiveDirective !== "style-src-elem") faults.push(blockedURI);
});
"""
VIDEOS = "[...document.querySelectorAll('video')]"
PIXELS = """media => {
    const canvas = Object.assign(document.createElement("canvas"), { width: 32, height: 24 });
    const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
    context.drawImage(media, 0, 0, 32, 24);
    return [...context.getImageData(0, 0, 32, 24).data];
}"""


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module", params=["chromium", "firefox-esr"])
def browser(request, downloads, tmp_path_factory):
    program = shutil.which(request.param) or pytest.skip(f"needs {request.param} on PATH")
    with sync_playwright() as playwright:
        if request.param == "chromium":
            yield playwright.chromium.launch(executable_path=program, args=CHROMIUM_OFFLINE)
        else:
            # With this, Firefox stops rather than connect to another machine.
            own = {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1", "HOME": tmp_path_factory.mktemp("home")}
            yield playwright.firefox.launch(
                channel="moz-firefox",  # A stock Firefox, driven through WebDriver BiDi.
                executable_path=program,
                downloads_path=downloads,
                firefox_user_prefs=FIREFOX_OFFLINE,
                env=os.environ | {name: str(value) for name, value in own.items()},
            )


@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page()
    page.set_default_timeout(60_000)
    page.add_init_script(WATCH)
    yield page
    page.close()


@pytest.fixture
def page(tab, server):
    """The server's page. Afterwards, checks that no script failed or turned to another host."""
    tab.set_viewport_size({"width": 900, "height": 600})
    tab.goto(server.url)
    yield tab
    assert tab.evaluate("faults") == []


@pytest.fixture
def devtools(browser, page):
    """Chromium's own channel, which can send real drops and touches."""
    if browser.browser_type.name != "chromium":
        pytest.skip("only Chromium takes drops and touches from a test")
    session = page.context.new_cdp_session(page)
    yield session
    session.detach()


@pytest.fixture
def download(browser, page, downloads):
    """Clicks, and gives the name and the content of the file that is saved."""

    def by_event(selector):
        with page.expect_download() as started:
            page.click(selector)
        return started.value.suggested_filename, started.value.path().read_bytes()

    def by_folder(selector):  # Playwright misses Firefox's event.
        known = set(downloads.iterdir())
        page.click(selector)
        for _ in range(1200):
            new = [*set(downloads.iterdir()) - known]
            if len(new) == 1 and new[0].suffix != ".part" and new[0].stat().st_size:
                return new[0].name, new[0].read_bytes()
            page.wait_for_timeout(50)
        pytest.fail("nothing was saved")

    return by_event if browser.browser_type.name == "chromium" else by_folder


def says(page, text):
    expect(page.locator("#status")).to_contain_text(text)


def choose(page, *paths, then="Looks"):
    page.set_input_files("#file", paths)
    says(page, then)


def drop(devtools, *paths):
    data = {"items": [], "files": [*map(str, paths)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 200, "data": data})


def until(page, condition):
    page.wait_for_function(f"() => {condition}", polling=50)


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def box_of(page, selector):
    return page.locator(selector).evaluate("element => element.getBoundingClientRect().toJSON()")


def picture_box(page):
    """Where the picture lies, which must be the same on both sides."""
    box = box_of(page, "#before > :last-child")
    assert box == box_of(page, "#after > :last-child")
    return box


def pixels_of(page, side):
    values = page.locator(f"#{side} > :last-child").evaluate(PIXELS)
    return np.reshape(values, (24, 32, 4))[..., :3]


def screenshot(page):
    png = page.locator("figure").screenshot()
    return np.asarray(Image.open(io.BytesIO(png)))[..., :3]


def test_a_photo_from_choosing_to_downloading(page, download, server, media):
    choose(page, media / "night.jpg", then="night.jpg · Looks dark: brightened")
    levels = []
    for x in (60, 540):
        drag(page, (300, 200), (x, 200))
        levels.append(screenshot(page).mean())
    assert levels[0] > 1.5 * levels[1]

    page.get_by_text("Both").click()
    for name, value in {"Strength": "0.5", "Exposure": "1", "Denoise": "2"}.items():
        page.get_by_label(name).fill(value)
    for name in ("White balance", "Best", "Strip", "Boxes"):
        page.get_by_label(name).check()
    says(page, "brightened and dehazed · found 1 red")
    query = "mode=both&strength=0.5&exposure=1&denoise=2&white_balance=1&best=1&strip=1&boxes=1"
    expected = server.call(f"/v1/restore?{query}", (media / "night.jpg").read_bytes()).body
    assert download("#download") == ("night-restored.jpg", expected)


def test_several_files_are_each_handled_named_and_packed(page, download, server, media, tmp_path):
    sources = [shutil.copy(media / "night.jpg", tmp_path / n) for n in ("é.jpeg", "é.jpg")]
    (tmp_path / "<b>.txt").write_text("notes")
    files = [tmp_path / "<b>.txt", *sources, media / "night.tif"]
    choose(page, *files, then="<b>.txt: not a photo or clip")
    expect(page.locator("#download[href]")).to_have_count(0)
    expect(page.locator("#strip span")).to_have_text(["<b>.txt", "é.jpeg", "é.jpg", "night.tif"])
    expect(page.locator("#strip small")).to_have_text(["not a photo or clip", *["dark"] * 3])
    page.locator("#strip").get_by_text("night.tif").click()
    expect(page.locator("#before img")).to_have_js_property("naturalWidth", 320)
    says(page, "night.tif · Looks dark")

    expect(page.locator("#download-all")).to_have_text("Download 3 of 4")
    archive = zipfile.ZipFile(io.BytesIO(download("#download-all")[1]))
    assert archive.namelist() == ["é-restored.jpg", "é-restored-2.jpg", "night-restored.tif"]
    for name, source in zip(archive.namelist(), files[1:], strict=True):
        assert archive.read(name) == server.call("/v1/restore", source.read_bytes()).body


def test_a_folder_is_opened_without_its_strays(page, download, devtools, media, tmp_path):
    for name in ("trip/10.jpg", "trip/9.jpg", "trip/day 2/9.jpg", "trip/._9.jpg", "trip/9.THM"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(media / "night.jpg", tmp_path / name)
    (tmp_path / "empty").mkdir()
    drop(devtools, tmp_path / "empty")
    says(page, "holds no photos or clips")
    drop(devtools, tmp_path / "trip")
    says(page, "trip/9.jpg · Looks dark")
    names = zipfile.ZipFile(io.BytesIO(download("#download-all")[1])).namelist()
    assert names == [f"trip/{stem}-restored.jpg" for stem in ("9", "10", "day 2/9")]
    page.set_input_files("#folder", tmp_path / "trip/day 2")
    says(page, "day 2/9.jpg · Looks dark")


def test_a_renamed_file_is_explained_and_its_picture_stays(page, media, tmp_path):
    choose(page, shutil.copy(media / "night.jpg", tmp_path / "a.jpg"))
    (tmp_path / "a.jpg").rename(tmp_path / "b.jpg")
    page.get_by_text("Dehaze").click()
    says(page, "a.jpg: cannot be read; if it was moved, renamed or changed, open it again")
    expect(page.locator("#after img")).to_be_visible()


def test_both_sides_zoom_and_pan_together(page, media, tmp_path):
    Image.open(media / "night.png").resize((1280, 960)).save(tmp_path / "large.jpg")
    choose(page, tmp_path / "large.jpg")
    fitted = picture_box(page)
    page.get_by_role("button", name="100%").click()
    actual = picture_box(page)
    assert (actual["width"], actual["height"]) == (1280, 960)
    drag(page, (100, 200), (150, 230))
    moved = picture_box(page)
    assert (moved["x"] - actual["x"], moved["y"] - actual["y"]) == pytest.approx((50, 30), abs=0.1)

    page.get_by_text("Dehaze").click()
    says(page, "dehazed")
    assert picture_box(page) == moved
    page.mouse.move(100, 200)
    page.mouse.wheel(0, -300)
    expect(page.locator("#scale")).not_to_have_text("100%")
    under = [(100 - box["x"]) / box["width"] for box in (moved, picture_box(page))]
    assert under[0] == pytest.approx(under[1], abs=0.002)
    page.get_by_text("Fit").click()
    assert picture_box(page) == fitted


def test_fingers_move_the_divider_pinch_and_pan(page, devtools, media):
    def swipe(starts, ends):
        for kind, places in (("Start", starts), ("Move", ends), ("End", [])):
            points = [{"id": i, "x": x, "y": 200} for i, x in enumerate(places)]
            devtools.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
            )

    page.set_viewport_size({"width": 360, "height": 700})
    choose(page, media / "night.jpg")
    fitted = picture_box(page)
    swipe([180], [97])
    expect(page.locator("#split")).to_have_value("25")
    swipe([160, 200], [120, 240])
    expect(page.locator("#scale")).to_have_text(f"{3 * fitted['width'] / 320:.0%}")
    pinched = picture_box(page)
    swipe([250], [200])
    assert picture_box(page)["x"] == pytest.approx(pinched["x"] - 50, abs=0.1)
    expect(page.locator("#split")).to_have_value("25")


def test_a_long_message_has_its_own_row_on_a_phone(page, strict_server, media, tmp_path):
    page.goto(strict_server.url)
    choose(page, shutil.copy(media / "night.jpg", tmp_path / f"{'n' * 90}.jpg"), then="token")
    for width in (360, 430):
        page.set_viewport_size({"width": width, "height": 700})
        assert box_of(page, "#status")["width"] > 0.85 * width
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_page_asks_for_the_token(page, strict_server, media):
    page.goto(strict_server.url)
    choose(page, media / "night.jpg", media / "night.png", then="this server needs its token")
    for token, answer in (("wröng ☃", "wrong token"), (f"{strict_server.token} ", "brightened")):
        page.get_by_label("Token").fill(token)
        page.get_by_text("Continue").click()
        says(page, answer)
    expect(page.locator("#strip small")).to_have_text(["dark", "dark"])


def test_labels_match_their_controls_after_going_back(page, media):
    choose(page, media / "night.jpg")
    page.get_by_label("Strength").fill("0.6")
    page.get_by_label("Divide").fill("20")
    page.get_by_text("API").click()
    page.wait_for_url("**/openapi.json")
    page.evaluate("history.back()")
    until(page, "document.readyState === 'complete' && document.querySelector('#strength')")
    strength, split = (float(page.input_value(name)) for name in ("#strength", "#split"))
    expect(page.locator("output[for=strength]")).to_have_text(f"{strength:.0%}")
    expect(page.locator("figure")).to_have_attribute("style", re.compile(f"--split: {split:g}%"))


@pytest.mark.parametrize("name", ["turned.webp", "upside-down.png", "with-preview.tif"])
def test_a_photo_is_upright_on_both_sides(page, media, tmp_path, name):
    upright, exif = Image.open(media / "night.png"), Image.Exif()
    if name == "with-preview.tif":
        upright.save(tmp_path / name, save_all=True, append_images=[upright.resize((80, 60))])
    else:
        exif[0x0112], angle = (6, 90) if name == "turned.webp" else (3, 180)
        upright.rotate(angle, expand=True).save(tmp_path / name, exif=exif)
    page.get_by_label("Strength").fill("0")  # The result is then a copy, stored as the source is.
    choose(page, tmp_path / name)
    for side in ("before", "after"):
        expect(page.locator(f"#{side} img")).to_have_js_property("naturalWidth", 320)
        assert pixels_of(page, side)[5, 11, 0] > 150  # the red patch


def test_a_damaged_photo_gets_a_warning(page, media, tmp_path):
    Image.open(media / "night.png").resize((960, 720)).save(tmp_path / "a.jpg", quality=95)
    content = bytearray((tmp_path / "a.jpg").read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4096] = bytes(4096)
    (tmp_path / "a.jpg").write_bytes(content)
    choose(page, tmp_path / "a.jpg")
    expect(page.locator("#warnings")).to_contain_text("Warning: the file is damaged")


@pytest.mark.parametrize(
    ("name", "options"),
    [("late.mkv", {"start": 5}), ("late.mp4", {"start": 5}), ("a.wmv", {"codec": "wmv2"})],
)
def test_both_sides_of_a_clip_show_the_same_frame(page, make_clip, tmp_path, name, options):
    page.get_by_label("Strength").fill("0.05")
    choose(page, make_clip(tmp_path / name, dark=50, **options), then="brightened")
    until(page, f"{VIDEOS}.every(video => video.played.length)")
    page.get_by_label("Position").fill("40")
    expect(page.locator("#time")).to_have_text("0:01.60")
    until(page, f"{VIDEOS}.every(video => video.paused && !video.seeking)")
    for side in ("before", "after"):
        red = pixels_of(page, side)[5, :, 0] > 120
        assert np.flatnonzero(red).tolist() == [14, 15, 16]  # The patch has moved 40 pixels.


def test_a_side_that_falls_behind_catches_up_without_seeking(page, make_clip, tmp_path):
    choose(page, make_clip(tmp_path / "a.mp4", dark=0, fine=100))
    # Timed by the clips' own clocks, so that a busy machine changes nothing.
    events = page.evaluate(
        f"""async () => {{
            const [before, after] = {VIDEOS}, events = [];
            const until = async (ok) => {{ while (!ok()) await new Promise(r => setTimeout(r)); }};
            await until(() => !before.paused && !after.paused && after.currentTime < 1);
            before.onseeking = after.onseeking = () => events.push("seek");
            before.pause();
            await until(() => after.currentTime > before.currentTime + 0.2);
            before.play();
            await until(() => after.currentTime < before.currentTime + 0.04);
            return events;
        }}"""
    )
    assert events == []


def test_a_paused_clip_stays_put_and_shows_its_boxes(page, make_clip, tmp_path):
    choose(page, make_clip(tmp_path / "a.mp4"))
    page.get_by_label("Position").fill("10")
    page.get_by_label("Boxes").check()
    says(page, "found up to 1 red")
    until(page, f"{VIDEOS}.every(video => video.paused && !video.seeking)")
    assert page.evaluate(f"{VIDEOS}.map(video => video.currentTime)") == pytest.approx([0.42] * 2)
    expect(page.locator("#play")).to_have_text("Play")
    expect(page.locator("#split")).to_have_value("0")


def test_a_clip_with_a_dark_end_is_mostly_fine(page, make_clip, tmp_path):
    choose(page, make_clip(tmp_path / "a.mp4", fine=125, dark=25))
    says(page, "Looks mostly fine, dark 0:05–0:06: brightened where needed")


def test_the_part_in_view_is_saved_stacked(page, download, server, make_clip, tmp_path):
    clip = make_clip(tmp_path / "a.mp4")
    choose(page, clip)
    page.get_by_label("Position").fill("10")
    page.get_by_label("Frames to merge").select_option("5")
    for _ in range(2):
        page.get_by_label("Zoom in").click()
    name, content = download("#save-frame")
    view, box = box_of(page, "figure"), picture_box(page)
    left, top, right, bottom = (
        round((view[edge] - box[origin]) * 320 / box["width"])
        for edge, origin in (("left", "x"), ("top", "y"), ("right", "x"), ("bottom", "y"))
    )
    query = f"start=0.42&stack=5&format=png&crop={left},{top},{right - left},{bottom - top}"
    expected = server.call(f"/v1/restore?{query}", clip.read_bytes()).body
    assert (name, content) == ("a-0m00.40s.png", expected)


def test_a_clip_shows_its_progress_and_can_be_cancelled(page, make_clip, tmp_path):
    page.evaluate(
        """progress => {
            // In the server's place: a job that stays a quarter done until it is aborted.
            const real = fetch;
            window.fetch = async (address, options) => {
                if (address.includes("v1/progress/")) return Response.json(progress);
                return new Promise((_, reject) => options.signal.addEventListener("abort", () => {
                    window.fetch = real;
                    reject(options.signal.reason);
                }));
            };
        }""",
        {"frames": 5, "total": 20},
    )
    choose(page, make_clip(tmp_path / "a.mp4", dark=5), then="Working on a.mp4")
    expect(page.locator("#progress")).to_have_js_property("value", 0.25)
    page.get_by_text("Cancel").click()
    says(page, "a.mp4: cancelled")
    page.get_by_text("Try again").click()
    says(page, "brightened")
