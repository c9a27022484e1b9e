"""`unmurk bench`."""

import importlib.util
import json
import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from unmurk.cli.console import with_progress
from unmurk.cli.tables import print_table
from unmurk.errors import UsageError

if TYPE_CHECKING:
    from unmurk.evaluation.speed import Contender

_DEFAULT_MODELS = ("lowlight", "diie", "dehaze", "detect")
_MAX_PIXELS = 50_000_000

log = logging.getLogger("unmurk")


def command(
    peers: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PEER.onnx]...", help="Other models to time.", show_default=False),
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="M",
            help=f"One of ours to time; repeat it. By default {', '.join(_DEFAULT_MODELS)}.",
        ),
    ] = None,
    size: Annotated[str, typer.Option(metavar="WxH", help="The picture's size.")] = "1920x1080",
    same_graph: Annotated[
        bool, typer.Option("--same-graph", help="Also time our graphs on the general runtimes.")
    ] = False,
    seconds: Annotated[float, typer.Option(min=0, max=600, help="Time spent on each row.")] = 1.5,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Time our models beside any ONNX files on ONNX Runtime and OpenVINO.

    Ours are timed through the whole public call, from 8-bit pixels. Peers are timed bare.

    \b
    Examples:
      unmurk bench
      unmurk bench mobileie.onnx --model lowlight
      unmurk bench --model diie --same-graph --size 600x400
    """
    from unmurk.compiler import host
    from unmurk.concurrency.threads import core_count
    from unmurk.evaluation import speed
    from unmurk.models.catalog import find_model
    from unmurk.models.loader import choose_model

    picture = speed.murky_picture(*_parse_size(size))
    graphs = [(find_model(peer), peer.name) for peer in peers or ()]
    if (graphs or same_graph) and not importlib.util.find_spec("onnxruntime"):
        log.warning('ONNX Runtime is left out; to time it too, run  pip install ".[bench]"')
    contenders = []
    for model in models or _DEFAULT_MODELS:
        contenders.append(speed.ours(model, picture))
        choice = choose_model(model)
        if same_graph and choice.path:
            contenders += speed.bare(choice.path, choice.name, picture)
    rivals = [row for graph in graphs for row in speed.bare(*graph, picture)]
    contenders += rivals
    for turn in with_progress(speed.turns(contenders, seconds), "Timing", unit="turns"):
        turn()

    results = [_result(row, rivals) for row in contenders]
    log.info("Medians on %d cores (%s).", core_count(), host().name)
    if as_json:
        print("\n".join(map(json.dumps, results)))
    else:
        _print(results, columns=6 if rivals else 5)


def _parse_size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})\s*[xX×]\s*(\d{1,6})", text.strip())
    if not found or not 0 < int(found[1]) * int(found[2]) <= _MAX_PIXELS:
        raise UsageError(f"--size must be like 1920x1080, up to {_MAX_PIXELS:,} pixels: {text}")
    return int(found[1]), int(found[2])


def _result(row: "Contender", rivals: "list[Contender]") -> dict[str, Any]:
    fastest = min((rival.milliseconds for rival in rivals), default=None)
    return {
        "model": row.model,
        "runtime": row.runtime,
        "width": row.size[0],
        "height": row.size[1],
        "milliseconds": round(row.milliseconds, 3),
        "runs": len(row.seconds),
        "times_fastest_peer": fastest and round(fastest / row.milliseconds, 2),
    }


def _print(results: list[dict[str, Any]], columns: int) -> None:
    heading = ["model", "runtime", "input", "ms", "per second", "× fastest peer"]
    rows = [
        [
            result["model"],
            result["runtime"],
            f"{result['width']}×{result['height']}",
            f"{result['milliseconds']:.1f}",
            f"{1000 / result['milliseconds']:.1f}",
            f"{result['times_fastest_peer'] or 0:.2f}",
        ]
        for result in results
    ]
    print_table([row[:columns] for row in [heading, *rows]], numeric=range(3, 6))
