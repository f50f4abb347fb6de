"""Writes a group of evaluations as one program, in the syntax of the program that their ops came from."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from hlo_viz import ops
from hlo_viz.ir import literals
from hlo_viz.ir.edits import renamed, rewired
from hlo_viz.ir.names import NameSupply
from hlo_viz.ir.program import Body, Instr, Program, Ref, regions_of
from hlo_viz.ir.types import Tensor, Tuple, Type, flattened
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.indexing.pieces import Shape, shape_of
from hlo_viz.xla.prepare.entry import to_leaves


@dataclass(eq=False, slots=True)
class Term:
    """An array that was given, or that XLA is to compute."""

    type: Tensor
    evaluation: Evaluation | None = None
    value: np.ndarray | None = None
    error: str = ""
    """Why XLA refused this op, or one that it depends on."""

    @property
    def shape(self) -> Shape:
        return shape_of(self.type)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.type.numpy_dtype.itemsize


Operand: TypeAlias = "Term | tuple[Operand, ...]"


@dataclass(eq=False, slots=True)
class Evaluation:
    """One op applied to given operands."""

    serial: int
    instr: Instr
    operands: tuple[Operand, ...]
    captured: Mapping[Ref, Operand]
    kind: Hashable
    """The op, its attributes and its result types."""
    results: list[Term]
    refusal: str = ""
    """Why XLA refused this op itself. It is empty if XLA only refused an op that this one depends on."""

    @property
    def inputs(self) -> list[Term]:
        return flattened((*self.operands, *self.captured.values()))


def assemble(
    source: Program, evaluations: Sequence[Evaluation], outputs: Sequence[Term]
) -> tuple[Program, list[np.ndarray]]:
    """A program that returns `outputs`, and its arguments. Known arrays are arguments so that XLA cannot fold them."""
    assembler = _Assembler(source)
    for evaluation in evaluations:
        assembler.evaluate(evaluation)
    return assembler.finish(outputs), assembler.arguments


class _Assembler:
    def __init__(self, source: Program) -> None:
        self.source = source
        self.syntax, self.hlo = source.syntax, source.syntax == "hlo"
        self.names = NameSupply(source.instrs, separator="")
        self.params: list[Instr] = []
        self.instrs: list[Instr] = []
        self.bodies: dict[str, Body] = {}
        self.arguments: list[np.ndarray] = []
        self.refs: dict[Term, Ref] = {}

    def evaluate(self, evaluation: Evaluation) -> None:
        instr = evaluation.instr
        inline = not self.hlo and ops.has(instr, Trait.TAKES_SHAPE)
        operands = tuple(
            (inline and self._constant(operand, self.instrs)) or self._ref(operand) for operand in evaluation.operands
        )
        if instr.op == "bitcast":
            # A bitcast depends on its operand's layout. Terms have none, so a copy restores it.
            operands = (self._add(ops.new("hlo", "", "copy", operands, self.source.type_of(instr.operands[0]))),)
        name = self.names.numbered("term")
        self.instrs.append(instr._replace(name=name, operands=operands, bodies=self._bodies(evaluation, name)))
        refs = [leaf for result, type_ in enumerate(instr.types) for leaf in self._leaves(Ref(name, result), type_)]
        self.refs.update(zip(evaluation.results, refs))

    def finish(self, outputs: Sequence[Term]) -> Program:
        refs = tuple(self.refs[term] for term in outputs)
        root = self._ref(tuple(outputs)) if self.hlo else self._add(Instr("mlir", "", "func.return", refs, ()))
        entry = NameSupply(self.bodies, separator="").fresh("main")
        params = tuple(param.name for param in self.params)
        kind = self.source.main.kind if self.hlo else "function"
        self.bodies[entry] = Body(entry, (*self.params, *self.instrs), params, root.name, kind)
        return Program("evaluation", self.source.syntax, self.bodies, entry)

    def _add(self, instr: Instr) -> Ref:
        self.instrs.append(instr._replace(name=self.names.numbered("term")))
        return Ref(self.instrs[-1].name)

    def _ref(self, operand: Operand) -> Ref:
        if not isinstance(operand, Term):
            elements = tuple(self._ref(element) for element in operand)
            return self._add(ops.new(self.syntax, "", "tuple", elements, _type_of(operand)))
        if operand not in self.refs:
            name = self.names.numbered("term")
            self.params.append(ops.new_parameter(self.syntax, name, operand.type, len(self.params)))
            self.arguments.append(np.asarray(operand.value, order="C"))
            self.refs[operand] = Ref(name)
        return self.refs[operand]

    def _constant(self, operand: Operand, into: list[Instr]) -> Ref | None:
        """The operand as a StableHLO constant, if its value is known."""
        if not isinstance(operand, Term) or operand.value is None:
            return None
        constant = ops.new("mlir", self.names.numbered("term"), "constant", (), operand.type)
        into.append(literals.with_value(constant, operand.value))
        return Ref(into[-1].name)

    def _leaves(self, ref: Ref, type_: Type) -> list[Ref]:
        return to_leaves(self.syntax, ref, type_, lambda _: self.names.numbered("term"), self.instrs)

    def _bodies(self, evaluation: Evaluation, prefix: str) -> tuple[str, ...]:
        """Adds the bodies that the op calls. A region belongs to one op, so each evaluation gets its own copy."""
        instr = evaluation.instr
        copied = {region.name: f"{prefix}_{region.name}" for region in regions_of(self.source.bodies, [instr])}
        for callee in instr.bodies:
            for name in reversed(self.source.reachable(callee)):
                if name not in copied:
                    self.bodies.setdefault(name, self.source.bodies[name])
        for top in filter(copied.__contains__, instr.bodies):
            self._copy(self.source.bodies[top], evaluation.captured, prefix, copied)
        return tuple(copied.get(name, name) for name in instr.bodies)

    def _copy(self, top: Body, captured: Mapping[Ref, Operand], prefix: str, copied: dict[str, str]) -> None:
        # XLA lets a reducer capture only constants, so each known value becomes a constant inside the region.
        constants: list[Instr] = []
        outer = {ref: self._constant(operand, constants) or self._ref(operand) for ref, operand in captured.items()}
        originals = [top, *regions_of(self.source.bodies, top.instrs)]
        names = {name: f"{prefix}_{name}" for region in originals for name in region.by_name}
        top, *nested = (rewired(renamed(region, names, copied), outer) for region in originals)
        top = replace(top, instrs=(*top.instrs[: len(top.params)], *constants, *top.instrs[len(top.params) :]))
        self.bodies.update((region.name, region) for region in (top, *nested))


def _type_of(operand: Operand) -> Type:
    return operand.type if isinstance(operand, Term) else Tuple(tuple(map(_type_of, operand)))
