"""The edits for a run as written, in which XLA's own optimisations are turned off.

`with_barriers` keeps the export to HLO and XLA from rewriting across ops. The others keep long sums accurate and fast.
Without `with_wide_sums`, a million times 0.1 in f32 would be 1% off, and a sum of ones in bf16 would stop at 256.
Without `with_short_windows`, the cumulative sum of n elements would take n² additions instead of n log n.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from hlo_viz import ops
from hlo_viz.ir.edits import expand, map_bodies, namer, prune
from hlo_viz.ir.literals import is_constant
from hlo_viz.ir.program import Body, Instr, Program, Ref
from hlo_viz.ir.types import Tensor, Type
from hlo_viz.ops import attributes, opcode
from hlo_viz.ops.definition import Trait
from hlo_viz.rewrite import spelling
from hlo_viz.xla.devices import inherited_keys

# No rewrite sees through a custom call, and partitioning looks for some of them right next to their operands.
_OPAQUE = frozenset({"custom-call", "opt-barrier"})
_WIDE = {"float": "f64", "complex": "c128"}
_SHORT_DOT = 256
"""Up to this many terms a dot accumulates in f32 well enough, and widening them all slows the compile by a third."""


def with_barriers(program: Program) -> Program:
    """The program with a barrier between each value and its users."""
    fresh = namer(program)
    combiners = _combiners(program)
    inherited = inherited_keys(program)

    def hide(body: Body) -> Body:
        # A barrier goes in the body that uses the value: a combiner may capture outer constants, and nothing else.
        hidden: dict[Ref, Ref] = {}
        instrs: list[Instr] = []
        for instr in body.instrs:
            needs_constants = ops.has(instr, Trait.TAKES_SHAPE) or opcode(instr) == "rng"
            if opcode(instr) not in _OPAQUE and not needs_constants:
                for ref in instr.operands:
                    producer = program.instr(ref.name)
                    if ref not in hidden and _is_hidden(producer, ref, body.name in combiners):
                        attrs = {key: producer.attrs[key] for key in inherited if key in producer.attrs}
                        type_ = program.type_of(ref)
                        instrs.append(ops.new(program.syntax, fresh("barrier"), "opt-barrier", (ref,), type_, attrs))
                        hidden[ref] = Ref(instrs[-1].name)
                instr = instr._replace(operands=tuple(hidden.get(ref, ref) for ref in instr.operands))
            instrs.append(instr)
        return replace(body, instrs=tuple(instrs))

    return map_bodies(program, hide)


def _is_hidden(producer: Instr, ref: Ref, in_combiner: bool) -> bool:
    type_ = producer.types[ref.result]
    if not (isinstance(type_, Tensor) and type_.is_static and type_.kind != "opaque"):
        return False
    if in_combiner:
        return is_constant(producer)
    return opcode(producer) not in _OPAQUE and opcode(producer) != "parameter"


def _combiners(program: Program) -> set[str]:
    """The bodies that combine scalars. XLA must recognise them, so only their constants are hidden."""
    runs_on_arrays = (Trait.CALL, Trait.CONTROL_FLOW, Trait.SHARDING_REGION)
    direct = {body for instr in program.instrs.values() if not ops.has(instr, *runs_on_arrays) for body in instr.bodies}
    return {reached for body in direct for reached in program.reachable(body)}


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


_MOST_TERMS = 2**22
"""Up to this many additions, the single window runs in less time than the steps take to compile."""

_SHORTEST = 32


def with_short_windows(program: Program) -> Program:
    """Splits each long cumulative window. Like XLA, it assumes an associative combiner that starts at its identity."""
    fresh = namer(program)

    def rule(instr: Instr) -> list[Instr]:
        if opcode(instr) != "reduce-window" or not (isinstance(instr.type, Tensor) and instr.type.is_static):
            return [instr]
        window = attributes.window(instr, instr.type.rank or 0)
        is_plain = all((along.stride, along.base_dilation, along.dilation) == (1, 1, 1) for along in window)
        if not is_plain or program.type_of(instr.operands[0]) != instr.type:
            return [instr]
        sizes, padding = [along.size for along in window], [(along.low, along.high) for along in window]
        length = math.prod(sizes)
        if length < _SHORTEST or length * (instr.type.size or 0) <= _MOST_TERMS or length not in sizes:
            return [instr]
        axis = sizes.index(length)
        sides = padding[axis]
        is_cumulative = sorted(sides) == [0, length - 1] and sum(abs(n) for pair in padding for n in pair) == length - 1
        if not is_cumulative or (instr.type.max_shape or ())[axis] > length:
            return [instr]
        steps: list[Instr] = []
        value, initial = instr.operands
        for power in range((length - 1).bit_length()):
            step = _pairwise(instr, len(sizes), axis, 2**power, sides)
            steps.append(step._replace(name=fresh("reach"), operands=(value, initial)))
            value = Ref(steps[-1].name)
        return [*steps[:-1], steps[-1]._replace(name=instr.name)]

    return expand(program, rule)


def _pairwise(instr: Instr, rank: int, axis: int, distance: int, sides: tuple[int, int]) -> Instr:
    """The op with a window of two elements, `distance` apart along the axis."""
    sizes, dilations = ([n if each == axis else 1 for each in range(rank)] for n in (2, distance))
    padding = [[distance if side and each == axis else 0 for side in sides] for each in range(rank)]
    if instr.syntax == "hlo":
        pad = "x".join(_joined("_", pair) for pair in padding)
        window = f"{{size={_joined('x', sizes)} pad={pad} rhs_dilate={_joined('x', dilations)}}}"
        return instr._replace(attrs={**instr.attrs, "window": window})
    values = {"window_dimensions": sizes, "window_dilations": dilations, "padding": padding}
    return instr._replace(attrs={**instr.attrs, **spelling.attributes(instr.op, "mlir", (), values)})


def _joined(separator: str, numbers: Sequence[int]) -> str:
    return separator.join(map(str, numbers))
