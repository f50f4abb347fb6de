"""Says in one sentence what a pass did to a program."""

from __future__ import annotations

from collections import Counter
from weakref import WeakKeyDictionary

from hlo_viz import ops
from hlo_viz.changes.analysis import StepAnalysis
from hlo_viz.changes.matching.signatures import same_attributes, same_shapes
from hlo_viz.ir.program import Body, Instr, Program
from hlo_viz.ir.records import EXPORT, StepRecord
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait
from hlo_viz.prose import counted, listed

# For each body, how many ops it has that run no other body, and the ops that do. Snapshots share unchanged bodies.
_counted: WeakKeyDictionary[Body, tuple[int, list[Instr]]] = WeakKeyDictionary()
_MAX_CLAUSES = 2


def running_ops(program: Program) -> int:
    """The number of ops that will run: those of the entry, and of the loops, branches and functions that it reaches.

    A fusion or a reduction counts once, whatever it holds. A loop's body counts once, however often it repeats. A call
    counts as the ops that it calls, so inlining it changes nothing.
    """
    if program.entry not in program.bodies:
        return 0
    totals: dict[str, int] = {}
    entered, pending = set(), [program.entry]
    while pending:
        name = pending[-1]
        own, hosts = _own_ops(program.bodies[name])
        if name not in entered:
            entered.add(name)
            pending += [body for host in hosts for body in host.bodies if body not in entered]
            continue
        pending.pop()
        for host in hosts:
            # A recursive call finds no total yet, and counts as one op.
            inner = sum(totals.get(body, 0) for body in host.bodies)
            if opcode(host) == "call" and inner:
                body = program.bodies[host.bodies[0]]
                inner -= 1 + len(body.params) + (body.kind != "computation")
            own += 1 + inner
        totals.setdefault(name, own)
    return totals[program.entry]


def _own_ops(body: Body) -> tuple[int, list[Instr]]:
    if body not in _counted:
        hosts = [instr for instr in body.instrs if instr.bodies and _runs_its_bodies(instr)]
        _counted[body] = len(body.instrs) - len(hosts), hosts
    return _counted[body]


def _runs_its_bodies(instr: Instr) -> bool:
    """Whether the ops of its bodies run as ops of their own. Those of a fusion or a reducer are part of one kernel."""
    if ops.has(instr, Trait.CALL, Trait.CONTROL_FLOW, Trait.SHARDING_REGION):
        return instr.op != "fusion"
    return opcode(instr) not in ops.BY_OPCODE  # Such as the loops of MLIR's other dialects.


def effect(step: StepRecord) -> str:
    """A sentence such as `1,721 ops became 647: 323 fusions were made.`"""
    before, after = step.before.program, step.after.program
    old, new = running_ops(before), running_ops(after)
    if before.syntax != after.syntax and step.name == EXPORT:
        return f"{counted(old, 'op')} of StableHLO became {new:,} of HLO."
    if not any(StepAnalysis(step).diff.counts()):
        return _without_changed_ops(step, new)
    clauses = " and ".join(_clauses(step))
    if old == new:
        return f"{clauses[0].upper()}{clauses[1:]}; the program still has {counted(new, 'op')}."
    return f"{counted(old, 'op')} became {new:,}: {clauses}."


def _were(count: int, noun: str, participle: str) -> str:
    subject = f"{count:,} copies" if noun == "copy" and count != 1 else counted(count, noun)
    return f"{subject} {'was' if count == 1 else 'were'} {participle}"


def _clauses(step: StepRecord) -> list[str]:
    """What happened, in the words that fit nearly all of the step's rewrites. Failing that, how many there were."""
    analysis, before, after = StepAnalysis(step), step.before.program, step.after.program
    diff, rewrites = analysis.diff, analysis.known_rewrites
    if step.origin == "patterns":
        return [_were(len(rewrites), "rewrite", "made")]
    kinds = Counter(rewrite.kind for rewrite in rewrites)
    added = Counter(after.instrs[name].op for name in diff.added)
    edits = [(before.instrs[diff.backward.of(name) or name], after.instrs[name]) for name in diff.changed]
    edits = [(old, new) for old, new in edits if old.types != new.types or not same_attributes(old, new)]
    layouts = sum(old.types != new.types and same_shapes(old, new) for old, new in edits)
    if kinds["fuse"] * 2 > len(rewrites) and added["fusion"]:
        return [_were(added["fusion"], "fusion", "made")]
    if layouts or added["copy"] * 2 > len(diff.added):
        clauses = [f"{counted(layouts, 'op')} got another layout"] * bool(layouts)
        if not diff.removed or step.name == "layout-assignment":
            return clauses + [_were(added["copy"], "copy", "inserted")] * bool(added["copy"])
    if set(kinds) <= {"inline", "prune"} and kinds["inline"]:
        calls = sum(ops.has(before.instrs[name], Trait.CALL) for name in diff.removed)
        return [_were(calls, "call", "inlined")]
    if set(kinds) == {"merge"}:
        return [_were(len(rewrites), "duplicate", "merged")]
    if set(kinds) == {"prune"}:
        return [_were(len(before.bodies.keys() - after.bodies.keys()), "unused computation", "removed")]
    if set(kinds) <= {"remove", "prune"} and not diff.changed:
        return [_were(len(diff.removed), "unused op", "removed")]
    if not (diff.added or diff.removed or diff.moved or edits):
        return [_were(len(diff.changed), "op", "given other operands")]
    return [
        _were(len(rewrites), "difference", "found") if step.name == "diff" else _were(len(rewrites), "rewrite", "made")
    ]


def _without_changed_ops(step: StepRecord, count: int) -> str:
    """The sentence of a step that added, removed, edited and moved no op."""
    before, after = step.before.program, step.after.program
    if "is_scheduled" in after.attrs and "is_scheduled" not in before.attrs:
        return f"The order in which the {counted(count, 'op')} will run was fixed."
    if step.declined:
        return f"No op changed: {_were(len({each.node for each in step.declined}), 'op', 'declined')}."
    if keys := sorted(key for key in {*before.attrs, *after.attrs} if before.attrs.get(key) != after.attrs.get(key)):
        return f"No op changed, but the module's {listed(keys)} did."
    if before.instrs.keys() != after.instrs.keys():
        return "No op changed, but some have other names."
    if any(
        tuple(body.by_name) != tuple(getattr(before.bodies.get(name), "by_name", body.by_name))
        for name, body in after.bodies.items()
    ):
        return "No op changed, but they are in another order."
    return "No op changed."
