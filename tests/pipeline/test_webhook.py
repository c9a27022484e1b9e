"""Posting events to a real server on the loopback interface."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from unmurk.detection.events import Event
from unmurk.errors import UnmurkError
from unmurk.sinks import webhook
from unmurk.sinks.webhook import WebhookSink


class Receiver:
    """Answers with `statuses` in turn, and then 200. For None, it hangs up without an answer."""

    def __init__(self):
        self.posts, self.statuses, self.port = [], [], 0
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.start()
        self.url = f"http://127.0.0.1:{self.port}/secret"

    def start(receiver):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver.may_answer.wait()
                receiver.posts.append((self.headers, json.loads(body)))
                if status := receiver.statuses.pop(0) if receiver.statuses else 200:
                    self.send_response_only(status)
                    self.send_header("Location", "/elsewhere")
                    self.end_headers()

        receiver.server = HTTPServer(("127.0.0.1", receiver.port), Handler)
        receiver.port = receiver.server.server_port
        threading.Thread(target=receiver.server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    @property
    def ids(self):
        return [body["track_id"] for _, body in self.posts]


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(webhook, "FIRST_PAUSE_SECONDS", 0.01)
    receiver = Receiver()
    yield receiver
    receiver.may_answer.set()
    receiver.stop()


def send(sink, *track_ids):
    for track_id in track_ids:
        sink.write_event(Event(type="visit", name="yard", track_id=track_id, start=0, end=1))


def wait_until(is_true):
    deadline = time.monotonic() + 30
    while not is_true():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_command_posts_what_it_writes(unmurk, square_detector, make_video, receiver):
    picture = np.full((96, 160, 3), 110, np.uint8)
    picture[40:72, 40:72] = (255, 0, 0)
    url = receiver.url.replace("//", "//me:p%40ss@")
    clip = make_video("a.mp4", [picture] * 4)
    done = unmurk("detect", clip, "--model", square_detector, "--events", "-", "--webhook", url)
    ((headers, body),) = receiver.posts
    assert done.status == 0 and body == json.loads(done.out)
    assert headers["Content-Type"] == "application/json"
    assert base64.b64decode(headers["Authorization"].split()[1]) == b"me:p@ss"
    receiver.statuses = [401]
    done = unmurk("detect", clip, "--model", square_detector, "--webhook", url)
    assert done.status == 1 and "answered 401; events not delivered: 1" in done.err
    assert "secret" not in done.err and "p%40ss" not in done.err and "visit" in done.out


def test_nothing_is_lost_or_doubled_while_the_receiver_restarts(receiver, caplog):
    with WebhookSink(receiver.url, threading.Event()) as sink:
        send(sink, 1, 2)
        wait_until(lambda: len(receiver.posts) == 2)
        receiver.stop()
        send(sink, 3, 4)
        wait_until(lambda: "trying again" in caplog.text)
        receiver.start()
        send(sink, 5)
    assert receiver.ids == [1, 2, 3, 4, 5]


def test_each_try_of_an_event_has_the_same_key(receiver):
    receiver.statuses = [503, None, 429]
    with WebhookSink(receiver.url, threading.Event()) as sink:
        send(sink, 1, 2)
    keys = [headers["Idempotency-Key"] for headers, _ in receiver.posts]
    assert receiver.ids == [1, 1, 1, 1, 2] and len({*keys[:4]}) == 1 and keys[4] != keys[0]


@pytest.mark.parametrize(("status", "max_age"), [(400, 60), (302, 60), (503, 0)])
def test_a_refused_or_outdated_event_does_not_hold_up_the_next(
    receiver, monkeypatch, status, max_age
):
    monkeypatch.setattr(webhook, "MAX_AGE_SECONDS", max_age)
    receiver.statuses = [status]
    failure = pytest.raises(UnmurkError, match=f"answered {status}; events not delivered: 1")
    with failure, WebhookSink(receiver.url, threading.Event()) as sink:
        send(sink, 1, 2)
    assert receiver.ids == [1, 2]


def test_a_stuck_receiver_blocks_nothing_and_the_queue_is_bounded(receiver, monkeypatch):
    monkeypatch.setattr(webhook, "MAX_WAITING", 3)
    receiver.may_answer.clear()
    failure = pytest.raises(UnmurkError, match="not delivered: 2")
    with failure, WebhookSink(receiver.url, threading.Event()) as sink:
        send(sink, 1, 2, 3, 4, 5)
        receiver.may_answer.set()
    assert receiver.ids == [1, 2, 3]


def test_closing_gives_up_on_a_receiver_that_is_down(receiver, monkeypatch):
    monkeypatch.setattr(webhook, "CLOSING_SECONDS", 0.1)
    receiver.stop()
    failure = pytest.raises(UnmurkError, match="not delivered: 2")
    with failure, WebhookSink(receiver.url, threading.Event()) as sink:
        send(sink, 1, 2)
