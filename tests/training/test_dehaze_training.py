import csv
import math

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

import unmurk
from unmurk.errors import UnmurkError
from unmurk.networks.cut import PatchDiscriminator, ResnetGenerator
from unmurk.training.dehaze.data import sort_folders
from unmurk.training.dehaze.losses import (
    PatchNCE,
    calm_loss,
    contrastive_loss,
    least_squares_gan,
    prior_loss,
)
from unmurk.training.launch import train

CLEAR = [data.astronaut()[top : top + 192 : 4, 100:356:4] for top in (0, 100, 200, 300)]
HAZY = [photo // 2 + 110 for photo in CLEAR]
TINY = {"side": 32, "stored_side": 40, "batch_size": 2, "epochs": 1, "validations": 1}
TINY |= {"generator_width": 4, "discriminator_width": 4}


def save(folder, photos):
    folder.mkdir(parents=True)
    for number, photo in enumerate(photos):
        Image.fromarray(photo).save(folder / f"{number}.png")
    return folder


def test_the_papers_networks_have_cuts_sizes():
    with torch.device("meta"):
        generator, discriminator = ResnetGenerator(), PatchDiscriminator()
        assert discriminator(torch.empty(1, 3, 256, 256)).shape == (1, 1, 30, 30)
    sizes = [sum(p.numel() for p in net.parameters()) for net in (generator, discriminator)]
    assert [round(size / 1e6, 3) for size in sizes] == [11.378, 2.765]


def test_contrastive_loss_is_the_papers_formula():
    queries, keys = torch.nn.functional.normalize(torch.randn(2, 1, 5, 8), dim=3)
    terms = [[math.exp(query @ key / 0.07) for key in keys[0]] for query in queries[0]]
    expected = np.mean([-math.log(row[index] / sum(row)) for index, row in enumerate(terms)])
    assert contrastive_loss(queries, keys, 0.07).item() == pytest.approx(expected, rel=1e-4)


def test_patch_nce_punishes_moved_content():
    torch.manual_seed(0)
    loss, features = PatchNCE([16]), torch.randn(2, 16, 20, 20)
    assert loss([features], [features]) + 2 < loss([features], [features.roll(3, 3)])


@pytest.mark.parametrize(("real", "expected"), [(True, 0.5625), (False, 0.0625)])
def test_least_squares_gan(real, expected):
    assert least_squares_gan(torch.full((2, 1, 3, 3), 0.25), real=real) == expected


BLUE = torch.tensor([0.8, 1, 1.2]).view(3, 1, 1)


@pytest.mark.parametrize("spoil", [lambda fog: (fog - 0.6) * 4 + 0.6, lambda fog: fog * BLUE])
def test_calm_loss_punishes_blotches_and_stains(spoil):
    torch.manual_seed(0)
    fog = 0.6 + 0.002 * torch.randn(1, 3, 32, 32)
    assert calm_loss(fog, fog) == 0
    assert calm_loss(fog, spoil(fog)) > 1


def test_prior_loss_prefers_clearing_to_idling_darkening_or_tinting():
    scene = torch.full((1, 3, 64, 64), 0.8)
    scene[..., 32:, ::2] = 0.3
    fog = 0.8 + (scene - 0.8) * 0.35
    assert prior_loss(fog, scene) < 0.5 * min(
        prior_loss(fog, other) for other in (fog, scene * 0.7, scene * BLUE)
    )


CUT_LOSSES = {"discriminator", "gan", "nce", "nce_identity"}
ALL_LOSSES = CUT_LOSSES | {"l1", "ssim", "calm", "prior"}


@pytest.mark.parametrize(
    ("folders", "recipe", "changes", "losses"),
    [
        (["set/hazy", "set/clear"], "paper", {}, CUT_LOSSES),
        (
            ["set/hazy", "set/clear"],
            "paper",
            {"nce_weight": 0, "nce_identity_weight": 0},
            {"discriminator", "gan"},
        ),
        (["set/clear"], "default", {}, {"l1", "ssim"}),
        (
            ["set", "set/hazy"],
            "default",
            {"start_from": "dehaze", "nce_identity_weight": 1},
            ALL_LOSSES,
        ),
    ],
    ids=["cut", "plain gan", "clear only", "pairs and unpaired"],
)
def test_training_ends_with_a_model_that_runs(tmp_path, folders, recipe, changes, losses):
    save(tmp_path / "set/hazy", HAZY)
    save(tmp_path / "set/clear", CLEAR)
    run, folders = tmp_path / "run", [tmp_path / folder for folder in folders]
    train("dehaze", folders, run, recipe=recipe, changes=TINY | changes, device="cpu")
    columns = next(csv.reader((run / "history.csv").read_text().splitlines()))
    assert {name[5:] for name in columns if name.startswith("loss/")} >= losses
    assert not {f"loss/{name}" for name in ALL_LOSSES - losses} & set(columns)
    odd = HAZY[0][:37, :45]
    restored = unmurk.restore(odd, model=run / "model.onnx")
    assert restored.shape == odd.shape
    assert not np.array_equal(restored, odd)


@pytest.mark.parametrize(
    ("layout", "counts"),
    [
        ({"set/trainA": HAZY[:3], "set/trainB": CLEAR}, (0, 3, 4)),
        ({"set/hazy": HAZY, "set/GT": CLEAR}, (4, 0, 0)),
        ({"set": HAZY}, "its name does not say"),
        ({"set/hazy": HAZY, "set/clear": CLEAR[::-1]}, "show different scenes"),
        ({"set/hazy": HAZY, "set/clear": CLEAR[:1]}, "give each folder by itself"),
    ],
)
def test_folders_are_sorted_or_refused(tmp_path, layout, counts):
    for name, photos in layout.items():
        save(tmp_path / name, photos)
    if isinstance(counts, str):
        with pytest.raises(UnmurkError, match=counts):
            sort_folders([tmp_path / "set"])
    else:
        found = sort_folders([tmp_path / "set"])
        assert (len(found.pairs), len(found.hazy), len(found.clear)) == counts
