"""The default overlay. To the marks of the diff it adds the reasons for refusals and the values of folded constants."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from hlo_viz.changes.expressions import short_constant
from hlo_viz.draw.cards.grids import card_grid
from hlo_viz.draw.cards.panel import Annotate, Annotation
from hlo_viz.draw.overlay import InspectorGrid, Overlay, SelectedNode, VisibleNodes, grids_of
from hlo_viz.draw.scene import Mark
from hlo_viz.draw.select.comparison import Comparison
from hlo_viz.ir import literals
from hlo_viz.ir.program import Program, Ref
from hlo_viz.ir.records import DeclineRecord
from hlo_viz.ops import opcode
from hlo_viz.values import static_value

_DECLINED = Mark("declined", "!", "amber", "1.5 2")


class DiffOverlay(Overlay):
    name, label, key = "diff", "Diff", "d"
    hint = "Mark what changed"
    activity = ""
    marks = (_DECLINED,)
    is_default = is_offline = True

    def annotate(self, visible: VisibleNodes) -> Annotate:
        return _refusals(visible.step.declined if visible.step else ())

    def annotate_pair(self, comparison: Comparison, before: VisibleNodes, after: VisibleNodes) -> Sequence[Annotate]:
        # A pattern often declines the nodes that it has just made. Marking those would hide the rewrite.
        refusal = _refusals(
            each for each in comparison.step.declined if comparison.after.marks.get(each.node) != "added"
        )

        def constant(visible: VisibleNodes, name: str) -> Annotation | None:
            # A declined node shows the reason in place of its value. A grid on one side would look like a change.
            return _folded_value(visible.program, name) if comparison.is_folding and not refusal(name) else None

        return lambda name: constant(before, name), lambda name: refusal(name) or constant(after, name)

    def grids(self, selected: SelectedNode) -> Sequence[InspectorGrid]:
        value = literals.constant_value(selected.program.instr(selected.name))
        return [] if value is None else grids_of("constant", "value", value)


def _folded_value(program: Program, name: str) -> Annotation | None:
    """A grid for what a fold reads or makes: an iota, a broadcast, or a constant that is too long for its card."""
    instr = program.instr(name)
    is_shown = short_constant(instr) is None if literals.is_constant(instr) else opcode(instr) in ("iota", "broadcast")
    value = static_value(program, Ref(name)) if is_shown else None
    return None if value is None else Annotation(grid=card_grid(value))


def _refusals(declined: Iterable[DeclineRecord]) -> Annotate:
    reasons: dict[str, list[str]] = {}
    for each in declined:
        reasons.setdefault(each.node, []).append(each.reason)
    return lambda name: Annotation(_DECLINED, note="\n".join(reasons[name])) if name in reasons else None
