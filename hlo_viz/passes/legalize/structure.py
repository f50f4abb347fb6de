"""Ops that compute nothing: constants, identities and calls."""

from __future__ import annotations

from hlo_viz.ir.mlir_types import read_type
from hlo_viz.ir.node import Node
from hlo_viz.ir.types import Tensor
from hlo_viz.rewrite import Builder, Decline, pattern


@pattern("tf.Const", "tfl.pseudo_const", "arith.constant")
def constant(op: Node, b: Builder) -> Node | Decline | None:
    """A constant keeps its elements, and becomes StableHLO's."""
    value = op.attrs["value"]
    if not isinstance(op.type, Tensor) or op.type.dtype == "index":
        return None
    if op.type.kind == "opaque" or not value.startswith("dense"):
        return Decline(f"its elements, of type {op.type}, are not numbers that XLA can hold")
    type_ = op.type if op.type.is_static else read_type(value.rpartition(" : ")[2])
    return b.op("stablehlo.constant", type=type_, value=value)


@pattern("tf.Identity", "tf.IdentityN", "tf.PreventGradient", "tf.Snapshot", "tf.StopGradient", "tf.EnsureShape")
def identity(op: Node, b: Builder) -> tuple[Node, ...]:
    """Identity(x) -> x."""
    return op.operands


@pattern("tfl.no_value", "tf.NoOp")
def nothing(op: Node, b: Builder) -> tuple[()] | None:
    """An op that stands for nothing goes, once nothing refers to it."""
    return None if b.uses(op) else ()


@pattern("tf.PartitionedCall", "tf.StatefulPartitionedCall", "tf.LegacyCall")
def call(op: Node, b: Builder) -> Node | Decline:
    """PartitionedCall(f, arguments) -> call f(arguments): XLA compiles for one device, so nothing is partitioned."""
    if not op.instr.bodies:
        return Decline("the function that it calls is not in this module")
    return b.op("func.call", op.operands, bodies=op.instr.bodies)


PATTERNS = (constant, identity, nothing, call)
