"""Ordering planes into passes over the photo, and the stages that each pass runs row by row.

A pass counts rows in ticks. At each tick every stage that is due computes one row of its planes
into a ring, `lead` ticks before that row's own, which is just soon enough for those that read it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from unmurk.compiler.planes import GATHERING, Grid, Plane, Roots, Window, ancestors

# No dearer to work out again than to load.
_FREE = {"constant", "by_row", "number", "broadcast", "tap", "read"}
# These are not values that could be stored as they are.
_NEVER_MATERIALISED = _FREE | {"conv", "interleave"}


@dataclass(eq=False)
class Store:
    """The memory that holds one plane, whole or as a ring of rows."""

    plane: Plane
    materialised: bool
    border: str | None = None
    reach: int = 0
    ring_rows: int = 0


@dataclass(eq=False)
class Stage:
    """One loop along a row, which computes several planes."""

    grid: Grid
    planes: list[Plane] = field(default_factory=list)
    """The planes that the stage computes, inputs first."""
    stores: list[Store] = field(default_factory=list)
    reads: dict[tuple[Plane, str | None], Store] = field(default_factory=dict)
    """The store of each other plane that the stage reads, by the border that it needs."""
    lead: int = 0
    above: int = 0
    below: int = 0
    """The number of rows below a band that the stage's readers need; `above` is alike."""


class _Stores(defaultdict[Plane, list[Store]]):
    def __init__(self, *, materialised: bool) -> None:
        super().__init__(list)
        self._materialised = materialised

    def demand(self, plane: Plane, window: Window) -> Store:
        """Find or make a store of `plane` with the border that `window` needs."""
        fitting = (
            s for s in self[plane] if not (s.border and window.border not in (None, s.border))
        )
        store = next(fitting, None)
        if store is None:
            store = Store(plane, self._materialised)
            self[plane].append(store)
        store.border = store.border or window.border
        store.reach = max(store.reach, window.reach)
        return store


def schedule(roots: Roots) -> list[list[Stage]]:
    """Order a graph into passes, each a list of its stages in order."""
    materialised = _Stores(materialised=True)
    for plane in roots.global_parameters:
        materialised.demand(plane, Window())
    # Last first, since only then is it known what a pass must keep for the later ones.
    passes = [
        _stages(members, lasting, materialised) for members, lasting in reversed(_split(roots))
    ]
    return passes[::-1]


def _split(roots: Roots) -> list[tuple[list[Plane], list[Plane]]]:
    """List each pass's planes, and those of them that later passes load instead of computing."""
    phase: dict[Plane, int] = {}
    goals: dict[tuple[int, int], list[Plane]] = defaultdict(list)
    for plane in roots.planes():
        phase[plane] = max((phase[p] + (p.op == "materialise") for p in plane.inputs), default=0)
        if plane.op in ("materialise", "write"):
            goals[phase[plane], plane.grid.y.fixed].append(plane)

    done: set[Plane] = set()
    passes = []
    for key in sorted(goals):
        members = ancestors(goals[key], without=done)
        fine = {plane for plane in members if not plane.grid.coarse}
        coarse = ancestors(goals[key], without=done | fine)
        lasting = {*goals[key], *(plane for plane in coarse if plane.op not in _NEVER_MATERIALISED)}
        done |= lasting
        passes.append((members, [plane for plane in members if plane in lasting]))
    return passes


def _stages(members: list[Plane], lasting: list[Plane], materialised: _Stores) -> list[Stage]:
    stage_of, stages = _assign(members)
    rings = _Stores(materialised=False)
    free = _free(members)
    links: list[tuple[Stage, Window, Store]] = []

    for plane in lasting:
        stage_of[plane].stores += materialised[plane]
    for stage in stages:
        own = [plane for plane in members if stage_of[plane] is stage]
        stage.stores += [store for plane in own for store in rings[plane]]
        waiting = [store.plane for store in stage.stores] + [p for p in own if p.op == "write"]
        local = set(waiting)
        while waiting:
            plane = waiting.pop()
            for source in plane.inputs:
                if plane.op in GATHERING or not (source in free or stage_of.get(source) is stage):
                    stores = rings if source in stage_of else materialised
                    store = stores.demand(source, plane.window)
                    stage.reads[source, plane.window.border] = store
                    links.append((stage, plane.window, store))
                elif source not in local:
                    local.add(source)
                    waiting.append(source)
        stage.planes = sorted(local, key=lambda plane: plane.serial)

    _time([(*link, stage_of[link[2].plane]) for link in links if not link[2].materialised])
    return [stage for stage in reversed(stages) if stage.planes]


def _free(members: list[Plane]) -> set[Plane]:
    """The planes that each stage computes for itself, as that beats loading them from a ring."""
    cheap = {plane for plane in members if plane.op == "recompute"}
    for plane in reversed(members):
        if plane in cheap and plane.op not in GATHERING:
            cheap.update(plane.inputs)
    gathered = {source for plane in members if plane.op in GATHERING for source in plane.inputs}
    return {plane for plane in members if plane.op in _FREE or plane in cheap} - gathered


def _assign(members: list[Plane]) -> tuple[dict[Plane, Stage], list[Stage]]:
    """Put each plane in the stage of its first reader. Readers come first in the list."""
    depth = dict.fromkeys(members, 0)
    for plane in reversed(members):
        for source in plane.inputs:
            if source in depth:
                depth[source] = max(depth[source], depth[plane] + (plane.op in GATHERING))

    stages: dict[tuple[int, Grid], Stage] = {}
    stage_of = {}
    for plane in members:
        level = depth[plane.inputs[0] if plane.op == "pick" else plane]
        grid = plane.inputs[0].grid if plane.op == "interleave" else plane.grid
        stage_of[plane] = stages.setdefault((level, grid), Stage(grid))
    return stage_of, [stages[key] for key in sorted(stages)]


def _time(links: list[tuple[Stage, Window, Store, Stage]]) -> None:
    """Set leads, overlaps and ring sizes. A reader's links come before its writers' own."""
    for reader, window, _, writer in links:
        step = writer.grid.y.step
        for tick, _, last in _needs(reader, window):
            writer.lead = max(writer.lead, last * step - tick)
        writer.above = max(writer.above, -window.row(-reader.above, min(0, *window.rows)))
        writer.below = max(writer.below, window.row(reader.below - 1, max(0, *window.rows)) + 1)
    for reader, window, store, writer in links:
        for tick, first, _ in _needs(reader, window):
            newest = (tick + writer.lead) // writer.grid.y.step
            store.ring_rows = max(store.ring_rows, newest - first + 1)


def _needs(reader: Stage, window: Window) -> Iterator[tuple[int, int, int]]:
    """Yield the tick of each row in one period, and the first and last row that it reads."""
    for y in range(window.repeat):
        # At the photo's top and bottom, rows outside it stand for the nearest one inside.
        first, last = window.row(y, min(0, *window.rows)), window.row(y, max(0, *window.rows))
        yield y * reader.grid.y.step - reader.lead, first, last
