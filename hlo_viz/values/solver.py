"""Infers the facts of every value, in rounds.

A round works out which elements are known, and then has XLA compute their values in one batch. Another round follows
only if those values make more elements known, as the predicate of a select or the index of a slice can.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hlo_viz.evaluator.assembly import Term
from hlo_viz.evaluator.batch import Batch
from hlo_viz.ops.indexing.pieces import TooLarge
from hlo_viz.values import linear
from hlo_viz.values.bounded_shapes import with_sizes
from hlo_viz.values.failures import diagnose
from hlo_viz.values.graph import Unrolled, Value
from hlo_viz.values.ranges import MOST_ELEMENTS, Ranges, exactly, fields, is_integral, selected, uniform, unknown
from hlo_viz.values.rule import NONE_KNOWN, PendingArray, Request, State

MOST_BYTES = 1 << 28
"""Once the facts take this many bytes, each new array may have only `MOST_ELEMENTS_WHEN_FULL` distinct elements."""
MOST_ELEMENTS_WHEN_FULL = 1 << 12
MOST_EXACT_ROUNDS = 4
"""After this many rounds, an integer whose bounds are equal counts as known, and XLA is not asked for its value."""

_TOO_LARGE = "has too many distinct elements to follow one by one"


class Solver:
    def __init__(self, graph: Unrolled) -> None:
        self._batch = Batch(graph.program)
        self._unsolved = graph.values
        self._unsolved_uses = Counter(operand for value in graph.values for operand in value.operands)
        self._wanted: list[Term] = []
        self._rounds = 0
        self._stored_bytes = 0
        self._requested_bytes = 0

    def solve(self) -> None:
        while self._unsolved:
            self._wanted, self._requested_bytes = [], 0
            with np.errstate(all="ignore"):
                for value in self._unsolved:
                    self._advance(value)
            self._unsolved = [value for value in self._unsolved if value.ranges is None]
            self._batch.run(self._wanted)
            self._rounds += 1

    @property
    def _limit(self) -> int:
        return MOST_ELEMENTS if self._stored_bytes + self._requested_bytes < MOST_BYTES else MOST_ELEMENTS_WHEN_FULL

    def _advance(self, value: Value) -> None:
        """Finds the value's final facts if its operands have theirs, and otherwise requests what it can from XLA."""
        operands = [operand.ranges for operand in value.operands if operand.ranges]
        ready = len(operands) == len(value.operands) and all(each.ranges for each in value.captured.values())
        try:
            if not ready:
                value.pending = self._request_early(value)
            elif (ranges := self._resolve(value, operands)) is not None:
                self._store(value, _checked(ranges, value), operands)
        except Exception as error:
            value.note = diagnose(value.rule.program, value.rule.instr, error)
            value.is_cause = True
            value.ranges = with_sizes(unknown(value.rule.type), value.rule.declared_sizes())

    def _request_early(self, value: Value) -> PendingArray:
        """Requests the elements that XLA can compute in the same batch as the operands' values."""
        states = [_state(operand) for operand in value.operands]
        padded = any(isinstance(state, Ranges) and state.sizes for state in states) or any(value.rule.declared_sizes())
        with suppress(TooLarge):
            if not padded and 0 not in value.rule.shape and (known := self._computable(value, states)).any():
                if value.pending and _is_computed(value.pending, known):
                    return value.pending
                return self._request(value, states, known)
        return PendingArray(value.rule.type, uniform(False, len(value.rule.shape)))

    def _resolve(self, value: Value, operands: list[Ranges]) -> Ranges | None:
        """Returns the final facts, or None if they must wait for the next batch from XLA."""
        rule = value.rule
        if 0 in rule.shape:
            return unknown(rule.type)
        operands = list(operands)
        for position, operand in enumerate(operands):
            for axis, size in enumerate(operand.sizes):
                if size and rule.result_axis(position, axis) is None:
                    if (seen := rule.without_padding(operands, position, axis)) is None:
                        value.note = "moves or mixes elements along a dimension whose size is dynamic"
                        value.is_cause = not all(each.is_unconstrained for each in operands)
                        return unknown(rule.type)
                    operands[position] = seen
        try:
            if rule.evaluates and (known := self._computable(value, operands)).any():
                return self._evaluate(value, operands, known)
        except TooLarge:
            value.note = _TOO_LARGE
        return self._bounds(value, operands)

    def _evaluate(self, value: Value, operands: list[Ranges], known: np.ndarray) -> Ranges | None:
        rule, pending = value.rule, value.pending
        if not (pending and (value.is_requested or _is_computed(pending, known))):
            if self._rounds >= MOST_EXACT_ROUNDS and is_integral(rule.type):
                bounds = self._bounds(value, operands)
                if bounds.known.all():
                    return bounds
            pending = value.pending = self._request(value, operands, known)
            value.is_requested = True
        assert pending.term is not None
        if pending.term.error:
            value.note = f"could not be evaluated by XLA: {pending.term.error}"
            return self._bounds(value, operands)
        if pending.term.value is None:
            return None
        computed = exactly(rule.type, pending.term.value)
        return computed if known.all() else selected(known, computed, self._bounds(value, operands), MOST_ELEMENTS)

    def _bounds(self, value: Value, operands: Sequence[Ranges]) -> Ranges:
        try:
            return value.rule.bounds(operands, self._limit)
        except TooLarge:
            value.note = _TOO_LARGE
            return value.rule.rough_bounds(operands)

    def _computable(self, value: Value, operands: Sequence[State]) -> np.ndarray:
        captured = (each.ranges for each in value.captured.values())
        if not all(each and not each.sizes and each.known.all() for each in captured):
            return NONE_KNOWN
        return value.rule.computable(operands, self._limit)

    def _request(self, value: Value, operands: Sequence[State], known: np.ndarray) -> PendingArray:
        request = Request(self._batch, self._limit)
        captured = {ref: request.term(_state(each), each.rule.shape) for ref, each in value.captured.items()}
        term = value.rule.term(operands, replace(request, captured=captured) if captured else request)
        if value.rule.evaluates and term.value is None and not term.error:
            self._wanted.append(term)
            self._requested_bytes += term.nbytes
        return PendingArray(value.rule.type, known, term)

    def _store(self, value: Value, ranges: Ranges, operands: Sequence[Ranges]) -> None:
        ranges = linear.with_forms(with_sizes(ranges, value.rule.sizes(operands)))
        if any(operand.assumed for operand in operands) and (ranges.sizes or not ranges.is_unconstrained):
            ranges = replace(ranges, assumed=True)
        value.ranges, value.pending = ranges, None
        self._stored_bytes += sum({id(array): array.nbytes for array in fields(ranges)}.values())
        # Only the rules of a value's users read its linear forms, which can take a third of the memory.
        for operand in value.operands:
            self._unsolved_uses[operand] -= 1
            if not self._unsolved_uses[operand] and operand.ranges and operand.ranges.forms is not None:
                operand.ranges = replace(operand.ranges, forms=None)


def _state(value: Value) -> State:
    state = value.ranges or value.pending
    assert state is not None
    return state


def _is_computed(pending: PendingArray, known: np.ndarray) -> bool:
    """Whether XLA has already computed all the elements in the mask `known`."""
    return pending.term is not None and pending.term.value is not None and bool((pending.known | ~known).all())


def _checked(ranges: Ranges, value: Value) -> Ranges:
    """Returns the facts, after checking that they have the shape and the element type of the value."""
    shape = value.rule.shape
    for array in fields(ranges):
        if array.ndim != len(shape) or any(size not in (1, whole) for size, whole in zip(array.shape, shape)):
            raise ValueError(f"facts of the shape {list(array.shape)} cannot describe a {value.rule.declared}")
    if ranges.type != value.rule.type or ranges.low.dtype != ranges.type.numpy_dtype:
        raise ValueError(f"facts about a {ranges.type} cannot describe a {value.rule.declared}")
    return ranges
