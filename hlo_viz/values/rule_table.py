"""Picks the inference rule for each op."""

from __future__ import annotations

from hlo_viz import ops
from hlo_viz.evaluator.obstacles import Obstacles
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.types import Tensor
from hlo_viz.ops import opcode
from hlo_viz.ops.attributes import call_target
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.indexing.pieces import is_movement, shape_of
from hlo_viz.values.bounded_shapes import GetDimensionSizeRule, SetBoundRule, SetDimensionSizeRule
from hlo_viz.values.data_movement import DynamicSliceRule, DynamicUpdateSliceRule, GatherRule, MovementRule
from hlo_viz.values.elementwise import ElementwiseRule, SelectRule
from hlo_viz.values.failures import MALFORMED
from hlo_viz.values.ranges import is_tracked, static_type, why_untracked
from hlo_viz.values.reductions import ReduceRule, SortRule, TopKRule
from hlo_viz.values.rule import ConstantLikeRule, ConstantRule, IotaRule, Rule

_RULES: dict[str, type[Rule]] = {
    "chlo.constant_like": ConstantLikeRule,
    "chlo.top_k": TopKRule,
    "constant": ConstantRule,
    "dynamic-iota": IotaRule,
    "dynamic-slice": DynamicSliceRule,
    "dynamic-update-slice": DynamicUpdateSliceRule,
    "gather": GatherRule,
    "iota": IotaRule,
    "reduce": ReduceRule,
    "select": SelectRule,
    "set-dimension-size": SetDimensionSizeRule,
    "sort": SortRule,
    "topk": TopKRule,
}


def is_identity(program: Program, instr: Instr) -> bool:
    """Whether the op returns its first operand unchanged."""
    if not instr.operands:
        return False
    if opcode(instr) in ("convert", "copy"):  # On a TPU, a copy may also convert.
        return static_type(program.type_of(instr.operands[0])) == static_type(instr.type)
    return ops.is_identity(instr)


def rule_for(program: Program, instr: Instr, obstacles: Obstacles) -> type[Rule] | str:
    """Returns the op's rule, or else the reason why its result is unknown whatever its operands are."""
    code = opcode(instr)
    is_assertion = call_target(instr) == "SetBound"
    if not is_assertion and (obstacle := obstacles.of(instr)):
        return obstacle
    operands = [program.type_of(ref) for ref in instr.operands]
    if code == "get-dimension-size" and is_tracked(instr.type):
        return GetDimensionSizeRule
    if reason := why_untracked(instr.type):
        return reason
    tensors = [type_ for type_ in operands if isinstance(type_, Tensor) and is_tracked(type_)]
    if len(tensors) < len(operands):
        return f"takes a {next(type_ for type_ in operands if type_ not in tensors)}, which is not followed"
    if code == "bitcast" and not operands:
        return MALFORMED
    if is_assertion:
        return SetBoundRule
    if tensors and isinstance(instr.type, Tensor):
        if is_movement(instr, tensors, instr.type) and tensors[0].dtype == instr.type.dtype:
            return MovementRule
        if code == "bitcast-convert" and shape_of(tensors[0]) != shape_of(instr.type):
            return Rule
    return _RULES.get(code, ElementwiseRule if ops.has(instr, Trait.ELEMENTWISE) else Rule)
