"""Gives the ops that survived an MLIR pass their old names back, since MLIR renumbers values whenever it prints."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace

from hlo_viz.formats.mlir.names import MlirNames, region_name, stem_of
from hlo_viz.ir.program import Body, Instr, Program, Ref

Pairs = dict[str, str]
"""From a name in the later program to the name in the earlier one."""


def pair_by_tags(before: Program, after: Program, tags: Mapping[str, str]) -> Pairs:
    """Pairs ops by the names in their locations. Of several copies, the one still in the same function is paired."""
    homes, new_homes = _functions_of(before), _functions_of(after)
    same_op = [(n, tag) for n, tag in tags.items() if tag in homes and before.instr(tag).op == after.instr(n).op]
    owners: dict[str, str] = {}
    for name, tag in sorted(same_op, key=lambda pair: new_homes[pair[0]] != homes[pair[1]]):
        owners.setdefault(tag, name)
    return {name: tag for tag, name in owners.items()}


def pair_by_structure(before: Program, after: Program, known: Pairs, *, loosely: bool) -> Pairs:
    """Extends `known` body by body. `loosely` also pairs, in order, ops that differ in their operands or types."""
    pairs, taken = dict(known), set(known.values())

    def pair(news: list[Instr], olds: list[Instr], key: Callable[[Instr, tuple[Hashable, ...]], Hashable]) -> None:
        news = [new for new in news if new.name not in pairs]
        waiting: dict[Hashable, deque[str]] = {}
        for old in olds if news else ():
            if old.name not in taken:
                waiting.setdefault(key(old, old.operands), deque()).append(old.name)
        for new in news:
            operands = tuple((pairs.get(ref.name), ref.result) for ref in new.operands)
            if candidates := waiting.get(key(new, operands)):
                pairs[new.name] = candidates.popleft()
                taken.add(pairs[new.name])

    def exactly(instr: Instr, operands: tuple[Hashable, ...]) -> Hashable:
        return instr.op, operands, instr.types, frozenset(instr.attrs.items())

    for new, old in _corresponding_bodies(before, after, pairs):
        for ends in ((new.params, old.params), ([new.root], [old.root]) if new.root and old.root else ((), ())):
            pair([new.by_name[n] for n in ends[0]], [old.by_name[n] for n in ends[1]], lambda instr, _: instr.op)
        news, olds = list(new.instrs), list(old.instrs)
        pair(news, olds, exactly)
        if loosely:
            pair(news, olds, lambda instr, _: exactly(instr, ()))
            pair(news, olds, lambda instr, operands: (instr.op, operands) if operands else instr.name + "?")
    return pairs


def _corresponding_bodies(before: Program, after: Program, pairs: Pairs) -> Iterator[tuple[Body, Body]]:
    """Yields functions of the same name, and then the regions of the ops that the caller has paired meanwhile."""
    bodies = [(b, before.bodies[n]) for n, b in after.bodies.items() if b.kind == "function" and n in before.bodies]
    if after.entry not in before.bodies and before.entry not in after.bodies:
        bodies.append((after.main, before.main))  # It was renamed.
    for new, old in bodies:
        yield new, old
        for instr in new.instrs:
            if instr.bodies and instr.name in pairs:
                bodies += zip(_regions(after, instr), _regions(before, before.instr(pairs[instr.name])))


def _regions(program: Program, instr: Instr) -> list[Body]:
    return [program.bodies[name] for name in instr.bodies if program.bodies[name].kind == "region"]


def _functions_of(program: Program) -> dict[str, str]:
    homes = {}
    bodies = [(body, body.name) for body in program.bodies.values() if body.kind == "function"]
    for body, function in bodies:
        for instr in body.instrs:
            homes[instr.name] = function
            bodies += [(region, function) for region in _regions(program, instr)]
    return homes


def carry_over(before: Program, after: Program, pairs: Pairs, fresh: MlirNames) -> Program:
    """`after` with the old names, sources and scopes, sharing each instruction and body that is unchanged."""
    names = {name: pairs.get(name) or fresh.numbered(stem_of(instr.op)) for name, instr in after.instrs.items()}
    body_names, free = {name: name for name in after.bodies}, MlirNames({*before.bodies, *after.bodies})
    for instr in after.instrs.values():
        olds = _regions(before, before.instr(pairs[instr.name])) if instr.bodies and instr.name in pairs else []
        for index, region in enumerate(_regions(after, instr)):
            wanted = region_name(names[instr.name], instr.op, index)
            body_names[region.name] = olds[index].name if index < len(olds) else free.claim(wanted)

    def carry(instr: Instr) -> Instr:
        name = names[instr.name]
        operands = tuple(Ref(names[ref.name], ref.result) for ref in instr.operands)
        new = instr._replace(name=name, operands=operands, bodies=tuple(body_names[body] for body in instr.bodies))
        if instr.name in pairs:
            old = before.instr(name)
            new = new._replace(source=old.source, scope=old.scope, metadata=old.metadata)
            return old if new == old else new
        if new.source is None and (users := after.users.get(instr.name)):
            # Folding erases the locations of the constants that it makes.
            return new._replace(source=after.instr(users[0]).source)
        return new

    bodies = {}
    for body in after.bodies.values():
        params, root = tuple(names[name] for name in body.params), names.get(body.root, "")
        new = Body(body_names[body.name], tuple(map(carry, body.instrs)), params, root, body.kind, body.attrs)
        old = before.bodies.get(new.name)
        same = old and (old.instrs, old.params, old.root, old.attrs) == (new.instrs, params, root, new.attrs)
        bodies[new.name] = old if old and same else new
    return replace(after, bodies=bodies)
