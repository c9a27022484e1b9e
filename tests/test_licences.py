"""The manual's table of licences, against pyproject.toml and the installed wheels."""

import re
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MANUAL = (ROOT / "docs/licences.md").read_text("utf-8")
ROWS = dict(re.findall(r"^\| `([\w-]+)` \|(.*)$", MANUAL, re.M))
COPYLEFT_LIBRARIES = {
    "libx264": "x264",
    "libx265": "x265",
    "libavcodec": "FFmpeg",
    "libheif": "libheif",
    "libde265": "libde265",
    "libvips": "libvips",
    "libgnutls": "GnuTLS",
    "libquadmath": "libquadmath",
}


def test_every_dependency_has_a_row_that_names_its_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    groups = {"": project["dependencies"], **project["optional-dependencies"]}
    extras = {"pyvips-binary": set()}  # what pyvips[binary] installs
    for extra, requirements in groups.items():
        for requirement in requirements:
            extras.setdefault(re.match(r"[\w-]+", requirement)[0].lower(), set()).add(extra)
    del extras["unmurk"]
    listed = {name: set(re.findall(r"\w+", row.split("|")[0])) for name, row in ROWS.items()}
    assert listed == {name: set() if "" in used else used for name, used in extras.items()}


@pytest.mark.parametrize("package", ROWS)
def test_a_row_agrees_with_the_installed_wheel(package):
    try:
        wheel = metadata.distribution(package)
    except metadata.PackageNotFoundError:
        pytest.skip("not installed")
    if parts := re.findall(r"[\w.-]+", wheel.metadata.get("License-Expression", "")):
        assert any(part in ROWS[package] for part in parts if "-" in part or part == "MIT")
        assert all(part in ROWS[package] for part in parts if "GPL" in part or "MPL" in part)
    if "x86_64" in wheel.read_text("WHEEL") and "linux" in wheel.read_text("WHEEL"):
        bundled = {re.split(r"[-.]", file.name)[0] for file in wheel.files if ".so" in file.name}
        for library in bundled & COPYLEFT_LIBRARIES.keys():
            assert COPYLEFT_LIBRARIES[library] in ROWS[package]
