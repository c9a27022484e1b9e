import csv
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from unmurk.errors import UnmurkError, UsageError
from unmurk.training import bank, launch
from unmurk.training.detect.box_losses import WiseIoU
from unmurk.training.muon import orthogonalize
from unmurk.training.optimizers import learning_rate
from unmurk.training.recipe import Recipe, built_in_recipes, parse_changes, read_settings
from unmurk.training.task import Task


class BoxTask(Task):
    """Learns to move a box, by Wise-IoU."""

    recipe_type = Recipe
    photo_count = 8

    def __init__(self, recipe, data, device):
        super().__init__(recipe, data, device)
        self.network, self.loss = nn.Linear(4, 4), WiseIoU(momentum=0.1)
        self.bank = self.add_bank(8, lambda i: {"box": np.float32([0, 0, 2 + i / 8, 2])})

    def objectives(self, progress):
        boxes = self.bank["box"][self.bank.pick(self.recipe.batch_size)]
        moved = boxes + 0.1 * self.network(boxes + self.rng.uniform(0, 1, boxes.shape))
        yield "network", {"box": self.loss(moved, boxes + 0.5).mean()}

    def validate(self, network, pictures):
        box = torch.tensor([0, 0, 2.5, 2])
        return {"closeness": -(0.1 * network(box + 0.5) - 0.5).abs().mean()}

    def export(self, network, path):
        torch.save(network.state_dict(), path)


class Killed(Exception):
    pass


def train(folder, *, kill_at=None, tasks=None, resume=False, **changes):
    def watch(step, *_):
        if step == kill_at:
            raise Killed

    def make(*arguments):
        task = BoxTask(*arguments)
        if tasks is not None:
            tasks.append(task)
        return task

    make.recipe_type = Recipe
    changes = {"epochs": 20, "batch_size": 4, "learning_rate": 0.1, "validations": 2} | changes
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "task_type", lambda _: make)
        patch.setattr(
            launch, "read_settings", lambda t, r: {} if r == "default" else read_settings(t, r)
        )
        return launch.train(
            "box", [], folder, changes=changes, resume=resume, device="cpu", watch=watch
        )


def weights(folder):
    return torch.load(folder / "model.onnx")["weight"]


@pytest.mark.parametrize("optimizer", ["adam", "sgd", "muon"])
def test_a_killed_run_resumes_to_the_same_weights(tmp_path, optimizer):
    settings = {"optimizer": optimizer, "average": 0.5, "weight_decay": 1e-4, "keep": "last"}
    assert train(tmp_path / "whole", **settings)["score/closeness"] > -0.35
    with pytest.raises(Killed):
        train(tmp_path / "cut", kill_at=30, **settings)
    train(tmp_path / "cut", resume=True, **settings)
    assert torch.equal(weights(tmp_path / "whole"), weights(tmp_path / "cut"))


def test_a_run_is_neither_replaced_nor_resumed_under_another_recipe(tmp_path):
    train(tmp_path, validations=1)
    with pytest.raises(UsageError, match="already holds a run"):
        train(tmp_path)
    with pytest.raises(UsageError, match="began with seed = 0"):
        train(tmp_path, resume=True, validations=1, seed=1)
    (tmp_path / "checkpoint.pt").write_bytes(b"PK broken")
    with pytest.raises(UnmurkError, match=r"checkpoint\.pt: damaged"):
        train(tmp_path, resume=True, validations=1)


def test_a_run_killed_before_its_first_checkpoint_resumes_under_its_own_recipe(tmp_path):
    with pytest.raises(Killed):
        train(tmp_path, kill_at=1, seed=7)
    train(tmp_path, resume=True)
    assert read_settings("box", tmp_path / "recipe.toml")["seed"] == 7


def test_resuming_an_ended_run_never_replaces_its_model(tmp_path):
    scores = train(tmp_path)
    (tmp_path / "model.onnx").write_text("calibrated")
    assert train(tmp_path, resume=True) == scores
    (tmp_path / "checkpoint.pt").unlink()
    with pytest.raises(UsageError, match="has ended"):
        train(tmp_path, resume=True)
    assert (tmp_path / "model.onnx").read_text() == "calibrated"


def test_a_full_gpu_gets_advice(tmp_path, monkeypatch):
    def objectives(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(BoxTask, "objectives", objectives)
    with pytest.raises(UnmurkError, match="lower batch_size"):
        train(tmp_path)


def test_stops_early_and_keeps_the_best(tmp_path, monkeypatch):
    scores = iter([1, 3, 2, 2, 9])
    monkeypatch.setattr(BoxTask, "validate", lambda *_: {"closeness": next(scores)})
    assert train(tmp_path, validations=10, patience=2)["epoch"] == 4
    assert len(list(csv.DictReader((tmp_path / "history.csv").read_text().splitlines()))) == 4


def test_fine_tuning_keeps_its_start_if_nothing_beats_it(tmp_path, monkeypatch, caplog):
    scores = iter([9, 1, 2, 3, 4])
    monkeypatch.setattr(BoxTask, "validate", lambda *_: {"closeness": next(scores)})
    assert train(tmp_path, validations=4, patience=2, start_from="base")["epoch"] == 0
    assert next(scores, None) is None
    assert "nothing scored above base" in caplog.text
    torch.manual_seed(0)
    assert torch.equal(weights(tmp_path), nn.Linear(4, 4).weight)


def test_a_run_is_not_resumed_on_other_photos(tmp_path, monkeypatch):
    with pytest.raises(Killed):
        train(tmp_path, kill_at=30)
    monkeypatch.setattr(BoxTask, "photo_count", 9)
    with pytest.raises(UnmurkError, match="other data"):
        train(tmp_path, resume=True)


def test_minutes_take_the_place_of_epochs(tmp_path):
    started = time.monotonic()
    train(tmp_path, epochs=1, minutes=0.02, validations=1)
    assert time.monotonic() - started >= 1.2


def test_a_diverged_run_says_so(tmp_path):
    with pytest.raises(UnmurkError, match="lower learning_rate"):
        train(tmp_path, learning_rate=1e38)


def test_two_processes_stay_in_step_and_resume(tmp_path):
    def torchrun(name, *words):
        launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
        launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        return subprocess.run(
            [*launcher, __file__, tmp_path / name, *words], timeout=200
        ).returncode

    assert torchrun("whole") == 0
    assert torchrun("cut", "15") != 0
    assert torchrun("cut") == 0
    states = [
        torch.load(tmp_path / name / f"{rank}.pt") for name in ("whole", "cut") for rank in "01"
    ]
    for state in states[1:]:
        torch.testing.assert_close(state, states[0], rtol=0, atol=0)
    assert states[0]["loss.running_mean"] < 0.8


def test_a_large_set_takes_turns_in_the_bank(monkeypatch):
    monkeypatch.setattr(bank, "_free_bytes", lambda _: 32)
    photos = bank.PhotoBank(10, lambda i: {"id": np.array(i)}, torch.device("cpu"), 1, seed=0)
    seen = set()
    for drawn in range(48):
        photos.prepare(drawn)
        seen.update(photos["id"].tolist())
    assert (photos.slots, seen) == (4, set(range(10)))


def test_one_cycle_is_pytorchs():
    optimizer = torch.optim.Adam([torch.zeros(1)])
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1.0, total_steps=1000)
    recipe = Recipe(schedule="one-cycle", learning_rate=1)
    for step in range(999):
        assert learning_rate(recipe, step / 1000) == pytest.approx(
            scheduler.get_last_lr()[0], abs=0.01
        )
        optimizer.step()
        scheduler.step()


@pytest.mark.parametrize("shape", [(3, 8, 20), (3, 20, 8)])
def test_muon_evens_out_singular_values(shape):
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalize(torch.randn(shape) * 100))
    assert values.min() > 0.6 and values.max() < 1.25


@pytest.mark.parametrize("task", ["lowlight", "dehaze", "detect"])
def test_built_in_recipes_survive_being_written_and_read(task, tmp_path):
    kind = launch.task_type(task).recipe_type
    assert {"default", "paper"} <= set(built_in_recipes(task))
    for name in built_in_recipes(task):
        recipe = kind.from_settings(read_settings(task, name) | {"start_from": 'C:\\夜 "1".onnx'})
        (tmp_path / "r.toml").write_text(recipe.to_toml(), encoding="utf-8-sig", newline="\r\n")
        assert kind.from_settings(read_settings(task, tmp_path / "r.toml")) == recipe


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("epoch=3", "no setting 'epoch'"),
        ("epochs=many", "epochs must be a number"),
        ("epochs=0", "epochs must be above 0"),
        ("epochs=inf", "epochs must be finite"),
        ("clip_norm=nan", "clip_norm must be finite"),
        ("minutes=-1", "minutes cannot be"),
        ("seed=-1", "seed cannot be"),
        ("batch_size=1000000", "at most 4096"),
        ("momentum=1", "below 1"),
        ("batch_size=1.5", "whole number"),
        ("optimizer=lion", "one of 'adam', 'sgd' or 'muon'"),
        ("half", "name=value"),
    ],
)
def test_a_wrong_setting_is_named(change, message):
    with pytest.raises(UsageError, match=message):
        Recipe.from_settings(parse_changes([change]))


if __name__ == "__main__":
    import os

    made = []
    train(
        Path(sys.argv[1]),
        kill_at=int(sys.argv[2]) if sys.argv[2:] else None,
        tasks=made,
        resume=True,
    )
    torch.save(made[0].state_dict(), Path(sys.argv[1]) / f"{os.environ['RANK']}.pt")


def test_training_speaks_before_pytorch_loads_and_does_not_spin(tmp_path):
    program = f"""
import os, sys
from unmurk.cli.main import run
class Witness:
    def find_spec(self, name, *_):
        if name == "torch":
            sys.exit(f"importing with {{os.environ['OMP_WAIT_POLICY']}}")
sys.meta_path.insert(0, Witness())
run(["train", "detect", "--data", "photos", "-o", {str(tmp_path)!r}])
"""
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert done.stderr.splitlines() == ["Starting PyTorch.", "importing with PASSIVE"]
