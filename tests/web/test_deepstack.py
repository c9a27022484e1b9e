"""The DeepStack route, called as its clients call it."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from unmurk.detection.detections import Detections
from unmurk.web.deepstack import list_predictions

PATH = "/v1/vision/detection"


def photo(*patches):
    pixels = np.zeros((640, 640, 3), np.uint8)
    for left, top, colour in patches:
        pixels[top : top + 32, left : left + 32] = colour
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def post(server, image, headers=(), **fields):
    """The fields follow the image, the order in which the key is hardest to find."""
    parts = [('image"; filename="image', image)] if image else []
    parts += [(name, str(value).encode()) for name, value in fields.items()]
    head = '--cut\r\nContent-Disposition: form-data; name="{}"\r\n\r\n'
    body = b"".join(head.format(name).encode() + content + b"\r\n" for name, content in parts)
    kind = {"Content-Type": "multipart/form-data; boundary=cut"}
    answer = server.call(PATH, body + b"--cut--\r\n", kind | dict(headers))
    return answer.status, json.loads(answer.body)


def test_it_finds_what_detect_finds_with_the_surest_first(server):
    image = photo((64, 64, (250, 0, 0)), (320, 192, (0, 250, 0)))
    status, answer = post(server, image, api_key="")
    expected = json.loads(server.call("/v1/detect?conf=0.4", image).body)["detections"]
    assert status == 200 and answer["success"] is True and answer["count"] == len(expected) == 2
    assert [found["label"] for found in answer["predictions"]] == ["red", "green"]
    for found, known in zip(answer["predictions"], expected, strict=True):
        box = [found[corner] for corner in ("x_min", "y_min", "x_max", "y_max")]
        assert box == pytest.approx(known["xyxy"], abs=0.51) and {*map(type, box)} == {int}
        assert found["confidence"] == pytest.approx(known["confidence"], abs=0.001)
    assert post(server, image, min_confidence=0.7)[1]["count"] == 1
    assert post(server, photo())[1]["predictions"] == []


def test_a_crowd_fits_frigates_twenty_rows_unless_a_confidence_is_given():
    sureness = np.random.default_rng(0).uniform(0.4, 1, 30)
    crowd = Detections(np.tile([0, 0, 9, 9], (30, 1)), sureness, np.zeros(30), ["person"])
    kept = [found.confidence for found in list_predictions(crowd, None)]
    assert kept == pytest.approx(sorted(sureness, reverse=True)[:20])
    assert len(list_predictions(crowd, 0.4)) == 30


def test_the_token_is_taken_as_api_key_or_as_a_bearer(strict_server):
    token = strict_server.token
    assert post(strict_server, photo(), api_key=token)[0] == 200
    assert post(strict_server, photo(), {"Authorization": f"Bearer {token}"})[0] == 200
    for fields in ({}, {"api_key": ""}, {"api_key": token[:-1]}, {"api_key": "ä"}):
        status, answer = post(strict_server, photo(), **fields)
        assert status == 401 and answer["success"] is False and "predictions" not in answer
    assert strict_server.call(PATH, photo()).status == 401
    assert strict_server.call(f"{PATH}/../../detect", photo()).status == 401
    assert post(strict_server, bytes(1_000_001))[0] == 413


def test_another_sites_page_is_refused(server):
    assert post(server, photo(), {"Origin": "http://elsewhere.example"})[0] == 403


@pytest.mark.parametrize(
    ("image", "fields", "cause"),
    [
        (None, {"image_url": "a.jpg"}, "named image"),
        (b"not a picture", {}, "not a photo"),
        (photo()[:200], {}, "upload: "),
        (photo(), {"min_confidence": 45}, "from 0 to 1"),
        (photo(), {"min_confidence": "nan"}, "from 0 to 1"),
        (photo(), {"min_confidence": "high"}, "from 0 to 1"),
    ],
    ids=["no image", "text", "cut short", "percent", "nan", "word"],
)
def test_a_wrong_request_is_explained_in_the_protocols_own_form(server, image, fields, cause):
    status, answer = post(server, image, **fields)
    assert status == 400 and answer["success"] is False and cause in answer["error"]
    assert str(server.folder) not in answer["error"]
