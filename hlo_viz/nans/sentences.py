"""Puts a finding into words."""

from __future__ import annotations

from hlo_viz.changes.expressions import value_name
from hlo_viz.ir.program import Instr
from hlo_viz.ir.records import CODEGEN
from hlo_viz.nans.finding import Finding, Index, Operand, OriginRecord, Within, turns_of
from hlo_viz.ops import opcode
from hlo_viz.prose import exact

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
        parts.append(f"The NaN in {output} {_given(nan) if nan.cause in ('argument', 'constant') else _born(nan)}.")
    if infinity is not None:
        cause = f"came from {_CAUSES[infinity.cause]}" if infinity.cause in _CAUSES else "was born"
        story = _given(infinity) if infinity.cause in ("argument", "constant") else _born(infinity, cause)
        parts.append(f"The infinity {story}.")
    for origin in nan, infinity:
        if origin and origin.inferred_at:
            parts.append(f"That is inferred, as {origin.inferred_at} does not show which of several it passed on.")
    if nan and nan.order_dependent:
        parts.append(_order_matters(*nan.order_dependent))
    if finding.is_compiled_away:
        parts.append("Only the program as written gives a NaN; after the passes, no output has one.")
    return " ".join([*parts, *finding.notes])


def _given(origin: OriginRecord) -> str:
    """Describes a value that came from an argument or a constant."""
    if origin.cause == "argument":
        element = f", at element {_index(origin.element)}" if origin.element else ""
        return (
            f"came in with the argument {value_name(origin.instr.scope or origin.instr.name)}{element}{_device(origin)}"
        )
    element = f"element {_index(origin.element)} of " if origin.element else ""
    use = f", which {_op(origin.entry)} brings in" if origin.entry else ""
    place = f" at {origin.source}" if origin.source else ""
    return f"is {element}the constant {value_name(origin.instr.name)}{use}{place}"


def _born(origin: OriginRecord, verb: str = "was born") -> str:
    places = [f"at {origin.source}" if origin.source else f"at {value_name(origin.instr.name)}"]
    places += [f"in {origin.scope}"] * bool(origin.scope)
    places += ["in the backward pass"] * origin.is_backward
    for instr, which in origin.within:
        of = f" at {instr.source}" if instr.source else f" {value_name(instr.name)}"
        if opcode(instr) == "while":
            places.append(f"in turn {which:,} of the loop{of}")
        elif opcode(instr) == "conditional":
            places.append(f"in branch {which} of the conditional{of}")
    element = f" at element {_index(origin.element)}" if origin.element else ""
    value, op = exact(origin.value), _op(origin.instr)
    if origin.is_elementwise:
        what = f"{op}({', '.join(exact(each.value) for each in origin.operands)}) is {value}{element}"
    else:
        read = list(map(_operand, origin.operands))
        if origin.has_products:
            read = [f"{left} times {right}" for left, right in zip(read[::2], read[1::2])]
        joined = (", plus " if origin.has_products else " and ").join(read)
        what = f"{op} gives {value}{element}" + (f", from {joined}" if read else "")
    return f"{verb} {', '.join(places)}{_device(origin)}: {what}"


def _operand(operand: Operand) -> str:
    return f"{exact(operand.value)} at {_index(operand.element) or '[]'} of operand {operand.position}"


def _order_matters(instr: Instr, within: Within) -> str:
    turn = f" in turn {', '.join(map(str, turns))}" if (turns := turns_of(within)) else ""
    return (
        f"The terms of {value_name(instr.name)}{turn} are large enough to overflow before they are all combined, "
        "so its result depends on their order. The values here are from XLA running that op alone, and the program as "
        "written and the executable may differ."
    )


def _device(origin: OriginRecord) -> str:
    return "" if origin.device is None else f", in the shard of device {origin.device}"


def _op(instr: Instr) -> str:
    return opcode(instr).removeprefix("chlo.")


def _index(element: Index) -> str:
    return f"[{', '.join(map(str, element))}]" if element else ""
