import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnx.parser
import pytest

from unmurk.backends.openvino import OpenVinoSession
from unmurk.backends.sessions import default_backend, open_session
from unmurk.errors import UnmurkError

BACKENDS = sorted({default_backend(), "onnxruntime"})
MODEL = onnx.parser.parse_model(
    """<ir_version: 9, opset_import: ["" : 18]>
    graph (float[1, n] x) => (float[1, n] square, float[1, n] twice)
    { square = Mul(x, x) twice = Add(x, x) }"""
).SerializeToString()


@pytest.mark.parametrize("backend", BACKENDS)
def test_threads_each_get_their_own_results(backend):
    session = open_session(MODEL, backend=backend)
    inputs = [np.full((1, 1000 + value), value, np.float32) for value in range(64)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(session, inputs))
    for given, result in zip(inputs, results, strict=True):
        assert list(result) == ["square", "twice"]
        np.testing.assert_array_equal(result["square"], given * given)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_damaged_file_is_named_in_one_line(backend, tmp_path):
    (tmp_path / "bad.onnx").write_bytes(MODEL[:40])
    with pytest.raises(UnmurkError, match=r"^\S+bad\.onnx: cannot load: [^\n]+$"):
        open_session(tmp_path / "bad.onnx", backend=backend)


def test_neither_runtime_starts_its_telemetry(tmp_path):
    """Each leaves an identifier in the home folder when it does."""
    program = (
        "import sys; from unmurk.backends.sessions import open_session\n"
        f"for backend in {BACKENDS}: open_session({MODEL!r}, backend=backend)\n"
        "assert not [name for name in sys.modules if '_telemetry' in name]"
    )
    environment = {"HOME": str(tmp_path), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert not list(tmp_path.iterdir())


def test_the_first_call_to_openvino_runs_alone(monkeypatch):
    """Two first calls at once can deadlock in its bindings."""
    running, company = [], []

    def infer(inputs, share_inputs):
        running.append(inputs)
        time.sleep(0.05)
        company.append(len(running))
        running.remove(inputs)
        return SimpleNamespace(to_tuple=tuple)

    request = SimpleNamespace(infer=infer)
    monkeypatch.setattr(OpenVinoSession, "_has_run", False)
    session = OpenVinoSession(SimpleNamespace(outputs=[], create_infer_request=lambda: request))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(session, range(3))) == [{}] * 3
    assert company[0] == 1
