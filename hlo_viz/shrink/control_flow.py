"""Inlines a call, a branch or a loop's body into the entry, where the shrinker can cut it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from hlo_viz import ops
from hlo_viz.interpreter.machine import branch_index
from hlo_viz.ir.edits import namer
from hlo_viz.ir.inlining import applied, inline_calls, spliced
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ops.definition import Trait
from hlo_viz.shrink.specimen import Evaluate, Specimen, Value, grouped

_MOST_TURNS = 2000


def inlined(specimen: Specimen) -> Specimen:
    """Inlines the calls in the entry. Calls inside its loops and branches stay."""
    return _with_program(specimen, inline_calls(specimen.program, lambda instr: ops.has(instr, Trait.CALL)))


def branch_taken(specimen: Specimen, conditional: Instr, evaluate: Evaluate) -> Specimen:
    """The conditional replaced by the branch that its input selects."""
    selector, *operands = conditional.operands
    specimen.fetch([selector], evaluate)
    index = branch_index(conditional, specimen.values[selector][0])
    taken = {conditional.name: (conditional.bodies[index], operands[index : index + 1])}
    return inlined(_with_program(specimen, spliced(specimen.program, taken)))


def turns(specimen: Specimen, loop: Instr, evaluate: Evaluate) -> Iterator[Specimen]:
    """Yields the loop's body as a program of its own, once for each iteration, with that iteration's input."""
    program = specimen.program
    specimen.fetch([ref for ref in program.inputs(loop) if ref.name not in specimen.literals], evaluate)
    specimen.fetch(loop.operands, evaluate)
    fresh = namer(program)
    carried = [specimen.parameter(fresh("carried"), program.type_of(ref)) for ref in loop.operands]
    refs = [Ref(instr.name) for instr in carried]
    state: dict[Ref, Value] = {new: specimen.values[old] for new, old in zip(refs, loop.operands)}
    # What the regions capture from the entry is an argument, unless it is a literal.
    captured = [ref for ref in dict.fromkeys(program.inputs(loop)) if ref.name not in specimen.literals]
    outer = [specimen.parameter(fresh("x"), program.type_of(ref)) for ref in captured]
    renamed = {old: Ref(new.name) for old, new in zip(captured, outer)}
    values = state | {new: specimen.values[old] for old, new in renamed.items()}
    head = [*carried, *outer, *(instr for instr in specimen.instrs if instr.name in specimen.literals)]

    def alone(name: str) -> Specimen:
        instrs, regions, results = applied(program, name, refs, fresh)
        whole = Specimen(replace(program, bodies={**program.bodies, **regions}), values)
        return inlined(whole.rebuilt([*head, *instrs], results, renamed))

    condition, body = map(alone, loop.bodies)
    for turn in range(_MOST_TURNS):
        # The first turn is tried whatever the condition says, since a compile that fails runs nothing.
        if turn and not evaluate(Specimen(condition.program, values | state))[0]:
            return
        current = Specimen(body.program, values | state)
        yield current
        results = grouped(program, (Ref(loop.name, index) for index in range(len(refs))), evaluate(current))
        state = dict(zip(refs, results.values()))


def _with_program(specimen: Specimen, program: Program) -> Specimen:
    edited = replace(specimen, program=program)
    return specimen if program is specimen.program else edited.rebuilt(edited.instrs, edited.outputs)
