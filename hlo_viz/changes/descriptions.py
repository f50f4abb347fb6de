"""Says in a line what one rewrite did."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property

from hlo_viz import ops
from hlo_viz.changes.expressions import constant_text, expression, mention, op_name
from hlo_viz.changes.matching.signatures import attributes, same_attributes, same_shapes
from hlo_viz.ir.literals import is_constant
from hlo_viz.ir.program import Instr
from hlo_viz.ir.records import RewriteRecord
from hlo_viz.ir.types import Tensor, leaves
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait
from hlo_viz.prose import counted, listed

_MAX_VALUE = 30


def describe(rewrite: RewriteRecord) -> str:
    """A caption, such as `divide(x, 4) → multiply(x, 0.25)`."""
    change = _Change(rewrite)
    if change.is_swap:
        return " → ".join(change.swap_texts)
    return _PHRASES[change.kind](change)


def predicate(rewrite: RewriteRecord) -> str:
    """What follows a pass's name in a sentence: `replaced divide(x, 4) by multiply(x, 0.25)`."""
    change = _Change(rewrite)
    return "replaced " + " by ".join(change.swap_texts) if change.is_swap else _PHRASES[change.kind](change)


class _Change:
    def __init__(self, rewrite: RewriteRecord) -> None:
        self.rewrite = rewrite
        self.before, self.after = rewrite.before.program, rewrite.after.program
        self.removed = [self.before.instrs[name] for name in rewrite.removed]
        self.added = [self.after.instrs[name] for name in rewrite.added]
        self.changed = [self.after.instrs[name] for name in rewrite.changed]

    @cached_property
    def kind(self) -> str:
        """A pattern's rewrite has no kind, and is described by its effect."""
        effect = "replace" if self.swap else "remove" if self.removed else "insert" if self.added else "edit"
        return self.rewrite.kind or effect

    @cached_property
    def swap(self) -> tuple[str, str] | None:
        return next(iter(self.rewrite.replaced.items()), None)

    @property
    def is_swap(self) -> bool:
        return self.kind == "replace" and self.swap is not None

    @property
    def swap_texts(self) -> tuple[str, str]:
        """The old and the new expression. If they read the same, each is preceded by its op or its type."""
        first, second = self.old_text, self.new_text
        if first != second or self.swap is None:
            return first, second
        old, new = self.before.instrs[self.swap[0]], self.after.instrs[self.swap[1]]
        if old.op != new.op:
            return f"{old.op} {first}", f"{new.op} {second}"
        return (first, second) if same_shapes(old, new) else (f"{old.type} {first}", f"{new.type} {second}")

    @property
    def old_text(self) -> str:
        return expression(self.before, self.swap[0] if self.swap else self.removed[0].name, self.rewrite.removed)

    @property
    def new_text(self) -> str:
        return expression(self.after, self.swap[1] if self.swap else self.added[0].name, self.rewrite.added)


def _ops(instrs: Iterable[Instr]) -> str:
    """Lists the ops that compute something, or all of them if none does."""
    everything = list(instrs)
    working = [instr for instr in everything if not ops.has(instr, Trait.STRUCTURE, Trait.CALL)]
    telling = [instr for instr in working if opcode(instr) not in ("broadcast", "bitcast")] or working or everything
    return listed(list(dict.fromkeys(map(op_name, telling))))


def _fused(change: _Change) -> str:
    wrapper = next(instr for instr in (*change.added, *change.changed) if opcode(instr) in ("fusion", "call"))
    inside = change.after.bodies[wrapper.bodies[0]].by_name
    members = [instr for instr in (*change.changed, *change.added) if instr.name in inside]
    verb = "fused" if wrapper.op == "fusion" else "outlined"
    return f"{verb} {_ops(members) or 'nothing'} into {wrapper.name}"


def _inlined(change: _Change) -> str:
    call = change.removed[0]
    target = call.bodies[0] if opcode(call) == "call" else call.name
    return f"inlined {target}: {_ops(change.changed)}"


def _merged(change: _Change) -> str:
    twin = change.after.instrs[change.swap[1]] if change.swap else change.removed[0]
    return f"merged {change.old_text} with the identical {twin.name}"


def _pruned(change: _Change) -> str:
    bodies = list(dict.fromkeys(change.before.body_of[instr.name] for instr in change.removed))
    if len(bodies) == 1:
        return f"removed the unused computation {bodies[0]}"
    return f"removed {len(bodies)} unused computations"


def _edited(change: _Change) -> str:
    if not change.changed:
        return "changed no instruction"
    new = change.changed[0]
    more = f", and {counted(len(change.changed) - 1, 'other')}" if len(change.changed) > 1 else ""
    old = change.before.instrs.get(change.rewrite.earlier_name(new.name))
    if old is None or old.op != new.op:
        return f"changed {mention(new)}{more}"
    if is_constant(new) and old.types == new.types:
        values = constant_text(change.before, old), constant_text(change.after, new)
        if values[0] != values[1]:
            return f"changed {mention(new)} from {values[0]} to {values[1]}{more}"
    if old.operands != new.operands and old.types == new.types and same_attributes(old, new):
        first = expression(change.before, old.name, (old.name, *change.rewrite.removed))
        second = expression(change.after, new.name, (new.name, *change.rewrite.added))
        if first != second:
            return f"changed {first} to {second}{more}"
    return f"changed {edit(old, new)}{more}"


def edit(old: Instr, new: Instr) -> str:
    """What differs between two versions of an instruction: `the layout of dot dot.3 from {1,0} to {0,1}`."""
    subject = mention(new)
    if not same_shapes(old, new):
        return f"the type of {subject} from {_short(old.type)} to {_short(new.type)}"
    if old.types != new.types:
        return f"the layout of {subject} from {_short(_layout(old))} to {_short(_layout(new))}"
    if keys := sorted({key for key, _ in attributes(old) ^ attributes(new)}):
        first, second = (_short(instr.attrs.get(keys[0], "none")) for instr in (old, new))
        return f"{keys[0]} of {subject} from {first} to {second}"
    if old.bodies != new.bodies and old.operands == new.operands:
        return f"what {subject} calls"
    return f"the operands of {subject}" if old.operands != new.operands else f"the result to {subject}"


def _layout(instr: Instr) -> str:
    return " ".join(leaf.layout for leaf in leaves(instr.type) if isinstance(leaf, Tensor)).strip() or "none"


def _short(value: object) -> str:
    text = str(value)
    return text if len(text) <= _MAX_VALUE else f"{text[: _MAX_VALUE - 1]}…"


def _moved(change: _Change, verb: str, goal: str) -> str:
    members = [*change.changed, *change.added]
    return f"{verb} {counted(len(members), 'op')} {goal}: {_ops(members)}"


_PHRASES: dict[str, Callable[[_Change], str]] = {
    "fuse": _fused,
    "inline": _inlined,
    "replace": lambda change: f"removed {change.old_text}",
    "merge": _merged,
    "remove": lambda change: f"removed {change.old_text}",
    "insert": lambda change: f"inserted {change.new_text}",
    "edit": _edited,
    "move": lambda change: _moved(change, "moved", f"into {change.after.body_of[change.changed[0].name]}"),
    "export": lambda change: _moved(change, "wrote", f"as {change.after.syntax.upper()}"),
    "prune": _pruned,
}
