import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

from unmurk.errors import UnmurkError
from unmurk.networks.storage import load_network
from unmurk.restoration import condition
from unmurk.training.launch import train


@pytest.fixture
def folders(tmp_path):
    changes = {"day": lambda x: x, "night": lambda x: x // 8, "fog": lambda x: x // 4 + 150}
    for name, change in changes.items():
        (tmp_path / name).mkdir()
        for index in range(4):
            photo = data.coffee()[30 * index :: 3, 50 * index :: 3]
            Image.fromarray(change(photo)).save(tmp_path / name / f"{index}.png")
    return [tmp_path / name for name in changes]


def test_training_learns_the_verdicts(folders, tmp_path):
    changes = {"epochs": 25, "batch_size": 32, "validations": 1}
    scores = train("condition", folders, tmp_path / "run", changes=changes, device="cpu")
    assert scores["score/accuracy"] > 0.9
    assert load_network(tmp_path / "run/model.onnx").task == "condition"


def test_numpy_runs_the_shipped_file_as_pytorch_does():
    photo = data.coffee() // 2
    cues = torch.from_numpy(condition.describe(condition.sample(photo)))
    expected = load_network(condition.WEIGHTS)(cues[None]).sigmoid()[0].tolist()
    found = condition.assess(photo)
    np.testing.assert_allclose(
        [found.darkness, found.haziness, found.backlight], expected, atol=1e-4
    )


def test_dark_photos_in_a_folder_not_named_so_are_refused(folders, tmp_path):
    with pytest.raises(UnmurkError, match="name the folder 'dark'"):
        train("condition", [folders[1].rename(tmp_path / "mine")], tmp_path / "run", device="cpu")
