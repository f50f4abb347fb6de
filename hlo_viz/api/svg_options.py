"""The options of `to_svg`. Each is declared and documented here, and each class names the ones that it takes."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from hlo_viz import overlays
from hlo_viz.api.displayable import FilePath, Name, node_name
from hlo_viz.draw.cards.panel import Annotations
from hlo_viz.draw.figures.module_figure import Excerpt
from hlo_viz.draw.overlay import Overlay, Subject
from hlo_viz.draw.render.figure import Figure, render
from hlo_viz.draw.render.themes import theme_named
from hlo_viz.errors import HloVizError
from hlo_viz.formats.paths import Paths
from hlo_viz.ir.node import Node
from hlo_viz.ir.program import Program
from hlo_viz.output import write_file

OVERLAY = ("overlay", "masks", "values")
"""The options that choose an overlay. Each after the first selects the overlay of its name, and is its setting."""
EXCERPT = ("around", "between", "group")
_COMMON = ("title", "notes", "highlight", "theme")


def _option(default: Any, doc: str) -> Any:
    return field(default=default, metadata={"doc": doc})


@dataclass(frozen=True)
class SvgOptions:
    title: str | None = _option(None, "A title in place of the default one.")
    notes: Mapping[Name, str] | None = _option(None, "Text to pin to nodes, by node or name. They are always drawn.")
    highlight: Name | Iterable[Name] = _option((), "Nodes to draw with a halo.")
    opened: Name | Iterable[Name] = _option((), "Nodes whose bodies are drawn open.")
    theme: str = _option("light", "`light`, `dark` or `print`.")
    overlay: str | None = _option(None, "The name of an overlay to show on the nodes, as in the viewer.")
    masks: bool | str = _option(False, "True shows what is known before the run. `lower` or `upper` shows a bound.")
    values: bool | Sequence[Any] = _option(False, "Arguments to show each node's value for, or True for the trace's.")
    layout: str = _option("pair", "`pair` for two graphs, `overlay` for one, or `strip` for a step's rewrites.")
    page: int = _option(0, "Which page of a large step's kinds to draw. The figure says how many there are.")
    bound: str = _option("value", "Whether grids show each element's `value`, `lower` bound or `upper` bound.")
    why: Name | None = _option(None, "A node for which to highlight the path to what makes it unknown.")
    around: Name | None = _option(None, "Draws only this node's neighbourhood.")
    between: Sequence[Name] | None = _option(None, "Draws only the paths between these two nodes.")
    group: str | Sequence[str] = _option((), "Draws only this group of the overview, such as `layer3/attn`.")

    def annotations(self, *programs: Program) -> list[Annotations]:
        """The annotations for each program. A note goes only on the last program that has its node."""
        notes = {node_name(node, *programs): str(note) for node, note in (self.notes or {}).items()}
        highlight, opened = _node_names(self.highlight, *programs), _node_names(self.opened, *programs)
        found = []
        for program in reversed(programs):
            mine = {name: notes.pop(name) for name in list(notes) if name in program.instrs}
            is_here = program.instrs.__contains__
            found.append(Annotations(mine, list(filter(is_here, highlight)), list(filter(is_here, opened))))
        return found[::-1]

    def chosen_overlay(self, subject: Subject) -> Overlay:
        settings: dict[str, Any] = {} if self.overlay is None else {self.overlay: True}
        given = {name: getattr(self, name) for name in OVERLAY[1:]}
        settings |= {name: value for name, value in given.items() if value is not False and value is not None}
        if len(settings) > 1:
            raise HloVizError(f"a picture shows {' or '.join(list(settings)[:2])}, not both")
        for name, setting in settings.items():
            return overlays.named(name)(subject, None if setting is True else setting)
        return overlays.default(subject)(subject)

    def excerpt(self, program: Program) -> Excerpt:
        first, second = _node_names(self.between, program) if self.between else ("", "")
        return Excerpt(
            around=None if self.around is None else node_name(self.around, program),
            between=(first, second) if self.between else None,
            group=tuple(self.group.split("/") if isinstance(self.group, str) else self.group),
        )


def _node_names(nodes: Name | Iterable[Name], *programs: Program) -> list[str]:
    return [node_name(node, *programs) for node in ([nodes] if isinstance(nodes, str | Node) else nodes)]


def svg_method(*names: str) -> Callable[[Callable[[Any, SvgOptions], Figure]], Callable[..., str]]:
    """Turns a method that makes a figure from options into the public `to_svg`.

    The result takes a path, the common options and the named ones. They are listed in its signature, and their
    descriptions are put into its docstring before `Example:`.
    """
    taken = {each.name: each for each in fields(SvgOptions) if each.name in (*_COMMON, *names)}

    def decorate(draw: Callable[[Any, SvgOptions], Figure]) -> Callable[..., str]:
        def to_svg(self: Any, path: FilePath | None = None, **given: Any) -> str:
            if unknown := given.keys() - taken.keys():
                raise TypeError(f"{draw.__qualname__}() has no option {min(unknown)!r}; it has {', '.join(taken)}")
            options = SvgOptions(**given)
            theme, figure = theme_named(options.theme), draw(self, options)
            figure = figure if options.title is None else replace(figure, title=str(options.title))
            text = Paths().prose(render(figure, theme))
            if path is not None:
                write_file(path, text)
            return text

        signature, kind = inspect.signature(to_svg), inspect.Parameter.KEYWORD_ONLY
        keywords = [inspect.Parameter(name, kind, default=f.default, annotation=f.type) for name, f in taken.items()]
        vars(to_svg)["__signature__"] = signature.replace(parameters=[*signature.parameters.values()][:2] + keywords)
        lines = ["path: A file to write the SVG to.", *(f"{name}: {f.metadata['doc']}" for name, f in taken.items())]
        sections = "Args:\n" + textwrap.indent("\n".join(lines), "    ") + "\n\nReturns:\n    The SVG's text.\n\n"
        to_svg.__doc__ = (inspect.getdoc(draw) or "").replace("Example:", f"{sections}Example:")
        to_svg.__qualname__ = draw.__qualname__
        return to_svg

    return decorate
