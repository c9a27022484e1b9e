"""A study's results as Markdown, CSV and a plot."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from matplotlib.figure import Figure

from unmurk.files import whole_file
from unmurk.studies.results import RowScores

_COSTS = {"parameters": ",.0f", "G ops": ".2f", "ms": ".1f"}


def write_report(title: str, note: str, results: Sequence[RowScores], output: Path) -> str:
    """Write results.md, results.csv and results.png, and return the Markdown."""
    text = _markdown(title, note, results)
    with whole_file(output / "results.md") as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")
    with (
        whole_file(output / "results.csv") as partial,
        partial.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        csv.writer(file).writerows([map(_as_text, line) for line in _records(results)])
    with whole_file(output / "results.png") as partial:
        _plot(results).savefig(partial, dpi=120)
    return text


def _published(results: Sequence[RowScores]) -> list[str]:
    return list(dict.fromkeys(name for result in results for name in result.row.published))


def _markdown(title: str, note: str, results: Sequence[RowScores]) -> str:
    lines = [f"# {_escaped(title)}", "", _escaped(note)]
    published = _published(results)
    heading = ["", *_COSTS, *results[0].scores, *(f"published {name}" for name in published)]
    for group in dict.fromkeys(result.row.group for result in results):
        table = [list(map(_escaped, heading)), ["---", *["---:"] * (len(heading) - 1)]]
        for result in results:
            if result.row.group == group:
                table += _lines(result, published)
        lines += ["", f"## {_escaped(group)}"] * bool(group)
        lines += ["", *(f"| {' | '.join(cells)} |" for cells in table)]
    return "\n".join(lines) + "\n"


def _lines(result: RowScores, published: list[str]) -> list[list[str]]:
    """A row with several seeds also shows its first alone, since that is the other rows' seed."""
    name, quoted = _escaped(result.row.name), result.row.published
    costs = [
        format(result.costs[n], form) if n in result.costs else "" for n, form in _COSTS.items()
    ]
    scores = [_mean_and_spread(metric, seen) for metric, seen in result.scores.items()]
    claims = [_mean_and_spread(n, [quoted[n]]) if n in quoted else "" for n in published]
    lines = [[name, *costs, *scores, *claims]]
    if any(len(seen) > 1 for seen in result.scores.values()):
        first = [_mean_and_spread(metric, seen[:1]) for metric, seen in result.scores.items()]
        lines.append([f"{name}, first seed", *[""] * len(costs), *first, *[""] * len(claims)])
    return lines


def _mean_and_spread(metric: str, values: list[float]) -> str:
    digits = 3 if metric.endswith("SSIM") else 2 if metric.endswith("PSNR") else 1
    spread = f" ± {stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{fmean(values):.{digits}f}{spread}"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&]", r"\\\g<0>", " ".join(text.split()))


def _records(results: Sequence[RowScores]) -> list[list[str | float]]:
    """One line for each seed of each row."""
    published = _published(results)
    heading = ["group", "name", "run", *_COSTS, *results[0].scores]
    lines: list[list[str | float]] = [[*heading, *(f"published {name}" for name in published)]]
    for result in results:
        row, costs = result.row, [result.costs.get(name, "") for name in _COSTS]
        quoted = [row.published.get(name, "") for name in published]
        for run, scores in enumerate(zip(*result.scores.values(), strict=True), 1):
            lines.append([row.group, row.name, run, *costs, *scores, *quoted])
    return lines


def _as_text(cell: str | float) -> str | float:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell


def _plot(results: Sequence[RowScores]) -> Figure:
    """A panel for each metric, a dot for each run, and a band over the baseline's seeds."""
    metrics = list(results[0].scores)
    figure = Figure((3 + 2.6 * len(metrics), 1 + 0.3 * len(results)), layout="constrained")
    panels = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
    groups = list(dict.fromkeys(result.row.group for result in results))
    for panel, metric in zip(panels, metrics, strict=True):
        panel.set_title(metric, parse_math=False)
        panel.grid(alpha=0.3)
        for place, result in enumerate(results):
            values, colour = result.scores[metric], f"C{groups.index(result.row.group)}"
            panel.plot(values, [place] * len(values), "o", color=colour)
            if result.row.baseline:
                panel.axvspan(min(values), max(values), color=colour, alpha=0.2)
    names = [result.row.name for result in results]
    panels[0].set_yticks(range(len(names)), names, parse_math=False)
    panels[0].invert_yaxis()
    return figure
