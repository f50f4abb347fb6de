"""Inlines a call, a branch or a loop's body into the entry, where the shrinker can cut it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from hlo_viz import ops
from hlo_viz.evaluator.assembly import regions_of
from hlo_viz.interpreter.machine import branch_index
from hlo_viz.ir.edits import namer
from hlo_viz.ir.program import Body, Instr, Program, Ref
from hlo_viz.ops.definition import Trait
from hlo_viz.shrink.specimen import Evaluate, Specimen, Value, grouped

COPY = "__"
"""What follows an instruction's name in the name of a copy of it."""


_MOST_CALL_DEPTH = 64
_MOST_TURNS = 2000


def inlined(specimen: Specimen) -> Specimen:
    """Inlines the calls in the entry. Calls inside its loops and branches stay."""
    for _ in range(_MOST_CALL_DEPTH):
        calls = [instr for instr in specimen.instrs if ops.has(instr, Trait.CALL) and instr.bodies]
        if not calls:
            break
        specimen = _spliced(specimen, {call.name: (call.bodies[0], call.operands) for call in calls})
    return specimen


def branch_taken(specimen: Specimen, conditional: Instr, evaluate: Evaluate) -> Specimen:
    """The conditional replaced by the branch that its input selects."""
    selector, *operands = conditional.operands
    specimen.fetch([selector], evaluate)
    index = branch_index(conditional, specimen.values[selector][0])
    return inlined(_spliced(specimen, {conditional.name: (conditional.bodies[index], operands[index : index + 1])}))


def turns(specimen: Specimen, loop: Instr, evaluate: Evaluate) -> Iterator[Specimen]:
    """Yields the loop's body as a program of its own, once for each iteration, with that iteration's input."""
    program = specimen.program
    specimen.fetch([ref for ref in specimen.uses(loop) if ref.name not in specimen.literals], evaluate)
    specimen.fetch(loop.operands, evaluate)
    fresh = namer(program)
    carried = [specimen.parameter(fresh("carried"), program.type_of(ref)) for ref in loop.operands]
    refs = [Ref(instr.name) for instr in carried]
    state: dict[Ref, Value] = {new: specimen.values[old] for new, old in zip(refs, loop.operands)}
    # What the regions capture from the entry is an argument, unless it is a literal.
    captured = [ref for ref in dict.fromkeys(specimen.uses(loop)) if ref.name not in specimen.literals]
    outer = [specimen.parameter(fresh("x"), program.type_of(ref)) for ref in captured]
    renamed = {old: Ref(new.name) for old, new in zip(captured, outer)}
    values = state | {new: specimen.values[old] for old, new in renamed.items()}
    head = [*carried, *outer, *(instr for instr in specimen.instrs if instr.name in specimen.literals)]

    def alone(name: str) -> Specimen:
        instrs, regions, results = _copied(program, name, refs, fresh)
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


def _spliced(specimen: Specimen, calls: dict[str, tuple[str, Sequence[Ref]]]) -> Specimen:
    """Each named instruction replaced by a copy of a body, which takes the given operands."""
    program = specimen.program
    fresh, bodies = namer(program), dict(program.bodies)
    instrs: list[Instr] = []
    replaced: dict[Ref, Ref] = {}
    for instr in specimen.instrs:
        if instr.name not in calls:
            instrs.append(instr)
            continue
        copies, regions, results = _copied(program, *calls[instr.name], fresh)
        instrs += [copy if copy.source else copy._replace(source=instr.source) for copy in copies]
        bodies |= regions
        replaced |= {Ref(instr.name, index): ref for index, ref in enumerate(results)}
    return replace(specimen, program=replace(program, bodies=bodies)).rebuilt(instrs, specimen.outputs, replaced)


def _copied(
    program: Program, name: str, operands: Sequence[Ref], fresh: Callable[[str], str]
) -> tuple[list[Instr], dict[str, Body], list[Ref]]:
    """A body's instructions applied to `operands`, the regions that they own, and its results."""
    body = program.bodies[name]
    originals = [body, *(region for instr in body.instrs for region in regions_of(program, instr))]
    names = {instr.name: instr.name for each in originals for instr in each.instrs}
    # With only one caller, the original body is dropped, so its names can be reused.
    if len(program.callers[name]) > 1:
        names = {old: fresh(old.partition(COPY)[0] + COPY + "copy") for old in names}
    regions = {region.name: f"{names[region.root]}.region" for region in originals[1:]}
    passed = dict(zip(map(Ref, body.params), operands))

    def moved(ref: Ref) -> Ref:
        return passed.get(ref) or Ref(names.get(ref.name, ref.name), ref.result)

    def copy(instr: Instr) -> Instr:
        bodies = tuple(regions.get(inner, inner) for inner in instr.bodies)
        return instr._replace(name=names[instr.name], operands=tuple(map(moved, instr.operands)), bodies=bodies)

    copies = {
        regions[region.name]: replace(
            region,
            name=regions[region.name],
            instrs=tuple(map(copy, region.instrs)),
            params=tuple(names[param] for param in region.params),
            root=names[region.root],
        )
        for region in originals[1:]
    }
    skipped = {*body.params, *(() if body.kind == "computation" else (body.root,))}
    return [copy(i) for i in body.instrs if i.name not in skipped], copies, list(map(moved, body.outputs))
