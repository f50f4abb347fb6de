"""Titles for what only a GPU's pipeline makes: library calls, merged dots and collectives, asynchronous ops."""

from __future__ import annotations

from hlo_viz import ops
from hlo_viz.changes.descriptions import edits
from hlo_viz.changes.kinds.shapes import constant_behind, short_name, value_of
from hlo_viz.changes.kinds.wording import a, joined, plural
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.records import RewriteRecord
from hlo_viz.ir.types import leaves
from hlo_viz.ops import libraries
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.flow import ELEMENT, asynchronous_work

_STEPS = {"scale": "scaling", "add": "addition"}


def gpu_title(rewrite: RewriteRecord) -> str | None:
    before, after = rewrite.before.program, rewrite.after.program
    removed, added = [*map(before.instr, rewrite.removed)], [*map(after.instr, rewrite.added)]
    for new in added:
        if new.op == "async-done":
            return f"split {a(_started(after, new))} into a start and a done, so that other ops can run meanwhile"
        if libraries.routine_of(new):
            return _library_call(removed, new, after)
    if removed and removed[0].op == "async-done" and any(ops.has(new, Trait.ACROSS_DEVICES) for new in added):
        return f"join the start and the done of {a(_started(before, removed[0]))}"
    if removed and ops.has(removed[0], Trait.ACROSS_DEVICES) and _is_combined(rewrite, removed[0]):
        return f"combine {plural(removed[0].op)} into one"
    if any(old.op == "dot" for old in removed) and any(_cuts_merged_dot(after, new) for new in added):
        return "dot → a slice of one larger dot, merged with others that share an operand"
    return next(filter(None, (_library_call([old], new, after) for old, new in edits(rewrite)[:1])), None)


def extends_library_fusion(rewrite: RewriteRecord, library: str) -> bool:
    """Whether a rewrite of the kind `fuse` started from a fusion that was already that library's."""
    before = rewrite.before.program
    earlier = [name for name in map(rewrite.earlier_name, rewrite.changed) if name in before.instrs]
    hosts = [host for name in earlier for host in before.callers.get(before.body_of[name], ())]
    return any(libraries.library_of(before.instrs[name]) == library for name in (*earlier, *hosts))


def _started(program: Program, done: Instr) -> str:
    work = asynchronous_work(program, done)
    return short_name(work) if work else "op"


def _library_call(olds: list[Instr], new: Instr, after: Program) -> str | None:
    routine = libraries.routine_of(new)
    if routine is None:
        return None
    earlier = [old for old in olds if libraries.routine_of(old) is routine]
    had = libraries.epilogue(earlier[0]).steps if earlier else []
    if routine.like == "convolution" and len(new.operands) > 2 and _is_zero(after, new.operands[2].name):
        had.append("bias")  # cuDNN has no epilogue without a bias, so XLA gives it one of zeros.
    gained = joined([_STEPS.get(step, step) for step in libraries.epilogue(new).steps if step not in had])
    if earlier and gained:
        return f"fold the {gained} after {a(routine.label)} into it"
    if earlier:
        *results, scratch = zip(leaves(earlier[0].type), leaves(new.type))
        is_resized = results and all(first == second for first, second in results) and scratch[0] != scratch[1]
        return f"set the size of the scratch memory for {a(routine.label)}" if is_resized else None
    if not any(old.op == routine.like for old in olds):
        return None
    return f"{routine.like}{f' with the {gained} after it' * bool(gained)} → {routine.label}"


def _is_zero(program: Program, name: str) -> bool:
    constant = constant_behind(program, program.instrs[name])
    return constant is not None and not value_of(constant).any()


def _cuts_merged_dot(program: Program, new: Instr) -> bool:
    dot = program.instrs[new.operands[0].name] if new.op == "slice" else None
    return bool(dot and dot.op == "dot" and any(program.instrs[name].op == "concatenate" for name, _ in dot.operands))


def _is_combined(rewrite: RewriteRecord, old: Instr) -> bool:
    """Whether a collective's value now comes from one of the same kind that has several operands."""
    after = rewrite.after.program.instrs
    element = after.get(rewrite.replaced.get(old.name, ""))
    whole = after[element.operands[0].name] if element and element.op == ELEMENT else None
    return whole is not None and whole.op == old.op and len(whole.operands) > 1
