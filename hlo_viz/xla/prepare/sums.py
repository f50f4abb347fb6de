"""Makes float sums and long dots accumulate in double precision, so that their order hardly matters.

With XLA's tree reduction off, a million times 0.1 in f32 would be 1% off, and a sum of ones in bf16 would stop at 256.
"""

from __future__ import annotations

import math
from dataclasses import replace

from hlo_viz import ops
from hlo_viz.ir.edits import expand, namer, prune
from hlo_viz.ir.program import Body, Instr, Program, Ref
from hlo_viz.ir.types import Tensor, Type
from hlo_viz.ops import attributes, opcode
from hlo_viz.xla.devices import inherited_keys

_WIDE = {"float": "f64", "complex": "c128"}
_SHORT_DOT = 256
"""Up to this many terms a dot accumulates in f32 well enough, and widening them all slows the compile by a third."""


def with_wide_sums(program: Program) -> Program:
    """Converts the operands of each sum or long dot to 64 bits and its result back, so that it is rounded once."""
    fresh = namer(program)
    syntax = program.syntax
    inherited = inherited_keys(program)
    adders: dict[str, Body] = {}

    def convert(name: str, value: Ref, producer: Instr, type_: Type) -> Instr:
        attrs = {key: producer.attrs[key] for key in inherited if key in producer.attrs}
        return ops.new(syntax, name, "convert", (value,), type_, attrs)

    def adder(reduction: Instr, dtype: str) -> str:
        name = f"wide_{dtype}_{reduction.bodies[0]}"
        if name not in adders:
            pair = [ops.new_parameter(syntax, fresh("term"), Tensor(dtype), number) for number in range(2)]
            instrs = [
                *pair,
                ops.new(syntax, fresh("sum"), "add", tuple(Ref(term.name) for term in pair), Tensor(dtype)),
            ]
            original = program.bodies[reduction.bodies[0]]
            if syntax == "mlir":
                instrs.append(
                    original.by_name[original.root]._replace(name=fresh("return"), operands=(Ref(instrs[-1].name),))
                )
            adders[name] = Body(name, tuple(instrs), tuple(term.name for term in pair), instrs[-1].name, original.kind)
        return name

    def rule(instr: Instr) -> list[Instr]:
        if not _accumulates(instr, program):
            return [instr]
        result, *operands = _tensors(instr, program)
        dtype = _WIDE[result.kind]
        before = [
            convert(fresh("wide"), ref, program.instr(ref.name), replace(type_, dtype=dtype))
            for ref, type_ in zip(instr.operands, operands)
        ]
        wide = instr._replace(
            name=fresh("accumulated"),
            operands=tuple(Ref(each.name) for each in before),
            types=(replace(result, dtype=dtype),),
            bodies=(adder(instr, dtype),) if instr.bodies else (),
        )
        return [*before, wide, convert(instr.name, Ref(wide.name), instr, result)]

    widened = expand(program, rule)
    return prune(replace(widened, bodies={**adders, **widened.bodies}))


def _accumulates(instr: Instr, program: Program) -> bool:
    """Whether the op is a narrow float sum or a long dot. A dot that names its algorithm keeps its own rounding."""
    op = opcode(instr)
    is_dot = op == "dot" and "algorithm" not in instr.attrs
    if not (is_dot or op in ("reduce", "reduce-window")) or len(tensors := _tensors(instr, program)) != 3:
        return False
    result = tensors[0]
    if result.kind not in _WIDE or result.dtype in _WIDE.values() or any(t.kind != result.kind for t in tensors):
        return False
    return _terms(instr, tensors[1]) > _SHORT_DOT if is_dot else _only_adds(program.bodies[instr.bodies[0]])


def _terms(dot: Instr, lhs: Tensor) -> int:
    """How many products each element of the result adds up."""
    axes = attributes.dot_dimensions(dot, lhs.rank or 0, 0)[0].contracting
    return math.prod(lhs.max_shape[axis] for axis in axes) if lhs.max_shape else 1


def _tensors(instr: Instr, program: Program) -> list[Tensor]:
    types = [instr.type, *map(program.type_of, instr.operands)]
    return [type_ for type_ in types if isinstance(type_, Tensor)]


def _only_adds(combiner: Body) -> bool:
    """Whether the combiner only adds its parameters. The converts that XLA's float normalization adds are ignored."""

    def source(ref: Ref) -> Instr | None:
        instr = combiner.by_name.get(ref.name)
        if instr is None or not (isinstance(instr.type, Tensor) and instr.type.kind in _WIDE):
            return None
        return source(instr.operands[0]) if opcode(instr) == "convert" else instr

    root = source(combiner.outputs[0]) if len(combiner.outputs) == 1 else None
    if root is None or opcode(root) != "add":
        return False
    return {term and term.name for term in map(source, root.operands)} == set(combiner.params)
