import subprocess
import sys

import pytest

PROGRAM = """
import threading, time
from unmurk.cli import watchdog
watchdog.MAX_IDLE_SECONDS = 0.3
stop = threading.Event()
stop.set()
with watchdog.exit_if_stuck(stop):
    {}
"""


@pytest.mark.parametrize(
    ("work", "status"),
    [("time.sleep(60)", 1), ("end = time.time() + 1\n    while time.time() < end: pass", 0)],
)
def test_a_stopped_command_is_ended_only_if_it_is_idle(work, status):
    assert subprocess.run([sys.executable, "-c", PROGRAM.format(work)]).returncode == status
