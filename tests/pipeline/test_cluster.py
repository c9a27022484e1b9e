"""Real Ray clusters on loopback."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from PIL import Image

HEAD = """
import os, sys
from unmurk.pipeline.ray_session import ray_session
with ray_session("local") as ray:
    address = ray.get_runtime_context().gcs_address
    print(address, os.environ["RAY_AUTH_TOKEN"], file=sys.__stdout__, flush=True)
    sys.stdin.read()
"""
DOOMED = """
import functools, os, sys
from unmurk.pipeline.cluster import run_on_cluster
from unmurk.pipeline.planning import plan_jobs
from unmurk.pipeline.options import Options
jobs = plan_jobs(["in/0.png"], Options(output="never.png")).jobs
die = functools.partial(os._exit, 1)
print(*(o.error for o in run_on_cluster(sys.argv[1], die, jobs, needs_gpu=False)))
"""


@pytest.fixture
def sources(tmp_path, scenes, make_video):
    folder = tmp_path / "in"
    (folder / "clips").mkdir(parents=True)
    pictures = [scenes.darken(scenes.day, noise=2, seed=seed) for seed in range(20)]
    for index, picture in enumerate(pictures):
        picture[10:30, index : index + 20] = (220, 0, 0)
        exif = Image.Exif()
        exif[0x010F] = "Maker"
        Image.fromarray(picture).save(folder / f"{index}.png", exif=exif)
    (folder / "7.jpg").write_bytes(b"not a photo")
    make_video(folder / "clips/walk.mp4", pictures * 4)


def start(*arguments, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *map(str, arguments)], text=True, **pipes, **options)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def kill_the_worker_that_writes_video(command):
    while command.poll() is None:
        is_writing = Path("out/clips").exists()
        for child in psutil.Process(command.pid).children(True) if is_writing else ():
            with suppress(psutil.NoSuchProcess):
                if any(file.path.endswith("in/clips/walk.mp4") for file in child.open_files()):
                    return child.kill()
        time.sleep(0.005)
    pytest.fail(f"no worker was seen: {command.stderr.read()}")


def test_outputs_equal_one_processs_after_a_worker_is_killed(unmurk, sources, square_detector):
    arguments = ["detect", "in", "--model", square_detector, "-o", "out", "--yolo", "out/yolo"]
    arguments += ["--json", "out/found.jsonl", "--coco", "out/coco.json"]
    alone = unmurk(*arguments)
    Path("out").rename("expected")
    with start("-m", "unmurk", *arguments, "--cluster", "local") as command:
        kill_the_worker_that_writes_video(command)
        children = psutil.Process(command.pid).children(True)
        out, err = command.communicate(timeout=120)
    assert "a worker was lost" in err and "7.jpg" in err and "there already" not in err
    assert (command.returncode, out) == (1, alone.out)
    assert contents("out") == contents("expected") and len(contents("out")) > 100
    _, alive = psutil.wait_procs(children, 5)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


def test_a_cluster_at_an_address(unmurk, sources):
    arguments = ["restore", "in/0.png", "in/1.png", "--maps", "out/maps", "-o", "out", "--strip"]
    unmurk(*arguments)
    Path("out").rename("expected")
    with start("-c", HEAD, cwd="in") as head:
        address, token = head.stdout.readline().split()
        environment = os.environ | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}
        environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Like the head, on loopback only.
        command = start("-m", "unmurk", *arguments, "--cluster", address, env=environment)
        doomed = start("-c", DOOMED, address, env=environment)
        assert command.communicate(timeout=120)[0].count("restored") == 2
        assert doomed.communicate(timeout=120)[0] == "in/0.png: 3 workers died on it\n"
    assert contents("out") == contents("expected")
    assert b"Maker" not in Path("out/0.png").read_bytes()


@pytest.mark.parametrize(
    ("source", "address", "status", "cause"),
    [
        ("a.png", "elsewhere", 2, "HOST:PORT"),
        ("a.png", "127.0.0.1:{}", 1, "connection refused"),
        ("rtsp://127.0.0.1:{}/live", "local", 2, "not live sources"),
    ],
)
def test_refusals(unmurk, source, address, status, cause):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        result = unmurk("restore", source.format(port), "--cluster", address.format(port))
    assert result.status == status and cause in result.err
