import json

import numpy as np
import pytest
from PIL import Image
from skimage import data, metrics

import unmurk
from unmurk.cli.main import run
from unmurk.evaluation.fidelity import HIGHEST_PSNR, psnr, ssim


@pytest.mark.parametrize("seed", range(10))
def test_scores_are_scikit_images(seed):
    generator = np.random.default_rng(seed)
    height, width = generator.integers(11, 120, 2)
    reference = data.chelsea()[:height, :width]
    noise = generator.normal(0, generator.uniform(1, 60), reference.shape)
    image = (0.8 * reference + noise).clip(0, 255).astype(np.uint8)
    expected = metrics.structural_similarity(
        image, reference, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    assert ssim(image, reference) == pytest.approx(expected, abs=1e-6)
    assert psnr(image, reference) == pytest.approx(
        metrics.peak_signal_noise_ratio(reference, image)
    )
    assert (psnr(image, image), ssim(image, image)) == (HIGHEST_PSNR, pytest.approx(1))


@pytest.fixture
def pairs(tmp_path):
    (tmp_path / "high").mkdir()
    for name in ("astronaut", "chelsea"):
        Image.fromarray(getattr(data, name)()[::4, ::4]).save(tmp_path / f"high/{name}.png")
    assert run(["synth", "dark", str(tmp_path / "high"), "-o", str(tmp_path / "low")]) == 0
    return tmp_path


def test_eval_scores_what_restore_gives(pairs, capsys):
    report = pairs / "scores.json"
    models = ["--model", "lmcv", "--model", "lowlight"]
    assert run(["eval", "lowlight", "--data", str(pairs), *models, "--json", str(report)]) == 0
    classical, ours = json.loads(report.read_text())["models"]
    restored = unmurk.restore(pairs / "low/astronaut.png", model="lmcv")
    assert classical["pairs"][0]["psnr"] == psnr(restored, data.astronaut()[::4, ::4])
    assert ours["ssim"] == pytest.approx(np.mean([pair["ssim"] for pair in ours["pairs"]]))
    row = ["lowlight", "2", f"{ours['psnr']:.2f}", f"{ours['ssim']:.3f}"]
    assert capsys.readouterr().out.splitlines()[-1].split() == row


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--split", "test"], 1, "has no test split"),
        (["--model", "dcp"], 2, "a dehaze model"),
        (["--json", "high/chelsea.png"], 2, "does not hold scores"),
    ],
)
def test_eval_refuses(pairs, monkeypatch, capsys, words, status, message):
    monkeypatch.chdir(pairs)
    assert run(["eval", "lowlight", "--data", ".", *words]) == status
    assert message in capsys.readouterr().err


def test_eval_names_a_photo_too_small_to_score(pairs, capsys):
    for folder in ("low", "high"):
        Image.new("RGB", (8, 8)).save(pairs / folder / "dot.png")
    assert run(["eval", "lowlight", "--data", str(pairs), "--model", "lmcv"]) == 1
    assert "dot.png: SSIM needs at least 11×11" in capsys.readouterr().err
