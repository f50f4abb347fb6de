"""Replaces calls in the entry by copies of the bodies that they call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from hlo_viz.errors import HloVizError
from hlo_viz.ir.edits import map_bodies, namer, prune, renamed, rewired, with_main
from hlo_viz.ir.program import Body, Instr, Program, Ref, regions_of

COPY = "__"
"""What follows an instruction's name in the name of a copy of it."""

_MAX_DEPTH = 64
_MAX_INSTRUCTIONS = 1_000_000


def inline_calls(program: Program, is_call: Callable[[Instr], bool]) -> Program:
    """Inlines the entry's calls, and those that this brings into it. Calls inside loops and branches stay."""
    for _ in range(_MAX_DEPTH):
        calls = [each for each in program.main.instrs if each.bodies and program.bodies[each.bodies[0]].root]
        if not (calls := list(filter(is_call, calls))):
            return program
        if len(program.instrs) > _MAX_INSTRUCTIONS:
            break
        program = spliced(program, {call.name: (call.bodies[0], call.operands) for call in calls})
    raise HloVizError(f"the calls in {program.entry} are recursive or too deeply nested, and XLA cannot run recursion")


def spliced(program: Program, calls: Mapping[str, tuple[str, Sequence[Ref]]]) -> Program:
    """Replaces each named instruction of the entry by a copy of a body, which takes the given operands."""
    fresh, bodies, main = namer(program), dict(program.bodies), program.main
    instrs: list[Instr] = []
    uses: dict[Ref, Ref] = {}
    for instr in main.instrs:
        if instr.name not in calls:
            instrs.append(instr)
            continue
        copies, regions, results = applied(program, *calls[instr.name], fresh)
        instrs += [copy if copy.source else copy._replace(source=instr.source) for copy in copies]
        bodies |= regions
        uses |= {Ref(instr.name, index): uses.get(ref, ref) for index, ref in enumerate(results)}
    main = replace(main, instrs=tuple(instrs), root=uses.get(Ref(main.root), Ref(main.root)).name)
    return map_bodies(prune(with_main(replace(program, bodies=bodies), main)), lambda body: rewired(body, uses))


def applied(
    program: Program, name: str, operands: Sequence[Ref], fresh: Callable[[str], str]
) -> tuple[list[Instr], dict[str, Body], list[Ref]]:
    """A copy of a body's instructions that takes `operands`, the regions that those own, and its results."""
    originals = [program.bodies[name], *regions_of(program.bodies, program.bodies[name].instrs)]
    olds = [*(old for body in originals for old in body.by_name), *(region.name for region in originals[1:])]
    # With only one caller the original body is dropped, so its names can be reused.
    is_shared = len(program.callers[name]) > 1 or name == program.entry
    names = {old: fresh(f"{old.partition(COPY)[0]}{COPY}copy") for old in olds if is_shared}
    passed = {Ref(names.get(param, param)): operand for param, operand in zip(originals[0].params, operands)}
    region_names = {region.name: names.get(region.name, region.name) for region in originals[1:]}
    body, *regions = (rewired(renamed(each, names, region_names), passed) for each in originals)
    skipped = {*body.params, *(() if body.kind == "computation" else (body.root,))}
    instrs = [instr for instr in body.instrs if instr.name not in skipped]
    return instrs, {region.name: region for region in regions}, [passed.get(ref, ref) for ref in body.outputs]
