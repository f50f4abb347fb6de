"""Puts an optimization barrier between ops, so that neither the export to HLO nor XLA can rewrite across them."""

from __future__ import annotations

from dataclasses import replace

from hlo_viz import ops
from hlo_viz.ir.edits import map_bodies, namer
from hlo_viz.ir.literals import is_constant
from hlo_viz.ir.program import Body, Instr, Program, Ref
from hlo_viz.ir.types import Tensor
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait
from hlo_viz.xla.devices import inherited_keys

# No rewrite sees through a custom call, and partitioning looks for some of them right next to their operands.
_OPAQUE = frozenset({"custom-call", "opt-barrier"})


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
