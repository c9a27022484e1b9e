"""What a caller chooses about events."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from unmurk.detection.regions import Line, RegionsLike, Zone, parse_lines, parse_zones
from unmurk.errors import UsageError


@dataclass(frozen=True)
class EventOptions:
    """Where events happen, and where they go."""

    zones: tuple[Zone, ...] = ()
    lines: tuple[Line, ...] = ()
    file: Path | None = None
    """A file of JSON lines, or `-` for standard output."""
    snapshots: Path | None = None
    webhook: str | None = field(default=None, repr=False)

    @classmethod
    def given(
        cls,
        zone: RegionsLike = None,
        line: RegionsLike = None,
        file: str | os.PathLike[str] | None = None,
        snapshots: str | os.PathLike[str] | None = None,
        webhook: str | None = None,
    ) -> Self | None:
        """The options from the command's or a function's arguments, or None if there are none."""
        if str(snapshots) == "-":
            raise UsageError("snapshots go to a folder, not to standard output")
        paths = [None if path is None else Path(path) for path in (file, snapshots)]
        options = cls(parse_zones(zone), parse_lines(line), paths[0], paths[1], webhook)
        return None if options == cls() else options
