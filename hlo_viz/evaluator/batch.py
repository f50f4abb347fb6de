"""Collects ops to evaluate, and has XLA compute them together in a few compiles."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hlo_viz import ops
from hlo_viz.errors import HloVizError
from hlo_viz.evaluator.assembly import Evaluation, Operand, Term, assemble
from hlo_viz.ir.call import TracedCall
from hlo_viz.ir.program import Instr, Program, Ref, closure
from hlo_viz.ir.types import Tensor, Type, leaves
from hlo_viz.ops import attributes
from hlo_viz.xla import dispatch
from hlo_viz.xla import run as xla

# XLA's compile time grows faster than its input past a few thousand ops, and every result is held at once.
OPS_PER_COMPILE = 2_500
BYTES_PER_COMPILE = 1 << 28

_ANNOTATIONS = frozenset(
    {"control-predecessors", "frontend_attributes", "is_composite", "mhlo.frontend_attributes", "mhlo.sharding",
     "origin", "sdy.sharding", "sharding"}
)  # fmt: skip


class Batch:
    """Ops of `program`, applied to arrays and to each other's results. Equal requests share one evaluation."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._given: dict[Hashable, Term] = {}
        self._evaluations: dict[Hashable, Evaluation] = {}
        self._refused: dict[Hashable, str] = {}

    def given(self, array: np.ndarray) -> Term:
        key = (array.dtype, array.shape, array.tobytes()) if array.size <= 256 else id(array)
        if key not in self._given:
            self._given[key] = Term(Tensor.of(array), value=array)
        return self._given[key]

    def apply(
        self,
        instr: Instr,
        operands: Sequence[Operand],
        types: Sequence[Type] | None = None,
        captured: Mapping[Ref, Operand] | None = None,
    ) -> list[Term]:
        """The arrays that `instr` gives, with tuples flattened. `captured` is what its regions use from outside."""
        types = tuple(instr.types if types is None else types)
        attrs = {key: text for key, text in instr.attrs.items() if key not in _ANNOTATIONS}
        kind = (instr.op, tuple(attrs.items()), instr.bodies, types)
        key = (kind, tuple(operands), tuple(captured.items()) if captured else ())
        if key not in self._evaluations:
            op = instr._replace(types=types, attrs=attrs, metadata="")
            evaluation = Evaluation(len(self._evaluations), op, tuple(operands), captured or {}, kind, [])
            for leaf in leaves(op.type):
                assert isinstance(leaf, Tensor)
                evaluation.results.append(Term(replace(leaf, layout=""), evaluation))
            self._evaluations[key] = evaluation
        return self._evaluations[key].results

    def broadcast(self, term: Term, shape: tuple[int, ...]) -> Term:
        """`term` with its dimensions of size one repeated to fill `shape`. A scalar fills any shape."""
        if term.shape == shape:
            return term
        if 0 in shape:
            return self.given(np.zeros(shape, term.type.numpy_dtype))
        kept = [axis for axis, size in enumerate(term.shape) if size != 1]
        syntax = self.program.syntax
        attrs = attributes.BROADCAST_DIMENSIONS.written(syntax, kept)
        squeezed = self.reshape(term, tuple(shape[axis] for axis in kept))
        return self.apply(ops.new(syntax, "", "broadcast", (), Tensor(term.type.dtype, shape), attrs), [squeezed])[0]

    def reshape(self, term: Term, shape: tuple[int, ...]) -> Term:
        if term.shape == shape:
            return term
        if term.value is not None:
            return self.given(term.value.reshape(shape))
        return self.apply(ops.new(self.program.syntax, "", "reshape", (), Tensor(term.type.dtype, shape)), [term])[0]

    def run(self, terms: Iterable[Term]) -> None:
        """Gives each of `terms` its value, or else its error. If XLA refuses an op, only what depends on it fails."""
        wanted = set(terms)
        order = _needed(wanted)
        last_use = {term: evaluation.serial for evaluation in order for term in evaluation.inputs}
        groups = list(_groups(order))[::-1]
        # XLA folds on the host too. A GPU would multiply in TF32, and only approximate a divide.
        call = TracedCall(platform="cpu") if dispatch.runs_on_gpu() else None
        while groups:
            group = [evaluation for evaluation in groups.pop() if self._admit(evaluation)]
            outputs = [
                term
                for evaluation in group
                for term in evaluation.results
                if term in wanted or last_use.get(term, -1) > group[-1].serial
            ]
            if not outputs:
                continue
            try:
                values = xla.run(*assemble(self.program, group, outputs), call=call)
            except HloVizError as error:
                if len(group) == 1:
                    group[0].refusal = self._refused[_signature(group[0])] = _first_line(error)
                    self._admit(group[0])
                else:
                    groups += [group[len(group) // 2 :], group[: len(group) // 2]]
                continue
            for term, value in zip(outputs, values, strict=True):
                term.value = value

    def _admit(self, evaluation: Evaluation) -> bool:
        """Whether to try the evaluation. If XLA has refused its op or an input, its results are marked as failed."""
        if self._refused:
            evaluation.refusal = self._refused.get(_signature(evaluation), "")
        error = evaluation.refusal or next((term.error for term in evaluation.inputs if term.error), "")
        for term in evaluation.results:
            term.error = error
        return not error


def _needed(wanted: Iterable[Term]) -> list[Evaluation]:
    needed = closure(_pending(wanted), lambda evaluation: _pending(evaluation.inputs))
    return sorted(needed, key=lambda evaluation: evaluation.serial)


def _pending(terms: Iterable[Term]) -> list[Evaluation]:
    """The evaluations of the terms that have neither a value nor an error yet."""
    return [term.evaluation for term in terms if term.evaluation and term.value is None and not term.error]


def _groups(order: list[Evaluation]) -> Iterator[list[Evaluation]]:
    group: list[Evaluation] = []
    held = 0
    for evaluation in order:
        group.append(evaluation)
        held += sum(term.nbytes for term in evaluation.results)
        if len(group) == OPS_PER_COMPILE or held >= BYTES_PER_COMPILE:
            yield group
            group, held = [], 0
    yield group


def _signature(evaluation: Evaluation) -> tuple[Any, ...]:
    return (evaluation.kind, *(term.type for term in evaluation.inputs))


def _first_line(error: HloVizError) -> str:
    return str(error).strip().partition("\n")[0][:300] or "it gave no reason"
