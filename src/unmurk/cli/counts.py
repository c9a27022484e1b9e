"""The table of counts that ends a run with events."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from unmurk.cli.tables import print_table
from unmurk.detection.events import WHOLE_PICTURE
from unmurk.pipeline.event_options import EventOptions
from unmurk.sinks.outcome import Outcome


@contextmanager
def ending_with_counts(
    outcomes: Sequence[Outcome], options: EventOptions | None, file: TextIO
) -> Iterator[None]:
    """After the block, even if it fails, print the counts of the outcomes that it has gathered."""
    try:
        yield
    finally:
        if options and outcomes:
            print(file=file)
            print_table(_rows(outcomes, options), numeric={4}, file=file)


def _rows(outcomes: Sequence[Outcome], options: EventOptions) -> list[list[str]]:
    """A row for each source, place, kind of event and label, and a 0 where there was none."""
    places = [(name, ("visit",)) for name in [z.name for z in options.zones] or [WHOLE_PICTURE]]
    rows = [["source", "name", "event", "label", "count"]]
    for outcome in outcomes:
        tallies = sorted(outcome.counts)
        for name, kinds in (*places, *((line.name, line.directions) for line in options.lines)):
            for kind in kinds:
                event = kind if kind == "visit" else f"crossing {kind}"
                found = [tally for tally in tallies if tally[:2] == (name, kind)]
                cells = [(tally.label, outcome.counts[tally]) for tally in found] or [("", 0)]
                rows += [[outcome.source, name, event, label, str(n)] for label, n in cells]
    return rows
