"""What `Trace.first_nan` found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hlo_viz import nans
from hlo_viz.api import displayable
from hlo_viz.api.displayable import Drawable, FilePath, Names, Notes
from hlo_viz.api.module import POSTER, Module
from hlo_viz.draw.figures.nan_figure import nan_poster
from hlo_viz.draw.scene import Scene
from hlo_viz.draw.select.module import complete_scene
from hlo_viz.ir.node import Node
from hlo_viz.ir.program import Source
from hlo_viz.ir.records import TraceRecord
from hlo_viz.nans import Finding, Operand
from hlo_viz.widget.timeline import Timeline

if TYPE_CHECKING:
    from hlo_viz.widget.notebook import Viewer


class Origin:
    """Where a NaN or an infinity was born.

    Attributes:
        module: The snapshot that the nodes are in.
        node: The op, the argument or the constant. It is None if the NaN could not be traced.
        source: The user's line. For a constant it is the line that uses it, and for an argument it is None.
        cause: `operation`, `argument`, `constant` or `unknown`. An infinity's may also be `overflow`,
            `division by zero` or `log(0)`.
        argument: The argument's name, such as `params['w']`, if that is the cause.
        element: The index of the element in the node's value.
        operands: The `position`, `element` and `value` of each element that an elementwise op read. Of a dot or a
            convolution, the two factors of each product at fault are listed. Of a reduction, only infinities are,
            and a zero if it multiplies.
        turns: The turn of each loop around the op, outermost first and counted from 0.
        scope: The named scopes around the op, such as `layer3/attn`.
        is_backward: Whether the op is in a backward pass.
        device: In a partitioned module, the device whose shard `element` indexes.
        path: The nodes that carried a NaN to the output, or an infinity to the op that made a NaN of it.
    """

    def __init__(self, module: Module, origin: nans.OriginRecord | None) -> None:
        self.module = module
        self.node: Node | None = module.node(origin.instr.name) if origin else None
        self.source: Source | None = origin.source if origin else None
        self.cause: str = origin.cause if origin else "unknown"
        self.argument: str | None = (
            self.node.scope or self.node.name if self.node and self.cause == "argument" else None
        )
        self.element: tuple[int, ...] | None = origin.element if origin else None
        self.operands: tuple[Operand, ...] = origin.operands if origin else ()
        self.turns: tuple[int, ...] = nans.turns_of(origin.within) if origin else ()
        self.scope: str = origin.scope if origin else ""
        self.is_backward: bool = origin.is_backward if origin else False
        self.device: int | None = origin.device if origin else None
        self.path: list[Node] = [
            module.node(name) for name in (origin.path if origin else ()) if name in module.program.instrs
        ]

    def to_dict(self) -> dict[str, Any]:
        """The attributes as JSON's types. Operand values are strings, since JSON has no infinity."""
        node = self.node
        return {
            "node": node and {"name": node.name, "op": node.op, "type": str(node.type)},
            "source": self.source and self.source._asdict(),
            "operands": [{**each._asdict(), "value": str(each.value)} for each in self.operands],
            "path": [each.name for each in self.path],
            **{
                key: getattr(self, key)
                for key in ("cause", "argument", "element", "turns", "scope", "is_backward", "device")
            },
        }

    def __repr__(self) -> str:
        return f"<Origin: {self.cause}, {self.node.name if self.node else None}, {self.source}>"


class FirstNan(Origin, Drawable):
    """The origin of a NaN that reaches an output. It reads as a sentence, and in a cell it opens the viewer there.

    Attributes:
        infinity: The Origin of the infinity that the op read, or None if it read none.
        output: The number of the flat output that the NaN reaches.
        output_element: The index of an element of that output that it reaches.
        culprit: The name of the pass that makes the NaN, or `codegen`. It is None if the program as written makes it.
        step: The culprit's index in `t.steps`, if it is a pass.
        is_compiled_away: Whether the program as written gives a NaN and the end of the trace gives none.
        arguments: The flat arguments that were run.
    """

    def __init__(self, finding: Finding) -> None:
        super().__init__(Module(finding.record, finding.snapshot), finding.nan)
        self._finding = finding
        self.infinity: Origin | None = Origin(self.module, finding.infinity) if finding.infinity else None
        self.output, self.output_element = finding.output, finding.element
        self.culprit, self.step, self.is_compiled_away = finding.culprit, finding.step, finding.is_compiled_away
        self.arguments: list[np.ndarray] = list(finding.arguments)

    def to_dict(self) -> dict[str, Any]:
        keys = ("output", "output_element", "culprit", "step", "is_compiled_away")
        infinity = self.infinity and self.infinity.to_dict()
        return {
            **super().to_dict(),
            "infinity": infinity,
            **{key: getattr(self, key) for key in keys},
            "message": str(self),
        }

    def to_svg(
        self,
        path: FilePath | None = None,
        *,
        title: str | None = None,
        notes: Notes = None,
        highlight: Names = (),
        theme: str = "light",
    ) -> str:
        """Draws the op with its values and the path to the output, and for a large program its overview too.

        Args:
            path: A file to write, if any.
            title: A title in place of the default one.
            notes: Text to pin to nodes.
            highlight: Further nodes to draw and light.
            theme: `light`, `dark` or `print`.

        Returns:
            The SVG's text.

        Example:
            >>> hv.trace(jnp.log, -1.0).first_nan().to_svg("nan.svg")
        """
        (dressing,) = displayable.dressings([self.module.program], notes, highlight, ())
        return displayable.export(nan_poster(self._finding, dressing, POSTER), path, title, theme)

    def widget(self, **traits: Any) -> Viewer:
        return displayable.open_viewer(Timeline(self._finding.record, nan=self._finding), **traits)

    def _scene(self) -> Scene:
        return complete_scene(self.module.program)

    def __str__(self) -> str:
        return nans.sentence(self._finding)

    def __repr__(self) -> str:
        return f"<FirstNan: {self}>"


def first_nan(record: TraceRecord, args: Sequence[Any], kwargs: Mapping[str, Any], timeout: float) -> FirstNan | None:
    finding = nans.first_nan(record, args, kwargs, timeout)
    return None if finding is None else FirstNan(finding)
