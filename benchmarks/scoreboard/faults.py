"""Plants one fault in a program's StableHLO, among rewrites that change only its rounding."""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

import hlo_viz as hv

SIZES = {"f32": 1e-4, "bf16": 0.05}
"""How far off a scaled op or a wrong element is, by the op's type."""

_ARITHMETIC = ("add", "convolution", "divide", "dot_general", "exponential", "multiply", "sqrt", "subtract", "tanh")
_HARMLESS = 12


class Fault(NamedTuple):
    kind: str
    node: str
    seed: int


def _scaled(op: hv.Node, b: hv.Builder, rng: np.random.Generator) -> hv.Node:
    return b.stablehlo.multiply(b.clone(op, op.operands), 1 + SIZES[op.type.dtype])


def _one_element(op: hv.Node, b: hv.Builder, rng: np.random.Generator) -> hv.Node:
    mask = np.zeros(op.type.shape, bool)
    mask.flat[rng.integers(mask.size)] = True
    right = b.clone(op, op.operands)
    return b.stablehlo.select(b.constant(mask), b.stablehlo.multiply(right, 1 + SIZES[op.type.dtype]), right)


def _equal_axes(node: hv.Node) -> list[tuple[int, int]]:
    shape = node.type.shape
    return [(i, j) for i, j in combinations(range(len(shape)), 2) if shape[i] == shape[j] > 1]


def _wrong_axis(op: hv.Node, b: hv.Builder, rng: np.random.Generator) -> hv.Node:
    first, *others = op.operands
    (i, j), order = rng.choice(_equal_axes(first)), list(range(first.type.rank))
    order[i], order[j] = order[j], order[i]
    return b.clone(op, [b.stablehlo.transpose(first, order), *others])


def _is(op: hv.Node, *codes: str) -> bool:
    return op.op.removeprefix("stablehlo.") in codes


# For each kind: the ops that it can be planted in, and what replaces one.
KINDS: dict[str, tuple[Callable[[hv.Node], bool], Callable[..., hv.Node]]] = {
    "scaled op": (lambda op: _is(op, *_ARITHMETIC), _scaled),
    "one wrong element": (lambda op: _is(op, *_ARITHMETIC) and op.type.rank > 0, _one_element),
    "swapped operands": (
        lambda op: _is(op, "subtract", "divide", "dot_general") and op.operands[0].type == op.operands[1].type,
        lambda op, b, rng: b.clone(op, op.operands[::-1]),
    ),
    "wrong axis": (
        lambda op: _is(op, "reduce", "dot_general", "convolution") and bool(_equal_axes(op.operands[0])),
        _wrong_axis,
    ),
    "dropped term": (lambda op: _is(op, "add", "subtract"), lambda op, b, rng: op.operands[0]),
}


def _sites(module: hv.Module) -> list[hv.Node]:
    """The float ops outside combiners, whose bodies XLA has to recognise."""
    program = module._program
    combiners = {
        body
        for instr in program.instrs.values()
        if instr.op not in ("func.call", "stablehlo.while", "stablehlo.case")
        for body in instr.bodies
    }
    nodes = (node for node in module.nodes if program.body_of[node.name] not in combiners)
    return [node for node in nodes if getattr(node.type, "dtype", "") in SIZES]


def faults(module: hv.Module, each: int, seed: int) -> Iterator[Fault]:
    """Up to `each` faults of each kind, at random places."""
    rng, sites = np.random.default_rng(seed), _sites(module)
    for kind, (fits, _) in KINDS.items():
        for name in rng.permutation([site.name for site in sites if fits(site)])[:each]:
            yield Fault(kind, str(name), int(rng.integers(1 << 30)))


def planting(module: hv.Module, fault: Fault, *, is_faulty: bool = True) -> Any:
    """A pattern that makes a dozen harmless rewrites and, if `is_faulty`, the fault."""
    rng = np.random.default_rng(fault.seed)
    others = [site.name for site in _sites(module) if _is(site, "divide", "subtract") and site.name != fault.node]
    pending = {*rng.permutation(others)[:_HARMLESS], *[fault.node] * is_faulty}

    @hv.pattern
    def planted(op: hv.Node, b: hv.Builder) -> hv.Node | None:
        if op.name not in pending:
            return None
        pending.remove(op.name)
        if op.name == fault.node:
            return KINDS[fault.kind][1](op, b, rng)
        x, y = op.operands
        if _is(op, "subtract"):
            return b.stablehlo.add(x, b.stablehlo.negate(y))
        return b.stablehlo.multiply(x, b.stablehlo.divide(b.constant_like(y, 1), y))

    return planted
