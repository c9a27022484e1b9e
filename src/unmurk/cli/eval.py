"""`unmurk eval`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from unmurk.cli.console import printable, with_progress
from unmurk.cli.options import Device
from unmurk.errors import UsageError
from unmurk.files import whole_file

FORMAT_VERSION = 1

command = typer.Typer(help="Score a model on a data set.", rich_markup_mode=None)


def _restorer(
    context: typer.Context,
    data: Annotated[Path, typer.Option(help="A folder of pairs, or a published data set.")],
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="M", help="A built-in name or a model file. Repeat it to compare."),
    ] = None,
    split: Annotated[
        Literal["train", "val", "test"] | None,
        typer.Option(help="By default the test split, or else validation, or else every pair."),
    ] = None,
    json_file: Annotated[
        Path | None,
        typer.Option("--json", metavar="FILE|-", help="Also write every pair's scores as JSON."),
    ] = None,
    device: Device = "cpu",
) -> None:
    from unmurk.datasets.pairs import pairs_to_score
    from unmurk.evaluation.restoration import score_pairs
    from unmurk.restoration.restorer import Restorer

    if json_file and str(json_file) != "-" and json_file.suffix.lower() != ".json":
        raise UsageError(f"{json_file}: the name must end in .json")
    task: Literal["lowlight", "dehaze"] = "dehaze" if context.info_name == "dehaze" else "lowlight"
    restorers = {name: Restorer(task, name, device=device) for name in model or [task]}
    pairs = pairs_to_score(data, split)
    results = {
        name: score_pairs(restorer, with_progress(pairs, name, unit="pairs"))
        for name, restorer in restorers.items()
    }
    models = [
        {"model": name, "psnr": result.psnr, "ssim": result.ssim, **asdict(result)}
        for name, result in results.items()
    ]
    report = {"format": FORMAT_VERSION, "task": task, "data": str(data), "models": models}
    if str(json_file) == "-":
        print(json.dumps(report))
        return
    width = max(len(printable(name)) for name in ("model", *results))
    print(f"{'model':{width}}  pairs  PSNR (dB)   SSIM")
    for name, result in results.items():
        print(f"{printable(name):{width}}  {len(pairs):5}  {result.psnr:9.2f}  {result.ssim:.3f}")
    if json_file:
        with whole_file(json_file) as partial:
            partial.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")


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
