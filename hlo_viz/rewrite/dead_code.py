"""Removes what nothing uses."""

from __future__ import annotations

from hlo_viz.ir.node import Node
from hlo_viz.rewrite import Builder, Decline, Pass, pattern, pattern_pass


@pattern
def remove_unused(op: Node, b: Builder) -> tuple[()] | Decline | None:
    """An op whose results nothing uses goes, along with the operands that only it used."""
    if b.graph.is_used(op.name):
        return None
    return () if b.graph.is_dead(op.name) else Decline("nothing uses its result, but it may have side effects")


def dce() -> Pass:
    """Dead code elimination, for HLO and MLIR."""
    return pattern_pass("dce", [remove_unused])
