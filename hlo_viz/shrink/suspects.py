"""Uses what a verdict says of the fault's place to guess which nodes a smaller program needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from hlo_viz.changes.analysis import StepAnalysis
from hlo_viz.changes.history import origin_at
from hlo_viz.ir.inlining import COPY
from hlo_viz.ir.program import Instr, Source
from hlo_viz.shrink.specimen import Specimen
from hlo_viz.verify import Verdict


@dataclass(frozen=True)
class Hint:
    names: frozenset[str] = frozenset()
    """What the rewrite at fault replaced, as the program to shrink names it."""
    source: Source | None = None

    @staticmethod
    def of(verdict: Verdict, start: int) -> Hint:
        """The hint for the program after `start` steps."""
        record, index = verdict.record, verdict.culprit.step if verdict.culprit else None
        if index is None or verdict.mismatch is None:
            return Hint(source=verdict.source)
        step = record.steps[index]
        places = [(verdict.node, index + 1)] if verdict.node else []
        if verdict.rewrite is not None:
            rewrite = StepAnalysis(step).rewrites(record.call)[verdict.rewrite]
            olds = [name for name in rewrite.replaced or rewrite.removed if name in step.before.program.instrs]
            places = [(name, index) for name in olds] or places
        names = (origin_at(record, name, at, start) for name, at in places)
        return Hint(frozenset(_stem(name) for name in names if name), verdict.source)

    def suspects(self, specimen: Specimen) -> list[list[str]]:
        """Lists of suspects: the entry's ops that are or contain the named nodes, and then those from the same line."""
        by_name = _containing(specimen, lambda instr: _stem(instr.name) in self.names)
        by_line = _containing(specimen, lambda instr: self.source is not None and instr.source == self.source)
        return [names for names in (by_name, by_line if by_line != by_name else []) if names]


def around(specimen: Specimen, names: Iterable[str], radius: int) -> set[str]:
    """The ops at most `radius` steps upstream or downstream of the named ones."""
    ops = set(specimen.ops)
    sources = {i.name: [ref.name for ref in specimen.program.inputs(i)] for i in specimen.instrs if i.name in ops}
    users: dict[str, list[str]] = {}
    for name, used in sources.items():
        for source in used:
            users.setdefault(source, []).append(name)

    def reached(edges: Mapping[str, list[str]]) -> set[str]:
        found = set(names)
        for _ in range(radius):
            found |= {neighbour for name in found for neighbour in edges.get(name, ())}
        return found

    return (reached(sources) | reached(users)) & ops


def _containing(specimen: Specimen, is_suspect: Callable[[Instr], bool]) -> list[str]:
    program = specimen.program

    def holds(instr: Instr) -> bool:
        bodies = (program.bodies[name] for body in instr.bodies for name in program.reachable(body))
        return is_suspect(instr) or any(is_suspect(inner) for body in bodies for inner in body.instrs)

    return [name for name in specimen.ops if holds(program.instr(name))]


def _stem(name: str) -> str:
    return name.partition(COPY)[0]
