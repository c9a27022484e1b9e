"""`unmurk train`."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from unmurk.cli.console import ProgressBar, printable
from unmurk.errors import needs_extra
from unmurk.models.catalog import terms_of

log = logging.getLogger("unmurk")


def command(
    task: Annotated[
        Literal["lowlight", "dehaze", "condition", "detect"], typer.Argument(help="What to train.")
    ],
    data: Annotated[list[Path], typer.Option(help="A data set. Repeat it to train on several.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for this run.")],
    recipe: Annotated[
        str | None, typer.Option(help="A built-in recipe, such as 'paper', or a TOML file.")
    ] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", help="A built-in model or a model file to fine-tune.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change one setting of the recipe."),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with a stopped run.")] = False,
    device: Annotated[
        Literal["auto", "cpu", "cuda"], typer.Option(help="Where to train.")
    ] = "auto",
) -> None:
    """Train a model. The run's folder ends with model.onnx, which --model takes.

    \b
    Examples:
      unmurk train lowlight --data LOL -o runs/lol
      unmurk train detect --data yard/data.yaml --from detect -o runs/yard --set minutes=30
      unmurk train detect --data yard/data.yaml -o runs/yard --resume
    """
    log.info("Starting PyTorch.")  # That alone takes several seconds on busy cores.
    with needs_extra("train"):
        from unmurk.training import launch, parallel
        from unmurk.training.recipe import parse_changes
        from unmurk.training.run_folder import Row, RunFolder

    settings = parse_changes(changes or []) | ({"start_from": start_from} if start_from else {})
    bars: list[ProgressBar] = []
    with ExitStack() as stack:

        def watch(step: int, progress: float, latest: Row) -> None:
            if parallel.rank() > 0 or not progress:
                return
            if not bars:
                bars.append(stack.enter_context(ProgressBar("Training", unit="steps", done=step)))
            bars[0].update(step, total=step / progress, note=", ".join(_scores(latest)[:2]) or None)

        try:
            kept = launch.train(
                task,
                data,
                output,
                recipe=recipe,
                changes=settings,
                resume=resume,
                device=device,
                watch=watch,
            )
        except KeyboardInterrupt:
            log.info("Stopped. Add --resume to go on from the last checkpoint.")
            raise
    if kept:
        print(f"epoch {kept['epoch']:.1f}: {', '.join(_scores(kept))}")
        print(printable(str(RunFolder(output).model)))
        if terms := terms_of(RunFolder(output).model):
            log.info("Its terms, with those of the models that it learnt from: %s.", terms)
        if task == "detect":
            log.info("`unmurk calibrate` can make this model faster on a CPU.")


def _scores(row: dict[str, float]) -> list[str]:
    return [
        printable(f"{name.removeprefix('score/')} {value:.3f}")
        for name, value in row.items()
        if name.startswith("score/")
    ]
