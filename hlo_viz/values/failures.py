"""Decides whose fault it is when an inference rule raises an exception.

The readers do not check types, so a rule may be the first code to meet a malformed op. But the exception alone does not
show that. The op is called malformed only if a check that does not use the rule rejects it. Any other failure is
reported as a bug in hlo_viz.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable

from hlo_viz import ops
from hlo_viz.errors import HloVizError
from hlo_viz.ir.node import Node
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ir.types import Tensor, Tuple, Type, leaves, without_layout
from hlo_viz.ops import attributes
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.type_inference import result_types
from hlo_viz.ops.type_rules import checks, xla
from hlo_viz.ops.type_rules.checks import dims, require, tensors
from hlo_viz.values.bounded_shapes import asserted_bound
from hlo_viz.values.ranges import static_type

MALFORMED = "does not fit its operands or attributes"


def diagnose(program: Program, instr: Instr, error: Exception) -> str:
    """Returns why the op is unknown after its rule raised `error`, as the predicate of a sentence.

    If the op is not shown to be malformed, this also issues a RuntimeWarning.
    """
    if fault := malformation(program, instr):
        return f"{MALFORMED} ({fault})"
    bug = f"a bug in hlo_viz: its inference rule for {instr.op} raised {type(error).__name__}: {error}"
    warnings.warn(f"Some values are left unknown because of {bug}", RuntimeWarning, stacklevel=1)
    return f"is unknown because of {bug}"


def malformation(program: Program, instr: Instr) -> str:
    """Returns what is wrong with the op's operands, attributes or result type. It is empty if nothing is found."""
    op, row = Node(program, instr), ops.of(instr)
    bodies = [program.bodies[name] for name in instr.bodies]
    try:
        if row.opcode in _CHECKS:
            _CHECKS[row.opcode](op)
        elif row.has(Trait.ELEMENTWISE) and not row.type_rule:
            checks.same_shape("", [checks.asked(op), *tensors(op)])
        types = result_types(op, [(_types(program, map(Ref, b.params)), _types(program, b.outputs)) for b in bodies])
        # A typing rule lets any size stand for a bounded dimension, but the bound must be that size.
        require(list(map(static_type, types)) == list(map(static_type, instr.types)), f"its result is not {op.type}")
    except HloVizError as error:
        return str(error)
    except Exception:  # A check that fails in any other way is no evidence against the op.
        pass
    return ""


def _types(program: Program, refs: Iterable[Ref]) -> list[Type]:
    return [without_layout(program.type_of(ref)) for ref in refs]


def _typed_like(rule: Callable[[Node], Type]) -> Callable[[Node], object]:
    """Returns a check that applies another op's typing rule to the first operand."""
    return lambda op: checks.meet(op.type, rule(Node(op.graph, op.instr._replace(operands=op.instr.operands[:1]))))


def _conditional(op: Node) -> None:
    selector = op.operands[0].type if op.operands else None
    allowed = [Tensor("s32"), Tensor("pred")] if len(op.instr.bodies) == 2 else [Tensor("s32")]
    require(selector and without_layout(selector) in allowed, f"a {selector} cannot select one of its branches")


def _gather(op: Node) -> None:
    """The typing rule computes the result's shape, but does not check the dimension numbers."""
    (x, indices), numbers = map(dims, tensors(op, 2)), attributes.dimension_numbers(op.instr)
    for key, value in numbers.items():
        items = [value] if key == "index_vector_dim" else value
        require(isinstance(items, list) and all(isinstance(each, int) for each in items), f"{key} cannot be {value}")
    starts, vector_axis = numbers.get("start_index_map", []), numbers.get("index_vector_dim", 0)
    offsets = checks.distinct_axes(numbers.get("offset_dims", []), len(dims(checks.asked(op))))
    batching = numbers.get("operand_batching_dims", [])
    dropped = checks.distinct_axes([*numbers.get("collapsed_slice_dims", []), *batching], len(x))
    checks.distinct_axes([*starts, *batching], len(x))
    checks.distinct_axes([vector_axis, *numbers.get("start_indices_batching_dims", [])], len(indices) + 1)
    require(len(offsets) + len(dropped) == len(x), "each axis of its operand must be an offset, collapsed or batching")
    require(checks.agree((*indices, 1)[vector_axis], len(starts)), "its index vectors do not match start_index_map")
    sizes = zip(attributes.GATHER_SIZES.of(op.instr), x)
    require(all(0 <= size <= (whole or size) for size, whole in sizes), "its slices are not inside its operand")


def _set_bound(op: Node) -> None:
    (x,) = tensors(op, 1)
    require(static_type(x) == static_type(op.type), f"its result is not {op.type}")
    for literal in asserted_bound(op.instr) or ():
        require(literal.shape in ((), x.max_shape), f"its literal does not have the shape of {x}")


def _set_dimension_size(op: Node) -> None:
    x, size = tensors(op, 2)
    checks.distinct_axes([attributes.DIMENSION.of(op.instr)], len(dims(x)))
    require(size.shape == () and size.kind in xla.INTEGER, f"the size is {size}, not an integer scalar")
    require(static_type(x) == static_type(op.type), f"its result is not {op.type}")


def _sort(op: Node) -> None:
    rank = len(dims(checks.same_shape("", tensors(op))))
    checks.normal_axis(attributes.DIMENSION.of(op.instr, -1), rank)
    checks.meet(Tuple(tuple(leaves(op.type))), xla.make_tuple(op))


_CHECKS: dict[str, Callable[[Node], object]] = {
    "bitcast": lambda op: tensors(op, 1),
    "bitcast-convert": lambda op: tensors(op, 1),
    "conditional": _conditional,
    "custom-call": _set_bound,
    "dynamic-broadcast-in-dim": _typed_like(xla.broadcast),
    "dynamic-iota": xla.iota,
    "dynamic-reshape": _typed_like(xla.reshape),
    "dynamic-update-slice": lambda op: checks.same([Tensor("", ()), *tensors(op)[2:]]),
    "gather": _gather,
    "set-dimension-size": _set_dimension_size,
    "sort": _sort,
    "topk": _typed_like(lambda op: Tuple(tuple(xla.top_k(op)))),
}
"""Checks for the ops that have an inference rule, but no typing rule or an incomplete one."""
