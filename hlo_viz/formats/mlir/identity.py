"""Gives the ops that survived an MLIR pass their old names back, since MLIR renumbers values whenever it prints."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hlo_viz.formats.mlir.names import MlirNames, region_name, stem_of
from hlo_viz.ir.program import Body, Instr, Program, Ref

Operands = tuple[Any, ...]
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
    """Extends `known` body by body. `loosely` also pairs ops that differ in their operands, types or attributes."""
    pairing = _Pairing(known)
    for new, old in _corresponding_bodies(before, after, pairing.pairs):
        for ends in ((new.params, old.params), ([new.root], [old.root]) if new.root and old.root else ((), ())):
            pairing.by([new.by_name[n] for n in ends[0]], [old.by_name[n] for n in ends[1]], lambda instr, _: instr.op)
        pairing.by(new.instrs, old.instrs, _exactly)
        if loosely:
            pairing.loosely(new, old)
    return pairing.pairs


def _exactly(instr: Instr, operands: Operands) -> Hashable:
    return instr.op, operands, instr.types, frozenset(instr.attrs.items())


class _Pairing:
    def __init__(self, known: Pairs) -> None:
        self.pairs, self._taken = dict(known), set(known.values())

    def loosely(self, new: Body, old: Body) -> None:
        """Pairs by neighbours first, since an op that looks like an earlier one may be part of an expansion."""
        count = -1
        while count < len(self.pairs) and not self.pairs.keys() >= new.by_name.keys():
            count = len(self.pairs)
            self._by_users(new, old)
            self.by(new.instrs, old.instrs, lambda instr, operands: (instr.op, operands) if operands else None)
            if count == len(self.pairs):
                self._if_equally_many(new, old, with_operands=True)
            if count == len(self.pairs):
                self._if_equally_many(new, old, with_operands=False)

    def by(self, news: Sequence[Instr], olds: Sequence[Instr], key: Callable[[Instr, Operands], Hashable]) -> None:
        """Pairs, in order, the ops that have the same key once their operands are given their earlier names."""
        news = [new for new in news if new.name not in self.pairs]
        waiting: dict[Hashable, deque[str]] = {}
        for old in olds if news else ():
            if old.name not in self._taken and (found := key(old, old.operands)) is not None:
                waiting.setdefault(found, deque()).append(old.name)
        for new in news:
            if candidates := waiting.get(key(new, self._earlier_operands(new))):
                self._pair(new.name, candidates.popleft())

    def _earlier_operands(self, new: Instr) -> Operands:
        return tuple((self.pairs.get(ref.name), ref.result) for ref in new.operands)

    def _pair(self, new: str, old: str) -> None:
        self.pairs[new] = old
        self._taken.add(old)

    def _by_users(self, new: Body, old: Body) -> None:
        """Pairs the operands of paired ops that are the same but for their own operands."""
        for user in reversed(new.instrs):
            earlier = old.by_name.get(self.pairs.get(user.name, ""))
            if earlier and len(earlier.operands) == len(user.operands):
                for (second, _), (first, _) in zip(user.operands, earlier.operands):
                    is_free = second not in self.pairs and first not in self._taken
                    is_here = second in new.by_name and first in old.by_name
                    if is_free and is_here and _exactly(new.by_name[second], ()) == _exactly(old.by_name[first], ()):
                        self._pair(second, first)

    def _if_equally_many(self, new: Body, old: Body, *, with_operands: bool) -> None:
        """Pairs ops that look the same if both bodies have equally many. `with_operands`, those paired must agree."""
        groups: dict[Hashable, tuple[list[str], list[str]]] = {}
        for instr in new.instrs:
            if instr.name not in self.pairs:
                operands = tuple(name for name, _ in self._earlier_operands(instr)) if with_operands else ()
                groups.setdefault(_exactly(instr, operands), ([], []))[0].append(instr.name)
        for instr in old.instrs:
            if instr.name not in self._taken:
                operands = tuple(name if name in self._taken else None for name, _ in instr.operands)
                groups.get(_exactly(instr, operands if with_operands else ()), ([], []))[1].append(instr.name)
        for news, olds in groups.values():
            for pair in zip(news, olds) if len(news) == len(olds) else ():
                self._pair(*pair)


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
