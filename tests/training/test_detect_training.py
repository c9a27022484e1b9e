import csv

import numpy as np
import pytest
import torch
from PIL import Image

import unmurk
from unmurk.cli.main import run
from unmurk.errors import UnmurkError, UsageError
from unmurk.networks.storage import load_network
from unmurk.training.detect.mosaic import draw_layout, paint, place_objects
from unmurk.training.detect.recipe import DetectRecipe
from unmurk.training.detect.start import starting_network
from unmurk.training.detect.task import DetectTask
from unmurk.training.launch import train

CPU = torch.device("cpu")
SMALL = {"scale": "t", "size": 64, "crop": 64, "batch_size": 4}
STILL = dict.fromkeys(["hue", "saturation", "value", "gamma", "mosaic", "haze", "darkness"], 0)
STILL |= {"monochrome": 0, "least_zoom": 1, "most_zoom": 1}


def write_set(folder, names=("red", "green")):
    """Four photos, each with one rectangle whose colour channel is its class."""
    random = np.random.default_rng(0)
    for split in ("train", "val"):
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
    for index in range(4):
        (x, y), (width, height) = random.integers(2, 18, 2), random.integers(20, 30, 2)
        photo = np.zeros((48, 64, 3), np.uint8)
        photo[y : y + height, x : x + width, index % 2] = 255
        row = (
            f"{index % 2} {(x + width / 2) / 64} {(y + height / 2) / 48} {width / 64} {height / 48}"
        )
        for split in ("train", "val"):
            Image.fromarray(photo).save(folder / "images" / split / f"{index}.png")
            (folder / "labels" / split / f"{index}.txt").write_text(row)
    (folder / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: {list(names)}")
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("rectangles"))


@pytest.fixture(scope="module")
def overfitted(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    changes = SMALL | STILL | {"epochs": 200, "learning_rate": 3e-3, "validations": 2}
    changes |= {"auxiliary_weight": 0, "average": 0, "half": False}
    return folder, train("detect", [data], folder, changes=changes, device="cpu")


def test_overfits_a_few_photos_and_the_model_file_finds_them(data, overfitted):
    folder, scores = overfitted
    assert scores["score/mAP50"] > 0.9
    photo = data / "images/val/1.png"
    found = unmurk.detect(photo, model=folder / "model.onnx", size=64, restore="off", conf=0.05)
    assert found.labels[0] == "green"
    assert (folder / "curves.png").exists() and list((folder / "samples").iterdir())


def test_fine_tuning_keeps_known_classes_by_name(overfitted):
    model = overfitted[0] / "model.onnx"
    network = starting_network(DetectRecipe(), ["blue", "Green"], load_network(model)).eval()
    image = torch.rand(1, 3, 64, 64)
    before, after = load_network(model)(image), network(image)
    torch.testing.assert_close(after[:, [0, 1, 2, 3, 5]], before[:, [0, 1, 2, 3, 5]])
    assert not torch.allclose(after[:, 4], before[:, 4])


def test_the_command_fine_tunes_by_the_papers_recipe(data, overfitted, tmp_path, capsys):
    changes = SMALL | STILL | {"epochs": 2, "validations": 1, "attention_in": "both"}
    words = [word for name, value in changes.items() for word in ("--set", f"{name}={value}")]
    words += ["--from", str(overfitted[0] / "model.onnx"), "--recipe", "paper"]
    assert run(["train", "detect", "--data", str(data), "-o", str(tmp_path), *words]) == 0
    assert capsys.readouterr().out.splitlines()[-1] == str(tmp_path / "model.onnx")
    _, row = csv.DictReader((tmp_path / "history.csv").read_text().splitlines())
    assert float(row["score/mAP50"]) > 0.8
    assert float(row["loss/auxiliary"]) > 0


@pytest.mark.parametrize("seed", range(3))
def test_boxes_follow_their_pixels_through_zoom_flip_and_mosaic(data, seed):
    torch.manual_seed(seed)
    recipe = DetectRecipe(**SMALL | {"crop": 96, "batch_size": 16, "mosaic": 0.7})
    task = DetectTask(recipe, [data], CPU)
    task.bank.prepare(0)
    layout = draw_layout(task.bank, task.rng, recipe, torch.zeros(()))
    pictures = paint(task.bank["pixels"], task.bank["size"], layout, 96)
    objects = place_objects(task.bank, layout)
    assert objects.is_real.sum() > 16
    for picture, *columns in zip(pictures, *objects, strict=True):
        unexplained = picture[:2] > 0.9
        for box, class_id, is_real, is_ignored in zip(*columns, strict=True):
            left, top, right, bottom = box.round().int().tolist()
            if is_real:
                assert (picture[class_id, top + 1 : bottom - 1, left + 1 : right - 1] > 0.9).all()
            if is_real or is_ignored:
                unexplained[class_id, top:bottom, left:right] = False
        assert not unexplained.any()


def test_sets_join_by_class_name_and_remember_what_each_labelled(data, tmp_path):
    other = write_set(tmp_path, names=("Green", "blue"))
    sets = DetectTask(DetectRecipe(**SMALL), [data, other], CPU).sets
    assert sets.class_names == ("red", "green", "blue")
    assert sets.load(0)["is_labelled"].tolist() == [True, True, False]
    assert sets.load(4)["is_labelled"].tolist() == [False, True, True]
    assert sets.load(4)["class_id"].tolist() == [1]
    with pytest.raises(UsageError, match="no class 'mauve'"):
        DetectTask(DetectRecipe(**SMALL, classes=("mauve",)), [data], CPU)


def test_a_set_with_nothing_to_validate_on_is_refused_before_training(tmp_path):
    folder = write_set(tmp_path / "yard")
    for labels in folder.glob("labels/val/*"):
        labels.write_text("")
    with pytest.raises(UnmurkError, match="validation photos of yard: the labels hold no objects"):
        DetectTask(DetectRecipe(**SMALL), [folder], CPU)
    (folder / "data.yaml").write_text("train: images/train\nnames: [red, green]")
    for photo in folder.glob("images/train/[123].png"):
        photo.unlink()
    with pytest.raises(UnmurkError, match="at least two photos"):
        DetectTask(DetectRecipe(**SMALL), [folder], CPU)


def test_imitating_a_teacher_trains_the_backbone_under_every_augmentation(data, tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=28)
    Dinov2Model(config).save_pretrained(tmp_path)
    chances = {"haze": 0.4, "darkness": 0.4, "monochrome": 0.5, "mosaic": 0.5}
    task = DetectTask(DetectRecipe(**SMALL, **chances, teacher=str(tmp_path)), [data], CPU)
    task.bank.prepare(0)
    _, losses = next(task.objectives(torch.zeros(())))
    losses["imitation"].backward()
    assert all(loss.isfinite() for loss in losses.values())
    assert next(task.network.backbone.parameters()).grad.abs().sum() > 0
    assert not any("teacher" in name for name in task.state_dict())
