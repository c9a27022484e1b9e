"""Eight clients on `unmurk serve`, beside the command on the same folder of photos.

    python benchmarks/server_load.py restore|detect FOLDER [SECONDS]

Every answer is compared with the command's.
"""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from unmurk.media.photos import list_photos

UNMURK = [sys.executable, "-m", "unmurk"]
CLIENTS = 8


@contextmanager
def serving() -> Iterator[tuple[str, psutil.Process]]:
    command = [*UNMURK, "serve", "--port", "0", "--device", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield urlsplit(server.stdout.readline()).netloc, psutil.Process(server.pid)
        finally:
            server.terminate()


def post(connection: http.client.HTTPConnection, path: str, body: bytes) -> bytes:
    connection.request("POST", path, body)
    answer = connection.getresponse()
    if answer.status != 200:
        raise SystemExit(f"{path}: {answer.status} {answer.read().decode()}")
    return answer.read()


def run_command(task: str, source: Path, output: Path) -> float:
    """The seconds that it takes, start-up included."""
    option = "-o" if task == "restore" else "--json"
    command = [*UNMURK, task, str(source), option, str(output), "--overwrite", "--device", "cpu"]
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def command_results(task: str, folder: Path) -> tuple[list[bytes], float]:
    """The answer to expect for each photo, and the command's rate without its start-up."""
    photos = list_photos(folder)
    with tempfile.TemporaryDirectory() as scratch:
        start_up = min(run_command(task, photos[0], Path(scratch, "one")) for _ in range(2))
        output = Path(scratch, "all")
        rate = (len(photos) - 1) / (run_command(task, folder, output) - start_up)
        if task == "restore":
            return [(output / photo.relative_to(folder)).read_bytes() for photo in photos], rate
        records = [json.loads(line) for line in output.read_text().splitlines()]
        return [f"{json.dumps(r | {'source': 'upload'})}\n".encode() for r in records], rate


def main(task: str, folder: Path, seconds: float) -> None:
    expected, command_rate = command_results(task, folder)
    turns = cycle(zip([photo.read_bytes() for photo in list_photos(folder)], expected, strict=True))
    verdicts: list[bool] = []

    def be_a_client(address: str, end: float) -> None:
        connection = http.client.HTTPConnection(address)
        while time.perf_counter() < end:
            photo, answer = next(turns)
            verdicts.append(post(connection, f"/v1/{task}", photo) == answer)

    with serving() as (address, server), ThreadPoolExecutor(CLIENTS) as pool:
        started, megabytes = time.perf_counter(), []
        clients = [pool.submit(be_a_client, address, started + seconds) for _ in range(CLIENTS)]
        for _ in range(6):
            time.sleep(seconds / 6)
            megabytes.append(round(server.memory_info().rss / 1e6))
        for client in clients:
            client.result()
        rate = len(verdicts) / (time.perf_counter() - started)
    print(f"command {command_rate:.1f} photos/s, server {rate:.1f} ({rate / command_rate:.0%})")
    print(f"{len(verdicts)} answers, {verdicts.count(False)} wrong; server's MB {megabytes}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]) if sys.argv[3:] else 60)
