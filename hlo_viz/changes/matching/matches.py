"""The matches between two programs so far, and what follows from them for operands and outputs."""

from __future__ import annotations

from hlo_viz import ops
from hlo_viz.changes.matching.by_name import Identity
from hlo_viz.changes.matching.loops import Slots
from hlo_viz.changes.matching.signatures import fingerprints
from hlo_viz.ir.program import Body, Program
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.flow import Flow, Place

Pair = tuple[Place, Place]


class Matches:
    def __init__(self, before: Program, after: Program, identity: Identity) -> None:
        self.before, self.after, self.identity = Flow(before), Flow(after), identity
        self.translated = before.syntax != after.syntax
        self.found: dict[str, Place] = {}
        """For each later instruction that was matched other than by name, its place in the earlier program."""
        self.body_pairs: dict[str, str] = {}
        """From a later body to the earlier one."""
        self.slots: dict[str, Slots | None] = {}
        is_whole = not identity.trusted and not self.translated
        self.prints = (fingerprints(before), fingerprints(after)) if is_whole else ({}, {})

    def origin(self, name: str) -> str | None:
        """The earlier instruction that a later one is."""
        if name not in self.identity.fresh:
            return name
        return self.found[name].instr.name if name in self.found else None

    def corresponds(self, old: Place, new: Place) -> bool:
        """Whether two values are the same one, however it is wrapped."""
        if self.origin(new.instr.name) == old.instr.name:
            return old.result == new.result or self.translated
        old, new = self.before.see_through(old), self.after.see_through(new)
        origin = self.origin(new.instr.name)
        if origin == old.instr.name:
            return old.result == new.result or self.translated
        # Each fusion has its own copy of a shared producer, and any of them may have been matched.
        prints = self.prints[0]
        return (
            origin in prints
            and prints[origin] == prints.get(old.instr.name)
            and self.before.body_of[origin] != self.before.body_of[old.instr.name]
        )

    def operand_pairs(self, old: Place, new: Place) -> list[Pair]:
        """The operands of two matched instructions, each beside the one that plays its part."""
        olds, news = self.before.operands(old), self.after.operands(new)
        code = opcode(new.instr)
        if code == "fusion" and old.instr.bodies and new.instr.bodies:
            passed = dict(zip(self.before.program.bodies[old.instr.bodies[0]].params, olds))
            params = map(self.origin, self.after.program.bodies[new.instr.bodies[0]].params)
            return [(passed[param], place) for param, place in zip(params, news) if param in passed]
        if self.translated and code == "while":
            return self._by_slot(new.instr.bodies[-1], _spread(self.before, olds), _spread(self.after, news))
        if len(olds) != len(news) and not self.translated:
            kept = {self.origin(place.instr.name) for place in news} & {place.instr.name for place in olds}
            olds = [place for place in olds if place.instr.name not in kept]
            news = [place for place in news if self.origin(place.instr.name) not in kept]
        elif ops.has(old.instr, Trait.COMMUTATIVE) and len(olds) == len(news) == 2:
            straight = self._likeness(olds[0], news[0]) + self._likeness(olds[1], news[1])
            if straight < 4 and self._likeness(olds[0], news[1]) + self._likeness(olds[1], news[0]) > straight:
                news.reverse()
        return list(zip(olds, news))

    def output_pairs(self, old: Body, new: Body, old_caller: Place | None, new_caller: Place | None) -> list[Pair]:
        if not old.root or not new.root:
            return []
        roots = Place(old.by_name[old.root], 0, old_caller), Place(new.by_name[new.root], 0, new_caller)
        if not self.translated:
            return [roots]
        olds = [self.before.at(ref, old_caller) for ref in old.outputs]
        news = [self.after.at(ref, new_caller) for ref in new.outputs]
        if len(olds) != len(news):
            return self._by_slot(new.name, _spread(self.before, olds), _spread(self.after, news))
        return list(zip(olds, news))

    def _by_slot(self, body: str, olds: list[Place], news: list[Place]) -> list[Pair]:
        slots = self.slots.get(body)
        if slots is None:
            return list(zip(olds, news))
        return [(olds[first], news[second]) for first, second in slots if first < len(olds) and second < len(news)]

    def is_exact(self, name: str) -> bool:
        """Whether a new name in this place means that the compiler made a new instruction."""
        return self.identity.trusted and self.after.body_of[name] in self.before.program.bodies

    def _likeness(self, old: Place, new: Place) -> int:
        if self.origin(new.instr.name) == old.instr.name:
            return 3
        first, second = self.before.see_through(old).instr, self.after.see_through(new).instr
        if self.origin(second.name) == first.name:
            return 3
        if self.before.is_filler(first) != self.after.is_filler(second):
            return -1
        return 0 if opcode(first) != opcode(second) else 1 + (first.source == second.source)


def _spread(flow: Flow, places: list[Place]) -> list[Place]:
    """HLO packs into one tuple what MLIR lists."""
    return flow.operands(places[0]) if len(places) == 1 and places[0].instr.op == "tuple" else places
