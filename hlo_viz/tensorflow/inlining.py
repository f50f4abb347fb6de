"""Copies functions into their callers, so that each call's own shapes can flow through the copy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from hlo_viz.errors import HloVizError
from hlo_viz.ir.edits import renamed, rewired, with_regions
from hlo_viz.ir.program import Body, Instr, Program, Ref

# shape.assuming runs its region as a call would, after a check of shapes that refinement makes anyway.
_CALLS = frozenset({"func.call", "shape.assuming", "tf.LegacyCall", "tf.PartitionedCall", "tf.StatefulPartitionedCall"})
_DEEPEST = 64
_MOST_INSTRUCTIONS = 1_000_000


def inline_calls(program: Program) -> Program:
    """Inlines the entry's calls, and those that this brings into it. Calls inside regions stay."""
    copies = count(1)
    for _ in range(_DEEPEST):
        if not any(_is_inlinable(program, instr) for instr in program.main.instrs):
            return program
        if len(program.instrs) > _MOST_INSTRUCTIONS:
            break
        program = _inline_once(program, copies)
    raise HloVizError(f"the calls in {program.entry} are recursive or too deeply nested, and XLA cannot run recursion")


def _is_inlinable(program: Program, instr: Instr) -> bool:
    return instr.op in _CALLS and bool(instr.bodies) and bool(program.bodies[instr.bodies[0]].root)


def _inline_once(program: Program, copies: Iterator[int]) -> Program:
    bodies = dict(program.bodies)
    results: dict[Ref, Ref] = {}
    instrs: list[Instr] = []
    for instr in program.main.instrs:
        if not _is_inlinable(program, instr):
            instrs.append(instr)
            continue
        function, *regions = _copy(program, instr.bodies[0], f"__{next(copies)}")
        bodies.update((region.name, region) for region in regions)
        instrs += [each for each in function.instrs if each.name not in (*function.params, function.root)]
        results.update((Ref(name), results.get(ref, ref)) for name, ref in zip(function.params, instr.operands))
        results.update((Ref(instr.name, index), results.get(ref, ref)) for index, ref in enumerate(function.outputs))
    bodies[program.entry] = replace(program.main, instrs=tuple(instrs))
    reached = replace(program, bodies=bodies).reachable(program.entry)
    return replace(program, bodies={name: rewired(bodies[name], results) for name in reached})


def _copy(program: Program, function: str, suffix: str) -> list[Body]:
    """Copies a body and its regions, with a suffix on every name that they define."""
    originals = with_regions(program.bodies, program.bodies[function])
    names = {name: name + suffix for body in originals for name in body.by_name}
    regions = {body.name: body.name + suffix for body in originals if body.kind == "region"}
    return [renamed(body, names, regions) for body in originals]
