import math

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

import unmurk
from unmurk.datasets.brackets import bracket_pairs, find_brackets
from unmurk.errors import UnmurkError
from unmurk.evaluation.fidelity import ssim
from unmurk.models.catalog import find_model
from unmurk.networks.lowlight import Lowlight, measure
from unmurk.networks.storage import load_network
from unmurk.training import losses
from unmurk.training.launch import train
from unmurk.training.lowlight.examples import expose, random_crops
from unmurk.training.lowlight.noise_examples import in_tones_of
from unmurk.training.lowlight.recipe import LowlightRecipe
from unmurk.training.lowlight.task import LowlightTask
from unmurk.training.paired_validation import restore_with
from unmurk.training.recipe import built_in_recipes, read_settings

CPU = torch.device("cpu")


def tensor(photo):
    return torch.tensor(photo).permute(2, 0, 1)[None] / 255


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    root = tmp_path_factory.mktemp("pairs")
    for folder, divisor in (("low", 8), ("high", 1)):
        (root / folder).mkdir()
        for index in range(6):
            photo = data.chelsea()[40 * index :, 60 * index :][: 20 + 9 * index, :45]
            Image.fromarray(photo // divisor).save(root / folder / f"{index}.png")
    return root


def task_of(folders, **settings):
    recipe = LowlightRecipe.from_settings({"crop": 32, "batch_size": 4, **settings})
    torch.manual_seed(0)
    task = LowlightTask(recipe, folders, CPU)
    for bank in task.banks:
        bank.prepare(0)
    return task


def terms_of(task):
    return next(task.objectives(torch.zeros(())))[1]


def test_losses_follow_their_equations():
    ramp = (torch.arange(4)[:, None] * 0.1 + torch.arange(5) * 0.05).expand(2, 3, 4, 5)
    assert losses.SmoothnessLoss()(ramp) == pytest.approx(3 * 0.15**2)
    tinted = torch.tensor([0.1, 0.2, 0.4]).view(1, 3, 1, 1).expand(2, 3, 4, 4)
    assert losses.ColourConstancyLoss()(tinted) == pytest.approx(0.01 + 0.09 + 0.04)
    assert losses.RmsleLoss()(ramp * 0, ramp * 0 + 1) == pytest.approx(math.log(2))
    photo = data.chelsea()[:40, :57]
    loss = losses.SsimLoss()(tensor(photo // 2), tensor(photo))
    assert loss == pytest.approx(1 - ssim(photo // 2, photo), abs=1e-4)


def test_the_joint_loss_takes_rmsle_from_the_radiance():
    result, radiance, reference = torch.rand(3, 1, 3, 16, 16)
    joint = losses.JointLoss(l1=2, ssim=0, smoothness=0, colour=0)(result, radiance, reference)
    expected = 2 * (result - reference).abs().mean() + losses.RmsleLoss()(radiance, reference)
    torch.testing.assert_close(joint, expected)


def test_each_weight_scales_its_own_loss(pairs):
    plain = terms_of(task_of([pairs], architecture="diie"))
    changed = terms_of(task_of([pairs], architecture="diie", ssim_weight=3, colour_weight=0))
    assert list(plain) == ["l1", "rmsle", "ssim", "smoothness", "colour"]
    ratios = {name: (changed[name] / plain[name]).item() for name in changed}
    assert ratios == pytest.approx({"l1": 1, "rmsle": 1, "ssim": 3, "smoothness": 1})


@pytest.mark.parametrize("separate", [False, True])
def test_separate_training_keeps_the_loss_of_cm_from_tem(pairs, separate):
    task = task_of([pairs], architecture="diie", separate=separate)
    terms = terms_of(task)
    terms["l1"].backward()
    assert (task.network.tem.skip[0].weight.grad is None) == separate == ("tem_l1" in terms)
    assert task.network.cm.noise[0].weight.grad.any()


def test_without_cm_the_result_is_the_radiance(pairs):
    network = task_of([pairs], start_from="diie", correction=False).network
    image = tensor(data.chelsea()[:16, :16] // 8)
    restored, transmission, increment = network(image)
    assert (increment > 0).all()
    torch.testing.assert_close(transmission, image + increment)
    torch.testing.assert_close(restored, image / transmission)


def test_crops_of_a_pair_stay_aligned(pairs):
    bank = task_of([pairs]).banks[0]
    dark, reference = (random_crops(bank, bank.pick(20), (16, 24)) * 255).round().chunk(2, 1)
    assert torch.equal(dark, reference // 8)


def test_references_have_one_exposure_and_a_black_sky_stays_black():
    photo = tensor(data.chelsea())
    night = photo * 0.3
    night[:, :, :200] = 0
    references, _ = expose(torch.cat([photo, photo * 0.4, night]))
    assert references[:2].mean((1, 2, 3)).tolist() == pytest.approx([0.45, 0.45], abs=0.03)
    assert references[2, :, :200].max() == 0
    assert references[2, :, 200:].mean() == pytest.approx(0.45, abs=0.08)


def test_the_photo_reaches_a_crop_only_through_its_statistics():
    network, image = Lowlight().eval(), tensor(data.chelsea()[:160, :160] // 8)
    crop = network(image[..., :128], measure(image)).restored
    torch.testing.assert_close(crop[..., :64], network(image).restored[..., :64])


@pytest.mark.parametrize("recipe", built_in_recipes("lowlight"))
def test_built_in_recipes_give_a_gradient_to_every_weight(pairs, recipe):
    settings = read_settings("lowlight", recipe) | {"crop": 32, "batch_size": 4}
    task = task_of([pairs, pairs / "high"], **settings)
    sum(terms_of(task).values()).backward()
    trained = task.parameter_groups()["network"]
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in trained)


def test_training_learns_and_leaves_a_model_that_restore_takes(pairs, tmp_path):
    changes = {"crop": 32, "batch_size": 4, "validations": 1, "epochs": 50, "hold_out": 0.3}
    untrained = task_of([pairs], hold_out=0.3)
    before = untrained.validate(untrained.network.eval(), tmp_path)
    after = train("lowlight", [pairs], tmp_path / "run", changes=changes, device="cpu")
    assert after["score/psnr"] > before["psnr"] + 2
    assert list((tmp_path / "run/samples").glob("held-out-*.jpg"))

    model, night = tmp_path / "run/model.onnx", data.coffee()[:37, :50] // 8
    expected = restore_with(task_of([pairs], start_from=str(model)).network.eval(), night)
    assert np.abs(unmurk.restore(night, model=model).astype(int) - expected).max() <= 1


def test_brackets_give_their_darker_frames_with_a_well_exposed_reference(tmp_path):
    photo = data.chelsea()[::4, ::4]
    (tmp_path / "brackets/cat").mkdir(parents=True)
    for index, gain in enumerate((0.2, 0.6, 1.05, 2)):
        frame = (photo * gain).clip(0, 255).astype(np.uint8)
        Image.fromarray(frame).save(tmp_path / f"brackets/cat/{index}.png")
    (bracket,) = find_brackets(tmp_path / "brackets")
    made = bracket_pairs(bracket, 32)
    assert [frame.mean() / photo.mean() for frame, _ in made] == pytest.approx([0.2, 0.6], abs=0.02)
    assert all(0.4 < reference.mean() / 255 < 0.6 for _, reference in made)
    assert find_brackets(tmp_path / "brackets/cat") == []
    Image.fromarray(photo).save(tmp_path / "brackets/stray.png")
    with pytest.raises(UnmurkError, match="each bracket needs a subfolder"):
        find_brackets(tmp_path / "brackets")


def test_a_denoisers_target_takes_the_tones_of_its_input():
    clean = tensor(data.chelsea()[100:164, 100:164])
    toned = clean * torch.tensor([0.9, 0.6, 0.7]).view(3, 1, 1) + 0.1
    torch.manual_seed(0)
    target = in_tones_of(toned + 0.05 * torch.randn(toned.shape), clean)
    assert (target - toned).abs().mean() < 0.004


@pytest.mark.parametrize("model", ["lowlight", "lowlight-lol"])
def test_a_shipped_model_keeps_its_architecture_and_weights_for_fine_tuning(pairs, model):
    settings = read_settings("lowlight", "default") | {"crop": 32, "batch_size": 4}
    task = task_of([pairs], **settings, start_from=model)
    torch.testing.assert_close(
        task.network.state_dict(), load_network(find_model(model)).state_dict()
    )
    assert sum(terms_of(task).values()).isfinite()


def test_unpaired_photos_alone_are_enough(pairs, tmp_path):
    task = task_of([pairs / "high"])
    assert task.photo_count == 5
    assert task.validate(task.network.eval(), tmp_path)["psnr"] > 10


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"crop": 30}, "multiple of 8"),
        ({"l1_weight": -1}, "cannot be negative"),
        ({"separate": True}, "'diie' architecture"),
        ({"start_from": "dehaze"}, "not a low-light model"),
        ({"hold_out": 0}, "nothing to validate on"),
    ],
)
def test_wrong_settings(pairs, settings, message):
    with pytest.raises(UnmurkError, match=message):
        task_of([pairs], **settings)
