"""Plain tables for standard output."""

from collections.abc import Container, Sequence
from typing import TextIO

from unmurk.cli.console import printable


def print_table(
    rows: Sequence[Sequence[str]], *, numeric: Container[int] = (), file: TextIO | None = None
) -> None:
    """Print aligned columns; those in `numeric` to the right. The first row is the heading."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.rjust(widths[column]) if column in numeric else cell.ljust(widths[column])
            for column, cell in enumerate(row)
        )
        print("  ".join(padded).rstrip(), file=file)
