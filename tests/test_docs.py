"""The manual's examples run, and its commands and links are real."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import av
import pytest
import typer
from PIL import Image

import unmurk
from unmurk.cli.demo import SAMPLES
from unmurk.cli.main import build_app

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_commands_and_their_options_exist(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if line.startswith("unmurk "):
            words = shlex.split(line.partition(" | ")[0], comments=True)[1:]
            command = typer.main.get_command(build_app())
            while words and words[0] in getattr(command, "commands", {}):
                command = command.commands[words.pop(0)]
            known = {
                "--help",
                *(name for p in command.params for name in p.opts + p.secondary_opts),
            }
            assert {word for word in words if re.match(r"--?[a-z]", word)} <= known, line


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "photos").mkdir()
    for name, sample in {"night": "dark", "foggy": "hazy", "street": "hazy"}.items():
        for folder in (tmp_path, tmp_path / "photos"):
            shutil.copy(SAMPLES / f"{sample}.jpg", folder / f"{name}.jpg")
    with av.open(tmp_path / "clip.mp4", "w") as clip:
        stream = clip.add_stream("h264", rate=10, width=160, height=120)
        for _ in range(3):
            clip.mux(stream.encode(av.VideoFrame.from_image(Image.open(SAMPLES / "dark.jpg"))))
        clip.mux(stream.encode())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {}
    for example in blocks(page, "python"):
        exec(example, names)
    assert len(names) > 1


def test_the_api_page_names_everything_public():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in unmurk.__all__ if f"`{name}" not in text] == []
