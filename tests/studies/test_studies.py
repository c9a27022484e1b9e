import csv
import pkgutil
from dataclasses import replace

import pytest
from PIL import Image
from skimage import data

from unmurk.cli.main import run
from unmurk.errors import UnmurkError
from unmurk.studies.report import write_report
from unmurk.studies.results import RowScores
from unmurk.studies.study import Row, built_in_studies, read_study
from unmurk.training.recipe import read_settings

STUDY = """
task = "lowlight"
seeds = 2
[reduced]
recipe = "diie"
crop = 16
epochs = 1
validations = 1
[[row]]
name = "untouched"
model = "none"
[[row]]
name = "CLAHE"
model = "clahe"
[[row]]
name = "no CM"
baseline = true
set = { correction = false }
published = { PSNR = 17.87 }
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for split, count in (("train", 3), ("test", 1)):
        for kind, divisor in (("low", 6), ("high", 1)):
            (tmp_path / "set" / split / kind).mkdir(parents=True)
            for index in range(count):
                photo = data.chelsea()[50 * index :][:32, :32] // divisor
                Image.fromarray(photo).save(f"set/{split}/{kind}/{index}.png")
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path


def test_a_study_trains_scores_and_is_not_done_twice(folder, capsys):
    words = ["study", "study.toml", "--data", "set", "-o", "out", "--reduced", "--jobs", "2"]
    assert run([*words, "--peer", "lmcv"]) == 0
    rows = list(csv.DictReader((folder / "out/results.csv").read_text().splitlines()))
    assert [row["name"] for row in rows] == ["lmcv", "untouched", "CLAHE", "no CM", "no CM"]
    assert float(rows[1]["PSNR"]) < float(rows[2]["PSNR"])
    assert rows[3]["parameters"] == "3801"
    assert rows[3]["PSNR"] != rows[4]["PSNR"]
    assert capsys.readouterr().out.splitlines()[-2].count("±") == 2
    assert Image.open("out/results.png").width > 500

    made = {path: path.stat().st_mtime_ns for path in folder.glob("out/runs/*/model.onnx")}
    assert run(words) == 0
    assert {path: path.stat().st_mtime_ns for path in made} == made
    assert run([*words, "--set", "epochs=2"]) == 2
    assert "begun with other settings" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--data", "set/train"], 2, "has no test or validation split"),
        (["--data", "set", "--peer", "absent.onnx"], 1, "absent.onnx: no such model file"),
        (["--data", "set", "--set", "epocs=1"], 1, "no setting 'epocs'"),
    ],
)
def test_a_wrong_call_trains_nothing(folder, capsys, words, status, message):
    assert run(["study", "study.toml", "-o", "out", "--reduced", *words]) == status
    assert message in capsys.readouterr().err
    assert not list(folder.glob("out/runs/*/checkpoint.pt"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('task = "lowlight"', "", "'task' is missing"),
        ('"lowlight"', '"sharpen"', "task must be one of"),
        ("seeds = 2", 'seeds = "2"', "seeds must be a whole number"),
        ("baseline", "base", "no setting 'base'"),
        ('"untouched"', '"No, cm"', "too like the name"),
        ('model = "clahe"', 'like = "no CM"', "no earlier, trained row"),
        ("17.87", '"high"', "must be a number"),
        ("seeds = 2", "format = 2", "later unmurk"),
        ("seeds = 2", 'format = "1"', "format must be a whole number"),
        ('model = "clahe"', "set = { ssim_wieght = 0 }", "'CLAHE': no setting 'ssim_wieght'"),
        ('model = "clahe"', 'set = { seed = "x" }', "seed must be a whole number"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, old, new, message):
    (tmp_path / "s.toml").write_text(STUDY.replace(old, new))
    with pytest.raises(UnmurkError, match=rf"s\.toml: .*{message}"):
        read_study(str(tmp_path / "s.toml"), "full", {})


@pytest.mark.parametrize("setting", ["full", "reduced"])
@pytest.mark.parametrize("name", built_in_studies())
def test_built_in_studies_hold_distinct_valid_recipes(name, setting):
    study = read_study(name, setting, {})
    recipe_type = pkgutil.resolve_name(
        f"unmurk.training.{study.task}.recipe:{study.task.title()}Recipe"
    )
    recipes = {
        recipe_type.from_settings(read_settings(study.task, each.recipe) | each.changes)
        for each in study.runs
    }
    assert len(recipes) == len(study.runs)
    assert [len(study.runs_of(row)) for row in study.rows if row.baseline] == [3]


def test_names_stay_text(tmp_path):
    result = RowScores(Row("=A1|<b>$\\x$"), {"ms": 1}, {"PSNR": [20, 22]})
    text = write_report("t", "", [result, replace(result, row=Row("plain"))], tmp_path)
    assert r"| =A1\|\<b\>$\\x$ |  |  | 1.0 | 21.00 ± 1.41 |" in text
    assert "| plain, first seed |  |  |  | 20.00 |" in text
    assert ",'=A1" in (tmp_path / "results.csv").read_text()
