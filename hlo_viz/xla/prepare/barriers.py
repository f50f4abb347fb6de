"""Puts an optimization barrier between ops, so that neither the export to HLO nor XLA can rewrite across them."""

from __future__ import annotations

from dataclasses import replace

from hlo_viz.ir.edits import map_bodies, namer
from hlo_viz.ir.ops import is_constant, opcode
from hlo_viz.ir.program import Body, Instr, Program, Ref
from hlo_viz.ir.types import Tensor
from hlo_viz.xla.devices import inherited_keys

# The bodies of other ops are scalar combiners, which XLA must recognise: only their constants are hidden.
_CONTROL_FLOW = frozenset({"call", "while", "conditional", "sdy.manual_computation", "sdy.named_computation"})
# No rewrite sees through a custom call, and partitioning looks for some of them right next to their operands.
_OPAQUE = frozenset({"custom-call", "opt-barrier"})
_NEEDS_CONSTANTS = frozenset(
    {
        "dynamic-broadcast-in-dim", "dynamic-conv", "dynamic-gather", "dynamic-iota", "dynamic-pad",
        "real-dynamic-slice", "rng",
    }
)  # fmt: skip


def with_barriers(program: Program) -> Program:
    """The program with each value hidden from its users."""
    fresh = namer(program)
    barrier_op = "opt-barrier" if program.syntax == "hlo" else "stablehlo.optimization_barrier"
    combiners = _combiners(program)
    inherited = inherited_keys(program)

    def hide(body: Body) -> Body:
        # A barrier goes in the body that uses the value: a combiner may capture outer constants, and nothing else.
        hidden: dict[Ref, Ref] = {}
        instrs: list[Instr] = []
        for instr in body.instrs:
            if opcode(instr.op) not in _OPAQUE and opcode(instr.op) not in _NEEDS_CONSTANTS:
                for ref in instr.operands:
                    producer = program.instr(ref.name)
                    if ref not in hidden and _is_hidden(producer, ref, body.name in combiners):
                        attrs = {key: producer.attrs[key] for key in inherited if key in producer.attrs}
                        instrs.append(Instr(fresh("barrier"), barrier_op, (ref,), (program.type_of(ref),), attrs))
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
    return opcode(producer.op) not in _OPAQUE and opcode(producer.op) != "parameter"


def _combiners(program: Program) -> set[str]:
    direct = {
        body for instr in program.instrs.values() if opcode(instr.op) not in _CONTROL_FLOW for body in instr.bodies
    }
    return {reached for body in direct for reached in program.reachable(body)}
