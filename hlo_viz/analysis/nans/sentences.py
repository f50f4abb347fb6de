"""A finding in words."""

from __future__ import annotations

from typing import Any

import numpy as np

from hlo_viz.analysis.nans.finding import Finding, Index, Origin
from hlo_viz.ir.ops import opcode
from hlo_viz.ir.program import Instr
from hlo_viz.ir.records import CODEGEN

_CAUSES = {"overflow": "an overflow", "division by zero": "a division by zero", "log(0)": "the logarithm of zero"}


def sentence(finding: Finding) -> str:
    nan, infinity = finding.nan, finding.infinity
    at = _index(finding.element)
    output = finding.output_name + at if finding.output_name else f"{at and f'element {at} of '}output {finding.output}"
    parts = []
    if finding.culprit:
        maker = "Code generation" if finding.culprit == CODEGEN else f"The pass {finding.culprit}"
        parts.append(f"{maker} makes a NaN that the program as written does not.")
    if nan is None:
        parts.append(f"The NaN in {output} could not be traced: {finding.untraced.rstrip('.')}.")
    else:
        parts.append(f"The NaN in {output} {_story(nan) if nan.cause in ('argument', 'constant') else _born(nan)}.")
    if infinity is not None:
        cause = f"came from {_CAUSES[infinity.cause]}" if infinity.cause in _CAUSES else "was born"
        story = _story(infinity) if infinity.cause in ("argument", "constant") else _born(infinity, cause)
        parts.append(f"The infinity {story}.")
    for origin in nan, infinity:
        if origin and origin.inferred_at:
            parts.append(f"That is inferred, as {origin.inferred_at} does not show which of several it passed on.")
    if finding.is_compiled_away:
        parts.append("Only the program as written gives a NaN; after the passes, no output has one.")
    return " ".join([*parts, *finding.notes])


def _story(origin: Origin) -> str:
    """Of a value that no op computed."""
    if origin.cause == "argument":
        element = f", at element {_index(origin.element)}" if origin.element else ""
        return f"came in with the argument {origin.instr.scope or origin.instr.name}{element}{_device(origin)}"
    element = f"element {_index(origin.element)} of " if origin.element else ""
    use = f", which {_op(origin.entry)} brings in" if origin.entry else ""
    return f"is {element}the constant {origin.instr.name}{use}{f' at {origin.source}' if origin.source else ''}"


def _born(origin: Origin, verb: str = "was born") -> str:
    places = [f"at {origin.source}" if origin.source else f"at {origin.instr.name}"]
    places += [f"in {origin.scope}"] * bool(origin.scope)
    places += ["in the backward pass"] * origin.is_backward
    for instr, which in origin.within:
        of = f" at {instr.source}" if instr.source else f" {instr.name}"
        if opcode(instr.op) == "while":
            places.append(f"in turn {which:,} of the loop{of}")
        elif opcode(instr.op) == "conditional":
            places.append(f"in branch {which} of the conditional{of}")
    element = f" at element {_index(origin.element)}" if origin.element else ""
    value, op = _number(origin.value), _op(origin.instr)
    if origin.is_elementwise:
        what = f"{op}({', '.join(_number(each.value) for each in origin.operands)}) is {value}{element}"
    else:
        read = (f"{_number(value)} at {_index(at) or '[]'} of operand {i}" for i, at, value in origin.operands)
        what = f"{op} gives {value}{element}" + (f", from {' and '.join(read)}" if origin.operands else "")
    return f"{verb} {', '.join(places)}{_device(origin)}: {what}"


def _device(origin: Origin) -> str:
    return "" if origin.device is None else f", in the shard of device {origin.device}"


def _op(instr: Instr) -> str:
    return opcode(instr.op).removeprefix("chlo.")


def _index(element: Index) -> str:
    return f"[{', '.join(map(str, element))}]" if element else ""


def _number(value: Any) -> str:
    """With the digits that tell it from its type's neighbours."""
    return "NaN" if value != value and not np.iscomplexobj(value) else str(value).removesuffix(".0")
