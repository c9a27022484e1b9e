"""Scoring every row of a study, remembering what has been scored."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from unmurk.errors import UnmurkError
from unmurk.files import whole_file
from unmurk.models.devices import Device
from unmurk.studies import scoring
from unmurk.studies.runs import FORMAT_VERSION, model_of
from unmurk.studies.scoring import Scores, TestSet
from unmurk.studies.study import Row, Study


@dataclass(frozen=True)
class RowScores:
    row: Row
    costs: Scores
    scores: dict[str, list[float]]
    """For each metric, one value for each seed."""


def score_row(
    study: Study, row: Row, tests: Sequence[TestSet], output: Path, device: Device
) -> RowScores:
    """With several test sets, each metric's name begins with its set's."""
    models = [str(model_of(run, output)) for run in study.runs_of(row)] or [row.model]
    scores: dict[str, list[float]] = {}
    for test in tests:
        prefix = f"{_label(test, tests)} " if len(tests) > 1 else ""
        for model in models:
            key = f"{_fingerprint(model)} {test.path.resolve()} {len(test)} {row.score}"
            find = partial(scoring.score, study.task, model, test, row.score, device)
            for metric, value in _remembered(output, key, find).items():
                scores.setdefault(prefix + metric, []).append(value)
    return RowScores(row, scoring.costs(study.task, models[0]), scores)


def _label(test: TestSet, tests: Sequence[TestSet]) -> str:
    """The shortest end of the set's path that tells it from the others."""
    parts, others = (
        test.path.resolve().parts,
        [t.path.resolve().parts for t in tests if t is not test],
    )
    lengths = range(1, len(parts))
    length = next((n for n in lengths if all(o[-n:] != parts[-n:] for o in others)), 1)
    return "/".join(parts[-length:])


def _fingerprint(model: str) -> str:
    path = scoring.model_file(model)
    return hashlib.sha256(path.read_bytes()).hexdigest() if path else model


def _remembered(output: Path, key: str, find: Callable[[], Scores]) -> Scores:
    path = (
        output / "scores" / f"{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:20]}.json"
    )
    if not path.exists():
        text = json.dumps({"format": FORMAT_VERSION, "scores": find()})
        with whole_file(path) as unfinished:
            unfinished.write_text(text)
    try:
        return dict(json.loads(path.read_bytes())["scores"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UnmurkError(f"{path}: damaged; delete it to score again") from error
