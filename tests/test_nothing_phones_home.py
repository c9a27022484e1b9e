"""Every command, traced down to its system calls in a network that has only loopback.

The environment is bare and the home folder new, as some libraries keep quiet only in CI, or report
only on their first start.
"""

import os
import re
import shutil
import subprocess
import sys

import cv2
import pytest
import typer
from PIL import Image
from skimage import data

from unmurk.cli.main import build_app
from unmurk.files import cache_folder

ONCE = "--set epochs=1 --set validations=1 --set batch_size=2 --device cpu"
LINES = [
    "demo",
    "models",
    "restore photos -o restored --maps maps",
    "restore photos -o clustered --cluster local",
    "synth dark pairs/high -o pairs/low",
    "synth haze pairs/high -o hazy",
    "eval lowlight --data pairs",
    "eval dehaze --data pairs",
    f"train lowlight --data pairs -o lowlight --set crop=32 {ONCE}",
    f"train detect --data data.yaml -o detect --set scale=t --set size=64 --set crop=64 {ONCE}",
    "label data.yaml -o filled --model detect/model.onnx",
    "study study.toml --data pairs --test pairs -o study",
    "calibrate detect/model.onnx --data data.yaml -o int8.onnx",
    "eval detect --data data.yaml --model detect/model.onnx --size 64 --pictures report",
    "detect photos -o detected --model detect/model.onnx --size 64 --track --coco coco.json",
    "export detect/model.onnx -o exported.onnx --size 64",
    "bench --model dehaze --same-graph --size 64x64 --seconds 0",
    "serve --port 8000 --detector detect/model.onnx --size 64",
]
RUN_THEM = """
import os, signal, sys, threading, time, urllib.request
from unmurk.cli.main import run
from unmurk import Detections

def be_a_client():
    photo = open("photos/0.png", "rb").read()
    for _ in range(600):
        try:
            urllib.request.urlopen("http://127.0.0.1:8000/v1/restore?boxes=true", photo).read()
            print("served")
            break
        except OSError:
            time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
Detections([], [], [], []).to_supervision()
for line in sys.argv[1:]:
    if line.startswith("serve"):
        threading.Thread(target=be_a_client).start()
    assert run(line.split()) == 0, line
"""
# An address for documentation, given here to the test's own network.
OUTSIDE = "192.0.2.1"
CALL_OUTSIDE = f"""
import socket
with socket.create_server(("{OUTSIDE}", 443)) as server:
    socket.create_connection(server.getsockname())
"""
ISOLATED = ["unshare", "--net", "--map-root-user"]


def addresses_used(folder, *arguments):
    """What Python's `arguments` print, and each (call, host, port) of theirs and their children."""
    if not all(map(shutil.which, ["unshare", "ip", "strace"])) or subprocess.call(
        [*ISOLATED, "true"]
    ):
        pytest.skip("needs Linux with unshare, ip and strace")
    network = f'ip link set lo up && ip address add {OUTSIDE} dev lo && exec "$@"'
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-o", "trace", "-e", "signal=none"]
    trace += ["-e", "trace=bind,connect,sendto,sendmsg,sendmmsg"]
    result = subprocess.run(
        [*ISOLATED, "sh", "-c", network, "sh", *trace, sys.executable, *arguments],
        cwd=folder,
        env={
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "UNMURK_CACHE": cache_folder(),
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        },
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    address = r'(\w+)\(.*sa_family=AF_INET6?, sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"'
    calls = re.findall(address, (folder / "trace").read_text())
    return result.stdout, {(call, host, int(port)) for call, port, host in calls}


def outward(used):
    """A name look-up counts, even if the resolver is on this machine."""
    loopback = ("127.0.0.1", "::1", "::ffff:127.0.0.1")
    return {(call, host, port) for call, host, port in used if host not in loopback or port == 53}


def write_inputs(folder):
    for name in ("photos", "pairs/high", "images", "labels"):
        (folder / name).mkdir(parents=True)
    clip = cv2.VideoWriter(folder / "photos/clip.avi", cv2.VideoWriter.fourcc(*"MJPG"), 5, (64, 64))
    for index in range(4):
        pixels = data.chelsea()[50 * index :][:64, :64]
        Image.fromarray(pixels // 8).save(folder / f"photos/{index}.png")
        for name in ("pairs/high", "images"):
            Image.fromarray(pixels).save(folder / name / f"{index}.png")
        (folder / f"labels/{index}.txt").write_text("0 0.5 0.5 0.5 0.5")
        clip.write(pixels // 8)
    clip.release()
    (folder / "data.yaml").write_text("train: images\nval: images\nnames: [fur]")
    (folder / "study.toml").write_text('task = "lowlight"\n[[row]]\nname = "a"\nmodel = "lmcv"')


def test_no_command_reaches_or_listens_beyond_loopback(tmp_path):
    commands = typer.main.get_command(build_app()).commands
    assert {line.split()[0] for line in LINES} == set(commands)
    write_inputs(tmp_path)
    printed, used = addresses_used(tmp_path, "-c", RUN_THEM, *LINES)
    assert "served" in printed and ("connect", "127.0.0.1", 8000) in used
    assert outward(used) == set()


def test_a_call_outside_would_be_seen(tmp_path):
    _, used = addresses_used(tmp_path, "-c", CALL_OUTSIDE)
    assert outward(used) == {("bind", OUTSIDE, 443), ("connect", OUTSIDE, 443)}
