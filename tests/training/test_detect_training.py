import copy
import csv

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

import unmurk
from unmurk.cli.main import run
from unmurk.datasets.labels import read_labelled
from unmurk.errors import UnmurkError, UsageError
from unmurk.evaluation.detection_report import evaluate, scoring_detector
from unmurk.models.catalog import BUILT_IN
from unmurk.networks.storage import load_network
from unmurk.training.detect.appearance import degrade
from unmurk.training.detect.mosaic import draw_layout, paint, place_objects
from unmurk.training.detect.pseudo_labels import fill_set
from unmurk.training.detect.recipe import DetectRecipe
from unmurk.training.detect.start import starting_network
from unmurk.training.detect.task import DetectTask
from unmurk.training.launch import train
from unmurk.training.random_generator import TorchGenerator
from unmurk.training.stepper import Stepper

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


@pytest.mark.parametrize("seed", range(3))
def test_boxes_stay_on_their_objects_through_rotation(data, seed):
    torch.manual_seed(seed)
    turns = {"rotation": 0.5, "quarter_turn": 0.5, "tilt": 30, "mosaic": 0.5}
    recipe = DetectRecipe(**SMALL | turns | {"crop": 128, "batch_size": 16})
    task = DetectTask(recipe, [data], CPU)
    task.bank.prepare(0)
    layout = draw_layout(task.bank, task.rng, recipe, torch.zeros(()))
    pictures = paint(task.bank["pixels"], task.bank["size"], layout, 128)
    covered = torch.zeros_like(pictures, dtype=torch.bool)
    for number, columns in enumerate(zip(*place_objects(task.bank, layout), strict=True)):
        for box, class_id, is_real, is_ignored in zip(*columns, strict=True):
            left, top, right, bottom = box.round().int().tolist()
            inside = number, class_id, slice(top, bottom), slice(left, right)
            covered[inside] |= is_real | is_ignored
            assert not is_real or (pictures[inside] > 0.9).float().mean() > 0.2
    assert (layout.angle != 0).sum() > 4
    assert covered[pictures > 0.9].float().mean() > 0.95


def test_only_grey_pictures_are_inverted():
    picture = torch.full((2, 3, 8, 8), 0.2)
    is_grey = torch.tensor([True, False]).view(2, 1, 1, 1)
    recipe = DetectRecipe(inversion=1)
    degraded = degrade(picture, picture[:, :1], is_grey, is_grey, TorchGenerator(CPU), recipe)
    torch.testing.assert_close(degraded.mean((1, 2, 3)), torch.tensor([0.8, 0.2]))


def test_sets_can_be_repeated_and_rare_classes_are_background(data, tmp_path):
    other = write_set(tmp_path, names=("Green", "blue"))
    recipe = DetectRecipe(**SMALL, repeats=(1, 3), rare_classes=("blue",), validation_photos=2)
    task = DetectTask(recipe, [data, other], CPU)
    sets = task.sets
    assert task.photo_count == 16 and {len(part.photos) for part in sets.validation.values()} == {2}
    task.bank.prepare(0)
    slots = torch.cat([draw_layout(task.bank, task.rng, recipe, 0).slots for _ in range(200)])
    assert (slots >= 4).float().mean() == pytest.approx(0.75, abs=0.05)
    assert sets.load(0)["is_labelled"].all() and not sets.load(4)["is_labelled"][0]
    with pytest.raises(UsageError, match="repeats needs a number"):
        DetectTask(recipe, [data, other, data], CPU)


def test_adding_a_class_keeps_the_others(data, overfitted, tmp_path):
    """The new set shows red and green things too, but labels only the green ones, by a new name."""
    folder = write_set(tmp_path / "new", names=("lime",))
    for labels in folder.glob("labels/*/*"):
        row = labels.read_text()
        labels.write_text("0" + row[1:] if row.startswith("1") else "")
    changes = SMALL | STILL | {"epochs": 60, "learning_rate": 3e-3, "validations": 1}
    changes |= {"start_from": str(overfitted[0] / "model.onnx"), "keep_classes": True}
    changes |= {"auxiliary_weight": 0, "average": 0, "half": False}
    train("detect", [folder], tmp_path / "run", changes=changes, device="cpu")
    detector = scoring_detector(tmp_path / "run/model.onnx", size=64, restore="off")
    assert detector.class_names == ("red", "green", "lime")
    assert evaluate(detector, read_labelled(data)).overall.map50 > 0.9
    assert evaluate(detector, read_labelled(folder)).overall.map50 > 0.9


def test_frozen_layers_keep_their_weights_and_statistics(data, overfitted):
    recipe = DetectRecipe(**SMALL, start_from=str(overfitted[0] / "model.onnx"), freeze="backbone")
    task = DetectTask(recipe, [data], CPU).train()
    before = copy.deepcopy(task.network.state_dict())
    Stepper(task).step(0, 0.5)
    after = task.network.state_dict()
    changed = {name.split(".")[0] for name in before if not before[name].equal(after[name])}
    assert changed == {"top_down", "bottom_up", "head"}


def test_the_plain_network_learns_from_a_detector_and_can_be_tuned_again(
    data, overfitted, tmp_path
):
    changes = SMALL | STILL | {"epochs": 60, "learning_rate": 3e-3, "validations": 1}
    changes |= {"architecture": "resnet", "teacher": str(overfitted[0] / "model.onnx")}
    changes |= {"auxiliary_weight": 0, "average": 0, "optimizer": "adam"}
    assert train("detect", [data], tmp_path, changes=changes, device="cpu")["score/mAP50"] > 0.9
    detector = scoring_detector(tmp_path / "model.onnx", size=64, restore="off")
    assert evaluate(detector, read_labelled(data)).overall.map50 > 0.9
    earlier = load_network(tmp_path / "model.onnx")
    network = starting_network(DetectRecipe(), ["green"], earlier).eval()
    image = torch.rand(1, 3, 64, 64)
    torch.testing.assert_close(network(image)[:, 4], earlier(image)[:, 5])


def test_terms_and_size_pass_into_a_tuned_model_and_its_export(data, tmp_path, capsys):
    changes = SMALL | STILL | {"epochs": 1, "validations": 1, "auxiliary_weight": 0}
    changes |= {"keep": "last", "terms": "our own photos", "stay_near": "detect"}
    words = [word for name, value in changes.items() for word in ("--set", f"{name}={value}")]
    assert (
        run(
            [
                "train",
                "detect",
                "--data",
                str(data),
                "-o",
                str(tmp_path),
                "--from",
                "detect",
                *words,
            ]
        )
        == 0
    )
    terms = f"our own photos; {BUILT_IN['detect'].terms}"
    assert terms in capsys.readouterr().err
    (row,) = csv.DictReader((tmp_path / "history.csv").read_text().splitlines())
    assert float(row["loss/drift"]) > 0
    assert unmurk.Detector(tmp_path / "model.onnx").input_size(1280, 640) == (64, 32)
    assert run(["export", str(tmp_path / "model.onnx"), "-o", str(tmp_path / "out.onnx")]) == 0
    stored = {entry.key: entry.value for entry in onnx.load(tmp_path / "out.onnx").metadata_props}
    assert (stored["license"], stored["imgsz"]) == (terms, "[64, 64]")


def test_label_fills_in_what_a_set_left_out(overfitted, tmp_path, capsys):
    folder = write_set(tmp_path / "gaps")
    (folder / "labels/train/1.txt").write_text("")
    (folder / "labels/val/1.txt").write_text("")
    detector = unmurk.Detector(overfitted[0] / "model.onnx", size=64, restore="off")
    assert fill_set(folder, tmp_path / "filled", detector, sure=0.3) == (1, 0)
    filled = read_labelled(tmp_path / "filled", "train")
    assert [photo.class_id.tolist() for photo in filled.photos] == [[0], [1], [0], [1]]
    assert len(read_labelled(tmp_path / "filled", "val").photos[1].xyxy) == 0
    assert run(["label", str(folder), "-o", str(tmp_path / "filled")]) != 0
    assert run(["label", str(folder / "images/val"), "-o", str(tmp_path / "bare")]) == 0
    assert "person" in read_labelled(tmp_path / "bare", "train").class_names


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
