"""The figure of one module: whole if it is small, else its overview or the part that was asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hlo_viz.draw.cards.panel import Annotations, Marking
from hlo_viz.draw.layout.placement import place
from hlo_viz.draw.overlays import Masks, Overlay, first_of
from hlo_viz.draw.render.figure import Figure
from hlo_viz.draw.scene import Room
from hlo_viz.draw.select import module, overview
from hlo_viz.ir.program import Program
from hlo_viz.prose import counted

EXPORTED_WHOLE = 150
"""An exported module with more nodes than this in its entry is drawn as an overview."""
_NEIGHBOURHOODS = (24, 16, 11, 7, 4)


@dataclass(frozen=True)
class Part:
    """Which part of a module to draw; by default, all of it."""

    around: str | None = None
    between: tuple[str, str] | None = None
    group: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()


def at_a_glance(program: Program, most: int) -> list[str]:
    """The entry's nodes, with its fusions open if there is room; none if the module needs an overview."""
    if (
        len(program.main.instrs) > most
        or sum(len(program.bodies[body].instrs) for body in program.reachable(program.entry)) > 5 * most
    ):
        return []
    names = module.whole(program)
    return names if len(names) <= most else list(program.main.by_name)


def module_figure(
    program: Program,
    part: Part,
    dressing: Annotations,
    room: Room,
    whole_up_to: int,
    overlay: Overlay | None = None,
    marking: Marking | None = None,
) -> Figure:
    def figure(names: Sequence[str], subtitle: str, left_out: str = "") -> Figure:
        names, dressed = module.shown(program, names, dressing), dressing
        if overlay is not None:
            # A mask belongs to every node, so no constant may hide inside its user.
            revealed = names if isinstance(overlay, Masks) and len(names) <= 40 else dressing.revealed
            dressed = replace(
                dressing, annotate=first_of(overlay.module(program, names), dressing.annotate), revealed=revealed
            )
        scene = module.module_scene(program, names, dressed, marking=marking)
        return Figure(
            program.name,
            [place(scene, room)],
            ". ".join(filter(None, (subtitle, overlay.subtitle if overlay else ""))),
            left_out,
        )

    total = counted(len(program.instrs), "node")
    if part.between:
        names, more = module.between(program, *part.between)
        left_out = f"{more:,} more nodes lie on longer paths" if more else ""
        return figure(names, f"The paths between {part.between[0]} and {part.between[1]}", left_out)
    if part.around:
        subtitle = f"Around {part.around}, of {total}"
        tries = (figure(module.around(program, part.around, most), subtitle) for most in _NEIGHBOURHOODS)
        return next(
            each for most, each in zip(_NEIGHBOURHOODS, tries) if each.scenes[0].overflow(room) <= 1 or most == 4
        )
    if part.nodes:
        return figure(part.nodes, f"{len(part.nodes):,} of {total}")
    if not part.group and (names := at_a_glance(program, whole_up_to)):
        return figure(names, total)

    group = overview.descend(program, part.group)
    where = f"{' / '.join(part.group)}: {len(group.names):,} of {total}" if part.group else total
    groups = overview.split(program, group)
    if not groups:
        return figure(group.names, where)
    facts = overlay.facts_of(program) if isinstance(overlay, Masks) else None
    scenes = [place(overview.overview(program, groups, facts, dressing), room)]
    if dressing.pinned:
        scenes += figure([each for name in dressing.pinned for each in module.around(program, name, 5)], "").scenes
    return Figure(program.name, scenes, f"{where}, in groups. Arrows show the main flows between them")
