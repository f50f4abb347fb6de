"""Turns some of a program's instructions into cards, boxes and edges."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from hlo_viz import ops
from hlo_viz.draw.cards import labels
from hlo_viz.draw.metrics import shorten
from hlo_viz.draw.scene import Box, Card, Edge, Grid, Panel, Span
from hlo_viz.draw.select.lens import Lens
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait

_OPENED_AT_MOST = 40


@dataclass(frozen=True)
class Annotation:
    """What an analysis has to say on a node."""

    mark: str | None = None
    """None leaves the diff's mark."""
    grid: Grid | None = None
    note: str = ""


Annotate = Callable[[str], Annotation | None]


@dataclass(frozen=True)
class Annotations:
    """Everything on one panel that is not the program itself."""

    notes: Mapping[str, str] = field(default_factory=dict)
    highlight: Collection[str] = ()
    opened: Sequence[str] = ()
    closed: Collection[str] = ()
    revealed: Sequence[str] = ()
    """Nodes to draw, whether or not they are near the change."""
    annotate: Annotate = lambda name: None
    lit: Sequence[str] = ()
    """The nodes of a path, in order."""
    marks: Mapping[str, str] = field(default_factory=dict)
    """These and `lit` bring no node into the picture. In an overview they go on the groups that hold their nodes."""

    def is_lit(self, name: str) -> bool:
        return name in self.highlight or name in self.lit

    @property
    def pinned(self) -> list[str]:
        """Nodes that get a card of their own, even if they could sit inside their user."""
        return [*self.notes, *self.highlight, *self.revealed]


@dataclass(frozen=True)
class Marking:
    """How one side of a diff marks its nodes and edges."""

    mark: Callable[[str], str] = lambda name: ""
    counterpart: Callable[[str], Instr | None] = lambda name: None


def contents(program: Program, name: str) -> list[str]:
    """What opening a node shows: its bodies' instructions, or those nearest each root if there are many."""
    shown: list[str] = []
    bodies = [program.bodies[body] for body in program.instr(name).bodies]
    most = min(_OPENED_AT_MOST, 3 * _OPENED_AT_MOST // max(len(bodies), 1))
    for body in bodies:
        if len(body.instrs) <= most:
            shown += body.by_name
            continue
        near = [body.root or body.instrs[-1].name]
        for each in near:
            fresh = dict.fromkeys(ref.name for ref in program.instr(each).operands if ref.name not in near)
            near += list(fresh)[: max(0, min(6, most // 2 - len(near)))]
        shown += near
    return shown


def build_panel(
    title: str,
    lens: Lens,
    focus: Sequence[str],
    context: Sequence[str],
    dressing: Annotations,
    marking: Marking,
    pinned: Collection[str] = (),
) -> Panel:
    program = lens.program
    in_focus = set(focus)
    wanted = [name for name in dict.fromkeys([*focus, *context]) if lens.is_drawn(name)]
    operands = {name: lens.operands(name) for name in wanted}
    literal = {ref.name: lens.literal(ref.name) for refs in operands.values() for ref in refs}
    refused = (name for name in wanted if literal.get(name) and (dressing.annotate(name) or Annotation()).note)
    own_card = {*pinned, *dressing.pinned, *refused}
    absorbed = {name for name, text in literal.items() if text is not None and name not in own_card}
    absorbed |= {ref.name for name in absorbed for ref in lens.operands(name)} - own_card
    drawn = dict.fromkeys(name for name in wanted if name not in absorbed)

    cards, edges = [], []
    for name in drawn:
        instr, refs = program.instr(name), operands[name]
        inlined = [None if ref.name in drawn else literal[ref.name] for ref in refs]
        annotation = dressing.annotate(name) or Annotation()
        mark = marking.mark(name)
        other = marking.counterpart(name) if mark == "changed" and name in in_focus else None
        cards.append(
            Card(
                name,
                labels.card_lines(program, instr, inlined, other, brief=name not in in_focus),
                box=_box_name(lens, name),
                mark=dressing.marks.get(name, mark if annotation.mark is None else annotation.mark),
                quiet=name not in in_focus and annotation.mark is None,
                hidden_operands=len({ref.name for ref in refs if ref.name not in drawn and not literal[ref.name]}),
                hidden_users=sum(user not in drawn and user not in absorbed for user in lens.users(name)),
                opens=bool(instr.bodies) and not any(lens.hosts.get(body) == name for body in instr.bodies),
                grid=annotation.grid,
                note="\n".join(filter(None, (dressing.notes.get(name), annotation.note))),
                highlighted=dressing.is_lit(name),
                tooltip=shorten(f"{name} = {instr.type} {instr.op}", 200),
            )
        )
        ordered = inlined.count(None) > 1 and not ops.has(instr, Trait.COMMUTATIVE)
        edges += [
            Edge(
                ref.name,
                name,
                operand=str(place) if ordered else "",
                result=f"#{ref.result}" if len(program.instr(ref.name).types) > 1 else "",
                highlighted=dressing.is_lit(ref.name) and dressing.is_lit(name),
            )
            for place, ref in enumerate(refs)
            if ref.name in drawn
        ]
    for body, host in lens.hosts.items():
        root = program.bodies[body].root
        if host in drawn and root and (last := lens.source_of(Ref(root)).name) in drawn:
            edges.append(Edge(last, host, dashed=True))
    return Panel(title, tuple(cards), _boxes(lens, cards, dressing, marking), tuple(edges))


def _box_name(lens: Lens, name: str) -> str:
    body = lens.program.body_of[name]
    return body if body in lens.hosts else ""


def _boxes(lens: Lens, cards: Sequence[Card], dressing: Annotations, marking: Marking) -> tuple[Box, ...]:
    """A box for each body with a card in it, and for the bodies around those."""
    boxes: dict[str, Box] = {}
    pending = [card.box for card in cards]
    for body in pending:
        if not body or body in boxes:
            continue
        host = lens.hosts[body]
        stands_for = host if host in lens.boxed else ""
        boxes[body] = Box(
            body,
            _box_label(lens, body),
            box=_box_name(lens, host) if host else "",
            node=host,
            mark=marking.mark(host) if stands_for else "",
            note=dressing.notes.get(stands_for, ""),
            highlighted=stands_for in dressing.highlight,
        )
        pending.append(boxes[body].box)
    return tuple(boxes.values())


def _box_label(lens: Lens, body: str) -> tuple[Span, ...]:
    program, host = lens.program, lens.hosts[body]
    callers = [host] if host else program.callers.get(body, [])
    if len(callers) != 1:
        return Span(shorten(body, 22), "op"), Span(f" {len(callers) or 'no'} callers", "name")
    caller = program.instr(callers[0])
    if host in lens.boxed:
        called = opcode(caller) == "call"
        return Span(opcode(caller), "op"), Span(f" {shorten(body if called else host, 22)}", "name")
    place, roles = caller.bodies.index(body), ops.of(caller).body_roles
    role = roles[place] if place < len(roles) else f"branch {place}" if len(caller.bodies) > 1 else "body"
    return Span(role, "op"), Span(f" of {shorten(caller.name, 20)}", "name")
