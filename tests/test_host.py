import subprocess
import sys

import pytest

from unmurk.concurrency import threads
from unmurk.concurrency.cpu_quota import cpu_quota

V1_PERIOD = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "20000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, None),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000\n", "a/cpu.max": "300000 100000\n"}, 3),
        ("0::/a", {"b/cpu.max": "100000 100000\n"}, None),
        # Docker on version 1 shows the host's path, but mounts the container's group at the top.
        ("3:cpu,cpuacct:/docker/1f", {"cpu/cpu.cfs_quota_us": "400000\n", **V1_PERIOD}, 4),
        ("3:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1\n", **V1_PERIOD}, None),
        (None, {}, None),
    ],
)
def test_a_cpu_quota_counts_as_whole_cores(tmp_path, membership, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cores


@pytest.mark.parametrize(("quota", "cores"), [(None, 64), (2, 2), (100, 64)])
def test_the_quota_caps_the_core_count(monkeypatch, quota, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "cpu_quota", lambda: quota)
    assert threads.core_count() == cores


def run_python(program):
    return subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=120
    )


@pytest.mark.skipif(sys.platform != "linux", reason="a Linux restriction")
def test_forbidden_executable_memory_is_explained():
    """systemd's MemoryDenyWriteExecute makes this same call."""
    done = run_python("""
import ctypes, numpy, unmurk
from unmurk.backends.sessions import default_backend
if ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0))):  # PR_SET_MDWE
    raise SystemExit(77)
for call in unmurk.restore, unmurk.detect if default_backend() == "openvino" else unmurk.restore:
    try:
        call(numpy.full((48, 64, 3), 9, "uint8"))
    except unmurk.UnmurkError as error:
        print(error)
""")
    if done.returncode == 77:
        pytest.skip("needs Linux 6.3")
    assert (done.returncode, done.stdout.count("MemoryDenyWriteExecute=no")) == (0, 2), done.stderr


def test_a_daemon_thread_inside_detect_does_not_abort_the_exit():
    done = run_python("""
import numpy, threading, unmurk
detector, busy = unmurk.Detector(size=128), threading.Event()
def work():
    while True:
        detector(numpy.full((1080, 1920, 3), 9, "uint8"))
        busy.set()
for _ in range(2):
    threading.Thread(target=work, daemon=True).start()
busy.wait()
""")
    assert (done.returncode, done.stderr) == (0, "")
