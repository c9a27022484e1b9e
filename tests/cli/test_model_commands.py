"""`unmurk models`, `export` and `bench`."""

import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import onnx
import pytest

import unmurk
from unmurk.backends.sessions import default_backend, open_session
from unmurk.cli.main import run
from unmurk.models.catalog import BUILT_IN

WITHOUT_EXTRAS = """
import sys
sys.modules.update(torch=None, onnxruntime=None)
from unmurk.cli.main import main
main()
"""


def json_lines(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def dim_batch(height, width):
    return np.random.default_rng(0).random((1, 3, height, width), np.float32) * 0.15


def restored(batch, model):
    return unmurk.restore(batch[0].transpose(1, 2, 0), model=model).transpose(2, 0, 1)[None]


def test_models_lists_sizes_and_terms(capsys):
    assert run(["models", "--json"]) == 0
    listed = {model["name"]: model for model in json_lines(capsys)}
    assert list(listed) == list(BUILT_IN)
    assert 1000 < listed["lowlight"]["parameters"] <= 5000 and listed["dcp"]["parameters"] == 0
    assert run(["models"]) == 0
    text = capsys.readouterr().out
    assert all(model.terms in text and model.training_data in text for model in BUILT_IN.values())


@pytest.mark.parametrize("model", ["lowlight", "diie", "dehaze"])
def test_an_exported_restorer_takes_any_size(model, tmp_path):
    out = tmp_path / "out.onnx"
    assert run(["export", model, "-o", str(out)]) == 0
    onnx.checker.check_model(out, full_check=True)
    session = open_session(out, backend="onnxruntime")
    for batch in (dim_batch(1, 1), dim_batch(32, 48), dim_batch(37, 101)):
        (result,) = session(batch).values()
        np.testing.assert_allclose(result, restored(batch, model), atol=1e-3)


@pytest.mark.parametrize("model", ["lowlight", "diie", "dehaze"])
def test_an_export_runs_in_opencv_and_in_unmurk(model, tmp_path, caplog):
    out, batch = tmp_path / "out.onnx", dim_batch(37, 101)
    assert run(["export", model, "-o", str(out)]) == 0
    network = cv2.dnn.readNetFromONNX(str(out))
    network.setInput(batch)
    for result in (network.forward(), restored(batch, out), *open_session(out)(batch).values()):
        np.testing.assert_allclose(result, restored(batch, model), atol=1e-3)
    assert "general runtime" not in caplog.text


def test_export_fixes_a_size_and_needs_no_extra(tmp_path):
    command = ["export", "diie", "-o", tmp_path / "out.onnx", "--size", "50"]
    subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS, *command], check=True)
    (entry,) = onnx.load(tmp_path / "out.onnx").graph.input
    assert [axis.dim_value for axis in entry.type.tensor_type.shape.dim] == [1, 3, 50, 50]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("export lmcv -o new.onnx", 2, "classical"),
        ("export diie -o new.jpg", 2, ".onnx"),
        ("export diie -o new.onnx --size 0", 2, "size"),
        ("export diie -o mine.onnx", 1, "already exists"),
        ("export mine.onnx -o mine.onnx --overwrite", 2, "the model itself"),
        ("export gone.onnx -o new.onnx", 1, "gone.onnx: no such"),
        ("calibrate detect --data data.yaml -o data.yaml --overwrite", 2, ".onnx"),
        ("bench --size big", 2, "--size"),
        ("bench --size 99999x99999", 2, "--size"),
        ("bench gone.onnx", 1, "gone.onnx: no such"),
        ("bench diie", 1, "diie: no such model file"),
    ],
)
def test_refusals_change_nothing(arguments, status, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(BUILT_IN["lowlight"].path, "mine.onnx")
    assert run(arguments.split()) == status
    assert message in capsys.readouterr().err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [
        BUILT_IN["lowlight"].path.read_bytes()
    ]


def test_bench_times_ours_and_a_peer_at_one_size(tmp_path, capsys):
    graph = "g (float[1,3,4,6] x) => (float[1,3,4,6] y) { y = Sqrt(x) }"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {graph}')
    onnx.save(model, tmp_path / "peer.onnx")
    command = ["bench", str(tmp_path / "peer.onnx"), "--model=diie", "--size=64x48", "--seconds=0"]
    assert run([*command, "--json", "--same-graph"]) == 0
    rows = json_lines(capsys)
    assert {(row["model"], row["runtime"]) for row in rows} >= {
        ("diie", "unmurk"),
        ("diie", "ONNX Runtime"),
        ("peer.onnx", "ONNX Runtime"),
    }
    assert all((row["width"], row["height"], row["runs"]) == (64, 48, 3) for row in rows)
    assert max(row["times_fastest_peer"] for row in rows if row["model"] == "peer.onnx") == 1
    assert run(command) == 0 and "fastest peer" in capsys.readouterr().out


@pytest.mark.skipif(default_backend() != "openvino", reason="needs another runtime")
def test_bench_without_onnx_runtime_times_the_rest_and_says_so():
    command = ["bench", "--model=diie", "--same-graph", "--size=64x48", "--seconds=0"]
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS, *command], capture_output=True, text=True, check=True
    )
    assert "OpenVINO f32" in done.stdout and "ONNX Runtime" not in done.stdout
    assert ".[bench]" in done.stderr


def test_bench_knows_a_detector_that_does_not_say_so(square_detector, capsys):
    assert (
        run(["bench", f"--model={square_detector}", "--size=64x48", "--seconds=0", "--json"]) == 0
    )
    assert [row["model"] for row in json_lines(capsys)] == ["squares.onnx"]
