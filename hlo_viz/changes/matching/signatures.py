"""Compares instructions without regard to names: by themselves, or with everything that they are computed from."""

from __future__ import annotations

import json
from collections.abc import Hashable
from functools import lru_cache

from hlo_viz.ir.program import Body, Instr, Program
from hlo_viz.ir.types import Type
from hlo_viz.ops import opcode

# These attributes hold the names of bodies, and renaming a body is not a change.
_NAMING = frozenset(
    {
        "body", "branch_computations", "called_computations", "callee", "calls", "condition", "decomposition",
        "false_computation", "scatter", "select", "to_apply", "true_computation",
    }
)  # fmt: skip
# This holds JSON, whose keys XLA prints in no fixed order.
_CONFIG = "backend_config"


@lru_cache(maxsize=4096)
def shape_text(types: tuple[Type, ...]) -> str:
    """The result types without their layouts. Several results are written as a tuple."""
    return str(types[0]) if len(types) == 1 else f"({', '.join(map(str, types))})"


def same_shapes(a: Instr, b: Instr) -> bool:
    return a.types == b.types or shape_text(a.types) == shape_text(b.types)


def attributes(instr: Instr) -> frozenset[tuple[str, str]]:
    attrs = instr.attrs
    if _CONFIG in attrs:
        attrs = {**attrs, _CONFIG: _with_sorted_keys(attrs[_CONFIG])}
    return (
        frozenset(item for item in attrs.items() if item[0] not in _NAMING)
        if instr.bodies
        else frozenset(attrs.items())
    )


@lru_cache(maxsize=4096)
def _with_sorted_keys(text: str) -> str:
    try:
        return json.dumps(json.loads(text), sort_keys=True)
    except (ValueError, RecursionError):
        return text


def same_attributes(a: Instr, b: Instr) -> bool:
    return a.attrs == b.attrs or ((bool(a.bodies) or _CONFIG in a.attrs) and attributes(a) == attributes(b))


def signature(instr: Instr, *, with_attributes: bool = True) -> Hashable:
    return opcode(instr), shape_text(instr.types), attributes(instr) if with_attributes else None


def fingerprints(program: Program) -> dict[str, int]:
    """A hash for each instruction. Two are equal if they compute the same from the same parameters, fused or not."""
    prints: dict[str, int] = {}
    fused = {instr.bodies[0] for instr in program.instrs.values() if instr.op == "fusion" and instr.bodies}
    for body in program.bodies.values():
        if body.name not in fused:
            _fingerprint(program, body, [hash(index) for index in range(len(body.params))], prints)
    return prints


def _fingerprint(program: Program, body: Body, arguments: list[int], prints: dict[str, int]) -> None:
    prints.update(zip(body.params, arguments))
    for instr in body.instrs:
        if instr.name in prints:
            continue
        operands = [prints.get(name, 0) + result for name, result in instr.operands]
        prints[instr.name] = hash((signature(instr), *operands))
        if instr.op == "fusion" and instr.bodies:
            inner = program.bodies[instr.bodies[0]]
            _fingerprint(program, inner, operands, prints)
            prints[instr.name] = prints.get(inner.root, 0)
