"""`unmurk study`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from unmurk.cli.console import printable, with_progress
from unmurk.cli.options import Device
from unmurk.errors import needs_extra


def command(
    name: Annotated[
        str, typer.Argument(metavar="NAME|FILE", help="lowlight, dehaze, detect, or a TOML file.")
    ],
    data: Annotated[
        list[Path], typer.Option(help="A data set to train on. Repeat it for several.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for this study.")],
    test: Annotated[
        list[Path] | None,
        typer.Option(
            help="A set to score on; repeatable. By default the first --data's own split."
        ),
    ] = None,
    reduced: Annotated[
        bool, typer.Option("--reduced", help="Short runs that suit a CPU, not the paper's.")
    ] = False,
    peer: Annotated[
        list[str] | None, typer.Option(metavar="M", help="One more model to score; repeatable.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change one setting of every run."),
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, max=256, help="How many runs train at once.")] = 1,
    device: Device = "auto",
) -> None:
    """Rerun a paper's experiments. Run it again to go on after a stop.

    The folder ends with results.md, results.csv and results.png.

    \b
    Examples:
      unmurk study lowlight --data LOL -o studies/lowlight --reduced --jobs 4
      unmurk study mine.toml --data pairs/ --test other-camera/ --peer theirs.onnx -o studies/mine
    """
    with needs_extra("train"):
        from unmurk.studies.report import write_report
        from unmurk.studies.study import Row, read_study
    from unmurk.studies.results import score_row
    from unmurk.studies.runs import train_runs
    from unmurk.studies.scoring import TestSet, model_file
    from unmurk.training.recipe import parse_changes

    study = read_study(name, "reduced" if reduced else "full", parse_changes(changes or []))
    first = study.rows[0]
    peers = [Row(Path(model).stem, first.group, model, score=study.score) for model in peer or []]
    study = replace(study, rows=[*peers, *study.rows])
    # Whatever can be wrong with the call comes out now, not after hours of training.
    tests = [TestSet.read(path, study.task) for path in test or data[:1]]
    if not test:
        tests[0].require_unseen()
    for row in study.rows:
        if row.model:
            model_file(row.model)

    trained = train_runs(study, data, output, jobs=jobs, device=device)
    for _ in with_progress(trained, "Training", unit="runs", total=len(study.runs)):
        pass
    results = [
        score_row(study, row, tests, output, device)
        for row in with_progress(study.rows, "Scoring", unit="rows")
    ]
    sets = ", ".join(f"{each.path.resolve().name} ({len(each)} photos)" for each in tests)
    note = f"{'Reduced' if reduced else 'Full'} setting, scored on {sets}."
    if any(row.baseline for row in study.rows) and study.seeds > 1:
        note += f" ± is the standard deviation over {study.seeds} seeds."
    for line in write_report(study.title, note, results, output).splitlines():
        print(printable(line))
