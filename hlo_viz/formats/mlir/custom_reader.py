"""Reads the custom forms of StableHLO, MHLO, CHLO, func, tfl and check into their generic attributes."""

from __future__ import annotations

import re
from collections.abc import Callable

from hlo_viz.formats.mlir.draft import OperationState, ParserContext
from hlo_viz.formats.mlir.form_reader import (
    INTEGER,
    KEYWORD,
    integers,
    read_clause,
    read_clauses,
    read_form,
    read_function_type,
    read_operands,
    read_same_type,
    read_signature,
    regular_form,
)
from hlo_viz.formats.mlir.outline import VALUE, Argument, read_argument
from hlo_viz.formats.mlir.scanner import Scanner
from hlo_viz.ir.syntax.mlir_attributes import encode
from hlo_viz.ir.syntax.mlir_lexis import identifier, quote, split
from hlo_viz.ir.syntax.mlir_types import read_type
from hlo_viz.ir.types import Opaque, Tensor, Tuple
from hlo_viz.ops import attributes
from hlo_viz.ops.attributes import Attribute

Read = Callable[[ParserContext, OperationState], None]

_BINDING = re.compile(rf"({VALUE})\s*=")
_RANGE = re.compile(r"(-?\d{1,19})\s*:\s*(-?\d{1,19})(?:\s*:\s*(-?\d{1,19}))?")
_FLOAT_FORMAT = re.compile(r"e(\d+)m(\d+)")
_TFL_COMPARISONS = {"equal", "greater", "greater_equal", "less", "less_equal", "not_equal"}


def reader_of(op: str) -> Read | None:
    dialect, _, name = op.partition(".")
    if (row := regular_form(op)) and (form := row.form):
        clauses = row.clauses
        return lambda around, draft: read_form(around, draft, form, clauses)
    if dialect in ("stablehlo", "mhlo"):
        return _HLO_READERS.get(name)
    return _READERS.get(op) or {"tfl": _tfl, "check": _check}.get(dialect)


def _literal(scanner: Scanner, draft: OperationState) -> str:
    """Reads a value with its type into `value`, and returns the type's text."""
    value = scanner.term()
    if value.endswith(">") and " : " in value[-200:] and not scanner.peek(":"):
        draft.attrs["value"] = value  # It came whole from an alias.
        return value.rpartition(" : ")[2]
    type_ = scanner.type_text() if scanner.accept(":") else ""
    draft.attrs["value"] = f"{value} : {type_}" if type_ else value
    return type_ or {"true": "i1", "false": "i1", "unit": "none"}.get(value, "f64" if "." in value else "i64")


def _constant(around: ParserContext, draft: OperationState) -> None:
    scanner = around.scanner
    if scanner.accept("("):
        scanner.expect(")")
        return read_function_type(scanner, draft)
    draft.attrs |= scanner.attributes()
    start = scanner.position
    draft.types = [scanner.located(read_type, _literal(scanner, draft), position=start)]


def _compare(around: ParserContext, draft: OperationState) -> None:
    scanner = around.scanner
    read_clause(scanner, draft, attributes.DIRECTION)
    scanner.expect(",")
    read_operands(around, draft)
    if scanner.accept(","):
        read_clause(scanner, draft, attributes.COMPARE_TYPE)
    read_function_type(scanner, draft)


def _select(around: ParserContext, draft: OperationState) -> None:
    scanner = around.scanner
    read_operands(around, draft)
    if not read_signature(scanner, draft):
        predicate = scanner.type()
        scanner.expect(",")
        draft.types = [scanner.type()]
        draft.operand_types = [predicate, *draft.types * 2]


def _typed_by_result(around: ParserContext, draft: OperationState) -> None:
    read_operands(around, draft)
    if not read_signature(around.scanner, draft):
        draft.types = [around.scanner.type()]
        if isinstance(draft.types[0], Tuple):
            draft.operand_types = draft.types[0].elements


def _get_tuple_element(around: ParserContext, draft: OperationState) -> None:
    read_operands(around, draft)
    around.scanner.expect("[")
    draft.attrs["index"] = f"{around.scanner.require(INTEGER, 'an index')[0]} : i32"
    around.scanner.expect("]")
    read_function_type(around.scanner, draft)


def _optimization_barrier(around: ParserContext, draft: OperationState) -> None:
    scanner = around.scanner
    draft.attrs |= scanner.attributes()
    if not scanner.accept("()"):
        read_operands(around, draft)
        scanner.expect(":")
        draft.types = draft.operand_types = scanner.several(scanner.type)


def _slice(around: ParserContext, draft: OperationState) -> None:
    scanner = around.scanner
    read_operands(around, draft)
    scanner.expect("[")
    ranges = [] if scanner.peek("]") else scanner.several(lambda: scanner.require(_RANGE, "start:limit"))
    scanner.expect("]")
    for group, key in enumerate(("start_indices", "limit_indices", "strides"), 1):
        draft.attrs[key] = encode([int(bounds[group] or 1) for bounds in ranges])
    read_function_type(scanner, draft)


def _reduce_precision(around: ParserContext, draft: OperationState) -> None:
    read_operands(around, draft)
    around.scanner.expect(",", "format", "=")
    bits = around.scanner.require(_FLOAT_FORMAT, "a format such as e5m10")
    draft.attrs |= {"exponent_bits": f"{bits[1]} : i32", "mantissa_bits": f"{bits[2]} : i32"}
    read_same_type(around.scanner, draft)


def _dot_general(around: ParserContext, draft: OperationState) -> None:
    scanner = around.scanner
    read_operands(around, draft)
    numbers = []
    while keyword := scanner.match(KEYWORD):
        if keyword[1] in ("batching_dims", "contracting_dims"):
            lhs = scanner.located(integers, scanner.term())
            scanner.expect("x")
            sides = {"lhs": lhs, "rhs": scanner.located(integers, scanner.term())}
            numbers += [f"{side}_{keyword[1][:-5]}_dimensions = {axes}" for side, axes in sides.items() if axes]
        elif keyword[1] == "precision":
            read_clause(scanner, draft, attributes.PRECISION)
        elif keyword[1] == "algorithm":
            draft.attrs["algorithm"] = f"#stablehlo.dot_algorithm<{scanner.term()[1:-1].strip()}>"
        else:
            raise scanner.error(f"{draft.op} takes no '{keyword[1]}'")
    draft.attrs["dot_dimension_numbers"] = f"#stablehlo.dot<{', '.join(numbers)}>"
    read_function_type(scanner, draft)


def _convolution(around: ParserContext, draft: OperationState) -> None:
    scanner = around.scanner
    draft.operands = scanner.parenthesized(around.use)
    scanner.expect("dim_numbers", "=")
    labels = ""
    for separator in ("", "x", "->"):
        scanner.expect(separator)
        labels += f"{separator}[{', '.join(split(scanner.term()[1:-1]))}]"
    draft.attrs["dimension_numbers"] = f"#{draft.op.partition('.')[0]}.conv<{labels}>"
    scanner.expect(",", "window", "=", "{")
    read_clauses(scanner, draft, attributes.CONVOLUTION_WINDOW)
    scanner.expect("}")
    read_function_type(scanner, draft)


def _reduce(around: ParserContext, draft: OperationState) -> None:
    scanner = around.scanner
    inits = []

    def read_input() -> None:
        scanner.expect("(")
        draft.operands.append(around.use())
        scanner.expect("init", ":")
        inits.append(around.use())
        scanner.expect(")")

    scanner.several(read_input)
    draft.operands += inits
    applied = scanner.word() if scanner.accept("applies") else ""
    scanner.expect("across", "dimensions", "=")
    read_clause(scanner, draft, attributes.DIMENSIONS)
    read_function_type(scanner, draft)
    if applied:
        return around.applied_region(draft, applied, around.type_of(inits[0]))
    scanner.expect("reducer")
    pairs = [scanner.parenthesized(lambda: read_argument(scanner)) for _ in inits]
    around.region(draft, [argument for side in zip(*pairs) for argument in side])


def _while(around: ParserContext, draft: OperationState) -> None:
    scanner = around.scanner

    def read_binding() -> Argument:
        binding = scanner.require(_BINDING, "a loop variable such as %i = %start")
        draft.operands.append(around.use())
        return Argument(binding[1][1:], around.type_of(draft.operands[-1]), {}, "", binding.start())

    arguments = scanner.parenthesized(read_binding)
    if scanner.accept(":"):
        draft.types = draft.operand_types = scanner.several(scanner.type)
    if scanner.accept("attributes"):
        draft.attrs |= scanner.attributes()
    for keyword in ("cond", "do"):
        scanner.expect(keyword)
        around.region(draft, arguments)


def _call(around: ParserContext, draft: OperationState) -> None:
    target = around.scanner.symbol()
    draft.attrs |= (
        {"callee": f"@{identifier(target)}"} if draft.op == "func.call" else {"call_target_name": quote(target)}
    )
    draft.operands = around.scanner.parenthesized(around.use)
    read_function_type(around.scanner, draft)


def _composite(around: ParserContext, draft: OperationState) -> None:
    draft.attrs["name"] = around.scanner.term()
    read_operands(around, draft)
    read_function_type(around.scanner, draft)


def _top_k(around: ParserContext, draft: OperationState) -> None:
    scanner = around.scanner
    scanner.expect("(")
    read_operands(around, draft)
    read_clauses(scanner, draft, (attributes.K, Attribute("is_stable", keyword="is_stable")))
    scanner.expect(")")
    read_form(around, draft, "arrow")


def _tfl(around: ParserContext, draft: OperationState) -> None:
    """`tfl.add %a, %b : type` when all the types are the same, else `tfl.add(%a, %b) : (…) -> …`."""
    scanner = around.scanner
    if scanner.peek("("):
        draft.operands = scanner.parenthesized(around.use)
    else:
        read_operands(around, draft)
    if draft.op == "tfl.yield":
        return read_form(around, draft, "operands")
    read_same_type(scanner, draft)
    if draft.op[4:] in _TFL_COMPARISONS and isinstance(result := next(iter(draft.types), Opaque("")), Tensor):
        draft.types = [Tensor("pred", result.shape)]


def _check(around: ParserContext, draft: OperationState) -> None:
    """The assertions of StableHLO's interpreter tests."""
    scanner = around.scanner
    read_operands(around, draft)
    if draft.op.endswith("_const"):
        scanner.expect(",")
        _literal(scanner, draft)
    for _ in range(2):
        while keyword := scanner.match(KEYWORD):
            draft.attrs[keyword[1]] = scanner.term()
        draft.attrs |= scanner.attributes()
        if scanner.accept(":"):
            scanner.several(scanner.type)


_HLO_READERS: dict[str, Read] = {
    "compare": _compare,
    "complex": _typed_by_result,
    "composite": _composite,
    "constant": _constant,
    "convolution": _convolution,
    "custom_call": _call,
    "dot_general": _dot_general,
    "get_tuple_element": _get_tuple_element,
    "optimization_barrier": _optimization_barrier,
    "reduce": _reduce,
    "reduce_precision": _reduce_precision,
    "select": _select,
    "slice": _slice,
    "tuple": _typed_by_result,
    "while": _while,
}
_READERS: dict[str, Read] = {
    "arith.constant": _constant,
    "chlo.constant": _constant,
    "chlo.top_k": _top_k,
    "func.call": _call,
}
