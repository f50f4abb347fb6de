"""The interface of an inference rule, and the rules of ops whose results depend on no operand."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hlo_viz import ops
from hlo_viz.evaluator.assembly import Term
from hlo_viz.evaluator.batch import Batch
from hlo_viz.ir import literals
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ir.types import Tensor, Type, flattened, map_leaves
from hlo_viz.ops import attributes
from hlo_viz.ops.indexing.pieces import Shape, shape_of, within
from hlo_viz.values.ranges import Ranges, between, exactly, hull_of, is_integral, limits, static_type, uniform, unknown

NONE_KNOWN = np.array(False)
Source = tuple[int, Sequence[int | None] | None]
"""The position of an operand, and an index into it.

None in place of the index means any element. None within the index means any position along that dimension.
"""


@dataclass(frozen=True, slots=True)
class PendingArray:
    """An array for which we know which elements are known, but XLA has yet to compute their values.

    A later round may find that more of its elements are known.
    """

    type: Tensor
    known: np.ndarray
    term: Term | None = None

    @property
    def shape(self) -> Shape:
        return shape_of(self.type)


State = Ranges | PendingArray


@dataclass(frozen=True, slots=True)
class Request:
    """Lets a rule add ops to the next batch that XLA evaluates."""

    batch: Batch
    limit: int
    captured: Mapping[Ref, Term] = field(default_factory=dict)

    def term(self, state: State, shape: Shape | None = None) -> Term:
        """Returns the array as a term, compact or broadcast to `shape`. Its unknown elements hold arbitrary values."""
        if isinstance(state, Ranges):
            term = self.batch.given(state.low)
        else:
            term = state.term or self.batch.given(unknown(state.type).low)
        return term if shape is None else self.batch.broadcast(term, within(shape, self.limit))

    def apply(self, instr: Instr, terms: Sequence[Term], types: Sequence[Type] | None = None) -> list[Term]:
        return self.batch.apply(instr, terms, types, self.captured)


class Rule:
    """Infers the facts of one array among the results of an op.

    This base class is the rule of any op that has no other: XLA computes the result if all the operands are fully
    known, and otherwise nothing is known.
    """

    evaluates = True
    """Whether XLA must compute the known elements. It need not if they are only copies of known elements."""
    keeps_axes = False
    """Whether each dimension of an operand is the same dimension of the result."""
    reason = "has a size that is known only at run time"
    """Why an element is unknown when none of its sources is. This is the predicate of a sentence about the op."""

    def __init__(self, program: Program, instr: Instr, leaf: int, declared: Type, operands: Sequence[Type]) -> None:
        self.program = program
        self.instr = instr
        self.leaf = leaf
        self.declared = declared
        self.type = static_type(declared)
        self.shape = shape_of(self.type)
        self.operand_types = operands

    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        """Returns the mask of the elements that depend only on known elements of the operands."""
        known = all(operand.known.all() for operand in operands) and not any(self.declared_sizes())
        return np.array(known, ndmin=len(self.shape))

    def term(self, operands: Sequence[State], request: Request) -> Term:
        """Adds the op to the batch, and returns the term that will hold its computable elements."""
        within(self.shape, request.limit)
        return request.apply(self.instr, [request.term(operand, operand.shape) for operand in operands])[self.leaf]

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        """Returns the facts that follow from those of the operands, without asking XLA."""
        return unknown(self.type)

    def rough_bounds(self, operands: Sequence[Ranges]) -> Ranges:
        """Returns less precise facts, for when `bounds` has raised TooLarge."""
        return unknown(self.type)

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        """Lists the elements that the one at `index` depends on, with the best explanation first."""
        return [(position, None) for position in range(len(operands))]

    def result_axis(self, position: int, axis: int) -> int | None:
        """Returns the dimension of the result that a dimension of an operand becomes unchanged, or None."""
        return axis if self.keeps_axes else None

    def without_padding(self, operands: Sequence[Ranges], position: int, axis: int) -> Ranges | None:
        """Returns the facts to use for an operand with a dynamic dimension that has no `result_axis`.

        They must hold whatever the size of that dimension is. None means that the rule cannot handle the dimension.
        """
        return None

    def sizes(self, operands: Sequence[Ranges]) -> tuple[Ranges | None, ...]:
        """Returns the facts about the run-time size of each dynamic dimension of the result."""
        if not any(operand.sizes for operand in operands):
            return self.declared_sizes()
        incoming: list[list[Ranges]] = [[] for _ in self.shape]
        for position, operand in enumerate(operands):
            for axis, size in enumerate(operand.sizes):
                if size and (target := self.result_axis(position, axis)) is not None:
                    incoming[target].append(size)
        declared = self.declared_sizes() or [None] * len(self.shape)
        return tuple(hull_of(sizes) if sizes else fallback for sizes, fallback in zip(incoming, declared))

    def declared_sizes(self) -> tuple[Ranges | None, ...]:
        """Returns the facts about those sizes that follow from the result's type alone."""
        if not isinstance(self.declared, Tensor) or self.declared.is_static:
            return ()
        written = zip(self.declared.shape or (), self.shape)
        return tuple(size_between(0, bound) if size is None else None for size, bound in written)

    def resized(self, shape: Shape) -> list[Type]:
        """Returns the op's result types, with every array given this shape."""
        return [map_leaves(type_, lambda leaf: Tensor(static_type(leaf).dtype, shape)) for type_ in self.instr.types]


def size_between(low: int, high: int) -> Ranges:
    return between(Tensor("s32"), low, min(high, limits("s32")[1]))


class BoundsOnlyRule(Rule):
    """A rule that never asks XLA for anything, so that all its facts come from `bounds`."""

    evaluates = False

    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        return NONE_KNOWN


class UnknownRule(Rule):
    """The rule of a result that is unknown whatever the operands are."""

    evaluates = False

    def __init__(self, program: Program, instr: Instr, declared: Type, reason: str) -> None:
        super().__init__(program, instr, 0, declared, ())
        self.reason = reason


class ConstantRule(Rule):
    evaluates = False
    reason = "is a constant whose elements are not plain numbers"

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        value = flattened(literals.constant_value(self.instr))[self.leaf]
        return exactly(self.type, value) if value is not None and Tensor.of(value) == self.type else unknown(self.type)


class ConstantLikeRule(BoundsOnlyRule):
    """A constant that takes its shape, and nothing else, from its operand."""

    keeps_axes = True

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        value = literals.attribute(self.instr, "value")
        return exactly(self.type, uniform(value, len(self.shape), self.type.numpy_dtype))

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        return []


class IotaRule(Rule):
    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        return np.array(True, ndmin=len(self.shape))

    def term(self, operands: Sequence[State], request: Request) -> Term:
        extent = within([size if axis == self._axis else 1 for axis, size in enumerate(self.shape)], request.limit)
        iota = ops.new(self.instr.syntax, "", "iota", (), Tensor(self.type.dtype, extent), self.instr.attrs)
        return request.apply(iota, [])[0]

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        last = self.shape[self._axis] - 1
        fits = is_integral(self.type) and last <= limits(self.type.dtype)[1]
        return between(self.type, 0, last) if fits else unknown(self.type)

    @property
    def _axis(self) -> int:
        return attributes.IOTA_DIMENSION.of(self.instr)
