"""What the search for a NaN found, as plain data."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hlo_viz.ir.call import Flat
from hlo_viz.ir.program import Instr, Source
from hlo_viz.ir.records import TraceRecord
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.ops import opcode

_JAX_SCOPE = re.compile(r"|main|while|body|cond|branch_\d+_fun|closed_call|checkpoint|remat\w*|shard_map|.*->.*")

Index = tuple[int, ...]
Within = tuple[tuple[Instr, int], ...]
"""The calls, branches and loops around a node, outermost first. Each comes with 0, the branch or the iteration."""


def index_of(flat: Any, shape: Sequence[int]) -> Index:
    return tuple(map(int, np.unravel_index(flat, tuple(shape))))


def turns_of(within: Within) -> tuple[int, ...]:
    return tuple(turn for instr, turn in within if opcode(instr) == "while")


class Operand(NamedTuple):
    """One element that an op read."""

    position: int
    element: Index
    value: Any


class NodeValue(NamedTuple):
    """A node's arrays at one time in the run."""

    arrays: tuple[np.ndarray, ...]
    within: Within


@dataclass(frozen=True)
class OriginRecord:
    """Where one NaN or one infinity was born."""

    instr: Instr
    cause: str
    """`argument`, `constant` or `operation`; for an infinity also `overflow`, `division by zero` or `log(0)`."""
    element: Index
    value: Any
    source: Source | None
    operands: tuple[Operand, ...] = ()
    is_elementwise: bool = False
    """Whether `operands` is all that the op read. Otherwise it holds only the elements at fault."""
    has_products: bool = False
    """Whether `operands` holds the two factors of each product at fault, one product after the other."""
    within: Within = ()
    device: int | None = None
    """Set in a partitioned module, where `element` is an index into that device's shard."""
    path: Mapping[str, Within] = field(default_factory=dict)
    """The nodes that it passed through, in order, each with the enclosing calls and loops when it first got there."""
    entry: Instr | None = None
    """For a constant, the op that brought it into the computation."""
    inferred_at: str = ""
    """An op that does not show which of several NaNs or infinities it passed on."""
    order_dependent: tuple[Instr, Within] | None = None
    """The last op, up to the one that made the NaN, whose result depends on the order in which its terms overflow."""

    @property
    def scope(self) -> str:
        """The user's names for where the op is: `layer3/attn` for `jit(f)/transpose(jvp(layer3))/attn/dot_general`."""
        scopes = (instr.scope for instr in (*(instr for instr, _ in self.within), self.instr))
        parts = (part for scope in scopes for part in re.split("[;[]", scope)[0].split("/")[:-1] if "jit(" not in part)
        names = (part.rpartition("(")[2].rstrip(")") for part in parts)
        return "/".join(dict.fromkeys(name for name in names if not _JAX_SCOPE.fullmatch(name)))

    @property
    def is_backward(self) -> bool:
        """Whether JAX's name for the op, or for something around it, puts it in a backward pass."""
        return any("transpose(" in instr.scope for instr in (self.instr, *(instr for instr, _ in self.within)))


@dataclass(frozen=True, eq=False)
class Finding:
    """An output element that XLA computes as NaN, and what is known of its origin."""

    record: TraceRecord
    arguments: Flat
    output: int
    element: Index
    output_name: str = ""
    position: int = 0
    """How many of the record's steps come before the snapshot that the origins are in."""
    nan: OriginRecord | None = None
    infinity: OriginRecord | None = None
    untraced: str = ""
    """Why `nan` is None."""
    culprit: str | None = None
    """The pass, or `codegen`, that makes the NaN, if the program as written does not."""
    step: int | None = None
    is_compiled_away: bool = False
    """Whether only the program as written gives a NaN."""
    notes: tuple[str, ...] = ()
    look: Callable[[Collection[str]], dict[str, NodeValue]] | None = None
    """Runs the snapshot again, and returns the values of some nodes in the iteration nearest to the NaN's."""

    @property
    def snapshot(self) -> Snapshot:
        return self.record.snapshots[self.position]
