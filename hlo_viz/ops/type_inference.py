"""Infers the result types of new ops, and refuses those whose operands and attributes do not fit."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import get_close_matches

from hlo_viz import ops
from hlo_viz.errors import IllTyped, InvalidRewrite
from hlo_viz.ir.node import Node
from hlo_viz.ir.types import Tensor, Type, leaves, without_layout
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Op, Trait
from hlo_viz.ops.type_rules.checks import Unranked, asked, meet, require

Signature = tuple[Sequence[Type], Sequence[Type]]
"""The types that a body takes, and those that it returns."""


def has_rule(op: Op) -> bool:
    return op.type_rule is not None or op.opcode == "call"


def result_types(op: Node, bodies: Sequence[Signature] = ()) -> tuple[Type, ...]:
    """Infers the result types of an op. Any types that it already has may be partial, and must agree with them."""
    try:
        inferred = _inferred(op, bodies)
        wanted = op.instr.types or inferred
        require(len(wanted) == len(inferred), f"it has {len(inferred)} results, not {len(wanted)}")
        types = tuple(map(_as_asked, wanted, inferred))
        require(all(type_.dtype for type_ in types if isinstance(type_, Tensor)), "pass its element type as dtype=")
    except IllTyped as error:
        raise InvalidRewrite(f"{op.op}({', '.join(str(operand.type) for operand in op.operands)}): {error}") from None
    return types


def is_proved_well_typed(op: Node, bodies: Sequence[Signature]) -> bool:
    """Checks an existing op against its typing rule, and raises IllTyped if it fails.

    The result is False if the rule proves nothing: there is none, or it had to pass over sizes that are unknown.
    """
    if not has_rule(ops.of(op)):
        return False
    try:
        result_types(op, bodies)
    except (AttributeError, LookupError, TypeError, ValueError):  # An attribute is not of the type that it expects.
        return False
    types = (*_inferred(op, bodies), *op.instr.types, *(operand.type for operand in op.operands))
    return all(leaf.is_static for type_ in types for leaf in leaves(type_) if isinstance(leaf, Tensor))


def _inferred(op: Node, bodies: Sequence[Signature]) -> Sequence[Type]:
    if opcode(op) == "call":
        return _call(op, bodies)
    first = op.operands[0].type if op.operands else None
    dtype = asked(op).dtype or (first.dtype if isinstance(first, Tensor) else "")
    rule = ops.of(op).type_rule
    if rule is None:
        if not op.instr.types:
            raise IllTyped(f"there is no rule to infer its type, if it is an op at all; {_advice(op)}")
        return [Tensor(dtype, None) if isinstance(t, Tensor) and not t.dtype else t for t in op.instr.types]
    try:
        result = rule(op)
    except Unranked:
        return [Tensor(dtype, None)] * max(len(op.instr.types), 1)
    types = list(result) if isinstance(result, Sequence) else [result]
    if ops.has(op, Trait.REDUCTION):
        _check_reducer(types, bodies)
    return types


def _advice(op: Node) -> str:
    """Suggests the op that was meant. Each dialect has its own name: `tf.Mul`, `tfl.mul`, `stablehlo.multiply`."""
    dialect, _, word = op.op.lower().rpartition(".")
    listed_under = "" if dialect in ("stablehlo", "mhlo") else dialect
    typed = [row for row in ops.BY_OPCODE.values() if row.type_rule and row.opcode.rpartition(".")[0] == listed_under]
    docs = {row.opcode.rpartition(".")[2].replace("-", "_"): row.doc for row in typed}
    names, meaning = list(docs), ops.describe(op.instr)
    alike = [name for name in names if meaning and docs[name] == meaning]
    alike = alike or [name for name in names if name.lower().startswith(word) or word.startswith(name.lower())]
    closest = get_close_matches(word, alike or names, 1, 0 if alike else 0.7)
    guess = f"did you mean b.{dialect or 'hlo'}.{closest[0]}? If not, " if closest else ""
    return f"{guess}check its name, or pass type="


def _as_asked(wanted: Type, inferred: Type) -> Type:
    try:
        return meet(wanted, inferred) if wanted is not inferred else without_layout(inferred)
    except IllTyped:
        raise IllTyped(f"its result is {inferred}, not {wanted}") from None


def _call(op: Node, bodies: Sequence[Signature]) -> Sequence[Type]:
    require(len(bodies) == 1, "name what it calls in bodies=")
    taken, returned = bodies[0]
    passed = [without_layout(operand.type) for operand in op.operands]
    require(passed == list(taken), f"what it calls takes ({', '.join(map(str, taken))})")
    return returned[:1] if op.syntax == "hlo" else returned


def _check_reducer(results: Sequence[Type], bodies: Sequence[Signature]) -> None:
    require(len(bodies) == 1, "pass its reducer as body=, such as body=lambda x, y: b.stablehlo.add(x, y)")
    scalars = [Tensor(leaf.dtype) for result in results for leaf in leaves(result) if isinstance(leaf, Tensor)]
    taken, returned = bodies[0]
    fits = list(taken) == scalars * 2 and [leaf for type_ in returned for leaf in leaves(type_)] == scalars
    require(
        fits, f"its reducer must take ({', '.join(map(str, scalars * 2))}) and return the first half of those types"
    )
