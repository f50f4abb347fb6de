"""Has XLA compute a single op, if numpy has no kernel for it or if the result must match XLA's bit for bit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hlo_viz import ops
from hlo_viz.errors import HloVizError
from hlo_viz.evaluator.assembly import Operand, Term, assemble
from hlo_viz.evaluator.batch import Batch
from hlo_viz.interpreter.precision import narrowed, wide_dtype, widened
from hlo_viz.ir.call import TracedCall
from hlo_viz.ir.edits import expand, namer
from hlo_viz.ir.literals import is_constant
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ir.types import Tensor, Tuple, Type, element_name, flattened, map_leaves, nested
from hlo_viz.ops import opcode
from hlo_viz.xla import run as xla
from hlo_viz.xla.arguments import parameter_types

# What these do depends on the width of their operands.
_FIXED_WIDTH = frozenset(
    {
        "bitcast-convert", "chlo.constant_like", "chlo.next_after", "custom-call", "reduce-precision", "rng",
        "rng-bit-generator", "stochastic-convert",
    }
)  # fmt: skip


def can_widen(program: Program, instr: Instr) -> bool:
    inner = (each for body in instr.bodies for name in program.reachable(body) for each in program.bodies[name].instrs)
    return all(opcode(each) not in _FIXED_WIDTH for each in (instr, *inner))


class XlaKernel:
    """A kernel that takes the op's operands, and then the values that its regions capture.

    The operands of a collective have a leading axis of devices. The op is compiled on the first call.
    """

    def __init__(
        self, program: Program, instr: Instr, call: TracedCall, *, is_wide: bool, is_collective: bool, optimize: bool
    ) -> None:
        self._optimize = optimize
        self._source, self._instr, self._is_wide, self._is_collective = program, instr, is_wide, is_collective
        self._call = TracedCall(platform=call.platform, callbacks=call.callbacks if not is_wide else ())
        self._program: Program | None = None

    def __call__(self, *values: Any) -> Any:
        count = len(self._instr.operands)
        if self._program is None:
            self._program = self._assembled(values[count:])
        types = [type_ for type_ in parameter_types(self._program) if isinstance(type_, Tensor)]
        arrays = [narrowed(array, type_.numpy_dtype) for array, type_ in zip(flattened(values[:count]), types)]
        results = xla.run(self._program, arrays, optimize=self._optimize, call=self._call)
        return nested(self._instr.type, map(widened, results))

    def _assembled(self, captured: Sequence[np.ndarray]) -> Program:
        source, instr = self._source, self._instr
        # XLA lets a combiner capture only constants, so the values from the first call are right for every call.
        outer = {ref: self._term(source.type_of(ref), value) for ref, value in zip(source.captures(instr), captured)}
        self._term(instr.type)
        results = Batch(source).apply(instr, [self._term(source.type_of(ref)) for ref in instr.operands], None, outer)
        assert results[0].evaluation is not None
        program = assemble(source, [results[0].evaluation], results)[0]
        program = replace(program, attrs=source.attrs) if self._is_collective else program
        return with_wide_floats(program) if self._is_wide else program

    def _term(self, type_: Type, value: np.ndarray | None = None) -> Operand:
        if isinstance(type_, Tuple):
            return tuple(map(self._term, type_.elements))
        if not isinstance(type_, Tensor) or type_.kind == "opaque":
            raise HloVizError(f"{self._instr.name} has a value of type {type_}, so it cannot run alone")
        return Term(replace(type_, layout=""), value=None if value is None else narrowed(value, type_.numpy_dtype))


def with_wide_floats(program: Program) -> Program:
    """The program with each float in 64 bits. Its constants keep their values."""
    fresh = namer(program)

    def rule(instr: Instr) -> list[Instr]:
        types = tuple(map_leaves(type_, _wide_type) for type_ in instr.types)
        if not is_constant(instr) or types == instr.types:
            return [instr._replace(types=types)]
        literal = instr._replace(name=fresh(instr.name))
        return [literal, ops.new(program.syntax, instr.name, "convert", (Ref(literal.name),), types[0])]

    return expand(program, rule)


def _wide_type(type_: Type) -> Type:
    return replace(type_, dtype=element_name(wide_dtype(type_.numpy_dtype))) if isinstance(type_, Tensor) else type_
