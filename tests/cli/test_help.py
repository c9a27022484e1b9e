import os
import shlex
import subprocess
import sys

import pytest
import typer

from unmurk.cli.main import build_app, run

ROOT = typer.main.get_command(build_app())


def tree(command, words=()):
    yield words, command
    for name, child in getattr(command, "commands", {}).items():
        yield from tree(child, (*words, name))


COMMANDS = dict(tree(ROOT))


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_help_has_examples_that_parse(words, capsys):
    assert run([*words, "--help"]) == 0
    examples = capsys.readouterr().out.partition("Examples:\n")[2].partition("\n\n")[0]
    calls = [shlex.split(line) for line in examples.splitlines() if line.split()[0] == "unmurk"]
    assert calls
    for _, *arguments in calls:
        name = max((key for key in COMMANDS if tuple(arguments[: len(key)]) == key), key=len)
        assert name[: len(words)] == words
        COMMANDS[name].make_context("unmurk", arguments[len(name) :])


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("res", ["restore"]),
        ("eval de", ["dehaze", "detect"]),
        ("detect --cl", ["--classes", "--cluster"]),
        ("restore --mode l", ["lowlight"]),
    ],
)
def test_bash_completes(typed, offered):
    asking = {"_UNMURK_COMPLETE": "complete_bash", "COMP_WORDS": f"unmurk {typed}"}
    asking["COMP_CWORD"] = str(len(typed.split()))
    command = [sys.executable, "-m", "unmurk"]
    answer = subprocess.check_output(command, env=os.environ | asking, text=True)
    assert sorted(answer.split()) == offered
