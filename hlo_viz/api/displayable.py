"""What modules, steps, rewrites, facts and reports share: each shows itself in a cell and exports its picture."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from os import PathLike
from typing import TYPE_CHECKING, Any

from hlo_viz.draw.cards.panel import Annotations
from hlo_viz.draw.overlays import Masks, Overlay, Values
from hlo_viz.draw.render import dot
from hlo_viz.draw.render.figure import Figure, render
from hlo_viz.draw.render.themes import theme_named
from hlo_viz.draw.scene import Scene
from hlo_viz.errors import HloVizError, NotFound
from hlo_viz.formats.paths import Paths
from hlo_viz.ir.node import Node
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import TraceRecord
from hlo_viz.output import write_file
from hlo_viz.verify import sample_arguments
from hlo_viz.widget.timeline import Timeline

if TYPE_CHECKING:
    import graphviz
    import pydot

    from hlo_viz.widget.notebook import Viewer

FilePath = str | PathLike[str]
Name = str | Node
Notes = Mapping[Name, str] | None
Names = Name | Iterable[Name]


class Viewable(ABC):
    @abstractmethod
    def widget(self, **traits: Any) -> Viewer:
        """The viewer, as an ipywidgets widget. Keywords set its traits, such as `step` and `selection`."""

    def _ipython_display_(self) -> None:
        self.widget().show(repr(self))


class Drawable(Viewable):
    @abstractmethod
    def _scene(self) -> Scene:
        """All of it, however large."""

    def to_dot(self) -> graphviz.Digraph:
        """A graph to edit or lay out yourself. Rendering it needs Graphviz's programs; `to_svg` does not."""
        return dot.to_digraph(self._scene())

    def to_pydot(self) -> pydot.Dot:
        return dot.to_pydot(self._scene())


def open_viewer(timeline: Timeline, /, **traits: Any) -> Viewer:
    # ipywidgets and IPython take longer to import than all the rest, and scripts need neither.
    from hlo_viz.widget.notebook import Viewer

    return Viewer(timeline, **traits)


def node_name(node: Name, *programs: Program) -> str:
    """The name, checked against the programs."""
    name = node.name if isinstance(node, Node) else str(node).removeprefix("%")
    if any(name in program.instrs for program in programs):
        return name
    close = get_close_matches(name, list({each for program in programs for each in program.instrs})[:20000])
    hint = f"the nearest are {', '.join(close)}" if close else "module.nodes lists them"
    raise NotFound(f"there is no node named {name!r}; {hint}")


def node_names(nodes: Names, *programs: Program) -> list[str]:
    return [node_name(node, *programs) for node in ([nodes] if isinstance(nodes, str | Node) else nodes)]


def dressings(programs: Sequence[Program], notes: Notes, highlight: Names, opened: Names) -> list[Annotations]:
    """A note goes on the last of the programs that has its node; highlights and openings go on all."""
    named = {node_name(node, *programs): str(note) for node, note in (notes or {}).items()}
    lit, open_ = node_names(highlight, *programs), node_names(opened, *programs)
    found = []
    for program in reversed(programs):
        mine = {name: named.pop(name) for name in list(named) if name in program.instrs}
        here = program.instrs.__contains__
        found.append(Annotations(mine, list(filter(here, lit)), list(filter(here, open_))))
    return found[::-1]


def overlay(record: TraceRecord, masks: bool | str, values: bool | Sequence[Any]) -> Overlay | None:
    if not isinstance(values, bool | tuple | list):
        raise HloVizError("values takes True or a tuple of the arguments, such as values=(x,)")
    if masks and values is not False:
        raise HloVizError("a picture shows masks or values, not both")
    if values is not False:
        return Values(sample_arguments(record) if values is True else values, record.call)
    return Masks("value" if masks is True else masks) if masks else None


def export(figure: Figure, path: FilePath | None, title: str | None, theme: str) -> str:
    text = Paths().prose(render(figure if title is None else replace(figure, title=str(title)), theme_named(theme)))
    if path is not None:
        write_file(path, text)
    return text
