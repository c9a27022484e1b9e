"""The rows of YOLO label files: boxes, polygons, and boxes followed by keypoints."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from unmurk.datasets.label_formats.common import Label, number, read_lines
from unmurk.errors import UnmurkError

# A box may hang over the edge; a value past this is in pixels or per cent.
_MAX_COORDINATE = 2
_KEYPOINT_MARGIN = 0.05


class RowFormat(NamedTuple):
    """What a set says about its rows."""

    class_names: tuple[str, ...]
    keypoint_values: int | None = None
    """The count of numbers after each box: 0 if there are no keypoints, None if it does not say."""


class _Row(NamedTuple):
    class_id: int
    values: list[float]
    where: str


def read_labels(files: Sequence[Path], format: RowFormat) -> dict[Path, list[Label]]:
    """Each file's boxes, as fractions of its photo."""
    rows = {file: _rows(file, len(format.class_names)) for file in files}
    if format.keypoint_values is None:
        _refuse_undeclared_poses([row for file in files for row in rows[file]])
    return {file: [_label(row, format.keypoint_values) for row in rows[file]] for file in files}


def _rows(path: Path, class_count: int) -> list[_Row]:
    lines = {" ".join(line.split()): line_number for line_number, line in read_lines(path)}
    rows = []
    for line, line_number in lines.items():
        if not line.startswith("#"):
            where = f"{path}, line {line_number}"
            class_id, *values = (number(word, where) for word in line.split())
            if class_id not in range(class_count):
                raise UnmurkError(
                    f"{where}: class {class_id:g} is not one of 0 to {class_count - 1}"
                )
            rows.append(_Row(int(class_id), values, where))
    return rows


def _label(row: _Row, keypoint_values: int | None) -> Label:
    values, where = row.values, row.where
    # One more number than a box or a pose needs is the confidence of a model that made the label.
    if keypoint_values and len(values) - 4 not in (0, 1, keypoint_values, keypoint_values + 1):
        raise UnmurkError(f"{where}: expected a box and the keypoints that 'kpt_shape' gives")
    if len(values) in (4, 5) or keypoint_values or _has_visibility_flags(values):
        x, y, width, height = values = values[:4]
        box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    elif len(values) >= 6 and len(values) % 2 == 0:
        box = [min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])]
    else:
        raise UnmurkError(f"{where}: expected a class and then a box or a polygon")
    if max(values) > _MAX_COORDINATE:
        raise UnmurkError(f"{where}: coordinates must be fractions of the photo, from 0 to 1")
    return Label(box, row.class_id, where)


def _has_visibility_flags(values: Sequence[float]) -> bool:
    """Whether these can only be a box and then (x, y, 0 to 2) for each keypoint."""
    flags = set(values[6::3])
    if not flags or len(values) % 3 != 1 or not flags <= {0, 1, 2}:
        return False
    return 2 in flags or len(values) % 2 == 1 or not any(values[4:])


def _refuse_undeclared_poses(rows: Sequence[_Row]) -> None:
    """Without a flag of 2, one pose can pass for a polygon. A set of them gives itself away:
    the rows are equally long, and their points lie in the box that the first four numbers give."""
    long = [row for row in rows if len(row.values) > 5]
    unclear = [row for row in long if not _has_visibility_flags(row.values)]
    if not unclear or len({len(row.values) for row in long}) > 1 or len(long[0].values) % 2:
        return
    is_likely = len(long) >= 3 and len(long[0].values) > 8
    if len(unclear) < len(long) or all(_could_be_pose(row.values, is_likely) for row in long):
        raise UnmurkError(
            f"{unclear[0].where}: could be a pose or a polygon; "
            "give the keypoints' 'kpt_shape' in data.yaml, or else 'task: segment'"
        )


def _could_be_pose(values: Sequence[float], even_without_flags: bool) -> bool:
    has_flags = len(values) % 3 == 1 and set(values[6::3]) <= {0, 1}
    if not (has_flags or even_without_flags):
        return False
    x, y, width, height = values[:4]
    step = 3 if has_flags else 2
    return all(
        abs(across - x) <= width / 2 + _KEYPOINT_MARGIN
        and abs(down - y) <= height / 2 + _KEYPOINT_MARGIN
        for across, down in zip(values[4::step], values[5::step], strict=True)
        if across or down  # A keypoint that is not labelled is at (0, 0).
    )
