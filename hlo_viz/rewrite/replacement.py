"""Checks that what a pattern returned can stand in for the op that it matched."""

from __future__ import annotations

from collections import Counter

from hlo_viz.errors import IllTyped, InvalidRewrite
from hlo_viz.ir.literals import is_constant
from hlo_viz.ir.node import Node
from hlo_viz.ir.program import Ref
from hlo_viz.ir.types import Tensor, Type, leaves
from hlo_viz.ops.type_rules.checks import meet
from hlo_viz.rewrite.builder import Builder


def replacement(b: Builder, outcome: object) -> tuple[Ref, ...] | None:
    """Checks what a pattern returned, and gives the op's new values. Returns None if it would change nothing."""
    op = Node(b, b.matched)
    nodes = outcome.results if isinstance(outcome, Node) and outcome.result is None else outcome
    nodes = [nodes] if isinstance(nodes, Node) else nodes
    if not isinstance(nodes, list | tuple) or not all(isinstance(node, Node) for node in nodes):
        raise InvalidRewrite(
            f"it returned {outcome!r:.60}. Return a node, a list of nodes, Decline(...) or None; "
            "b.constant(...) makes a node of a number or an array"
        )
    used = b.graph.is_used(op.name)
    if len(nodes) != len(op.results) and (nodes or used):
        raise InvalidRewrite(f"it returned {len(nodes)} values for an op with {len(op.results)} results")
    if nodes and [node.ref for node in nodes] == [result.ref for result in op.results]:
        return None
    values = tuple(_fitted(b, b.adopt(node), result.type).ref for node, result in zip(nodes, op.results))
    keeps_op = op.name in {ref.name for instr in b.built.values() for ref in instr.operands}
    if keeps_op and not used:
        return None
    _check_regions(b, keeps_op)
    return values


def _fitted(b: Builder, node: Node, wanted: Type) -> Node:
    """Gives the node the layout and static sizes of the old result, or casts it if users need exactly the old type."""
    try:
        both = meet(wanted, node.type)
    except IllTyped:
        raise InvalidRewrite(f"the replacement has type {node.type}, but the op's result has type {wanted}") from None
    is_new = node.name in b.built
    if b.graph.syntax == "hlo":
        if is_new and not b.uses(node):
            return b.retype(node, wanted)
        # Once XLA has assigned layouts, a bitcast among the users reads the value through its layout.
        clash = any(old and new and old != new for old, new in zip(_layouts(wanted), _layouts(node.type)))
        return b.retype(b.hlo.copy(node), wanted) if clash else node
    if is_new and both != node.type and not is_constant(node.instr):
        node = b.retype(node, both)
    if node.type != wanted and isinstance(wanted, Tensor) and b.graph.crosses_signature(b.matched.name):
        return b.retype(b.stablehlo.convert(node, dtype=wanted.dtype), wanted)
    return node


def _layouts(type_: Type) -> list[str]:
    return [leaf.layout if isinstance(leaf, Tensor) else "" for leaf in leaves(type_)]


def _check_regions(b: Builder, keeps_op: bool) -> None:
    journal = b.graph.journal
    owners = Counter(body for instr in b.built.values() for body in instr.bodies)
    for body, count in owners.items():
        is_old_region = body in journal.bodies and journal.bodies[body].kind == "region"
        if is_old_region and (count > 1 or keeps_op or body not in b.matched.bodies):
            raise InvalidRewrite(f"the region {body} would belong to two ops; build another with b.region(...)")
