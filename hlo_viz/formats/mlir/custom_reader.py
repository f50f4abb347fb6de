"""Reads the custom forms of StableHLO, MHLO, CHLO, func, tfl and check into their generic attributes."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np

from hlo_viz.errors import HloVizError
from hlo_viz.formats.mlir.draft import Draft, Surroundings
from hlo_viz.formats.mlir.forms import FORMS, WINDOW, Clause, Form
from hlo_viz.formats.mlir.outline import VALUE, Argument, read_argument
from hlo_viz.formats.mlir.scanner import Scanner
from hlo_viz.ir.mlir_attributes import encode
from hlo_viz.ir.mlir_lexis import identifier, quote, split
from hlo_viz.ir.mlir_types import read_type
from hlo_viz.ir.types import Opaque, Tensor, Tuple

Read = Callable[[Surroundings, Draft], None]

_COMMA_THEN_VALUE = re.compile(r",\s*(?=%)")
_KEYWORD = re.compile(r",?\s*(\w+)\s*=")
_INTEGER = re.compile(r"-?\d{1,19}")
_BINDING = re.compile(rf"({VALUE})\s*=")
_RANGE = re.compile(r"(-?\d{1,19})\s*:\s*(-?\d{1,19})(?:\s*:\s*(-?\d{1,19}))?")
_FLOAT_FORMAT = re.compile(r"e(\d+)m(\d+)")
_TFL_COMPARISONS = {"equal", "greater", "greater_equal", "less", "less_equal", "not_equal"}


def reader_of(op: str) -> Read | None:
    dialect, _, name = op.partition(".")
    if op in FORMS:
        return lambda around, draft: _read_form(around, draft, FORMS[op])
    if dialect in ("stablehlo", "mhlo"):
        return _HLO_READERS.get(name)
    return _READERS.get(op) or {"tfl": _tfl, "check": _check}.get(dialect)


def _integers(text: str) -> list[int]:
    items = split(text[1:-1])
    if not text.startswith("[") or not all(_INTEGER.fullmatch(item) for item in items):
        raise HloVizError(f"expected a list of integers but found '{text[:40]}'")
    return [int(item) for item in items]


def _dimensions(values: list[int], dialect: str) -> str:
    return encode(np.array(values, np.int64) if dialect == "mhlo" else values)


def _pairs(text: str) -> str:
    pairs = [_integers(pair) for pair in split(text[1:-1])]
    if any(len(pair) != 2 for pair in pairs):
        raise HloVizError(f"expected [low, high] pairs but found '{text[:40]}'")
    return encode(np.array(pairs, np.int64).reshape(-1, 2))


def _booleans(text: str, dialect: str) -> str:
    flags = [item in ("true", "1") for item in split(text[1:-1])]
    return encode(np.array(flags, bool)) if dialect == "mhlo" else encode(flags) if flags else "array<i1>"


_SPELLINGS: dict[str, Callable[[str, str], str]] = {
    "integers": lambda text, dialect: _dimensions(_integers(text), dialect),
    "integer": lambda text, dialect: encode(_integers(f"[{text}]")[0]),
    "pairs": lambda text, dialect: _pairs(text),
    "booleans": _booleans,
    "precisions": lambda text, dialect: f"[{', '.join(f'#{dialect}<precision {p}>' for p in split(text[1:-1]))}]",
    "verbatim": lambda text, dialect: text,
}


def _read_clause(scanner: Scanner, draft: Draft, clause: Clause) -> None:
    dialect, start, text = draft.op.partition(".")[0], scanner.position, scanner.term()
    if clause.kind in _SPELLINGS:
        draft.attrs[clause.attribute] = scanner.located(_SPELLINGS[clause.kind], text, dialect, position=start)
    else:
        draft.attrs[clause.attribute] = f"#{dialect}<{clause.kind} {text}>"


def _read_clauses(scanner: Scanner, draft: Draft, clauses: Sequence[Clause]) -> None:
    by_keyword = {clause.keyword: clause for clause in clauses}
    while keyword := scanner.match(_KEYWORD):
        if keyword[1] not in by_keyword:
            raise scanner.error(f"{draft.op} takes no '{keyword[1]}'", keyword.end())
        _read_clause(scanner, draft, by_keyword[keyword[1]])


def _operands(around: Surroundings, draft: Draft) -> None:
    if around.scanner.peek("%"):
        draft.operands.append(around.use())
        while around.scanner.match(_COMMA_THEN_VALUE):
            draft.operands.append(around.use())


def _signature(scanner: Scanner, draft: Draft) -> bool:
    """Reads `{attributes} :`, and then a function type if one follows."""
    draft.attrs |= scanner.properties() | scanner.attributes()
    scanner.expect(":")
    if not scanner.peek("("):
        return False
    draft.operand_types, draft.types = scanner.function_type()
    return True


def _function_type(scanner: Scanner, draft: Draft) -> None:
    if not _signature(scanner, draft):
        raise scanner.unexpected("types in the form (operands) -> results")


def _same_type(scanner: Scanner, draft: Draft) -> None:
    if not _signature(scanner, draft):
        draft.types = [scanner.type()]
        draft.operand_types = draft.types * len(draft.operands)


def _read_form(around: Surroundings, draft: Draft, form: Form) -> None:
    scanner = around.scanner
    if form.types == "operands":
        draft.attrs |= scanner.attributes()
    if scanner.peek("(%"):  # As MHLO wrote it in 2022.
        draft.operands = scanner.parenthesized(around.use)
    _operands(around, draft)
    if form.types == "operands" and not draft.operands:
        return
    _read_clauses(scanner, draft, form.clauses)
    for clause in form.clauses:
        if not clause.optional and clause.attribute not in draft.attrs:
            raise scanner.unexpected(f"'{clause.keyword} ='")
    if form.types in ("same", "result"):
        _same_type(scanner, draft)
    elif form.types == "function":
        _function_type(scanner, draft)
    elif not _signature(scanner, draft):
        draft.operand_types = scanner.several(scanner.type)
        if form.types == "arrow":
            scanner.expect("->")
            draft.types = scanner.result_types()


def _literal(scanner: Scanner, draft: Draft) -> str:
    """Reads a value with its type into `value`, and returns the type's text."""
    value = scanner.term()
    if value.endswith(">") and " : " in value[-200:] and not scanner.peek(":"):
        draft.attrs["value"] = value  # It came whole from an alias.
        return value.rpartition(" : ")[2]
    type_ = scanner.type_text() if scanner.accept(":") else ""
    draft.attrs["value"] = f"{value} : {type_}" if type_ else value
    return type_ or {"true": "i1", "false": "i1", "unit": "none"}.get(value, "f64" if "." in value else "i64")


def _constant(around: Surroundings, draft: Draft) -> None:
    scanner = around.scanner
    if scanner.accept("("):
        scanner.expect(")")
        return _function_type(scanner, draft)
    draft.attrs |= scanner.attributes()
    start = scanner.position
    draft.types = [scanner.located(read_type, _literal(scanner, draft), position=start)]


def _compare(around: Surroundings, draft: Draft) -> None:
    scanner = around.scanner
    _read_clause(scanner, draft, Clause("", "comparison_direction", "comparison_direction"))
    scanner.expect(",")
    _operands(around, draft)
    if scanner.accept(","):
        _read_clause(scanner, draft, Clause("", "compare_type", "comparison_type"))
    _function_type(scanner, draft)


def _select(around: Surroundings, draft: Draft) -> None:
    scanner = around.scanner
    _operands(around, draft)
    if not _signature(scanner, draft):
        predicate = scanner.type()
        scanner.expect(",")
        draft.types = [scanner.type()]
        draft.operand_types = [predicate, *draft.types * 2]


def _typed_by_result(around: Surroundings, draft: Draft) -> None:
    _operands(around, draft)
    if not _signature(around.scanner, draft):
        draft.types = [around.scanner.type()]
        if isinstance(draft.types[0], Tuple):
            draft.operand_types = draft.types[0].elements


def _get_tuple_element(around: Surroundings, draft: Draft) -> None:
    _operands(around, draft)
    around.scanner.expect("[")
    draft.attrs["index"] = f"{around.scanner.require(_INTEGER, 'an index')[0]} : i32"
    around.scanner.expect("]")
    _function_type(around.scanner, draft)


def _optimization_barrier(around: Surroundings, draft: Draft) -> None:
    scanner = around.scanner
    draft.attrs |= scanner.attributes()
    if not scanner.accept("()"):
        _operands(around, draft)
        scanner.expect(":")
        draft.types = draft.operand_types = scanner.several(scanner.type)


def _slice(around: Surroundings, draft: Draft) -> None:
    scanner = around.scanner
    _operands(around, draft)
    scanner.expect("[")
    ranges = [] if scanner.peek("]") else scanner.several(lambda: scanner.require(_RANGE, "start:limit"))
    scanner.expect("]")
    for group, key in enumerate(("start_indices", "limit_indices", "strides"), 1):
        draft.attrs[key] = encode([int(bounds[group] or 1) for bounds in ranges])
    _function_type(scanner, draft)


def _reduce_precision(around: Surroundings, draft: Draft) -> None:
    _operands(around, draft)
    around.scanner.expect(",", "format", "=")
    bits = around.scanner.require(_FLOAT_FORMAT, "a format such as e5m10")
    draft.attrs |= {"exponent_bits": f"{bits[1]} : i32", "mantissa_bits": f"{bits[2]} : i32"}
    _same_type(around.scanner, draft)


def _dot_general(around: Surroundings, draft: Draft) -> None:
    scanner = around.scanner
    _operands(around, draft)
    numbers = []
    while keyword := scanner.match(_KEYWORD):
        if keyword[1] in ("batching_dims", "contracting_dims"):
            lhs = scanner.located(_integers, scanner.term())
            scanner.expect("x")
            sides = {"lhs": lhs, "rhs": scanner.located(_integers, scanner.term())}
            numbers += [f"{side}_{keyword[1][:-5]}_dimensions = {axes}" for side, axes in sides.items() if axes]
        elif keyword[1] == "precision":
            _read_clause(scanner, draft, Clause("", "precision_config", "precisions"))
        elif keyword[1] == "algorithm":
            draft.attrs["algorithm"] = f"#stablehlo.dot_algorithm<{scanner.term()[1:-1].strip()}>"
        else:
            raise scanner.error(f"{draft.op} takes no '{keyword[1]}'")
    draft.attrs["dot_dimension_numbers"] = f"#stablehlo.dot<{', '.join(numbers)}>"
    _function_type(scanner, draft)


def _convolution(around: Surroundings, draft: Draft) -> None:
    scanner = around.scanner
    draft.operands = scanner.parenthesized(around.use)
    scanner.expect("dim_numbers", "=")
    labels = ""
    for separator in ("", "x", "->"):
        scanner.expect(separator)
        labels += f"{separator}[{', '.join(split(scanner.term()[1:-1]))}]"
    draft.attrs["dimension_numbers"] = f"#{draft.op.partition('.')[0]}.conv<{labels}>"
    scanner.expect(",", "window", "=", "{")
    _read_clauses(scanner, draft, WINDOW)
    scanner.expect("}")
    _function_type(scanner, draft)


def _reduce(around: Surroundings, draft: Draft) -> None:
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
    _read_clause(scanner, draft, Clause("", "dimensions"))
    _function_type(scanner, draft)
    if applied:
        return around.applied_region(draft, applied, around.type_of(inits[0]))
    scanner.expect("reducer")
    pairs = [scanner.parenthesized(lambda: read_argument(scanner)) for _ in inits]
    around.region(draft, [argument for side in zip(*pairs) for argument in side])


def _while(around: Surroundings, draft: Draft) -> None:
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


def _call(around: Surroundings, draft: Draft) -> None:
    target = around.scanner.symbol()
    draft.attrs |= (
        {"callee": f"@{identifier(target)}"} if draft.op == "func.call" else {"call_target_name": quote(target)}
    )
    draft.operands = around.scanner.parenthesized(around.use)
    _function_type(around.scanner, draft)


def _composite(around: Surroundings, draft: Draft) -> None:
    draft.attrs["name"] = around.scanner.term()
    _operands(around, draft)
    _function_type(around.scanner, draft)


def _top_k(around: Surroundings, draft: Draft) -> None:
    scanner = around.scanner
    scanner.expect("(")
    _operands(around, draft)
    _read_clauses(scanner, draft, (Clause("k", "k", "integer"), Clause("is_stable", "is_stable", "verbatim")))
    scanner.expect(")")
    _read_form(around, draft, Form("arrow"))


def _tfl(around: Surroundings, draft: Draft) -> None:
    """`tfl.add %a, %b : type` when all the types are the same, else `tfl.add(%a, %b) : (…) -> …`."""
    scanner = around.scanner
    if scanner.peek("("):
        draft.operands = scanner.parenthesized(around.use)
    else:
        _operands(around, draft)
    if draft.op == "tfl.yield":
        return _read_form(around, draft, Form("operands"))
    _same_type(scanner, draft)
    if draft.op[4:] in _TFL_COMPARISONS and isinstance(result := next(iter(draft.types), Opaque("")), Tensor):
        draft.types = [Tensor("pred", result.shape)]


def _check(around: Surroundings, draft: Draft) -> None:
    """The assertions of StableHLO's interpreter tests."""
    scanner = around.scanner
    _operands(around, draft)
    if draft.op.endswith("_const"):
        scanner.expect(",")
        _literal(scanner, draft)
    for _ in range(2):
        while keyword := scanner.match(_KEYWORD):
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
