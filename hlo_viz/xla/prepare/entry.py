"""Gives an MLIR program the entry that XLA expects: a public `main` that takes and returns no tuples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from hlo_viz import ops
from hlo_viz.ir.edits import expand, namer, prune, with_main, without
from hlo_viz.ir.program import Body, Instr, Program, Ref, Syntax
from hlo_viz.ir.types import Tuple, Type
from hlo_viz.ops.attributes import call_target


def without_checks(program: Program) -> Program:
    """Drops the assertions of StableHLO's tests. They belong to its interpreter, and compute nothing."""

    def is_check(instr: Instr) -> bool:
        return (call_target(instr) or instr.op).startswith("check.") and not instr.types

    if not any(map(is_check, program.instrs.values())):
        return program
    return prune(expand(program, lambda instr: [] if is_check(instr) else [instr]))


def as_main(program: Program) -> Program:
    main = flat_entry(program)
    program = with_main(program, replace(main, attrs=without(main.attrs, ("sym_visibility",))))
    if program.entry == "main":
        return program
    swap = {program.entry: "main", "main": program.entry}
    program = expand(program, lambda instr: [instr._replace(bodies=tuple(swap.get(b, b) for b in instr.bodies))])
    bodies = [replace(body, name=swap.get(name, name)) for name, body in program.bodies.items()]
    return replace(program, bodies={body.name: body for body in bodies}, entry="main")


def flat_entry(program: Program) -> Body:
    """The entry taking and returning the leaves of its tuples."""
    main = program.main
    types = [program.instr(name).type for name in main.params] + [program.type_of(ref) for ref in main.outputs]
    if not any(isinstance(type_, Tuple) for type_ in types):
        return main
    fresh = namer(program)
    head = [new for name in main.params for new in _from_leaves(name, program.instr(name).type, fresh)]
    params = [instr for instr in head if instr.op == "argument"]
    middle = [instr for instr in main.instrs if instr.op != "argument" and instr.name != main.root]
    tail: list[Instr] = []
    results = [leaf for ref in main.outputs for leaf in to_leaves("mlir", ref, program.type_of(ref), fresh, tail)]
    terminator = program.instr(main.root)._replace(operands=tuple(results))
    instrs = (*params, *(instr for instr in head if instr.op != "argument"), *middle, *tail, terminator)
    attrs = without(main.attrs, ("res_attrs",))
    return replace(main, instrs=instrs, params=tuple(param.name for param in params), attrs=attrs)


def _from_leaves(name: str, type_: Type, fresh: Callable[[str], str]) -> list[Instr]:
    """An argument for each leaf of the type, and the tuple ops that assemble them into the value `name`."""
    if not isinstance(type_, Tuple):
        return [Instr("mlir", name, "argument", (), (type_,))]
    parts = [fresh(f"{name}_{index}") for index in range(len(type_.elements))]
    inner = [new for part, element in zip(parts, type_.elements) for new in _from_leaves(part, element, fresh)]
    return [*inner, Instr("mlir", name, "stablehlo.tuple", tuple(map(Ref, parts)), (type_,))]


def to_leaves(syntax: Syntax, ref: Ref, type_: Type, fresh: Callable[[str], str], instrs: list[Instr]) -> list[Ref]:
    """The leaves of a value. The ops that extract them are appended to `instrs`."""
    if not isinstance(type_, Tuple):
        return [ref]
    found = []
    for index, element in enumerate(type_.elements):
        name = fresh(f"{ref.name}_{index}")
        instrs.append(ops.new_element(syntax, name, ref, element, index))
        found += to_leaves(syntax, Ref(name), element, fresh, instrs)
    return found
