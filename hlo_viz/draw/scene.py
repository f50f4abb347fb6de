"""A picture as plain data: what is in it, before anything is placed or painted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Role = Literal["op", "literal", "type", "name"]


class Span(NamedTuple):
    text: str
    role: Role


Line = tuple[Span, ...]


class Cell(NamedTuple):
    text: str
    state: Literal["known", "unknown", "differs", "non-finite"] = "known"
    heat: float = 0.0
    """Where the value lies in its array's range, from 0 to 1."""


@dataclass(frozen=True)
class Grid:
    """Some of a tensor's elements, and a line on the rest."""

    rows: tuple[tuple[Cell, ...], ...] = ()
    caption: str = ""
    cell_width: float = 0.0
    """Too narrow for text in a heat map."""


@dataclass(frozen=True)
class Card:
    """One instruction, a group of them, or a stub that stands for the far end of a long edge."""

    name: str
    lines: tuple[Line, ...]
    kind: Literal["node", "group", "stack", "stub"] = "node"
    box: str = ""
    mark: str = ""
    """A key of `themes.MARKS`."""
    quiet: bool = False
    """Whether it is only there as context."""
    hidden_operands: int = 0
    hidden_users: int = 0
    opens: bool = False
    grid: Grid | None = None
    note: str = ""
    highlighted: bool = False
    tooltip: str = ""


@dataclass(frozen=True)
class Box:
    """A body, open around its cards."""

    name: str
    label: Line
    box: str = ""
    node: str = ""
    """The instruction that it stands for or belongs to, if any."""
    mark: str = ""
    note: str = ""
    highlighted: bool = False


@dataclass(frozen=True)
class Edge:
    tail: str
    head: str
    operand: str = ""
    result: str = ""
    """Which operand and which result, where that matters."""
    mark: str = ""
    dashed: bool = False
    highlighted: bool = False


@dataclass(frozen=True)
class Panel:
    title: str
    cards: tuple[Card, ...]
    boxes: tuple[Box, ...] = ()
    edges: tuple[Edge, ...] = ()


@dataclass(frozen=True)
class Scene:
    """One panel, or a before and an after."""

    panels: tuple[Panel, ...]
    caption: str = ""
    places: Mapping[str, str] = field(default_factory=dict)
    """For a card of the second panel, the card of the first whose place it takes."""


class Room(NamedTuple):
    """The space that one panel should fit, in the picture's own units."""

    width: float
    height: float
