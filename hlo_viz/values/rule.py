"""What inference asks of an op, and the answers for ops that it cannot look into."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hlo_viz.evaluator.assembly import Term
from hlo_viz.evaluator.batch import Batch
from hlo_viz.ir import literals
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ir.types import Tensor, Tuple, Type
from hlo_viz.ops import attributes
from hlo_viz.ops.indexing.pieces import Shape, shape_of, within
from hlo_viz.values.ranges import Ranges, between, exactly, frame, hull_of, is_integral, limits, uniform, unknown

NOWHERE = np.array(False)
Source = tuple[int, Sequence[int | None] | None]
"""An operand's position, and an index into it. None stands for any element, or for any along one dimension."""


@dataclass(frozen=True, slots=True)
class Draft:
    """An array whose mask is at hand while XLA has yet to compute its values. More of it may turn out known."""

    type: Tensor
    known: np.ndarray
    term: Term | None = None

    @property
    def shape(self) -> Shape:
        return shape_of(self.type)


State = Ranges | Draft


@dataclass(frozen=True, slots=True)
class Request:
    """The means for one op to ask XLA for its values."""

    batch: Batch
    limit: int
    captured: Mapping[Ref, Term] = field(default_factory=dict)

    def term(self, state: State, shape: Shape | None = None) -> Term:
        """The array, compact or spread to `shape`. What it holds where it is unknown is of no account."""
        if isinstance(state, Ranges):
            term = self.batch.given(state.low)
        else:
            term = state.term or self.batch.given(unknown(state.type).low)
        return term if shape is None else self.batch.broadcast(term, within(shape, self.limit))

    def apply(self, instr: Instr, terms: Sequence[Term], types: Sequence[Type] | None = None) -> list[Term]:
        return self.batch.apply(instr, terms, types, self.captured)


class Rule:
    """One array among an op's results. By default XLA computes it once all its operands are wholly known."""

    evaluates = True
    """False where the known elements are copies of the operands', so that XLA has nothing to compute."""
    reason = "has a size that is known only at run time"

    def __init__(self, program: Program, instr: Instr, leaf: int, declared: Type, operands: Sequence[Type]) -> None:
        self.program = program
        self.instr = instr
        self.leaf = leaf
        self.declared = declared
        self.type = frame(declared)
        self.shape = shape_of(self.type)
        self.operand_types = operands

    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        """The mask of the elements that XLA gets right when it is given the known elements of the operands."""
        known = all(operand.known.all() for operand in operands) and not any(self.declared_sizes())
        return np.array(known, ndmin=len(self.shape))

    def term(self, operands: Sequence[State], request: Request) -> Term:
        within(self.shape, request.limit)
        return request.apply(self.instr, [request.term(operand, operand.shape) for operand in operands])[self.leaf]

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        """All that follows from the operands without XLA."""
        return unknown(self.type)

    def rough_bounds(self, operands: Sequence[Ranges]) -> Ranges:
        """What to settle for when `bounds` would be too large."""
        return unknown(self.type)

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        """The elements that one element depends on, the most to blame first."""
        return [(position, None) for position in range(len(operands))]

    def carried(self, position: int, axis: int) -> int | None:
        """The result's dimension that an operand's becomes untouched, if it does."""
        return None

    def without_padding(self, operands: Sequence[Ranges], position: int, axis: int) -> Ranges | None:
        """The operand as the op sees it along a dynamic dimension that is not carried. None if there is no telling."""
        return None

    def sizes(self, operands: Sequence[Ranges]) -> tuple[Ranges | None, ...]:
        """The size at run time of each dynamic dimension of the result."""
        if not any(operand.sizes for operand in operands):
            return self.declared_sizes()
        carried: list[list[Ranges]] = [[] for _ in self.shape]
        for position, operand in enumerate(operands):
            for axis, size in enumerate(operand.sizes):
                if size and (target := self.carried(position, axis)) is not None:
                    carried[target].append(size)
        declared = self.declared_sizes() or [None] * len(self.shape)
        return tuple(hull_of(sizes) if sizes else fallback for sizes, fallback in zip(carried, declared))

    def declared_sizes(self) -> tuple[Ranges | None, ...]:
        """The sizes as far as the result's type tells."""
        if not isinstance(self.declared, Tensor) or self.declared.is_static:
            return ()
        written = zip(self.declared.shape or (), self.shape)
        return tuple(size_between(0, bound) if size is None else None for size, bound in written)

    def resized(self, shape: Shape) -> list[Type]:
        """The op's result types, with another shape for each array."""

        def resize(type_: Type) -> Type:
            if isinstance(type_, Tuple):
                return Tuple(tuple(map(resize, type_.elements)))
            return Tensor(frame(type_).dtype, shape)

        return list(map(resize, self.instr.types))


def size_between(low: int, high: int) -> Ranges:
    return between(Tensor("s32"), low, min(high, limits("s32")[1]))


class Unknown(Rule):
    """Unknown whatever the operands are."""

    evaluates = False

    def __init__(self, program: Program, instr: Instr, declared: Type, reason: str) -> None:
        super().__init__(program, instr, 0, declared, ())
        self.reason = reason


class Constant(Rule):
    evaluates = False
    reason = "is a constant whose elements are not plain numbers"

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        values = [literals.constant_value(self.instr)]
        while any(isinstance(value, tuple) for value in values):
            values = [each for value in values for each in (value if isinstance(value, tuple) else [value])]
        value = values[self.leaf]
        return exactly(self.type, value) if value is not None and Tensor.of(value) == self.type else unknown(self.type)


class ConstantLike(Rule):
    """Its operand gives it only a shape."""

    evaluates = False

    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        return NOWHERE

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        value = literals.attribute(self.instr, "value")
        return exactly(self.type, uniform(value, len(self.shape), self.type.numpy_dtype))

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        return []

    def carried(self, position: int, axis: int) -> int | None:
        return axis


class Iota(Rule):
    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        return np.array(True, ndmin=len(self.shape))

    def term(self, operands: Sequence[State], request: Request) -> Term:
        extent = within([size if axis == self._axis else 1 for axis, size in enumerate(self.shape)], request.limit)
        instr = self.instr._replace(op=self.instr.op.replace("dynamic_", ""))
        return request.apply(instr, [], self.resized(extent))[0]

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        last = self.shape[self._axis] - 1
        fits = is_integral(self.type) and last <= limits(self.type.dtype)[1]
        return between(self.type, 0, last) if fits else unknown(self.type)

    @property
    def _axis(self) -> int:
        return attributes.IOTA_DIMENSION.of(self.instr)
