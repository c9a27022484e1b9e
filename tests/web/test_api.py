import io
import json
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin, TiffImagePlugin

from unmurk.cli.main import run
from unmurk.web import schemas
from unmurk.web.budget import MAX_FRAMES


def soon(is_true):
    deadline = time.monotonic() + 20
    while not is_true() and time.monotonic() < deadline:
        time.sleep(0.02)
    return is_true()


def bearer(server):
    return {"Authorization": f"Bearer {server.token}"}


def form(*parts):
    head = '--cut\r\nContent-Disposition: form-data; name="file"{}\r\n\r\n'
    body = b"".join(head.format(name).encode() + content + b"\r\n" for name, content in parts)
    return body + b"--cut--\r\n", {"Content-Type": "multipart/form-data; boundary=cut"}


@pytest.mark.parametrize(
    ("name", "query", "options", "suffix", "media_type"),
    [
        ("night.jpg", "", "", "jpg", "image/jpeg"),
        ("night.png", "strength=0.5", "--strength 0.5", "png", "image/png"),
        ("night.tif", "mode=dehaze&format=webp", "--mode dehaze", "webp", "image/webp"),
        (
            "night.png",
            "mode=both&exposure=-1&denoise=2&white_balance=true",
            "--mode both --exposure -1 --denoise 2 --white-balance",
            "png",
            "image/png",
        ),
        ("night.avi", "", "", "mp4", "video/mp4"),
    ],
)
def test_restore_gives_the_commands_file(
    server, media, tmp_path, name, query, options, suffix, media_type
):
    expected = tmp_path / f"out.{suffix}"
    assert run(["restore", str(media / name), "-o", str(expected), *options.split()]) == 0
    answer = server.call(f"/v1/restore?{query}", (media / name).read_bytes())
    assert (answer.status, answer.headers["Content-Type"]) == (200, media_type)
    assert answer.headers["Unmurk-Condition"] == "dark"
    assert answer.body == expected.read_bytes()
    assert soon(lambda: not any(server.folder.glob("unmurk-*")))


@pytest.mark.parametrize(("name", "count"), [("night.png", 1), ("night.avi", 12)])
@pytest.mark.parametrize("tile", [False, True])
def test_detect_gives_the_commands_lines(server, media, square_detector, capsys, name, count, tile):
    options = ["--model", str(square_detector), "--json", "-", *["--tile"] * tile]
    run(["detect", str(media / name), *options])
    lines = capsys.readouterr().out.splitlines()
    answer = server.call(f"/v1/detect?tile={tile}", (media / name).read_bytes())
    found = [json.loads(line) for line in answer.body.splitlines()]
    assert found == [json.loads(line) | {"source": "upload"} for line in lines]
    assert len(found) == count and found[0]["detections"][0]["label"] == "red"
    assert schemas.Found(**found[0]).model_dump(mode="json") == found[0]


@pytest.mark.parametrize("strength", [0, 1])
def test_strip_leaves_out_the_metadata(server, media, tmp_path, strength):
    exif = Image.Exif()
    exif[0x010F] = "Acme Cameras"
    with Image.open(media / "night.jpg") as photo:
        photo.save(tmp_path / "a.jpg", exif=exif)
    for strip in (False, True):
        query = f"strength={strength}&strip={strip}"
        answer = server.call(f"/v1/restore?{query}", (tmp_path / "a.jpg").read_bytes())
        assert (answer.status, b"Acme Cameras" in answer.body) == (200, not strip)


@pytest.mark.parametrize("route", ["/v1/restore", "/v1/detect"])
def test_a_raw_file_is_not_taken_for_its_thumbnail(server, tmp_path, route):
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags[254], tags[50706] = 1, b"\x01\x04\x00\x00"  # a preview, in DNG 1.4
    Image.new("RGB", (64, 48)).save(tmp_path / "a.dng", "TIFF", tiffinfo=tags)
    answer = server.call(route, (tmp_path / "a.dng").read_bytes())
    assert answer.status == 422 and b"raw" in answer.body


def test_the_client_is_told_what_was_left_out(server, media):
    photo = (media / "night.png").read_bytes()
    assert "Unmurk-Warnings" not in server.call("/v1/restore", photo).headers
    noted, notes = io.BytesIO(), PngImagePlugin.PngInfo()
    notes.add_text("Comment", "gate at night")
    Image.new("RGB", (64, 48), (9, 9, 9)).save(noted, "PNG", pnginfo=notes)
    answer = server.call("/v1/restore?format=webp", noted.getvalue())
    (warning,) = json.loads(answer.headers["Unmurk-Warnings"])
    assert warning.startswith("restored.webp: written without its text notes")


def test_a_forms_file_name_is_not_used(server, media, tmp_path):
    content = (media / "night.jpg").read_bytes()
    answer = server.call("/v1/restore", *form((f'; filename="{tmp_path}/a.png"', content)))
    assert answer.body == server.call("/v1/restore", content).body
    assert not any(tmp_path.iterdir())


def test_concurrent_clients_get_their_own_answers(server, media):
    def ask(index):
        query = f"strength={index % 4 / 4}&boxes={index % 2}"
        return server.call(f"/v1/restore?{query}", (media / "night.png").read_bytes()).body

    expected = [ask(index) for index in range(4)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(32))) == expected * 8
    assert len(set(expected)) == 4


@pytest.mark.parametrize(
    ("query", "body", "status", "cause"),
    [
        ("strength=2", "whole", 400, "strength must be a number from 0 to 1"),
        ("strength=nan&conf=x", "whole", 400, "from 0 to 1; strength must be a number"),
        ("mode=magic", "whole", 400, "mode must be one of auto, "),
        ("format=exe", "whole", 400, "format must be one of jpg, png"),
        ("boxes=perhaps", "whole", 400, "boxes must be true or false"),
        ("model=lowlight", "whole", 400, "'model' is not an option; there are conf, iou"),
        ("format=mp4", "whole", 400, "cannot be written as mp4"),
        ("boxes=true&classes=unicorn", "whole", 400, "unicorn"),
        ("", "empty", 415, "send the bytes"),
        ("", "path", 415, "send the bytes"),
        ("", "url", 415, "send the bytes"),
        ("", "playlist", 415, "send the bytes"),
        ("", "cut", 422, "upload: damaged"),
    ],
)
def test_refuses_with_the_cause(server, media, query, body, status, cause):
    photo = (media / "night.jpg").read_bytes()
    bodies = {
        "whole": photo,
        "cut": photo[:900],
        "empty": b"",
        "path": str(media / "night.jpg"),
        "url": f"{server.url}page/icon.svg",
        "playlist": f"ffconcat version 1.0\nfile {media / 'night.avi'}\n",
    }
    answer = server.call(f"/v1/restore?{query}", bodies[body])
    detail = json.loads(answer.body)["detail"]
    assert answer.status == status and cause in detail and str(server.folder) not in detail
    assert soon(lambda: not any(server.folder.glob("unmurk-*")))


@pytest.mark.parametrize("parts", [[], [("", b"night.jpg")], [('; filename="a"', b"x")] * 2])
def test_a_form_holds_one_file(server, parts):
    answer = server.call("/v1/restore", *form(*parts))
    assert answer.status == 400 and b"hold just one file" in answer.body


@pytest.mark.parametrize("kind", ["multipart/form-data", "multipart/form-data; boundary=cut"])
def test_a_broken_form_is_explained(server, kind):
    answer = server.call("/v1/restore", b"not a form", {"Content-Type": kind})
    assert answer.status == 400 and b"a form must be whole" in answer.body


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Origin": "https://site.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
    ],
)
def test_without_a_token_other_sites_are_refused(server, media, headers, status):
    assert server.call("/v1/detect", (media / "night.jpg").read_bytes(), headers).status == status


@pytest.mark.parametrize(
    ("given", "status"),
    [("", 401), ("Bearer ", 401), ("Bearer wröng", 401), ("Basic {}", 401), ("Bearer {}", 200)],
)
def test_the_token_is_needed(strict_server, media, given, status):
    headers = {"Authorization": given.format(strict_server.token), "Host": "proxy.example"}
    answer = strict_server.call("/v1/detect", (media / "night.jpg").read_bytes(), headers)
    assert answer.status == status


@pytest.mark.parametrize("is_chunked", [False, True])
def test_the_upload_limit(strict_server, is_chunked):
    pieces = [b"x" * 100_000] * 11
    body = iter(pieces) if is_chunked else b"".join(pieces)
    answer = strict_server.call("/v1/restore", body, bearer(strict_server))
    assert answer.status == 413 and b"1 MB" in answer.body


def test_the_clip_limit(server, tmp_path):
    clip = cv2.VideoWriter(tmp_path / "long.avi", cv2.VideoWriter.fourcc(*"MJPG"), 25, (16, 16))
    for _ in range(MAX_FRAMES + 1):
        clip.write(np.zeros((16, 16, 3), np.uint8))
    clip.release()
    answer = server.call("/v1/restore", (tmp_path / "long.avi").read_bytes())
    assert answer.status == 413 and b"18000 frames" in answer.body


def test_a_full_queue_answers_503_until_clients_leave(strict_server, media):
    def ask():
        photo = (media / "night.jpg").read_bytes()
        return strict_server.call("/v1/detect", photo, bearer(strict_server))

    def upload_count():
        return len(list(strict_server.folder.glob("unmurk-*")))

    assert soon(lambda: upload_count() == 0)
    with ExitStack() as stack:
        for _ in range(2):
            stalled = stack.enter_context(closing(strict_server.connect()))
            stalled.request(
                "POST", "/v1/detect", b"", bearer(strict_server) | {"Content-Length": 9}
            )
        assert soon(lambda: upload_count() == 2)
        answer = ask()
        assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
        assert strict_server.call("/v1/health").status == 200
    assert soon(lambda: upload_count() == 0) and ask().status == 200


def test_the_description_names_every_option_and_answer(strict_server):
    restore = json.loads(strict_server.call("/openapi.json").body)["paths"]["/v1/restore"]["post"]
    assert {option["name"] for option in restore["parameters"]} == {
        *schemas.RestoreOptions.model_fields
    }
    assert {"200", "413", "503"} < set(restore["responses"]) and restore["security"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--host 0.0.0.0", "needs a token"),
        ("--host ::", "needs a token"),
        ("--token a", "16"),
        ("--port 0 --max-memory 500", "at least 964"),
    ],
)
def test_an_unsafe_start_is_refused(arguments, cause, capsys, monkeypatch):
    monkeypatch.delenv("UNMURK_TOKEN", raising=False)
    assert run(["serve", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err


def test_a_taken_port_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run(["serve", "--port", str(taken.getsockname()[1])]) == 1
    assert "already in use" in capsys.readouterr().err


def test_the_missing_extra_is_named(capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "unmurk.web.app", raising=False)
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert run(["serve"]) == 2
    assert 'pip install ".[serve]"' in capsys.readouterr().err
