"""Dead code elimination."""

from __future__ import annotations

from hlo_viz.ir.node import Node
from hlo_viz.rewrite import Builder, Decline, Pass, built_in, pattern, pattern_pass


@pattern
def remove_unused(op: Node, b: Builder) -> tuple[()] | Decline | None:
    """Removes an op whose results nothing uses, along with the operands that only it used."""
    if b.graph.is_used(op.name):
        return None
    return () if b.graph.is_dead(op.name) else Decline("nothing uses its result, but it may have side effects")


def dce() -> Pass:
    """Makes the pass that removes ops whose results nothing uses (dead code elimination), in HLO or MLIR.

    It keeps the ops that may have side effects, which include those of dialects that it does not know.

    Returns:
        The `Pass` named `dce`, to give to `Trace.apply`.

    Example:
        >>> t = hv.load("unused = f32[] negate(f32[] x)  ROOT y = f32[] abs(x)").apply(hv.passes.dce())
        >>> [node.name for node in t.final.nodes]
        ['x', 'y']
    """
    return pattern_pass("dce", built_in(remove_unused))
