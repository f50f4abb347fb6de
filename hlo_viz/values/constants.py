"""The value of one node that depends only on constants, such as an iota or a broadcast."""

from __future__ import annotations

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from hlo_viz.ir import edits, literals
from hlo_viz.ir.program import Body, Instr, Program, Ref
from hlo_viz.ir.types import Tensor
from hlo_viz.values.facts import ProgramFacts
from hlo_viz.values.graph import Unrolled
from hlo_viz.values.solver import Solver

_MAX_NODES = 200
_known: WeakKeyDictionary[Program, dict[Ref, np.ndarray | None]] = WeakKeyDictionary()


def static_value(program: Program, ref: Ref) -> np.ndarray | None:
    """The array, or None if it is not known before the run. Only the nodes that it depends on are looked at."""
    instr = program.instr(ref.name)
    if not isinstance(program.type_of(ref), Tensor):
        return None
    if literals.is_constant(instr):
        return value if isinstance(value := literals.constant_value(instr), np.ndarray) else None
    known = _known.setdefault(program, {})
    if ref not in known:
        known[ref] = _inferred(program, ref)
    return known[ref]


def _inferred(program: Program, ref: Ref) -> np.ndarray | None:
    if not (instrs := _upstream(program, ref.name)):
        return None
    body = Body(program.body_of[ref.name], instrs, (), ref.name)
    alone = edits.prune(replace(program, bodies={**program.bodies, body.name: body}, entry=body.name))
    graph = Unrolled(alone)
    Solver(graph).solve()
    value = ProgramFacts(alone, graph.arrays)[ref.name].value
    value = value[ref.result] if isinstance(value, tuple) else value
    # The mask of a large array is a broadcast view, which it would take long to read whole.
    mask = value.mask[tuple(slice(None if stride else 1) for stride in value.mask.strides)]
    return None if mask.any() else value.data


def _upstream(program: Program, name: str) -> tuple[Instr, ...]:
    """A node after all that it reads. It is empty if they are many, or if one is a parameter."""
    names = [name]
    for each in names:
        if len(names) > _MAX_NODES or each in program.bodies[program.body_of[each]].params:
            return ()
        names += dict.fromkeys(ref.name for ref in program.instr(each).operands if ref.name not in names)
    own = program.body_of[name]

    def position(each: str) -> tuple[bool, int]:
        return program.body_of[each] == own, program.bodies[program.body_of[each]].positions[each]

    return tuple(map(program.instr, sorted(names, key=position)))
