"""Works out every value's facts: masks first, then one batch for XLA, and again only if its results steer more."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hlo_viz.evaluator.assembly import Term
from hlo_viz.evaluator.batch import Batch
from hlo_viz.ops.indexing.pieces import TooLarge
from hlo_viz.values import linear
from hlo_viz.values.bounded_shapes import sized
from hlo_viz.values.cells import MALFORMED, MISFITS, Unrolled, Value
from hlo_viz.values.ranges import MOST_ELEMENTS, Ranges, chosen, exactly, fields, is_integral, uniform, unknown
from hlo_viz.values.rule import NOWHERE, Draft, Request, State

MOST_BYTES = 1 << 28
"""Once the facts hold this much, only arrays of up to `MOST_ELEMENTS_WHEN_FULL` distinct elements are added."""
MOST_ELEMENTS_WHEN_FULL = 1 << 12
PATIENT_ROUNDS = 4
"""After this many compiles, an integer whose bounds meet is taken as known without waiting for XLA to say so."""

_TOO_LARGE = "has too many distinct elements to follow one by one"


class Solver:
    def __init__(self, graph: Unrolled) -> None:
        self._batch = Batch(graph.program)
        self._pending = graph.values
        self._wanted: list[Term] = []
        self._rounds = 0
        self._held = 0
        self._promised = 0

    def solve(self) -> None:
        while self._pending:
            self._wanted, self._promised = [], 0
            with np.errstate(all="ignore"):
                for value in self._pending:
                    self._advance(value)
            self._pending = [value for value in self._pending if value.ranges is None]
            self._batch.run(self._wanted)
            self._rounds += 1

    @property
    def _limit(self) -> int:
        return MOST_ELEMENTS if self._held + self._promised < MOST_BYTES else MOST_ELEMENTS_WHEN_FULL

    def _advance(self, value: Value) -> None:
        operands = [operand.ranges for operand in value.operands if operand.ranges]
        ready = len(operands) == len(value.operands) and all(each.ranges for each in value.captured.values())
        try:
            if not ready:
                value.draft = self._sketch(value)
            elif (ranges := self._resolve(value, operands)) is not None:
                self._settle(value, _checked(ranges, value), operands)
        except MISFITS as error:
            if not ready:
                value.draft = _waiting(value)
                return
            value.note = f"{MALFORMED} ({error or type(error).__name__})"
            value.is_at_fault = True
            value.ranges = sized(unknown(value.rule.type), value.rule.declared_sizes())

    def _sketch(self, value: Value) -> Draft:
        """What can be asked of XLA before the operands' own values are back."""
        states = [_state(operand) for operand in value.operands]
        padded = any(isinstance(state, Ranges) and state.sizes for state in states) or any(value.rule.declared_sizes())
        if padded or 0 in value.rule.shape:
            return _waiting(value)
        try:
            known = self._computable(value, states)
            if not known.any():
                return _waiting(value)
            return value.draft if value.draft and _covers(value.draft, known) else self._request(value, states, known)
        except TooLarge:
            return _waiting(value)

    def _resolve(self, value: Value, operands: list[Ranges]) -> Ranges | None:
        """The facts, or None if XLA has to be asked first."""
        rule = value.rule
        if 0 in rule.shape:
            return unknown(rule.type)
        operands = list(operands)
        for position, operand in enumerate(operands):
            for axis, size in enumerate(operand.sizes):
                if size and rule.carried(position, axis) is None:
                    if (seen := rule.without_padding(operands, position, axis)) is None:
                        value.note = "moves or mixes elements along a dimension whose size is dynamic"
                        value.is_at_fault = not all(each.is_blank for each in operands)
                        return unknown(rule.type)
                    operands[position] = seen
        try:
            if rule.evaluates and (known := self._computable(value, operands)).any():
                return self._evaluate(value, operands, known)
        except TooLarge:
            value.note = _TOO_LARGE
        return self._bounds(value, operands)

    def _evaluate(self, value: Value, operands: list[Ranges], known: np.ndarray) -> Ranges | None:
        rule, draft = value.rule, value.draft
        if not (draft and (value.asked or _covers(draft, known))):
            if self._rounds >= PATIENT_ROUNDS and is_integral(rule.type):
                bounds = self._bounds(value, operands)
                if bounds.known.all():
                    return bounds
            draft = value.draft = self._request(value, operands, known)
            value.asked = True
        assert draft.term is not None
        if draft.term.error:
            value.note = f"could not be evaluated by XLA: {draft.term.error}"
            return self._bounds(value, operands)
        if draft.term.value is None:
            return None
        computed = exactly(rule.type, draft.term.value)
        return computed if known.all() else chosen(known, computed, self._bounds(value, operands), MOST_ELEMENTS)

    def _bounds(self, value: Value, operands: Sequence[Ranges]) -> Ranges:
        try:
            return value.rule.bounds(operands, self._limit)
        except TooLarge:
            value.note = _TOO_LARGE
            return value.rule.rough_bounds(operands)

    def _computable(self, value: Value, operands: Sequence[State]) -> np.ndarray:
        if not all(
            each.ranges and not each.ranges.sizes and each.ranges.known.all() for each in value.captured.values()
        ):
            return NOWHERE
        return value.rule.computable(operands, self._limit)

    def _request(self, value: Value, operands: Sequence[State], known: np.ndarray) -> Draft:
        request = Request(self._batch, self._limit)
        captured = {ref: request.term(_state(each), each.rule.shape) for ref, each in value.captured.items()}
        term = value.rule.term(operands, replace(request, captured=captured) if captured else request)
        if value.rule.evaluates and term.value is None and not term.error:
            self._wanted.append(term)
            self._promised += term.nbytes
        return Draft(value.rule.type, known, term)

    def _settle(self, value: Value, ranges: Ranges, operands: Sequence[Ranges]) -> None:
        ranges = linear.named(sized(ranges, value.rule.sizes(operands)))
        if (
            not ranges.assumed
            and any(operand.assumed for operand in operands)
            and (ranges.sizes or not ranges.is_blank)
        ):
            ranges = replace(ranges, assumed=True)
        value.ranges, value.draft = ranges, None
        self._held += sum({id(array): array.nbytes for array in fields(ranges)}.values())


def _state(value: Value) -> State:
    state = value.ranges or value.draft
    assert state is not None
    return state


def _waiting(value: Value) -> Draft:
    return Draft(value.rule.type, uniform(False, len(value.rule.shape)))


def _covers(draft: Draft, known: np.ndarray) -> bool:
    """Whether XLA has already computed these elements."""
    return draft.term is not None and draft.term.value is not None and bool((draft.known | ~known).all())


def _checked(ranges: Ranges, value: Value) -> Ranges:
    shape = value.rule.shape
    for array in fields(ranges):
        if array.ndim != len(shape) or any(size not in (1, whole) for size, whole in zip(array.shape, shape)):
            raise ValueError(f"its result cannot have the type {value.rule.declared}")
    if ranges.type != value.rule.type or ranges.low.dtype != ranges.type.numpy_dtype:
        raise ValueError(f"its result cannot have the type {value.rule.declared}")
    return ranges
