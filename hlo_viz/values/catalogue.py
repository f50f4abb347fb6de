"""Which rule holds for which op."""

from __future__ import annotations

from hlo_viz import ops
from hlo_viz.evaluator.obstacles import Obstacles
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.types import Tensor, Type, leaves
from hlo_viz.ops import opcode
from hlo_viz.ops.attributes import call_target
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.indexing.pieces import is_movement, shape_of
from hlo_viz.values.bounded_shapes import GetDimensionSize, SetBound, SetDimensionSize
from hlo_viz.values.elementwise import Elementwise, Select
from hlo_viz.values.moves import DynamicSlice, DynamicUpdateSlice, GatherRule, Move
from hlo_viz.values.ranges import frame, is_framed
from hlo_viz.values.reductions import Reduce, Sort, TopK
from hlo_viz.values.rule import Constant, ConstantLike, Iota, Rule

_RULES: dict[str, type[Rule]] = {
    "chlo.constant_like": ConstantLike,
    "chlo.top_k": TopK,
    "constant": Constant,
    "dynamic-iota": Iota,
    "dynamic-slice": DynamicSlice,
    "dynamic-update-slice": DynamicUpdateSlice,
    "gather": GatherRule,
    "iota": Iota,
    "reduce": Reduce,
    "select": Select,
    "set-dimension-size": SetDimensionSize,
    "sort": Sort,
    "topk": TopK,
}


def is_identity(program: Program, instr: Instr) -> bool:
    """Whether the op hands on its first operand as it is."""
    code = opcode(instr)
    if not instr.operands:
        return False
    if code in ("convert", "copy"):  # On a TPU, a copy may convert too.
        return frame(program.type_of(instr.operands[0])) == frame(instr.type)
    return ops.is_identity(instr)


def rule_for(program: Program, instr: Instr, obstacles: Obstacles) -> type[Rule] | str:
    """The op's rule, or why it is unknown whatever its operands are."""
    code = opcode(instr)
    asserts = call_target(instr) == "SetBound"
    if not asserts and (obstacle := obstacles.of(instr)):
        return obstacle
    operands = [program.type_of(ref) for ref in instr.operands]
    if code == "get-dimension-size" and is_framed(instr.type):
        return GetDimensionSize
    if reason := unheld(instr.type):
        return reason
    tensors = [type_ for type_ in operands if isinstance(type_, Tensor) and is_framed(type_)]
    if len(tensors) < len(operands):
        return f"takes a {next(type_ for type_ in operands if type_ not in tensors)}, which is not followed"
    if asserts:
        return SetBound
    if tensors and isinstance(instr.type, Tensor):
        if is_movement(instr, tensors, instr.type) and tensors[0].dtype == instr.type.dtype:
            return Move
        if code == "bitcast-convert" and shape_of(tensors[0]) != shape_of(instr.type):
            return Rule
    return _RULES.get(code, Elementwise if ops.has(instr, Trait.ELEMENTWISE) else Rule)


def unheld(type_: Type) -> str:
    """Why there can be no facts about a result of this type; empty if there can."""
    for leaf in leaves(type_):
        if not isinstance(leaf, Tensor) or leaf.kind == "opaque":
            return f"has the type {leaf}, which holds no plain numbers"
        if leaf.max_shape is None:
            return f"has the type {leaf}, whose size has no bound"
    return ""
