"""Each oracle yields a verdict for every claim that it can judge, and for every claim that should have been made."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from benchmarks.lineage import labels, values
from hlo_viz import ops
from hlo_viz.changes.analysis import StepAnalysis
from hlo_viz.changes.history import history
from hlo_viz.formats import mlir
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ir.records import StepRecord, TraceRecord
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.ops.definition import Trait


class Verdict(NamedTuple):
    outcome: Literal["right", "wrong", "unknown"]
    is_contraction: bool
    step: str
    detail: str
    is_collective: bool


def _verdict(claim: object, is_right: bool, instr: Instr, step: str, truth: object = "") -> Verdict:
    outcome = "unknown" if not claim else "right" if is_right else "wrong"
    row, detail = ops.in_xla(instr), f"{instr.name}: said {claim}, not {truth}"
    return Verdict(outcome, row.has(Trait.CONTRACTION), step, detail, row.has(Trait.ACROSS_DEVICES))


def _computes(instr: Instr) -> bool:
    return not ops.has(instr, Trait.STRUCTURE, Trait.CALL)


def by_labels(labelled: TraceRecord, shown: TraceRecord) -> Iterator[Verdict]:
    """An op comes from an op with the same label. An op that kept its name is not counted, since that is too easy.

    An op that does the work of several has the label of only one, as when `transpose(dot)` becomes a dot. The claim is
    then right if it names an op of the same kind first, and the op with the label as well.
    """
    for index, (step, seen) in enumerate(zip(labelled.steps, shown.steps)):
        before, after, analysis = step.before.program.instrs, step.after.program.instrs, StepAnalysis(seen)
        owners = {label: name for name in _telling(step.before.program) for label in labels.of(before[name])}
        for name, instr in after.items():
            own = labels.of(instr)
            is_kept = name in before and labels.of(before[name]) <= own and step.name != "diff"
            truth = [owners[label] for label in own if label in owners]
            if truth and _computes(instr) and not is_kept and not _is_borrowed(instr, step.after.program):
                claim = analysis.predecessor(name)
                claims = [claim] if claim else []
                if claim and ops.opcode(before[claim]) == ops.opcode(instr):
                    claims += analysis.lineage.predecessors(name)
                is_right = any(own & labels.of(before[each]) for each in claims)
                yield _verdict(claim, is_right, instr, f"{index} {step.name}", truth[0])


def by_labels_forward(labelled: TraceRecord, shown: TraceRecord) -> Iterator[Verdict]:
    """If a removed op's label is on an added op, its successors or helpers include such an op, and it was not unused.

    Only a label that one op had is evidence. XLA leaves many new ops without a label of their own, and a claim that
    names one of those is judged only if another op that it names has the label.
    """
    for index, (step, seen) in enumerate(zip(labelled.steps, shown.steps)):
        before, after, analysis = step.before.program.instrs, step.after.program.instrs, StepAnalysis(seen)
        holders = Counter(label for instr in before.values() for label in labels.of(instr))
        added = (after[name] for name in analysis.diff.added if not _is_borrowed(after[name], step.after.program))
        carriers = {label: new.name for new in added if _computes(new) for label in labels.of(new)}
        for name in sorted(set(_telling(step.before.program)).intersection(analysis.diff.removed)):
            own, lineage = labels.of(before[name]), analysis.lineage
            truth = next((carriers[label] for label in own if label in carriers and holders[label] == 1), None)
            claims = [*lineage.successors(name), *lineage.helpers(name)]
            found = [labels.of(after[new]) for new in claims]
            is_right = any(own & each for each in found)
            is_judged = all(found) and not any(_is_borrowed(after[new], step.after.program) for new in claims)
            if truth and (is_right or is_judged):
                claim = "unused" if name in lineage.unused else claims
                yield _verdict(claim, is_right, before[name], f"{index} {step.name}", truth)


def _telling(program: Program) -> Iterator[str]:
    """XLA spreads the label of a call over the ops that it inlines, and that of a constant over the ops that use it."""
    for name, instr in program.instrs.items():
        source = instr
        while source.operands and ops.has(source, Trait.REPEATS, Trait.REARRANGES):
            source = program.instrs[source.operands[0].name]
        if _computes(instr) and ops.opcode(source) != "constant":
            yield name


def _is_borrowed(instr: Instr, program: Program) -> bool:
    """XLA gives an op's label to the data movement that a pass builds on top of it, whichever op that is meant for."""
    if ops.has(instr, Trait.REDUCTION):
        return False  # An all-reduce completes the op under it.
    is_movement = instr.operands and ops.has(instr, Trait.MOVES, Trait.REARRANGES, Trait.ACROSS_DEVICES)
    return bool(is_movement and labels.of(instr) & labels.of(program.instrs[instr.operands[0].name]))


def end_to_end(labelled: TraceRecord, shown: TraceRecord, sums: list[values.Sums]) -> Iterator[Verdict]:
    """A dot or convolution of the initial program ends as those that have its label, or else its elements."""
    first, last = labelled.initial.program.instrs, labelled.final.program.instrs
    finals = [instr for instr in last.values() if ops.has(instr, Trait.CONTRACTION)]
    for name, instr in first.items():
        if ops.has(instr, Trait.CONTRACTION):
            truth = {new.name for new in finals if labels.of(new) & labels.of(instr)}
            if not truth and sums and name in sums[0]:
                ran = (new.name for new in finals if new.name in sums[-1])
                truth = {new for new in ran if values.agree(sums[0][name], sums[-1][new], in_order=False)}
            if truth:
                end = history(shown, name, 0).end
                dots = {new for new in end if ops.has(last[new], Trait.CONTRACTION)}
                yield _verdict(end, dots == truth and end[0] in truth, instr, "forward", truth)
                for new in truth:
                    origin = history(shown, new, len(shown.steps)).origin.rpartition(" ")[2]
                    yield _verdict(origin, origin == name, last[new], "backward", name)


def by_values(shown: TraceRecord, sums: list[values.Sums]) -> Iterator[Verdict]:
    """An op has the values of what it is matched with or replaced by. A dot has the elements of its successor.

    A claim is missing if a removed op has no successor, though an added op has its values. Partitioning is left out,
    since it turns each value into shards.
    """
    for index, (step, olds, news) in enumerate(zip(shown.steps, sums, sums[1:])):
        if step.name == "spmd-partitioning":
            continue
        analysis, where = StepAnalysis(step), f"{index} {step.name}"
        before, after, diff = step.before.program.instrs, step.after.program.instrs, analysis.diff
        pairs = [(old, new) for new, old in diff.backward.items() if old != new]
        for old, new in (*pairs, *diff.replaced.items()):
            if old in olds and new in news:
                # An op that was edited, such as a dot that took in a transpose, may order its elements in another way.
                in_order = diff.backward.of(new) != old or new not in diff.changed or new in diff.rewired
                yield _verdict(new, values.agree(olds[old], news[new], in_order=in_order), before[old], where)
        for old in filter(olds.__contains__, diff.removed):
            successors = analysis.successors(old)
            dots = [new for new in successors if new in news and ops.has(after[new], Trait.CONTRACTION)]
            if dots and ops.has(before[old], Trait.CONTRACTION):
                is_right = all(values.agree(olds[old], news[new], in_order=False) for new in dots)
                value = diff.replaced.get(old, "")
                if not is_right and value in news and values.agree(olds[old], news[value], in_order=True):
                    # A grouped convolution is expanded into a larger one, from which its elements are then selected.
                    is_right = dots == [_nearest_contraction(step.after.program, value)]
                yield _verdict(dots, is_right, before[old], where)
            elif not successors and _computes(before[old]) and not ops.has(before[old], Trait.REPEATS):
                ran = (new for new in diff.added if new in news and _computes(after[new]))
                if twin := next((new for new in ran if values.agree(olds[old], news[new], in_order=True)), None):
                    yield _verdict(None, False, before[old], where, twin)


def _nearest_contraction(program: Program, name: str) -> str | None:
    names = {name: None}
    pending = [name]
    for each in pending:
        if ops.has(program.instrs[each], Trait.CONTRACTION):
            return each
        operands = dict.fromkeys(ref.name for ref in program.instrs[each].operands if ref.name not in names)
        names |= operands
        pending += operands
    return None


def by_journal(step: StepRecord, *, as_log: bool) -> Iterator[Verdict]:
    """An op comes from the op that a pattern rewrote, or from itself. The matcher sees only anonymous text."""
    before, after = step.before.program, step.after.program
    origins = {name: name for name in before.instrs}
    for rewrite in step.rewrites or ():
        if head := next(iter([*rewrite.replaced, *rewrite.removed]), None):
            origins |= dict.fromkeys(rewrite.added, origins.get(head, ""))
    (first, old_names), (second, new_names) = _anonymous(before, "a"), _anonymous(after, "b")
    if as_log:
        dumps = (f"// *** IR Dump After {name} ***\n{text}" for name, text in (("start", first), ("pass", second)))
        (seen,) = mlir.load("".join(dumps)).steps
    else:
        seen = StepRecord("diff", Snapshot.of(mlir.read(first)), Snapshot.of(mlir.read(second)), "mlir")
    for read, name in zip(mlir.read(second).instrs, seen.after.program.instrs, strict=True):
        instr = after.instrs.get(new_names.get(read, ""))
        if instr and _computes(instr) and origins.get(instr.name):
            claim = old_names.get(StepAnalysis(seen).predecessor(name) or "")
            yield _verdict(claim, claim == origins[instr.name], instr, step.name, origins[instr.name])


def _anonymous(program: Program, prefix: str) -> tuple[str, dict[str, str]]:
    """The program's text with numbers for names and with no locations, and the name that each number stands for."""
    numbers = {name: f"{prefix}{index}" for index, name in enumerate(program.instrs)}

    def renamed(instr: Instr) -> Instr:
        operands = tuple(Ref(numbers[name], result) for name, result in instr.operands)
        return instr._replace(name=numbers[instr.name], operands=operands, scope="", source=None)

    bodies = {
        name: replace(
            body,
            instrs=tuple(map(renamed, body.instrs)),
            params=tuple(numbers[param] for param in body.params),
            root=numbers.get(body.root, ""),
        )
        for name, body in program.bodies.items()
    }
    return mlir.write(replace(program, bodies=bodies)), {number: name for name, number in numbers.items()}
