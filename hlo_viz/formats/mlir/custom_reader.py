"""Reads ops' custom forms into generic attributes: the regular ones that the table of ops describes, and the others."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np

from hlo_viz import ops
from hlo_viz.errors import HloVizError
from hlo_viz.formats.mlir.outline import VALUE, BlockArgument, read_argument
from hlo_viz.formats.mlir.parser_state import OperationState, ParserContext
from hlo_viz.formats.mlir.scanner import Scanner
from hlo_viz.ir.syntax.mlir_attributes import encode
from hlo_viz.ir.syntax.mlir_lexis import identifier, quote, split
from hlo_viz.ir.syntax.mlir_types import read_type
from hlo_viz.ir.types import Opaque, Tensor, Tuple
from hlo_viz.ops import attributes
from hlo_viz.ops.attributes import Attribute
from hlo_viz.ops.definition import Form, Op

_COMMA_THEN_VALUE = re.compile(r",\s*(?=%)")
KEYWORD = re.compile(r",?\s*(\w+)\s*=")
INTEGER = re.compile(r"-?\d{1,19}")
Read = Callable[[ParserContext, OperationState], None]

_BINDING = re.compile(rf"({VALUE})\s*=")
_RANGE = re.compile(r"(-?\d{1,19})\s*:\s*(-?\d{1,19})(?:\s*:\s*(-?\d{1,19}))?")
_FLOAT_FORMAT = re.compile(r"e(\d+)m(\d+)")
_TFL_COMPARISONS = {"equal", "greater", "greater_equal", "less", "less_equal", "not_equal"}


def integers(text: str) -> list[int]:
    items = split(text[1:-1])
    if not text.startswith("[") or not all(INTEGER.fullmatch(item) for item in items):
        raise HloVizError(f"expected a list of integers but found '{text[:40]}'")
    return [int(item) for item in items]


def _dimensions(values: list[int], dialect: str) -> str:
    return encode(np.array(values, np.int64) if dialect == "mhlo" else values)


def _pairs(text: str) -> str:
    pairs = [integers(pair) for pair in split(text[1:-1])]
    if any(len(pair) != 2 for pair in pairs):
        raise HloVizError(f"expected [low, high] pairs but found '{text[:40]}'")
    return encode(np.array(pairs, np.int64).reshape(-1, 2))


def _booleans(text: str, dialect: str) -> str:
    flags = [item in ("true", "1") for item in split(text[1:-1])]
    return encode(np.array(flags, bool)) if dialect == "mhlo" else encode(flags) if flags else "array<i1>"


_SPELLINGS: dict[str, Callable[[str, str], str]] = {
    "integers": lambda text, dialect: _dimensions(integers(text), dialect),
    "integer": lambda text, dialect: encode(integers(f"[{text}]")[0]),
    "pairs": lambda text, dialect: _pairs(text),
    "booleans": _booleans,
    "precisions": lambda text, dialect: f"[{', '.join(f'#{dialect}<precision {p}>' for p in split(text[1:-1]))}]",
    "verbatim": lambda text, dialect: text,
}


def read_clause(scanner: Scanner, state: OperationState, clause: Attribute) -> None:
    dialect, start, text = state.op.partition(".")[0], scanner.position, scanner.term()
    if clause.kind in _SPELLINGS:
        state.attrs[clause.name] = scanner.located(_SPELLINGS[clause.kind], text, dialect, position=start)
    else:
        state.attrs[clause.name] = f"#{dialect}<{clause.kind} {text}>"


def read_clauses(scanner: Scanner, state: OperationState, clauses: Sequence[Attribute]) -> None:
    by_keyword = {clause.keyword: clause for clause in clauses}
    while keyword := scanner.match(KEYWORD):
        if keyword[1] not in by_keyword:
            raise scanner.error(f"{state.op} takes no '{keyword[1]}'", keyword.end())
        read_clause(scanner, state, by_keyword[keyword[1]])


def read_operands(parser: ParserContext, state: OperationState) -> None:
    if parser.scanner.peek("%"):
        state.operands.append(parser.use())
        while parser.scanner.match(_COMMA_THEN_VALUE):
            state.operands.append(parser.use())


def read_signature(scanner: Scanner, state: OperationState) -> bool:
    """Reads `{attributes} :`, and then a function type if one follows."""
    state.attrs |= scanner.properties() | scanner.attributes()
    scanner.expect(":")
    if not scanner.peek("("):
        return False
    state.operand_types, state.types = scanner.function_type()
    return True


def read_function_type(scanner: Scanner, state: OperationState) -> None:
    if not read_signature(scanner, state):
        raise scanner.unexpected("types in the form (operands) -> results")


def read_same_type(scanner: Scanner, state: OperationState) -> None:
    if not read_signature(scanner, state):
        state.types = [scanner.type()]
        state.operand_types = state.types * len(state.operands)


def regular_form(op: str) -> Op | None:
    """The op's row, if the row describes its custom syntax. MHLO shares only the forms that have no keywords."""
    row = ops.BY_MLIR_NAME.get(op)
    return row if row and row.form and not (op.startswith("mhlo.") and row.clauses) else None


def read_form(parser: ParserContext, state: OperationState, form: Form, clauses: Sequence[Attribute] = ()) -> None:
    scanner = parser.scanner
    if form == "operands":
        state.attrs |= scanner.attributes()
    if scanner.peek("(%"):  # As MHLO wrote it in 2022.
        state.operands = scanner.parenthesized(parser.use)
    read_operands(parser, state)
    if form == "operands" and not state.operands:
        return
    read_clauses(scanner, state, clauses)
    for clause in clauses:
        if not clause.optional and clause.name not in state.attrs:
            raise scanner.unexpected(f"'{clause.keyword} ='")
    if form in ("same", "result"):
        read_same_type(scanner, state)
    elif form == "function":
        read_function_type(scanner, state)
    elif not read_signature(scanner, state):
        state.operand_types = scanner.several(scanner.type)
        if form == "arrow":
            scanner.expect("->")
            state.types = scanner.result_types()


def reader_of(op: str) -> Read | None:
    dialect, _, name = op.partition(".")
    if (row := regular_form(op)) and (form := row.form):
        clauses = row.clauses
        return lambda parser, state: read_form(parser, state, form, clauses)
    if dialect in ("stablehlo", "mhlo"):
        return _HLO_READERS.get(name)
    return _READERS.get(op) or {"tfl": _tfl, "check": _check}.get(dialect)


def _literal(scanner: Scanner, state: OperationState) -> str:
    """Reads a value with its type into `value`, and returns the type's text."""
    value = scanner.term()
    if value.endswith(">") and " : " in value[-200:] and not scanner.peek(":"):
        state.attrs["value"] = value  # It came whole from an alias.
        return value.rpartition(" : ")[2]
    type_ = scanner.type_text() if scanner.accept(":") else ""
    state.attrs["value"] = f"{value} : {type_}" if type_ else value
    return type_ or {"true": "i1", "false": "i1", "unit": "none"}.get(value, "f64" if "." in value else "i64")


def _constant(parser: ParserContext, state: OperationState) -> None:
    scanner = parser.scanner
    if scanner.accept("("):
        scanner.expect(")")
        return read_function_type(scanner, state)
    state.attrs |= scanner.attributes()
    start = scanner.position
    state.types = [scanner.located(read_type, _literal(scanner, state), position=start)]


def _compare(parser: ParserContext, state: OperationState) -> None:
    scanner = parser.scanner
    read_clause(scanner, state, attributes.DIRECTION)
    scanner.expect(",")
    read_operands(parser, state)
    if scanner.accept(","):
        read_clause(scanner, state, attributes.COMPARE_TYPE)
    read_function_type(scanner, state)


def _select(parser: ParserContext, state: OperationState) -> None:
    scanner = parser.scanner
    read_operands(parser, state)
    if not read_signature(scanner, state):
        predicate = scanner.type()
        scanner.expect(",")
        state.types = [scanner.type()]
        state.operand_types = [predicate, *state.types * 2]


def _typed_by_result(parser: ParserContext, state: OperationState) -> None:
    read_operands(parser, state)
    if not read_signature(parser.scanner, state):
        state.types = [parser.scanner.type()]
        if isinstance(state.types[0], Tuple):
            state.operand_types = state.types[0].elements


def _get_tuple_element(parser: ParserContext, state: OperationState) -> None:
    read_operands(parser, state)
    parser.scanner.expect("[")
    state.attrs["index"] = f"{parser.scanner.require(INTEGER, 'an index')[0]} : i32"
    parser.scanner.expect("]")
    read_function_type(parser.scanner, state)


def _optimization_barrier(parser: ParserContext, state: OperationState) -> None:
    scanner = parser.scanner
    state.attrs |= scanner.attributes()
    if not scanner.accept("()"):
        read_operands(parser, state)
        scanner.expect(":")
        state.types = state.operand_types = scanner.several(scanner.type)


def _slice(parser: ParserContext, state: OperationState) -> None:
    scanner = parser.scanner
    read_operands(parser, state)
    scanner.expect("[")
    ranges = [] if scanner.peek("]") else scanner.several(lambda: scanner.require(_RANGE, "start:limit"))
    scanner.expect("]")
    for group, key in enumerate(("start_indices", "limit_indices", "strides"), 1):
        state.attrs[key] = encode([int(bounds[group] or 1) for bounds in ranges])
    read_function_type(scanner, state)


def _reduce_precision(parser: ParserContext, state: OperationState) -> None:
    read_operands(parser, state)
    parser.scanner.expect(",", "format", "=")
    bits = parser.scanner.require(_FLOAT_FORMAT, "a format such as e5m10")
    state.attrs |= {"exponent_bits": f"{bits[1]} : i32", "mantissa_bits": f"{bits[2]} : i32"}
    read_same_type(parser.scanner, state)


def _dot_general(parser: ParserContext, state: OperationState) -> None:
    scanner = parser.scanner
    read_operands(parser, state)
    numbers = []
    while keyword := scanner.match(KEYWORD):
        if keyword[1] in ("batching_dims", "contracting_dims"):
            lhs = scanner.located(integers, scanner.term())
            scanner.expect("x")
            sides = {"lhs": lhs, "rhs": scanner.located(integers, scanner.term())}
            numbers += [f"{side}_{keyword[1][:-5]}_dimensions = {axes}" for side, axes in sides.items() if axes]
        elif keyword[1] == "precision":
            read_clause(scanner, state, attributes.PRECISION)
        elif keyword[1] == "algorithm":
            state.attrs["algorithm"] = f"#stablehlo.dot_algorithm<{scanner.term()[1:-1].strip()}>"
        else:
            raise scanner.error(f"{state.op} takes no '{keyword[1]}'")
    state.attrs["dot_dimension_numbers"] = f"#stablehlo.dot<{', '.join(numbers)}>"
    read_function_type(scanner, state)


def _convolution(parser: ParserContext, state: OperationState) -> None:
    scanner = parser.scanner
    state.operands = scanner.parenthesized(parser.use)
    scanner.expect("dim_numbers", "=")
    labels = ""
    for separator in ("", "x", "->"):
        scanner.expect(separator)
        labels += f"{separator}[{', '.join(split(scanner.term()[1:-1]))}]"
    state.attrs["dimension_numbers"] = f"#{state.op.partition('.')[0]}.conv<{labels}>"
    scanner.expect(",", "window", "=", "{")
    read_clauses(scanner, state, attributes.CONVOLUTION_WINDOW)
    scanner.expect("}")
    read_function_type(scanner, state)


def _reduce(parser: ParserContext, state: OperationState) -> None:
    scanner = parser.scanner
    inits = []

    def read_input() -> None:
        scanner.expect("(")
        state.operands.append(parser.use())
        scanner.expect("init", ":")
        inits.append(parser.use())
        scanner.expect(")")

    scanner.several(read_input)
    state.operands += inits
    applied = scanner.word() if scanner.accept("applies") else ""
    scanner.expect("across", "dimensions", "=")
    read_clause(scanner, state, attributes.DIMENSIONS)
    read_function_type(scanner, state)
    if applied:
        return parser.applied_region(state, applied, parser.type_of(inits[0]))
    scanner.expect("reducer")
    pairs = [scanner.parenthesized(lambda: read_argument(scanner)) for _ in inits]
    parser.region(state, [argument for side in zip(*pairs) for argument in side])


def _while(parser: ParserContext, state: OperationState) -> None:
    scanner = parser.scanner

    def read_binding() -> BlockArgument:
        binding = scanner.require(_BINDING, "a loop variable such as %i = %start")
        state.operands.append(parser.use())
        return BlockArgument(binding[1][1:], parser.type_of(state.operands[-1]), {}, "", binding.start())

    arguments = scanner.parenthesized(read_binding)
    if scanner.accept(":"):
        state.types = state.operand_types = scanner.several(scanner.type)
    if scanner.accept("attributes"):
        state.attrs |= scanner.attributes()
    for keyword in ("cond", "do"):
        scanner.expect(keyword)
        parser.region(state, arguments)


def _call(parser: ParserContext, state: OperationState) -> None:
    target = parser.scanner.symbol()
    state.attrs |= (
        {"callee": f"@{identifier(target)}"} if state.op == "func.call" else {"call_target_name": quote(target)}
    )
    state.operands = parser.scanner.parenthesized(parser.use)
    read_function_type(parser.scanner, state)


def _composite(parser: ParserContext, state: OperationState) -> None:
    state.attrs["name"] = parser.scanner.term()
    read_operands(parser, state)
    read_function_type(parser.scanner, state)


def _top_k(parser: ParserContext, state: OperationState) -> None:
    scanner = parser.scanner
    scanner.expect("(")
    read_operands(parser, state)
    read_clauses(scanner, state, (attributes.K, Attribute("is_stable", keyword="is_stable")))
    scanner.expect(")")
    read_form(parser, state, "arrow")


def _tfl(parser: ParserContext, state: OperationState) -> None:
    """`tfl.add %a, %b : type` when all the types are the same, else `tfl.add(%a, %b) : (…) -> …`."""
    scanner = parser.scanner
    if scanner.peek("("):
        state.operands = scanner.parenthesized(parser.use)
    else:
        read_operands(parser, state)
    if state.op == "tfl.yield":
        return read_form(parser, state, "operands")
    read_same_type(scanner, state)
    if state.op[4:] in _TFL_COMPARISONS and isinstance(result := next(iter(state.types), Opaque("")), Tensor):
        state.types = [Tensor("pred", result.shape)]


def _check(parser: ParserContext, state: OperationState) -> None:
    """The assertions of StableHLO's interpreter tests."""
    scanner = parser.scanner
    read_operands(parser, state)
    if state.op.endswith("_const"):
        scanner.expect(",")
        _literal(scanner, state)
    for _ in range(2):
        while keyword := scanner.match(KEYWORD):
            state.attrs[keyword[1]] = scanner.term()
        state.attrs |= scanner.attributes()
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
