"""What is known of a module before it runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hlo_viz import values
from hlo_viz.api import displayable
from hlo_viz.api.displayable import Drawable, FilePath, Name, Names, Notes
from hlo_viz.api.module import POSTER, Module, part
from hlo_viz.draw.figures.module_figure import EXPORTED_WHOLE, module_figure
from hlo_viz.draw.overlays import Masks
from hlo_viz.draw.scene import Scene
from hlo_viz.draw.select.module import complete_scene, ends_of
from hlo_viz.errors import HloVizError
from hlo_viz.values import Fact, Why
from hlo_viz.widget.timeline import Timeline

if TYPE_CHECKING:
    from hlo_viz.widget.notebook import Viewer


class Facts(Drawable, Mapping[str, Fact]):
    """For each node's name: its `value`, `lower` and `upper`, as masked arrays that are masked where unknown."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._facts = values.infer(module.program)

    def __getitem__(self, node: Name) -> Fact:
        return self._facts[displayable.node_name(node, self._facts.program)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._facts)

    def __len__(self) -> int:
        return len(self._facts)

    def why(self, node: Name, index: int | Sequence[int] | None = None, leaf: int | None = None) -> Why:
        """Why an element is dynamic: the path to the parameter or op at fault, and the reason."""
        return self._facts.why(displayable.node_name(node, self._facts.program), index, leaf)

    def to_svg(
        self,
        path: FilePath | None = None,
        *,
        title: str | None = None,
        notes: Notes = None,
        highlight: Names = (),
        opened: Names = (),
        theme: str = "light",
        bound: str = "value",
        why: Name | None = None,
        around: Name | None = None,
        between: Sequence[Name] | None = None,
        group: str | Sequence[str] = (),
    ) -> str:
        """The graph with each node's mask. `why` lights the path that makes a node dynamic."""
        program = self._facts.program
        (dressing,) = displayable.dressings([program], notes, highlight, opened)
        blame = None if why is None else self.why(why)
        if blame is not None:
            dressing = replace(dressing, highlight=[*dressing.highlight, *ends_of(blame.path)])
        shown, masks = part(program, around, between, group), Masks(bound, lambda _: self._facts)
        figure = module_figure(program, shown, dressing, POSTER, EXPORTED_WHOLE, masks)
        return displayable.export(
            figure if blame is None else replace(figure, footnote=blame.reason), path, title, theme
        )

    def widget(self, **traits: Any) -> Viewer:
        return displayable.open_viewer(Timeline(self.module.alone, facts=self._facts), **{"overlay": "masks", **traits})

    def _scene(self) -> Scene:
        return complete_scene(
            self._facts.program, Masks(facts_of=lambda _: self._facts).module(self._facts.program, ())
        )

    def __str__(self) -> str:
        return "\n".join(f"{name}: {fact.type} {fact.summary}" for name, fact in self._facts.items())

    def __repr__(self) -> str:
        counts = Counter(fact.status for fact in self._facts.values()).most_common()
        return f"<Facts of {self.module.name}: {', '.join(f'{count:,} {status}' for status, count in counts)}>"


def infer(module: Module) -> Facts:
    """Each node's value and bounds, element by element, as far as they are known before the module runs."""
    if not isinstance(module, Module):
        raise HloVizError(f"hv.infer takes a module, such as t.initial or step.after, not a {type(module).__name__}")
    return Facts(module)
