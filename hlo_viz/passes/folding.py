"""Constant folding, one op at a time, by the rules of XLA's own pass and with values that XLA computes."""

from __future__ import annotations

from hlo_viz.errors import HloVizError
from hlo_viz.evaluator.assembly import Operand, Term
from hlo_viz.ir.node import Node
from hlo_viz.ir.records import StepRecord
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.passes.folding_plan import FoldingPlan, plan
from hlo_viz.rewrite import Builder, Decline, Pass, Pattern, built_in, pattern, run_patterns

NAME = "constant-folding"


def constant_folding(*, max_elements: int = 45_000_000) -> Pass:
    """Makes the pass that replaces each op whose operands are constants by its value, as XLA's own pass does.

    Args:
        max_elements: An op stays as it is if its result, or its operands together, have more elements than this.

    Returns:
        The `Pass` named `constant-folding`, to give to `Trace.apply`.

    Example:
        >>> t = hv.load(hv.examples.text("folding")).apply(hv.passes.constant_folding())
        >>> [node.op for node in t.final.nodes]
        ['parameter', 'constant', 'multiply']
    """
    if not isinstance(max_elements, int) or max_elements < 0:
        raise HloVizError(f"max_elements must be a whole number of elements, such as 1000; got {max_elements!r}")

    def run(before: Snapshot) -> StepRecord:
        return run_patterns(NAME, before, _patterns(plan(before.program, max_elements)))

    return Pass(NAME, run)


def _patterns(folds: FoldingPlan) -> tuple[Pattern, ...]:
    @pattern()
    def fold_constants(op: Node, b: Builder) -> list[Node] | Decline | None:
        """op(constants) -> constant. The operands are known while compiling, so XLA computes the result now."""
        if op.name in folds.refusals:
            return Decline(folds.refusals[op.name])
        if op.name not in folds.values:
            return None
        return [_constant(b, value) for value in folds.values.pop(op.name)]

    @pattern("parameter", "argument")
    def sink_constant_argument(op: Node, b: Builder) -> list[Node] | None:
        """parameter -> constant, in a function to which every call passes that same constant."""
        if op.name not in folds.values:
            return None
        return [_constant(b, value) for value in folds.values.pop(op.name)]

    return built_in(sink_constant_argument, fold_constants)


def _constant(b: Builder, value: Operand) -> Node:
    if isinstance(value, Term):
        return b.constant(value.value)
    dialect = b.hlo if b.graph.syntax == "hlo" else b.stablehlo
    node: Node = dialect.tuple([_constant(b, element) for element in value])
    return node
