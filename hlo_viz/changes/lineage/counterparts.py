"""Pairs a removed op with the added op of the same kind that does its work, whatever adapters a pass put around it."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from hlo_viz import ops
from hlo_viz.changes.diff import ProgramDiff
from hlo_viz.changes.lineage.skeleton import Skeleton, idle_reductions, is_work, kind
from hlo_viz.changes.matching.signatures import fingerprints, signature
from hlo_viz.changes.partitioning import is_partitioning
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait

Pair = tuple[str, str]


class Counterparts:
    """Each pair becomes an anchor for the next ones, so the evidence is used in rounds until no pair is found."""

    def __init__(self, before: Program, after: Program, diff: ProgramDiff, superseded: list[str]) -> None:
        self._diff = diff
        self._identities: tuple[dict[str, str], dict[str, str]] = {}, {}
        # A pass that makes such reductions may have built the old ones again, and then they are paired as reductions.
        reshapes = [] if idle_reductions(after, diff.added) else idle_reductions(before, diff.removed)
        self.old = Skeleton(before, (*diff.removed, *superseded), self._old_identity, reshapes)
        self.new = Skeleton(after, diff.added, self._new_identity)
        self.bits: dict[str, int] = {}
        self.pairs: dict[Pair, None] = {}
        self.users = [(diff.backward.of(new) or new, new) for new in (*diff.changed, *diff.moved)]
        """The matched and paired nodes whose operands may differ."""
        self.users = [(old, new) for old, new in self.users if self._differ(old, new)]
        self.values = [(self.old.value(old), self.new.value(new)) for old, new in diff.replaced.items()]
        """Pairs of nodes that give the same value."""
        # The partitioner merges whole repeated expressions, in which no op has the same operands as its twin.
        self._prints = fingerprints(before) if is_partitioning(before, after) else {}
        self._walked = [0, 0]
        self._commuted: tuple[dict[str, str], dict[str, str]] = {}, {}
        """For an op that changed places with a neighbour, in each program, the operand that stands in for it."""
        count = -1
        while count < len(self.pairs):
            count = len(self.pairs)
            self._pair_by_operands()
            self._pair_by_users()
            self._pair_fused_copies()
            if count == len(self.pairs):
                self._pair_by_surroundings(with_position=True)
            if count == len(self.pairs):
                self._pair_by_surroundings(with_position=False)
            if count == len(self.pairs):
                self._pair_twins()
        self._pair_commuted()

    def operand_pairs(self, old: str, new: str) -> list[Pair]:
        """Pairs each operand of an op with the one that has the same role in its counterpart."""
        olds = [self._commuted[0].get(name, name) for name in self.old.operands(old)]
        news = [self._commuted[1].get(name, name) for name in self.new.operands(new)]
        first, second = self.old.instrs[old], self.new.instrs[new]
        if len(olds) != len(news) and first.op == second.op:
            kept = set(map(self.old.identity, olds)) & set(map(self.new.identity, news))
            olds = [name for name in olds if self.old.identity(name) not in kept]
            news = [name for name in news if self.new.identity(name) not in kept]
            return list(zip(olds, news)) if len(olds) == len(news) else []
        may_swap = len(olds) == len(news) == 2 and ops.has(first, Trait.COMMUTATIVE, Trait.CONTRACTION)
        is_straight = may_swap and any(self.old.identity(a) == self.new.identity(b) for a, b in zip(olds, news))
        if (
            may_swap
            and not is_straight
            and sum(map(self._likeness, olds, news[::-1])) > sum(map(self._likeness, olds, news))
        ):
            news = news[::-1]
        return list(zip(olds, news))

    def is_collapsed(self, old: str, new: str) -> bool:
        """Whether an op took in an operand of its own kind, as `x * a * b` does when it becomes `x * ab`."""
        if new in self._diff.rebuilt:
            return True
        own = kind(self.old.instrs[old])
        inner = [
            name for name in self.old.operands(old) if name in self.old.open and kind(self.old.instrs[name]) == own
        ]
        return bool(inner and is_work(self.old.instrs[old])) and any(
            first in inner
            and not self.old.is_no_op(first)
            and isinstance(source := self.new.source(second), str)
            and source in map(self.old.source, self.old.operands(first))
            for first, second in self.operand_pairs(old, new)
        )

    def _differ(self, old: str, new: str) -> bool:
        if self.new.instrs[new].op == "fusion":
            return False  # The ops inside it are compared.
        return any(map(self.old.open.__contains__, self.old.operands(old))) or any(
            map(self.new.open.__contains__, self.new.operands(new))
        )

    def _likeness(self, old: str, new: str) -> int:
        """One point for the same kind of op, one for the same source and one for the same anchors."""
        source = self.old.source(old)
        first, second = self.old.instrs[self.old.core(old)], self.new.instrs[self.new.core(new)]
        has_same_source = source is not None and source == self.new.source(new)
        has_same_inputs = self.old.inputs(old, self.bits) == self.new.inputs(new, self.bits)
        return (kind(first) == kind(second)) + has_same_source + has_same_inputs

    def _old_identity(self, name: str) -> str:
        return self._identities[0].get(name, name)

    def _new_identity(self, name: str) -> str:
        return self._identities[1].get(name) or self._old_identity(self._diff.backward.of(name) or f"+{name}")

    def _pair(self, old: str, new: str) -> None:
        if new in self.new.open:
            self._identities[1][new] = self.old.identity(old)
        elif old in self.old.open:
            self._identities[0][old] = self.new.identity(new)
        self.old.close(old)
        self.new.close(new)
        self.pairs[old, new] = None
        self.users.append((old, new))
        for first, second in zip(self.old.instrs[old].bodies, self.new.instrs[new].bodies):
            bodies = self.old.program.bodies[first], self.new.program.bodies[second]
            if bodies[0].root and bodies[1].root:
                self.values.append((self.old.value(bodies[0].root), self.new.value(bodies[1].root)))
            for params in zip(bodies[0].params, bodies[1].params):
                if params[1] in self.new.open:
                    self._pair(*params)

    def _pair_by_operands(self) -> None:
        """Pairs the only two ops of a kind that are computed from the same sources, from the parameters upwards."""
        users: dict[Hashable, list[str]] = {}
        rivals: dict[Hashable, list[str]] = {}
        for side, index in (self.old, users), (self.new, rivals):
            for name in _candidates(side):
                for core in {side.core(operand) for operand in side.operands(name)}:
                    index.setdefault(core if core in side.open else side.identity(core), []).append(name)
        olds, news = _candidates(self.old), _candidates(self.new)
        while olds and news:
            found = _alike(olds, news, lambda name: _by_sources(self.old, name), lambda n: _by_sources(self.new, n))
            pairs = [(first[0], second[0]) for first, second in found if len(first) == len(second) == 1]
            for old, new in pairs:
                self._pair(old, new)
            olds = [*{name: None for old, _ in pairs for name in users.get(old, ()) if name in self.old.open}]
            news = [*{name: None for _, new in pairs for name in rivals.get(new, ()) if name in self.new.open}]

    def _pair_by_users(self) -> None:
        """Pairs ops of one kind that have the same role for paired users, from the results downwards."""
        while self._walked != [len(self.values), len(self.users)]:
            values, users = self.values[self._walked[0] :], self.users[self._walked[1] :]
            self._walked = [len(self.values), len(self.users)]
            for old, new in (*values, *(pair for user in users for pair in self.operand_pairs(*user))):
                new = self.new.core(new)
                old = self.old.core(old) if self.new.is_no_op(new) else self.old.under_no_ops(old)
                if (old, new) not in self.pairs and self._does_the_same(old, new):
                    self._pair(old, new)
                elif old in self.old.open and new in self.new.open:
                    self._pair_copies_under(old, new)

    def _pair_copies_under(self, old: str, new: str) -> None:
        """An op that became another op may still read a fused copy of what it read before."""
        for first, second in self.operand_pairs(old, new):
            first, second = self.old.core(first), self.new.core(second)
            if first not in self.old.open and self.new.is_fused(second) and self._does_the_same(first, second):
                self._pair(first, second)

    def _does_the_same(self, old: str, new: str) -> bool:
        first, second = self.old.instrs[old], self.new.instrs[new]
        if kind(first) != kind(second) or opcode(first) in ("constant", "parameter"):
            return False
        # Several dots may be merged into one new dot, of which each is then a slice.
        if old in self.old.open and new in (self.new.order if kind(first) == "dot" else self.new.open):
            return True
        if old not in self.old.open and new not in self.new.open:
            return False
        # One is a copy of the other or was merged with it, unless one is computed from the other.
        return (
            (signature(first) == signature(second) or (self.new.is_fused(new) and _is_reshaped_copy(first, second)))
            and self.new.identity(new) not in map(self.old.source, self.old.operands(old))
            and self.old.identity(old) not in map(self.new.source, self.new.operands(new))
        )

    def _pair_fused_copies(self) -> None:
        """An op is copied into each fusion that needs it, so two programs may hold different numbers of copies."""
        for side, other in (self.new, self.old), (self.old, self.new):
            names = [name for name in _candidates(side) if side.is_fused(name)]
            signatures = {signature(side.instrs[name]) for name in names}
            codes = {side.instrs[name].op for name in names}
            originals = {
                (found, _by_sources(other, name)): name
                for name, instr in (other.instrs.items() if names else ())
                if instr.op in codes and name not in other.open and (found := signature(instr)) in signatures
            }
            for name in names:
                sources = _by_sources(side, name)
                if sources and (original := originals.get((signature(side.instrs[name]), sources))):
                    self._pair(*((original, name) if side is self.new else (name, original)))

    def _pair_twins(self) -> None:
        """Ops that are the same in all but name may have been merged, and then have one counterpart."""

        olds = [name for name in _candidates(self.old) if self.old.instrs[name].operands]
        if not olds:
            return
        program = self.old.program

        def key(name: str) -> Hashable:
            if self._prints:
                return program.body_of[name], self._prints.get(name, name)
            return signature(self.old.instrs[name]), self.old.instrs[name].operands

        matches = self._diff.forward.renamed.items() if self._prints else ()
        merged = {key(old): new for old, new in (*matches, *self.pairs)}
        for old in olds:
            if new := merged.get(key(old)):
                self._pair(old, new)

    def _pair_by_surroundings(self, *, with_position: bool) -> None:
        """Pairs, in program order, equally many ops of a kind with the same source position or the same neighbours."""
        olds, news = _candidates(self.old), _candidates(self.new)
        if not olds or not news:
            return
        make = _by_position if with_position else self._by_neighbours
        for first, second in _alike(olds, news, make(self.old), make(self.new)):
            for old, new in zip(first, second) if len(first) == len(second) else ():
                self._pair(old, new)

    def _pair_commuted(self) -> None:
        """Pairs an op that changed places with its user or its operand, as in `sum(-x)` and `-sum(x)`."""
        tops: list[dict[Hashable, list[str]]] = [{}, {}]
        inputs: list[dict[str, str]] = [{}, {}]
        for side, index, found in zip((self.old, self.new), tops, inputs):
            for name in _candidates(side):
                variables = [operand for operand in side.operands(name) if not side.is_literal(operand)]
                if len(variables) == 1 and ops.has(side.instrs[name], Trait.ELEMENTWISE):
                    found[name] = variables[0]
                    index.setdefault((kind(side.instrs[name]), side.core(variables[0])), []).append(name)
        for user in self.users if all(inputs) else ():
            for under, side in enumerate((self.old, self.new)):
                for name in filter(inputs[under].__contains__, map(side.core, side.operands(user[under]))):
                    others = tops[1 - under].get((kind(side.instrs[name]), user[1 - under]), ())
                    if len(others) == 1:
                        old, new = (others[0], name) if under else (name, others[0])
                        self._commute(old, new, inputs)

    def _commute(self, old: str, new: str, inputs: list[dict[str, str]]) -> None:
        if old in self.old.open and new in self.new.open:
            self._commuted[0][old], self._commuted[1][new] = inputs[0][old], inputs[1][new]
            self._identities[1][new] = old
            self.old.close(old)
            self.new.close(new)
            self.pairs[old, new] = None
            self.values = [(a, b) for a, b in self.values if a != old and b != new]

    def _by_neighbours(self, side: Skeleton) -> Callable[[str], Hashable]:
        """A key of the nearest anchors that an op depends on, and the nearest that depend on it."""
        below: dict[str, int] = {}
        for old, new in self.users:
            bit = self.bits.setdefault(self.old.identity(old), 1 << len(self.bits))
            for operand in side.operands(old if side is self.old else new):
                below[operand] = below.get(operand, 0) | bit
        for name in filter(side.open.__contains__, reversed(side.order)):
            for operand in side.operands(name):
                below[operand] = below.get(operand, 0) | below.get(name, 0)

        def key(name: str) -> Hashable:
            above = side.inputs(name, self.bits)
            return (kind(side.instrs[name]), above, below.get(name, 0)) if above else None

        return key


def _is_reshaped_copy(old: Instr, new: Instr) -> bool:
    """An elementwise op that is copied into a Triton fusion takes the shape of that fusion's dot."""
    sizes = [getattr(instr.type, "size", None) for instr in (old, new)]
    return old.op == new.op and ops.has(old, Trait.ELEMENTWISE) and None not in sizes and sizes[0] == sizes[1]


def _candidates(side: Skeleton) -> list[str]:
    """The open nodes that can be paired, with operands before their users."""
    names = (name for name in side.order if name in side.open and side.core(name) == name)
    return [name for name in names if opcode(side.instrs[name]) not in ("constant", "parameter")]


def _by_sources(side: Skeleton, name: str) -> Hashable:
    instr, sources = side.instrs[name], [side.source(operand) for operand in side.operands(name)]
    if None in sources or not any(isinstance(source, str) for source in sources):
        return None
    is_unordered = ops.has(instr, Trait.COMMUTATIVE, Trait.CONTRACTION)
    return kind(instr), instr.attrs.get("index"), tuple(sorted(sources, key=str) if is_unordered else sources)


def _by_position(side: Skeleton) -> Callable[[str], Hashable]:
    def key(name: str) -> Hashable:
        instr = side.instrs[name]
        return (kind(instr), instr.scope, instr.source) if instr.scope else None

    return key


def _alike(
    olds: list[str], news: list[str], old_key: Callable[[str], Hashable], new_key: Callable[[str], Hashable]
) -> list[tuple[list[str], list[str]]]:
    """The earlier and the later nodes of each key. A key of None matches nothing."""
    groups: dict[Hashable, tuple[list[str], list[str]]] = {}
    for index, names, key in (0, olds, old_key), (1, news, new_key):
        for name in names:
            groups.setdefault(key(name), ([], []))[index].append(name)
    return [group for key, group in groups.items() if key is not None]
