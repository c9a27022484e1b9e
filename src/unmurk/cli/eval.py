"""`unmurk eval`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from unmurk.cli import eval_detect
from unmurk.cli.console import with_progress
from unmurk.cli.options import Device
from unmurk.cli.score_file import ScoreFile, ScoreFileOption
from unmurk.cli.tables import print_table

command = typer.Typer(
    help="""Score a model on a data set.

\b
Examples:
  unmurk eval lowlight --data LOL
  unmurk eval detect --data yard/data.yaml
""",
    rich_markup_mode=None,
)


def _restorer(
    context: typer.Context,
    data: Annotated[Path, typer.Option(help="A folder of pairs, or a published data set.")],
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="M", help="A built-in name or a model file. Repeat it to compare."),
    ] = None,
    split: Annotated[
        Literal["train", "val", "test"] | None,
        typer.Option(help="By default test, or else val, or else every pair."),
    ] = None,
    json_file: ScoreFileOption = None,
    device: Device = "auto",
) -> None:
    from unmurk.datasets.pairs import pairs_to_score
    from unmurk.evaluation.restoration import score_pairs
    from unmurk.models.devices import device_for_work
    from unmurk.restoration.restorer import Restorer

    score_file = ScoreFile(json_file)
    task: Literal["lowlight", "dehaze"] = "dehaze" if context.info_name == "dehaze" else "lowlight"
    pairs = pairs_to_score(data, split)
    device = device_for_work(device, len(pairs))
    restorers = {name: Restorer(task, name, device=device) for name in model or [task]}
    results = {
        name: score_pairs(restorer, with_progress(pairs, name, unit="pairs"))
        for name, restorer in restorers.items()
    }
    models = [
        {"model": name, "psnr": result.psnr, "ssim": result.ssim, **asdict(result)}
        for name, result in results.items()
    ]
    score_file.write(task, {"data": str(data), "models": models})
    if not score_file.takes_stdout:
        rows = [
            [name, str(len(pairs)), f"{result.psnr:.2f}", f"{result.ssim:.3f}"]
            for name, result in results.items()
        ]
        print_table([["model", "pairs", "PSNR (dB)", "SSIM"], *rows], numeric=(1, 2, 3))


_HELP = """PSNR and SSIM of {what} photos against their references.

\b
Examples:
  unmurk eval {task} --data {data}
  unmurk eval {task} --data pairs/ --model {task} --model runs/mine/model.onnx --json scores.json
"""
command.command("lowlight", help=_HELP.format(what="brightened", task="lowlight", data="LOL"))(
    _restorer
)
command.command("dehaze", help=_HELP.format(what="dehazed", task="dehaze", data="SOTS/outdoor"))(
    _restorer
)
command.command("detect")(eval_detect.command)
