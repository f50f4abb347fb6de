"""Writes an op in its custom form, if that form can express all of the op's attributes."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from hlo_viz.formats.mlir.custom_reader import regular_form
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ir.syntax.mlir_attributes import decode
from hlo_viz.ir.syntax.mlir_lexis import STRING, identifier, unquote, write_entries
from hlo_viz.ir.syntax.mlir_types import write_type
from hlo_viz.ops import attributes
from hlo_viz.ops.attributes import Attribute
from hlo_viz.ops.definition import Op


class OpPrinter(Protocol):
    """What the writer of a custom form needs from the writer of the whole module."""

    program: Program

    def value(self, ref: Ref) -> str: ...

    def argument(self, name: str) -> str: ...

    def signature(self, instr: Instr) -> str: ...

    def region(self, name: str, arguments_named: bool = False) -> str: ...

    def new_line(self) -> str: ...


class _DoesNotFit(Exception):
    """The op lacks an attribute that its form needs, or has it in another spelling."""


@dataclass(frozen=True)
class _CustomOp:
    printer: OpPrinter
    instr: Instr
    attrs: dict[str, str]
    """The attributes that have not been written yet."""

    @property
    def operands(self) -> str:
        return ", ".join(map(self.printer.value, self.instr.operands))

    @property
    def operand_types(self) -> list[str]:
        return [write_type(self.printer.program.type_of(ref)) for ref in self.instr.operands]

    @property
    def result_type(self) -> str:
        if len(self.instr.types) != 1:
            raise _DoesNotFit
        return write_type(self.instr.types[0])

    def take(self, key: str, pattern: str) -> str:
        """Removes an attribute, which must match `pattern`, and returns the first group of the match."""
        match = re.fullmatch(pattern, self.attrs.pop(key, ""), re.DOTALL)
        if not match:
            raise _DoesNotFit
        return match[1] or ""

    def spell(self, clause: Attribute) -> str:
        pattern, spelling = _SPELLINGS.get(clause.kind, (rf"#\w+<{clause.kind} (\w+)>", str))
        return spelling(self.take(clause.name, pattern))

    def clauses(self, clauses: Sequence[Attribute], all_optional: bool = False) -> list[str]:
        present = [each for each in clauses if each.name in self.attrs or not (each.optional or all_optional)]
        return [f"{clause.keyword} = {self.spell(clause)}" for clause in present]

    def end(self, types: str = "") -> str:
        return f"{dictionary(self.attrs)} : {types or self.printer.signature(self.instr)}"


_SPELLINGS: dict[str, tuple[str, Callable[[str], str]]] = {
    "integers": (r"array<i64(?:: ([-\d, ]+))?>", "[{}]".format),
    "booleans": (r"array<i1(?:: ([a-z, ]+))?>", "[{}]".format),
    "integer": (r"(-?\d+)(?: : i64)?", str),
    "pairs": (r"(dense<[-\d\[\], ]*> : tensor<\d{1,2}x2xi64>)", lambda text: str(decode(text).tolist())),
    "precisions": (r"(\[#stablehlo<.*\])", lambda text: re.sub(r"#\w+<precision (\w+)>", r"\1", text)),
    "verbatim": (r"(.+)", str),
}


def dictionary(attrs: Mapping[str, str], keyword: str = "") -> str:
    """The attributes in braces, after a space. It is empty if there are none."""
    return f"{keyword} {{{write_entries(attrs)}}}" if attrs else ""


def write_custom(printer: OpPrinter, instr: Instr, attrs: dict[str, str]) -> str | None:
    """The op's text from its name to its type; None if it needs the generic form."""
    op = _CustomOp(printer, instr, attrs)
    has_regions = any(printer.program.bodies[name].kind == "region" for name in instr.bodies)
    try:
        if (row := regular_form(instr.op)) and not has_regions:
            return instr.op + _write_form(op, row)
        if instr.op in _WRITERS and has_regions == (instr.op == "stablehlo.reduce"):
            return instr.op + _WRITERS[instr.op](op)
    except _DoesNotFit:
        pass
    return None


def _write_form(op: _CustomOp, row: Op) -> str:
    types = op.operand_types
    if row.form == "operands":
        if op.attrs or op.instr.types:
            raise _DoesNotFit
        return f" {op.operands} : {', '.join(types)}" if types else ""
    if not types and row.form != "result":
        raise _DoesNotFit
    listed = ", ".join(filter(None, [op.operands, *op.clauses(row.clauses)]))
    text = f" {listed}" if listed else ""
    if row.form == "arrow":
        return text + op.end(f"{', '.join(types)} -> {op.result_type}")
    is_one_type = row.form != "function" and set(types) <= {op.result_type}
    return text + op.end(op.result_type if is_one_type else "")


def _constant(op: _CustomOp) -> str:
    value = op.attrs.pop("value", "")
    if op.instr.operands or not value.endswith(f" : {op.result_type}"):
        raise _DoesNotFit
    return f"{dictionary(op.attrs)} {value}"


def _compare(op: _CustomOp) -> str:
    direction = op.spell(attributes.DIRECTION)
    kind = f", {op.spell(attributes.COMPARE_TYPE)}" if "compare_type" in op.attrs else ""
    return f" {direction}, {op.operands}{kind}{op.end()}"


def _select(op: _CustomOp) -> str:
    types = op.operand_types
    return f" {op.operands}" + op.end(f"{types[0]}, {types[1]}" if types[1:] == [op.result_type] * 2 else "")


def _slice(op: _CustomOp) -> str:
    bounds = [decode(op.spell(each)) for each in attributes.SLICE]
    if len(set(map(len, bounds))) != 1:
        raise _DoesNotFit
    ranges = (f"{start}:{limit}" + (f":{stride}" if stride != 1 else "") for start, limit, stride in zip(*bounds))
    return f" {op.operands} [{', '.join(ranges)}]{op.end()}"


def _dot_general(op: _CustomOp) -> str:
    numbers = decode(op.take("dot_dimension_numbers", r"(#stablehlo\.dot<.*>)"))
    if not isinstance(numbers, dict):
        raise _DoesNotFit
    parts = [op.operands]
    for role in ("batching", "contracting"):
        lhs, rhs = (numbers.get(f"{side}_{role}_dimensions", []) for side in ("lhs", "rhs"))
        if lhs or rhs or role == "contracting":
            parts.append(f"{role}_dims = {lhs} x {rhs}")
    parts += op.clauses([attributes.PRECISION])
    if "algorithm" in op.attrs:
        parts.append("algorithm = " + op.take("algorithm", r"#stablehlo\.dot_algorithm(<.*>)"))
    return f" {', '.join(parts)}{op.end()}"


def _convolution(op: _CustomOp) -> str:
    labels = op.take("dimension_numbers", r"#stablehlo\.conv<(\[.*\])>")
    window = ", ".join(op.clauses(attributes.CONVOLUTION_WINDOW, all_optional=True))
    return f"({op.operands}) dim_numbers = {labels}, window = {{{window}}}{op.end()}"


def _reduce(op: _CustomOp) -> str:
    printer, operands = op.printer, op.instr.operands
    count, params = len(operands) // 2, printer.program.bodies[op.instr.bodies[0]].params
    if len(op.instr.bodies) != 1 or not count or not len(params) == len(operands) == 2 * count:
        raise _DoesNotFit
    values = list(map(printer.value, operands))
    inputs = ", ".join(f"({x} init: {init})" for x, init in zip(values, values[count:]))
    dimensions = op.spell(attributes.DIMENSIONS)
    pairs = " ".join(f"({printer.argument(a)}, {printer.argument(b)})" for a, b in zip(params, params[count:]))
    reducer = f"{printer.new_line()} reducer{pairs} {printer.region(op.instr.bodies[0], True)}"
    return f"{inputs} across dimensions = {dimensions}{op.end()}{reducer}"


def _call(op: _CustomOp) -> str:
    if any("." not in key for key in op.attrs.keys() - {"callee"}):
        raise _DoesNotFit  # MLIR versions disagree on how this form spells the op's other properties.
    return f" {op.take('callee', '(@.+)')}({op.operands}){op.end()}"


def _custom_call(op: _CustomOp) -> str:
    return f" @{identifier(unquote(op.take('call_target_name', f'({STRING})')))}({op.operands}){op.end()}"


def _get_tuple_element(op: _CustomOp) -> str:
    index = op.take("index", r"(\d+) : i32")
    return f" {op.operands}[{index}]{op.end()}"


_WRITERS: dict[str, Callable[[_CustomOp], str]] = {
    **{f"{dialect}.constant": _constant for dialect in ("arith", "chlo", "mhlo", "stablehlo")},
    **{f"{dialect}.compare": _compare for dialect in ("mhlo", "stablehlo")},
    **{f"{dialect}.select": _select for dialect in ("mhlo", "stablehlo")},
    "func.call": _call,
    "stablehlo.convolution": _convolution,
    "stablehlo.custom_call": _custom_call,
    "stablehlo.dot_general": _dot_general,
    "stablehlo.get_tuple_element": _get_tuple_element,
    "stablehlo.reduce": _reduce,
    "stablehlo.slice": _slice,
}
