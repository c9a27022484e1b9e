"""A detector's confusion matrix and precision-recall curves, as pictures."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from unmurk.evaluation.detection import (
    CONFUSION_CONFIDENCE,
    CONFUSION_IOU,
    RECALL_STEPS,
    DetectionScores,
)
from unmurk.files import whole_file

_MAX_NAMED_CURVES = 20
_MAX_NUMBERED_CLASSES = 30


def save_pictures(scores: DetectionScores, folder: Path) -> None:
    with matplotlib.rc_context({"text.parse_math": False}):  # class names stay text
        for name, figure in (("confusion", _confusion(scores)), ("pr-curves", _curves(scores))):
            with whole_file(folder / f"{name}.png") as partial:
                figure.savefig(partial, dpi=120, bbox_inches="tight")


def _confusion(scores: DetectionScores) -> Figure:
    names, counts = list(scores.by_class), scores.confusion
    side = min(20, 4 + 0.32 * len(names))
    figure = Figure((side + 1, side), layout="constrained")
    axes = figure.subplots()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="share of the row", shrink=0.7)
    axes.set_xticks(range(len(counts)), [*names, "(missed)"], rotation=90)
    axes.set_yticks(range(len(counts)), [*names, "(background)"])
    axes.set(xlabel="detected as", ylabel="labelled as")
    axes.set_title(f"Confidence {CONFUSION_CONFIDENCE}, IoU {CONFUSION_IOU}")
    if len(names) <= _MAX_NUMBERED_CLASSES:
        for row, column in np.argwhere(counts):
            ink = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=ink, size=8)
    return figure


def _curves(scores: DetectionScores) -> Figure:
    figure = Figure((8.5, 5.5), layout="constrained")
    axes = figure.subplots()
    named = len(scores.by_class) <= _MAX_NAMED_CURVES
    axes.set_prop_cycle(color=matplotlib.colormaps["tab20"](range(20)) if named else ["silver"])
    lines = axes.plot(RECALL_STEPS, scores.curves.T, linewidth=1.2)
    mean = axes.plot(RECALL_STEPS, scores.curves.mean(axis=0), color="black", linewidth=2.5)
    entries = [("all", scores.overall), *(scores.by_class.items() if named else ())]
    captions = [f"{name}  {100 * accuracy.map50:.1f}" for name, accuracy in entries]
    figure.legend(
        [*mean, *lines][: len(entries)], captions, loc="outside right upper", title="mAP50"
    )
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.01), title="IoU 0.5")
    axes.grid(alpha=0.3)
    return figure
